"""Codex's prompt as a library, for another runtime's workspace and task.

    thread = CodexPrompt.load("luna.json").conversation(".", thread="run-1")
    thread.add_user("Fix the failing test.")
    body = frame(thread.request()).body

`pin` and `pin_later` run a real Codex and turn what it sends into a `form`: its text, with slots. A
`conversation` fills those from the `workspace`, its `context` and the tools' `outputs`.
"""
