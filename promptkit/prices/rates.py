"""Price tokens offline, in decimal arithmetic: from genai-prices, or from the user's dated overrides."""

import contextlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING

from msgspec import Struct

from promptkit.agents.survey import Tokens

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

DAY = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Each rate's name in genai-prices, then those that stand in for it where a model has no such rate.
_RATE_NAMES = (
    ("input_mtok",),
    ("cache_read_mtok", "input_mtok"),
    ("cache_write_mtok", "input_mtok"),
    ("cache_write_1h_mtok", "cache_write_mtok", "input_mtok"),
    ("output_mtok",),
)


class Rates(Struct, frozen=True, cache_hash=True, array_like=True):
    """USD per million tokens."""

    input: Decimal
    cached_input: Decimal
    cache_write: Decimal
    cache_write_1h: Decimal
    output: Decimal

    def cost(self, tokens: Tokens) -> Decimal:
        sent, cached, written, written_1h, output, _ = tokens
        per_million = (
            self.input * (sent - cached - written)
            + self.cached_input * cached
            + self.cache_write * (written - written_1h)
            + self.cache_write_1h * written_1h
            + self.output * output
        )
        return per_million.scaleb(-6)


class Tariff(Struct, array_like=True):
    """Every rate of one model and service tier, copied out of genai-prices, which is slow to import."""

    dates: list[float]
    """When prices changed."""
    hours: list[float]
    """The seconds of a UTC day at which they change."""
    sizes: list[int]
    """The input sizes above which they change."""
    table: list[list[list[Rates]]]

    def rates(self, time: float | None, sent: int) -> Rates:
        """A request of unknown time is priced at the latest prices."""
        day = self.table[-1 if time is None else bisect_right(self.dates, time)]
        return day[bisect_right(self.hours, (time or 0) % DAY)][bisect_left(self.sizes, sent)]


class PriceList(Struct):
    """The tariffs looked up so far, by model and tier; None where a model has no price."""

    tariffs: dict[str, dict[str, Tariff | None]] = {}

    def rates(self, model: str | None, tier: str | None, time: float | None, sent: int) -> Rates | None:
        if not model:
            return None
        try:
            tariff = self.tariffs[model][tier or ""]
        except KeyError:
            tariff = self.tariffs.setdefault(model, {})[tier or ""] = _look_up(model, tier)
        return tariff.rates(time, sent) if tariff else None


def midnight(day: date) -> float:
    """The start of a day in UTC, when its prices take effect."""
    return (day - _EPOCH.date()).days * DAY


def _look_up(model: str, tier: str | None) -> Tariff | None:
    from genai_prices.types import StartDateConstraint, TimeOfDateConstraint

    found = _find_model(model)
    if found is None:
        return None
    rules = [*(found.prices if isinstance(found.prices, list) else ()), *(found.price_variants or ())]
    limits = [rule.constraint for rule in rules]
    dates = sorted({midnight(limit.start_date) for limit in limits if isinstance(limit, StartDateConstraint)})
    daily = [limit for limit in limits if isinstance(limit, TimeOfDateConstraint)]
    edges = [
        datetime.combine(_EPOCH, edge, edge.tzinfo or UTC)
        for one in daily
        for edge in (one.start_time, one.end_time)
    ]
    hours = sorted({edge.timestamp() % DAY for edge in edges})
    # Providers name the same thing differently.
    context = {"service_tier": tier, "speed": tier} if tier else None
    prices = [
        [found.get_prices(_EPOCH + timedelta(seconds=day + second), context) for second in (0, *hours)]
        for day in (0, *dates)
    ]
    sizes = _tier_sizes(price for day in prices for price in day)
    smallest_inputs = (0, *(size + 1 for size in sizes))
    table = [[[_rates(price, sent) for sent in smallest_inputs] for price in day] for day in prices]
    return Tariff(dates, hours, sizes, table)


def _find_model(model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    bare = model.rpartition("/")[2]  # gateways put the provider before the name
    for name, provider in ((model, None), (bare, None), (bare, "aws" if "anthropic." in bare else None)):
        with contextlib.suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, provider, None)[1]
    return None


def _tier_sizes(prices: "Iterable[ModelPrice]") -> list[int]:
    rates = (rate for price in prices for rate in vars(price).values())
    return sorted({tier.start for rate in rates for tier in getattr(rate, "tiers", ())})


def _rates(price: "ModelPrice", sent: int) -> Rates:
    from genai_prices.types import calc_unit_price

    listed = {name: rate for name, rate in vars(price).items() if rate is not None}
    chosen = (next((listed[name] for name in names if name in listed), None) for names in _RATE_NAMES)
    return Rates(*(calc_unit_price(rate, 1, sent, 1) for rate in chosen))
