"""Compare two requests, runs or pinned versions."""
