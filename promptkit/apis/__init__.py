"""The shapes of requests and replies in each model API."""
