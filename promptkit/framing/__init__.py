"""Lay requests out as providers' bodies.

    frame(Request(model="m", instructions="Be brief.", framing="messages/1")).body
    # {"model": "m", "system": "Be brief.", "messages": []}

Items and tools are converted between APIs where that is exact, and otherwise refused by name. `codex` is
Codex's own layout, and `public` turns a body in it into one for the public Responses API.
"""
