"""Copy history and captures in their own formats, without credentials and, on request, without secrets."""
