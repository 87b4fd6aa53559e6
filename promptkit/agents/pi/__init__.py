"""pi. A session file is a header and a tree of entries, which holds all that a request is made from.

    {"type": "session", "id": "s1", "cwd": "/shop"}
    {"type": "message", "id": "a", "parentId": null, "message": {"role": "user", "content": "Fix it."}}
    {"type": "message", "id": "b", "parentId": "a", "message": {"role": "assistant", "usage": {…}}}

`session` reads a file and `requests` finds its requests, here the one that entry `b` answers. `conversation`
chooses the messages in context, and `messages` or `responses` gives them the form of an API.
"""
