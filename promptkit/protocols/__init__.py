"""Logs of the protocols between an agent and its client.

`reader` feeds a log's `messages` to the `translator` of its protocol (`app_server`, `codex_exec`,
`claude_stream`, `acp`), which builds a `transcript` for each thread. `schemas` validates app-server messages.
"""
