"""Claude Code. Its transcript is a tree of lines in which each line names its parent.

`transcript` reads those lines: which files hold a thread, which requests it made, and what a person would
read. `rebuild` makes one request's body from the lines that it carried, and holds that against the request
log where there is one. `origins` says where each piece of the body came from. `thread` joins the three.
"""
