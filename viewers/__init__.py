"""The terminal viewer: a headless model, and Textual widgets that draw it."""
