"""Find files, tell their format and read their lines, whatever state they are in."""
