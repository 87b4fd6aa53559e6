"""What each piece of a thread's context cost, and where its cache was lost, as rows that a fleet can sum."""

from collections.abc import Iterator

from promptkit.exports.parquet.thread_rows import Row
from promptkit.exports.source import Source
from promptkit.records.thread import Thread
from promptkit.records.values import JsonObject
from promptkit.spending.accounts import usd
from promptkit.spending.bill import Bill


def ledger_rows(thread: Thread, source: Source) -> Iterator[Row]:
    """Raises InputError, before any row, if the thread's requests cannot be read."""
    bill = Bill(thread, source.prices)
    shared = {"thread_requests": len(bill.ledger.requests)}
    for charge in bill.charges():
        origin = charge.origin
        row: JsonObject = {
            "role": charge.role,
            "kind": origin and origin.kind,
            "label": origin and source.text(origin.label),
            "location": origin and source.text(origin.source),
            "tool": source.text(charge.tool) or None,
            "call_id": charge.call_id,
            "first_request": charge.first_request,
            "requests": charge.requests,
            "tokens": charge.tokens,
            "carried": charge.carried,
            "cost_usd": charge.cost_usd,
        }
        yield "ledger", shared | row
    if (output := bill.account().output).tokens:
        written = {"role": "output", "tokens": output.tokens, "carried": 0, "cost_usd": usd(output.cost)}
        yield "ledger", shared | written
    for loss in bill.cache_breaks():
        if loss.lost_tokens:
            request = bill.ledger.requests[loss.index - 1]
            row = {
                "request": loss.index,
                "response_id": request.response_id,
                "ts": request.time,
                "model": request.model,
                "cause": loss.cause,
                "evidence": loss.evidence,
                "lost_tokens": loss.lost_tokens,
                "lost_usd": loss.lost_usd,
            }
            yield "cache_losses", shared | row
