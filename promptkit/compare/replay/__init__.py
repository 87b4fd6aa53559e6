"""Hold each recorded request against its reconstruction."""
