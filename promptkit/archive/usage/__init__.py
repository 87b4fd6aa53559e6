"""Tokens and cost over many threads."""
