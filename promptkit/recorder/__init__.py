"""The library that records a Python runtime into a journal."""
