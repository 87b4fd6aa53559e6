"""Price tokens by where they stand in a request: first come the cache's reads, then its writes."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

from promptkit.explain.pieces import Piece
from promptkit.explain.sizing import Sized
from promptkit.prices.rates import Rates
from promptkit.records.usage import Usage
from promptkit.spending.accounts import Sum


class Tariff:
    """What one request paid for each stretch of its input, in picodollars."""

    def __init__(self, usage: Usage, rates: Rates) -> None:
        self.cached, long_write, write, uncached, self.output = _per_token(rates)
        cached, written = usage.cached_input, usage.cached_input + usage.cache_write
        ends = (cached, cached + usage.cache_write_1h, written, max(written, usage.input))
        bands = zip((0, *ends), ends, (self.cached, long_write, write, uncached), strict=False)
        self._bands = [band for band in bands if band[0] < band[1]] or [(0, 0, uncached)]
        _, self.first_end, self.first_rate = self._bands[0]
        self.input = sum((end - start) * rate for start, end, rate in self._bands)

    def up_to(self, position: int) -> int:
        """The cost of the first `position` tokens."""
        if position <= self.first_end:
            return position * self.first_rate
        cost = 0
        for start, end, rate in self._bands:
            if position > start:
                cost += (min(position, end) - start) * rate
        return cost


def charge(requests: Iterable[tuple[Sized, int, Tariff | None]]) -> dict[Piece, Sum]:
    """Each piece's tokens, cost and number of requests, over requests given with their input and tariff.

    Every token is first charged the rate of the request's start, which needs one sweep for all requests
    that share their slots. Only the end of each request, which paid other rates, is gone through singly.
    """
    sums: dict[Piece, Sum] = {}
    for _, group in groupby(requests, key=lambda request: id(request[0].slots)):
        sharing = list(group)
        slots = sharing[0][0].slots[: sharing[-1][0].length]
        ending, rates, extra = ([0] * len(slots) for _ in range(3))
        for sized, position, tariff in sharing:
            at = sized.length - 1
            ending[at] += 1
            if tariff:
                rates[at] += tariff.first_rate
                paid = tariff.input
                while at >= 0 and paid != position * tariff.first_rate:
                    tokens = slots[at].tokens
                    position -= tokens
                    paid, through = tariff.up_to(position), paid
                    extra[at] += through - paid - tokens * tariff.first_rate
                    at -= 1
        is_priced = any(tariff for _, _, tariff in sharing)
        count = rate = 0
        for at in reversed(range(len(slots))):
            piece, tokens, _ = slots[at]
            count, rate = count + ending[at], rate + rates[at]
            if tokens:
                total = sums.get(piece) or sums.setdefault(piece, Sum())
                total.add(tokens * count, tokens * rate + extra[at] if is_priced else None, count)
    return sums


@lru_cache(maxsize=256)
def _per_token(rates: Rates) -> tuple[int, ...]:
    ordered = (rates.cached_input, rates.cache_write_1h, rates.cache_write, rates.input, rates.output)
    return tuple(round(rate * 10**6) for rate in ordered)
