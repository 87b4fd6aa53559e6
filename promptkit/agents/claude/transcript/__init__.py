"""Read the lines of transcripts: their tree, their requests, their entries and their usage."""
