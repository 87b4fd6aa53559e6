"""Answers over many threads at once: listing, usage and search."""
