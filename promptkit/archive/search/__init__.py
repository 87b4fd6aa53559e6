"""Find a text in many threads."""
