"""Codex, from its rollout files to the requests that it sent.

    [thread] = AGENT.open([rollout_path], Sources(), Problems())
    spans = thread.origins(thread.rebuild(1))

`rollout` reads the files, `rebuild` builds the body of one request, and `origins` traces each of its texts.
`thread` ties these together for one thread, `surveyor` counts many, and `agent` is all that others see.
`versions` lists what differs between releases. `prompt` gives Codex's prompt to another runtime.
"""
