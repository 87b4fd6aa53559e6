"""Where each piece of a Codex request came from.

    spans = attribute(body, draft, setup, models=["gpt-5.5"], host_tools=[], instruction_files=[])

`attribution` walks the request and cuts each text into `pieces`. It hands tools to `declarations` and Codex's
context messages to `fragments`. These ask the `recogniser` whether a text is Codex's own, by its `pins` or
in a binary, and `user_files` and `agents_md` whether a file of the user's holds it.
"""
