"""Why a request looks as it does, and where its tokens went.

    blame(thread, 4).find("never alter")  # where this text in request 4 came from
    ledger = Ledger(thread)
    ledger.request(9).items               # what fills request 9
    ledger.cache[8].cause                 # why it missed the cache

A ledger goes through a thread once. `visits` chooses the requests to rebuild, `pieces` cuts them up,
`outlines` follows each piece, `sizing` gives it its tokens, and `cache` judges each loss.
"""
