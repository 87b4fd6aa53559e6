"""The user's own prices, from a TOML file. Each holds from its date on, in place of the list price."""

import tomllib
from datetime import date
from decimal import Decimal

import msgspec

from promptkit.files.streams import read_whole
from promptkit.prices.rates import Rates, midnight
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.usage import Service


class _Price(msgspec.Struct, forbid_unknown_fields=True):
    model: str
    input: Decimal
    output: Decimal
    cached_input: Decimal | None = None
    cache_write: Decimal | None = None
    cache_write_1h: Decimal | None = None
    start: date = msgspec.field(name="from", default=date.min)

    def __post_init__(self) -> None:
        if not all(rate.is_finite() and rate >= 0 for rate in msgspec.structs.astuple(self.rates())):
            raise ValueError("a rate must be a number, zero or more")

    def rates(self) -> Rates:
        cached = self.input if self.cached_input is None else self.cached_input
        written = self.input if self.cache_write is None else self.cache_write
        written_1h = written if self.cache_write_1h is None else self.cache_write_1h
        return Rates(self.input, cached, written, written_1h, self.output)


class _File(msgspec.Struct, forbid_unknown_fields=True):
    price: list[_Price]


class Overrides:
    def __init__(self, path: StrPath) -> None:
        try:
            text = read_whole(path, Problems()).decode()
            prices = msgspec.convert(tomllib.loads(text, parse_float=Decimal), _File).price
        except (ValueError, msgspec.ValidationError) as error:
            raise InputError(f"is no price file: {error}", path) from error
        self._latest_first = sorted(prices, key=lambda price: price.start)[::-1]

    def rates(self, model: str | None, service: Service | None, time: float | None) -> Rates | None:
        for price in self._latest_first:
            if price.model == model and (time is None or time >= midnight(price.start)):
                return price.rates()
        return None
