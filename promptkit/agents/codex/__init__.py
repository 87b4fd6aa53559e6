"""Codex rollout files, from lines to requests.

1. `reader` groups files into threads by their `header`; `rollout` reads their lines.
2. `lineage` feeds a thread's lines, inherited ones first, to a `timeline`. That yields `steps`, and
   `calls` finds the requests among them.
3. `rebuild` fills a `draft` for one call: its `context` as the `items` to send, then `tools`,
   `parameters`, what `compaction` appends, and last its `doubts`. What a file does not show comes
   from the thread's `setup`: its `home`, its `models` and its row in `eras`.
4. `origins` traces each text of the result, from the `evidence` that the draft kept.

`thread` ties these together. `survey` counts usage without any of them, for speed.
"""
