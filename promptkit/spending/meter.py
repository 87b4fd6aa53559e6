"""Price tokens by where they stand in a request: first come the cache's reads, then its writes."""

from collections import defaultdict
from functools import lru_cache

from msgspec import Struct

from promptkit.explain.pieces import Piece
from promptkit.explain.prefix import identical_length
from promptkit.explain.sizing import SizedPiece, SizedRequest
from promptkit.prices.rates import Rates
from promptkit.records.usage import Usage
from promptkit.spending.accounts import Sum


class PaidRates:
    """What one request paid for each stretch of its input, in picodollars."""

    def __init__(self, usage: Usage, rates: Rates) -> None:
        self.cached, long_write, write, uncached, self.output = _per_token(rates)
        written = usage.cached_input + usage.cache_write
        stretches = (
            (usage.cached_input, self.cached),
            (usage.cache_write_1h, long_write),
            (usage.cache_write - usage.cache_write_1h, write),
            (usage.input - written, uncached),
        )
        self._stretches = [(tokens, rate) for tokens, rate in stretches if tokens > 0] or [(0, uncached)]
        _, self.first_rate = self._stretches[0]
        self.input = self.up_to(max(written, usage.input))

    def up_to(self, position: int) -> int:
        """The cost of the first `position` tokens."""
        cost = 0
        for tokens, rate in self._stretches:
            if position <= tokens:
                return cost + position * rate
            cost, position = cost + tokens * rate, position - tokens
        return cost


class _Owed(Struct, gc=False):
    requests: int = 0
    priced: int = 0
    rate: int = 0
    """The sum of those requests' first rates."""
    extra: int = 0
    """What this piece alone paid beyond them."""


class CostMeter:
    """Sums each piece's tokens, cost and number of requests, over requests that are added in order.

    Every token is first charged the rate of its request's start. That is noted at the request's last piece
    and handed down to the others when they leave. Only the end, which paid other rates, is gone through.
    """

    def __init__(self) -> None:
        self._sums = defaultdict[Piece, Sum](Sum)
        self._shared: list[SizedPiece] = []
        self._owed: list[_Owed] = []

    def add(self, sized: SizedRequest, sent: int, rates: PaidRates | None) -> None:
        if sized.shared is not self._shared:
            self._settle(identical_length(self._shared, sized.shared))
            self._shared = sized.shared
        self._owed += (_Owed() for _ in range(sized.length - len(self._owed)))
        at = sized.length - 1
        self._owed[at].requests += 1
        if not rates:
            return
        self._owed[at].priced += 1
        self._owed[at].rate += rates.first_rate
        position, paid = sent, rates.input
        while at >= 0 and paid != position * rates.first_rate:
            tokens = sized.shared[at].tokens
            position -= tokens
            paid, through = rates.up_to(position), paid
            self._owed[at].extra += through - paid - tokens * rates.first_rate
            at -= 1

    def sums(self) -> dict[Piece, Sum]:
        self._settle(0)
        return dict(self._sums)

    def _settle(self, kept: int) -> None:
        """Charge all pieces but the first `kept`."""
        while len(self._owed) > kept:
            owed = self._owed.pop()
            sized = self._shared[len(self._owed)]
            piece, tokens = sized.piece, sized.tokens
            if (tokens or owed.extra) and owed.requests:
                cost = tokens * owed.rate + owed.extra if owed.priced else None
                self._sums[piece].add(tokens * owed.requests, cost, owed.requests)
            if self._owed:
                before = self._owed[-1]
                before.requests += owed.requests
                before.priced += owed.priced
                before.rate += owed.rate


@lru_cache(maxsize=256)
def _per_token(rates: Rates) -> tuple[int, ...]:
    ordered = (rates.cached_input, rates.cache_write_1h, rates.cache_write, rates.input, rates.output)
    return tuple(round(rate * 10**6) for rate in ordered)
