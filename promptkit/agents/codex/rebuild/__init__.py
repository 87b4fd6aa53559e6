"""From a point in a timeline to the body that Codex sent there."""
