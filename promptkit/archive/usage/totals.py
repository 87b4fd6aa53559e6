"""Sums of buckets, as users see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from promptkit.archive.catalog.families import Bucket
from promptkit.records.usage import Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class Totals:
    """What some requests used, as far as history holds it."""

    usage: Usage
    cost_usd: Decimal | None
    """None if a model has no price, or if history holds the usage of none of the requests."""
    priced_cost_usd: Decimal
    """The cost of the part that has a price."""
    requests: int
    """Those with usage and those without. Formats that report by turn count turns."""
    missing: int
    """Requests that history shows without their usage."""
    partial: int
    """Requests whose usage was saved before the response ended, and may be too low."""
    complete: bool
    """False if usage is missing or partial, or if damage may hide some."""
    tool_results: int
    tool_bytes: int
    """The UTF-8 bytes of the text that tools returned."""


def total(buckets: Sequence[Bucket], *, damaged: bool = False) -> Totals:
    sent = cached = written = written_1h = output = reasoning = 0
    counted = missing = partial = tool_results = tool_bytes = 0
    cost, unpriced = Decimal(), False
    for bucket in buckets:
        tokens = bucket.tokens
        sent, cached, written = sent + tokens[0], cached + tokens[1], written + tokens[2]
        written_1h, output, reasoning = written_1h + tokens[3], output + tokens[4], reasoning + tokens[5]
        counted, missing, partial = (
            counted + bucket.requests,
            missing + bucket.missing,
            partial + bucket.partial,
        )
        tool_results, tool_bytes = tool_results + bucket.tool_results, tool_bytes + bucket.tool_bytes
        if bucket.cost is not None:
            cost += bucket.cost
        elif bucket.requests:
            unpriced = True
    usage = Usage(
        input=sent,
        cached_input=cached,
        cache_write=written,
        cache_write_1h=written_1h,
        output=output,
        reasoning=reasoning,
    )
    return Totals(
        usage=usage,
        cost_usd=None if unpriced or (missing and not counted) else cost,
        priced_cost_usd=cost,
        requests=counted + missing,
        missing=missing,
        partial=partial,
        complete=not (missing or partial or damaged),
        tool_results=tool_results,
        tool_bytes=tool_bytes,
    )
