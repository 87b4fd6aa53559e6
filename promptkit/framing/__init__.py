"""Pure functions from a request to the body that a provider receives."""
