"""Lay requests out as providers' bodies.

`layouts` frames a `Request`, converting `items` and `tools` between APIs where that is exact,
and `checks` refuses what would not be accepted. `codex` is Codex's own layout, and `public`
turns a body in it into one for the public Responses API.
"""
