"""What tokens cost, offline and in decimal arithmetic.

`costs.Prices().cost(request)` prices a request: from the user's `overrides`, else from the `listed` prices.
"""
