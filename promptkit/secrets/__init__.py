"""Find credentials, and keep them out of every file that promptkit writes."""
