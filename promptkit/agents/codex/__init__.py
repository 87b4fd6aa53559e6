"""Codex, from its rollout files to the requests that it sent.

1. `rollout` reads the files. Its `requests` module holds the rules of where a request begins and ends, for
   both the `timeline`, which keeps each step of the context, and the faster `survey`, which only counts.
2. `rebuild` builds the `body` of one request. What a rollout does not show comes from the thread's `setup`:
   its `configuration`, its `catalogs` and its row in `versions`.
3. `origins` traces each text of the result.

`thread` ties these together for one thread, `surveyor` for many, and `agent` is all that others see.
"""
