"""What the viewer shows and how one moves through it. Nothing here imports Textual."""
