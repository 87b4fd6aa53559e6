"""What runs beside a live agent. Three parts, which share only `credentials`.

- The recorder. `recorder` and `thread` are its public face. They write what a runtime means, as
  `changes` to the state in `log`. `hooks` (HTTP) and `sockets` with `lanes` (WebSocket) see what
  it sends, and write that as `attempts`.
- `codex_prompt*`. A `pin` turns one real Codex request into a stored `form`, whose `slots` are
  filled from a `workspace`.
- `relay*`, behind `promptkit record`. It runs a `process`, writes its streams through `masks` to
  a `journal`, and then copies the agent's `history`.
"""
