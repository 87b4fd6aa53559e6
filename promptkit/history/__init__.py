"""Turn what agents save into threads, and threads into requests."""
