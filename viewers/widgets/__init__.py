"""Textual widgets that draw the model."""
