"""Rates, and the costs that they give."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from msgspec import Struct

from promptkit.records.usage import Tokens

DAY = 86_400


@dataclass(frozen=True, slots=True, kw_only=True)
class Cost:
    """USD for each class of token."""

    uncached_input: Decimal
    """The input that was neither read from the cache nor written to it."""
    cached_input: Decimal
    cache_write: Decimal
    output: Decimal

    @property
    def input(self) -> Decimal:
        return self.uncached_input + self.cached_input + self.cache_write

    @property
    def total(self) -> Decimal:
        return self.input + self.output


class Rates(Struct, frozen=True, cache_hash=True, array_like=True):
    """USD per million tokens."""

    input: Decimal
    cached_input: Decimal
    cache_write: Decimal
    cache_write_1h: Decimal
    output: Decimal
    web_search: Decimal | None = None
    """USD for each search that the provider runs."""

    def cost(self, tokens: Tokens) -> Cost:
        sent, cached, written, written_1h, output, _ = tokens
        written_1h = min(written, written_1h)
        writes = self.cache_write * (written - written_1h) + self.cache_write_1h * written_1h
        return Cost(
            uncached_input=(self.input * max(0, sent - cached - written)).scaleb(-6),
            cached_input=(self.cached_input * cached).scaleb(-6),
            cache_write=writes.scaleb(-6),
            output=(self.output * output).scaleb(-6),
        )


def midnight(day: date) -> float:
    """The start of a day in UTC, when its prices take effect."""
    return (day - date(1970, 1, 1)).days * DAY
