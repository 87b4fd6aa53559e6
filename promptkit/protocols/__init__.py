"""Logs of the protocols between an agent and its client.

    (thread,) = reader.open_threads(Format.CODEX_EXEC, [Path("exec.jsonl")], Sources(), problems)

`reader` feeds a log's `messages` to the `translator` of its protocol (`app_server`, `codex_exec`,
`claude_stream`, `acp`), which builds a `transcript` for each thread. `schemas` validates app-server messages.
"""
