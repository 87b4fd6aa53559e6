"""pi's session files: a tree of entries that holds all that a request is made from.

`session` reads a file and finds its requests. `conversation` chooses the messages in context, and
`messages` or `responses` gives them an API's form, with the `prompt`, the `tools` and what `models` knows.
"""
