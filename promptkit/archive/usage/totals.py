"""Sums of buckets, as users see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from promptkit.archive.catalog.families import Bucket
from promptkit.records.usage import Usage, sum_tokens, usage_of


@dataclass(frozen=True, slots=True, kw_only=True)
class Unitemized:
    """What an agent's own total holds beyond the requests that its history shows."""

    usage: Usage
    cost_usd: Decimal | None
    """At standard rates, since nothing more is known of these requests. None if a model has no price."""
    agent_total: Usage
    """The agent's own sum for the sessions that have such a rest."""
    agent_cost_usd: Decimal | None
    """What the agent itself puts that sum at."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Totals:
    """What some requests used, as far as history holds it."""

    usage: Usage
    cost_usd: Decimal | None
    """None if a request has no price, or if history holds the usage of none of the requests."""
    priced_cost_usd: Decimal
    """The cost of the part that has a price."""
    requests: int
    """Those with usage and those without. Formats that report by turn count turns."""
    missing: int
    """Requests that history shows without their usage."""
    partial: int
    """Requests whose usage may be too low: it was saved before the response ended, or lacks some input."""
    assumed: int
    """Requests whose price is in doubt: the tier is from today's settings, or the region may cost more."""
    complete: bool
    """False if usage is missing, partial or unitemized, a price is assumed, or damage may hide usage."""
    tool_results: int
    tool_bytes: int
    """The UTF-8 bytes of the text that tools returned."""
    unitemized: Unitemized | None
    """It is no part of the other figures."""
    web_searches: int
    """Those that the provider ran, the unitemized included."""
    search_fees_usd: Decimal | None
    """What it charges for them, which is no part of the other costs. None if a fee is not listed."""


def total(buckets: Sequence[Bucket], *, damaged: bool = False) -> Totals:
    counted = missing = partial = assumed = tool_results = tool_bytes = 0
    cost, unpriced = Decimal(), False
    tokens, rests, searching = [], [], []
    for bucket in buckets:
        if bucket.web_searches:
            searching.append(bucket)
        if bucket.agent_total:
            rests.append(bucket)
            continue
        tokens.append(bucket.tokens)
        counted += bucket.requests
        missing += bucket.missing
        partial += bucket.partial
        tool_results += bucket.tool_results
        tool_bytes += bucket.tool_bytes
        if bucket.service and bucket.service.assumed:
            assumed += bucket.requests
        if bucket.cost is not None:
            cost += bucket.cost
        elif bucket.requests:
            unpriced = True
    unitemized = _unitemized(rests) if rests else None
    return Totals(
        usage=usage_of(sum_tokens(tokens)),
        cost_usd=None if unpriced or (missing and not counted) else cost,
        priced_cost_usd=cost,
        requests=counted + missing,
        missing=missing,
        partial=partial,
        assumed=assumed,
        complete=not (missing or partial or assumed or damaged or unitemized),
        tool_results=tool_results,
        tool_bytes=tool_bytes,
        unitemized=unitemized,
        web_searches=sum(bucket.web_searches for bucket in searching) if searching else 0,
        search_fees_usd=known_sum([bucket.search_fees for bucket in searching]) if searching else Decimal(),
    )


def _unitemized(buckets: list[Bucket]) -> Unitemized | None:
    rests = [bucket for bucket in buckets if any(bucket.tokens)]
    if not rests:
        return None
    own = [bucket.agent_total for bucket in buckets if bucket.agent_total]
    return Unitemized(
        usage=usage_of(sum_tokens([bucket.tokens for bucket in rests])),
        cost_usd=known_sum([bucket.cost for bucket in rests]),
        agent_total=usage_of(sum_tokens([one.tokens for one in own])),
        agent_cost_usd=known_sum([one.cost for one in own]),
    )


def known_sum(costs: list[Decimal | None]) -> Decimal | None:
    return None if None in costs else sum(filter(None, costs), Decimal())
