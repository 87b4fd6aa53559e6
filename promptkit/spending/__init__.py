"""What each source of context and each cache loss cost, for one thread or all history.

A `bill.Bill` prices one thread's ledger and sums it into an `accounts.Account`, which is small enough to
cache. `reports` adds accounts up: `reports.context(path).sources[0]` is the costliest source.
"""
