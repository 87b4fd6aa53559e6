"""`promptkit record`: run an agent unchanged, and keep what it said, sent and saved."""
