"""Where each piece of a Codex request came from."""
