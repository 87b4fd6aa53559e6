"""Threads as ATIF trajectories."""
