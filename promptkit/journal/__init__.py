"""promptkit's own append-only record of a run.

`records` defines the lines, `file` appends them and `reading` types them. They are two accounts:

- Events fold, by the rules in `state`, into `threads`, which give a `transcript`, request
  `bodies` and their `origins`.
- `wires` are what was sent, with bodies stored as `pieces`.

`schema` and `references` check a journal that another program wrote.
"""
