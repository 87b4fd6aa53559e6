"""Every counted request, one by one. Their sum is the total that `usage` reports."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from promptkit.archive.catalog.families import moment
from promptkit.archive.catalog.threads import Catalog
from promptkit.records.usage import Usage, usage_of


@dataclass(frozen=True, slots=True, kw_only=True)
class Response:
    thread: str
    id: str | None
    """None where history names none, as for a compaction or an advisor's part in a reply."""
    time: datetime | None
    model: str | None
    usage: Usage | None
    """None where history shows the request but not its usage."""
    cost_usd: Decimal | None


def responses(catalog: Catalog, threads: Iterable[str] | None = None) -> Iterator[Response]:
    """The requests that these threads, or all, made themselves: thread by thread, in order of time."""
    prices = catalog.prices()
    for used in catalog.usages(catalog.threads if threads is None else threads):
        for request in sorted(used.requests, key=lambda request: request.time or 0):
            usage = cost = None
            if request.tokens:
                usage = usage_of(request.tokens)
                rates = prices.rates(request.model, request.service, request.time, usage.input)
                cost = rates.cost(request.tokens).total if rates else None
            yield Response(
                thread=used.info.id,
                id=request.response_id,
                time=moment(request.time),
                model=request.model,
                usage=usage,
                cost_usd=cost,
            )
