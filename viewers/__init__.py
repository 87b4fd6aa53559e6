"""The terminal viewer: a headless model, and Textual widgets that draw it.

A key names a command in `model.keys`. `model.viewer.Viewer` runs it on the topmost of its pages,
and `widgets.app` then draws that page's panes. Nothing in `widgets` knows what a thread is.
"""
