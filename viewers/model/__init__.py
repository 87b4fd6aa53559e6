"""What the viewer shows and how one moves through it. Nothing here imports Textual.

`viewer` holds a stack of `pages`. A page gets its threads from `library`, each as an `open_thread`,
and puts its slow questions to them through `workers`. The other modules turn the answers into
documents of blocks, which `drawing` lays out a window at a time.
"""
