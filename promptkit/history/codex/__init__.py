"""Codex rollout files."""
