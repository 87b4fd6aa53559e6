"""Write threads in formats that other tools read."""
