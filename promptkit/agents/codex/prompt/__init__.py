"""Codex's prompt as a library, for another runtime's workspace and task."""
