"""The requests, tokens and cost of one side of a diff."""

from dataclasses import dataclass
from decimal import Decimal

from promptkit.agents.discovery import find
from promptkit.compare.diff.selectors import LAST, select, split_selector
from promptkit.prices.costs import Prices
from promptkit.reading import open_found
from promptkit.records.errors import Problems
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.sources import Sources
from promptkit.records.usage import Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class Stat:
    """What a run, a thread or a request used, counted as `promptkit usage` counts it."""

    name: str
    requests: int
    usage: Usage
    complete: bool
    """False if the tokens of some request are not known, so that every figure is a lower bound."""
    cost_usd: Decimal | None
    """None if some of the tokens have no price."""

    @property
    def cache_share(self) -> float | None:
        """The part of the input that was read from the cache."""
        return self.usage.cached_input / self.usage.input if self.usage.input else None


def stat_of(selection: str, prices: Prices, sources: Sources, problems: Problems) -> Stat:
    requests = [request for request in _requests(selection, sources, problems) if not request.refused]
    parts = [(request, extra) for request in requests for extra in (None, *request.extra)]
    used = [
        (usage, prices.cost(request, extra))
        for request, extra in parts
        if (usage := (extra or request).usage)
    ]
    costs = [cost.total for _, cost in used if cost]
    return Stat(
        name=selection,
        requests=len(parts),
        usage=sum((usage for usage, _ in used), Usage()),
        complete=all(request.usage and not request.partial for request in requests),
        cost_usd=sum(costs, Decimal()) if used and len(costs) == len(used) else None,
    )


def _requests(selection: str, sources: Sources, problems: Problems) -> list[RequestInfo]:
    source, selector = split_selector(selection)
    threads, number = select(open_found(find(source, problems), sources, problems), source, selector)
    if number is None:
        return [request for thread in threads for request in (*thread.requests(), *thread.side_requests())]
    index = threads[0].rebuild(None if number == LAST else number).index
    return [threads[0].requests()[index - 1]]
