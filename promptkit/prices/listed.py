"""List prices, from genai-prices. Whatever the list does not cover has no price, not the standard one."""

import contextlib
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING

from msgspec import Struct

from promptkit.prices.rates import DAY, Rates, midnight
from promptkit.records.usage import Service

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Each rate's name in genai-prices, then those that stand in for it where a model has no such rate.
_RATE_NAMES = (
    ("input_mtok",),
    ("cache_read_mtok", "input_mtok"),
    ("cache_write_mtok", "input_mtok"),
    ("cache_write_1h_mtok", "cache_write_mtok", "input_mtok"),
    ("output_mtok",),
)
_FREE = Rates(Decimal(), Decimal(), Decimal(), Decimal(), Decimal())
_REGION_FACTORS = {("anthropic", "us"): Decimal("1.1")}
"""Surcharges that makers publish and genai-prices does not hold."""
_LOCAL_PROVIDER = re.compile(r"ollama|lm[-_. ]?studio|llama[-_. ]?cpp|vllm|\bmlx|^oss$|:(11434|1234)$")
_LOCAL_MODEL = re.compile(r"^(ollama|lm[-_]?studio)\w*/|:(latest|cloud|[\d.x]+[bm]\b)")
_WEIGHTS = re.compile(r"\db\b|\b(gguf|mlx|awq|\d+bit|q\d)")
"""Names of downloads. Many hosts sell such a model and anyone can run it, so it has no usual price."""
_ONLY_HOSTED = re.compile(r"claude|gemini|grok|codex|gpt-(?!oss)|\bo\d")
"""Models whose weights are closed, so that an unknown provider can only be a gateway to their maker."""


class Tariff(Struct, array_like=True):
    """Every rate of one model and service, copied out of genai-prices, which is slow to import."""

    dates: list[float]
    """When prices changed."""
    hours: list[float]
    """The seconds of a UTC day at which they change."""
    sizes: list[int]
    """The input sizes above which they change."""
    table: list[list[list[Rates | None]]]

    def rates(self, time: float | None, sent: int) -> Rates | None:
        """A request of unknown time is priced at the latest prices."""
        day = self.table[-1 if time is None else bisect_right(self.dates, time)]
        return day[bisect_right(self.hours, (time or 0) % DAY)][bisect_left(self.sizes, sent)]


def look_up(model: str, service: Service | None) -> Tariff | None:
    """None if the list has no price for this model from this provider."""
    service, model = service or Service(), model.lower()
    if model.endswith((":free", "-free")):
        return Tariff([], [], [], [[[_FREE]]])
    found = _find_model(model, service.provider)
    if found is None:
        return None
    provider, listed = found
    if model.endswith("-fast") and "fast" not in listed.id.lower():  # a gateway's name for that speed
        service = replace(service, speed="fast")
    factor = _REGION_FACTORS.get((provider.id, service.region)) if service.region else Decimal(1)
    return None if factor is None else _tariff(listed, _context(service), factor)


def _find_model(model: str, provider: str | None) -> "tuple[Provider, ModelInfo] | None":
    from genai_prices.data_snapshot import get_snapshot

    prices = get_snapshot()
    bare = model.rpartition("/")[2]  # gateways put the maker before the name
    if _LOCAL_MODEL.search(model) or _LOCAL_PROVIDER.search(provider or ""):
        return None
    named = _seller(prices.providers, provider) if provider else None
    if named == "aws" and bare.startswith("claude"):
        named = None  # the name lacks its routing, so take the lowest price, which is the maker's
    sellers: list[str | None] = [named] if named else []
    if _ONLY_HOSTED.search(bare) or not (provider or _WEIGHTS.search(bare)):
        sellers.append("aws" if "anthropic." in bare else None)  # None is the model's maker
    for seller in sellers:
        for name in (model, bare):
            with contextlib.suppress(LookupError):
                return prices.find_provider_model(name, None, seller, None)
    return None


def _seller(providers: "list[Provider]", name_or_host: str) -> str | None:
    """The list's id for a provider."""
    from genai_prices.data_snapshot import find_provider_by_id

    at_host = (one for one in providers if re.match(one.api_pattern, f"https://{name_or_host}/"))
    if found := next(at_host, None):
        return found.id
    # The list matches any name that holds a provider's. In `openai-compatible` that names only the API.
    found = None if "local" in name_or_host else find_provider_by_id(providers, name_or_host)
    return found.id if found and found.id not in ("openai", "anthropic") else None


def _context(service: Service) -> dict[str, str]:
    """A service in the words of the price list."""
    context = {"speed": service.speed} if service.speed else {}
    if service.tier:
        context["processing" if service.tier == "batch" else "service_tier"] = service.tier
    return context


def _tariff(model: "ModelInfo", context: dict[str, str], factor: Decimal) -> Tariff:
    from genai_prices.types import StartDateConstraint, TimeOfDateConstraint

    rules = [*(model.prices if isinstance(model.prices, list) else ()), *(model.price_variants or ())]
    limits = [rule.constraint for rule in rules]
    dates = sorted({midnight(limit.start_date) for limit in limits if isinstance(limit, StartDateConstraint)})
    daily = [limit for limit in limits if isinstance(limit, TimeOfDateConstraint)]
    edges = [
        datetime.combine(_EPOCH, edge, edge.tzinfo or UTC)
        for one in daily
        for edge in (one.start_time, one.end_time)
    ]
    hours = sorted({edge.timestamp() % DAY for edge in edges})
    prices = [
        [_price_at(model, context, _EPOCH + timedelta(seconds=day + second)) for second in (0, *hours)]
        for day in (0, *dates)
    ]
    sizes = _size_limits(price for day in prices for price in day if price)
    smallest_inputs = (0, *(size + 1 for size in sizes))
    table = [
        [[_rates(price, sent, factor) if price else None for sent in smallest_inputs] for price in day]
        for day in prices
    ]
    return Tariff(dates, hours, sizes, table)


def _price_at(model: "ModelInfo", context: dict[str, str], time: datetime) -> "ModelPrice | None":
    """None for a service that the list lacks at that time. Asked for one, it gives the standard price."""
    offered = [
        variant.when
        for variant in model.price_variants or ()
        if variant.constraint is None or variant.constraint.active(time)
    ]
    return model.get_prices(time, context) if not context or context in offered else None


def _size_limits(prices: "Iterable[ModelPrice]") -> list[int]:
    rates = (rate for price in prices for rate in vars(price).values())
    return sorted({tier.start for rate in rates for tier in getattr(rate, "tiers", ())})


def _rates(price: "ModelPrice", sent: int, factor: Decimal) -> Rates:
    from genai_prices.types import calc_unit_price

    listed = {name: rate for name, rate in vars(price).items() if rate is not None}
    chosen = (next((listed[name] for name in names if name in listed), None) for names in _RATE_NAMES)
    fresh, cached, written, written_1h, output = (
        calc_unit_price(rate, 1, sent, 1) * factor for rate in chosen
    )
    searches = listed.get("web_searches_kcount")
    return Rates(fresh, cached, written, written_1h, output, None if searches is None else searches / 1000)
