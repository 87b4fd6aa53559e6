"""Rollout files, from their lines to a timeline of steps and requests."""
