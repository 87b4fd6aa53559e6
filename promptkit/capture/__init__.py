"""Read what was really sent. The code that rebuilds requests never imports this."""
