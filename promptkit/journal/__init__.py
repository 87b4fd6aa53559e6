"""promptkit's own append-only record of a run."""
