"""Claude Code. Its transcript is a tree of JSON lines, in which each line names its parent.

    {"type": "user", "uuid": "a", "parentUuid": null, "message": {"content": "Fix it."}}
    {"type": "assistant", "uuid": "b", "parentUuid": "a", "message": {"id": "msg_1", "usage": {…}}}

These two lines show one request, which carried line `a`. `transcript` finds such requests, `rebuild` makes
the body of each, `origins` says where each piece of that came from, and `thread` joins the three.
"""
