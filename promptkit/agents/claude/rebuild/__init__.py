"""Rebuild the body of a request from the lines that it carried."""
