"""From blocks of text to rows of styled cells, for the visible part of a pane alone."""
