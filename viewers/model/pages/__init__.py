"""One module for each screen of the viewer: its panes, and what its keys do."""
