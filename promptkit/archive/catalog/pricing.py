"""Price counted families at list prices, and keep the rates so that the list need not be loaded again."""

from collections.abc import Iterable

from msgspec.structs import replace

from promptkit.archive.catalog.families import Bucket
from promptkit.archive.catalog.store import Store, pack, unpack
from promptkit.prices.costs import Prices
from promptkit.prices.listed import Tariff
from promptkit.prices.overrides import Overrides
from promptkit.records.errors import StrPath
from promptkit.records.usage import Service

_TARIFFS = "\0tariffs"


def load_prices(store: Store, file: StrPath | None = None) -> Prices:
    packed = store.get(_TARIFFS)
    pairs = unpack(packed, list[tuple[tuple[str, Service | None], Tariff | None]]) if packed else []
    return Prices(file, dict(pairs))


def save_prices(store: Store, prices: Prices) -> None:
    store.put(_TARIFFS, pack(list(prices.tariffs.items())))


def price(buckets: Iterable[Bucket], prices: Prices) -> bool:
    """Fill in the costs. False if the rates change within a bucket, which must then be taken apart."""
    for bucket in buckets:
        if not (bucket.has_usage or bucket.web_searches):
            continue
        rates = prices.rates(bucket.model, bucket.service, bucket.first, bucket.smallest)
        if rates != prices.rates(bucket.model, bucket.service, bucket.last, bucket.largest):
            return False
        if rates and bucket.has_usage:
            bucket.cost = rates.cost(bucket.tokens).total
        if rates and bucket.web_searches and rates.web_search is not None:
            bucket.search_fees = rates.web_search * bucket.web_searches
    return True


def at_own_rates(bucket: Bucket, overrides: Overrides) -> Bucket:
    """An override is flat and starts at midnight UTC, so it holds for a whole bucket or not at all."""
    rates = overrides.rates(bucket.model, bucket.service, bucket.first)
    if not (rates and bucket.has_usage):
        return bucket
    # The user's own rate settles a doubt about the region, but not one about the tier.
    service = bucket.service if bucket.service and bucket.service.tier else None
    return replace(bucket, cost=rates.cost(bucket.tokens).total, service=service)
