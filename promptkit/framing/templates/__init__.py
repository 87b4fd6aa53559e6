"""Jinja templates whose output keeps the origin of every character."""
