"""Journals of the protocols that agents speak to their clients."""
