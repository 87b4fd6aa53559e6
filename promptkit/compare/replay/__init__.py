"""Hold each captured request against its reconstruction from history.

    for request in pk.replay("wire.har", history="home").requests:
        print(request.verdict, request.differences)

`pairing` finds the rebuilt request that a wire stands for, `judge` compares the two, and `captures` makes
sure that every wire gets a verdict.
"""
