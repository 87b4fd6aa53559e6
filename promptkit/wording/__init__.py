"""Put values into words, in the same way for every command and the viewer."""
