"""Find, read and write files, whatever state they are in."""
