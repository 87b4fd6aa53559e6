"""Why a request looks as it does, and where its tokens went.

`blame(thread, 4)` traces one request's text. `Ledger(thread)` goes through a thread once: `visits` chooses
the requests to rebuild, `pieces` cuts them up, `outlines` follows each piece, `sizing` gives it its
tokens, and `cache` judges each loss.
"""
