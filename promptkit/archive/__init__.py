"""Answers over many threads at once: listing, usage and search.

`surveys` reads each file once, in `workers`. `refresh` groups related files into `families`, `counting`
sums and prices them, and `store` keeps both. A `catalog` is those families by thread; `listing`, `usage`
and `ledger` answer from it. `search` asks the word `index` where to look, then reads those `passages`.
"""
