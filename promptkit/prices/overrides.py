"""The user's own prices, from a TOML file. Each holds from its date on, in place of the list price."""

from collections.abc import Collection
from datetime import date
from decimal import Decimal

import msgspec

from promptkit.files.text import read_toml
from promptkit.prices.rates import Rates, midnight
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.usage import Service, service_of

_TERMS = ("tier", "speed", "region", "provider")

Priced = tuple[str | None, Service | None, float | None]
"""A request's model, service and time."""


class _OwnPrice(msgspec.Struct, forbid_unknown_fields=True):
    model: str
    input: Decimal
    output: Decimal
    cached_input: Decimal | None = None
    cache_write: Decimal | None = None
    cache_write_1h: Decimal | None = None
    start: date = msgspec.field(name="from", default=date.min)
    tier: str | None = None
    speed: str | None = None
    region: str | None = None
    provider: str | None = None

    def __post_init__(self) -> None:
        if not all(
            rate.is_finite() and rate >= 0
            for rate in msgspec.structs.astuple(self.rates())
            if rate is not None
        ):
            raise ValueError("a rate must be a number, zero or more")

    def terms(self) -> dict[str, str]:
        """The parts of a service that the entry is limited to."""
        return {name: word for name in _TERMS if (word := getattr(self, name))}

    def covers(self, model: str | None, service: Service | None, time: float | None) -> bool:
        if self.model != model or (time is not None and time < midnight(self.start)):
            return False
        wanted, served = service_of(**self.terms()) or Service(), service or Service()
        return all(getattr(wanted, name) == getattr(served, name) for name in self.terms())

    def rates(self) -> Rates:
        cached = self.input if self.cached_input is None else self.cached_input
        written = self.input if self.cache_write is None else self.cache_write
        written_1h = written if self.cache_write_1h is None else self.cache_write_1h
        return Rates(self.input, cached, written, written_1h, self.output)


class _PriceFile(msgspec.Struct, forbid_unknown_fields=True):
    price: list[_OwnPrice]


class Overrides:
    def __init__(self, path: StrPath) -> None:
        try:
            prices = msgspec.convert(read_toml(path, parse_float=Decimal), _PriceFile).price
        except msgspec.ValidationError as error:
            raise InputError(f"is no price file: {error}", path) from error
        self.path = path
        self.entries = sorted(prices, key=lambda price: (len(price.terms()), price.start))[::-1]
        """The most specific first, and of those the latest."""

    def rates(self, model: str | None, service: Service | None, time: float | None) -> Rates | None:
        for price in self.entries:
            if price.covers(model, service, time):
                return price.rates()
        return None

    def report_unused(self, used: Collection[Priced], problems: Problems, *, is_whole: bool = True) -> None:
        """Name each entry that covers none of these requests, since it may be a slip.

        Unless they are the whole history, an entry may be meant for others. It is then named only if
        its model is, or is near, that of a request which no entry covers.
        """
        from difflib import get_close_matches

        models = sorted({one[0] for one in used if one[0] and (is_whole or not self.rates(*one))})
        for price in reversed(self.entries):
            if not any(price.covers(*request) for request in used):
                terms = "".join(f", {name} {word}" for name, word in price.terms().items())
                terms += "" if price.start == date.min else f" from {price.start}"
                near = [] if price.model in models else get_close_matches(price.model.lower(), models, 1, 0.8)
                hint = f"; the nearest name is {near[0]}" if near else ""
                if is_whole or near or price.model in models:
                    problems.add(f"the price for {price.model}{terms} matches no request{hint}", self.path)
