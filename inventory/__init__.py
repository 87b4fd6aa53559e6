"""Pins of upstream text, and the means to resolve them. The text itself is never stored."""
