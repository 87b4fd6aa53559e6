"""Where each character of a rebuilt request came from."""
