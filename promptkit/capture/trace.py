"""The trace that Codex writes under CODEX_ROLLOUT_TRACE_ROOT: `trace.jsonl` beside its payloads."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from promptkit.apis.content import parsed_object
from promptkit.apis.replies import CUT_SHORT, Reply
from promptkit.apis.responses import input_items
from promptkit.capture.damage import Damage, lost_at
from promptkit.capture.exchange import Exchange
from promptkit.capture.payloads import Payloads
from promptkit.files.lines import scan
from promptkit.files.streams import open_decoded
from promptkit.records.errors import InputError, Problems, location
from promptkit.records.transcript import unix_time
from promptkit.records.usage import codex_usage
from promptkit.records.values import Json, as_object, as_objects, as_text

_STARTS = ("inference_started", "compaction_request_started")
_ENDS = ("inference_completed", "inference_failed", "inference_cancelled", "compaction_request_completed")


class _TraceEvent(msgspec.Struct):
    type: str
    thread_id: str | None = None
    inference_call_id: str | None = None
    compaction_request_id: str | None = None
    response_id: str | None = None
    error: Any = None
    reason: Any = None
    request_payload: Any = None
    warmup_context_payload: Any = None
    response_payload: Any = None
    partial_response_payload: Any = None

    @property
    def call(self) -> str | None:
        return self.compaction_request_id or self.inference_call_id


class _TraceLine(msgspec.Struct):
    payload: _TraceEvent
    thread_id: str | None = None
    wall_time_unix_ms: Any = None


def read_exchanges(path: Path, problems: Problems) -> Iterator[Exchange]:
    damage = Damage(problems)
    with open_decoded(path, damage) as stream:
        lines = [(number, line) for number, _, _, line in scan(stream, path, damage, _TraceLine)]
    ends = {line.payload.call: line.payload for _, line in lines if line.payload.type in _ENDS}
    started = {line.payload.call for _, line in lines if line.payload.type in _STARTS}
    with Payloads(path.parent, problems) as payloads:
        for number, line in lines:
            event = line.payload
            if event.type in _STARTS or (event.type in _ENDS and event.call not in started):
                exchange = Exchange(
                    source=location(path, number),
                    headers={"originator": "codex", "thread-id": event.thread_id or line.thread_id or ""},
                    time=unix_time(line.wall_time_unix_ms, per_second=1000),
                )
                _fill(exchange, event, ends.get(event.call), payloads, problems)
                yield exchange
    unstarted = len(ends.keys() - started)  # each of these stands for one lost line
    read = (number for number, line in lines if line.payload.type in _STARTS)
    for loss in damage.lost_requests(path, _STARTS, read)[unstarted:]:
        yield lost_at(location(path, loss.line), loss.cause)


def _fill(
    exchange: Exchange, event: _TraceEvent, end: _TraceEvent | None, payloads: Payloads, problems: Problems
) -> None:
    if event.type.startswith("compaction"):
        # Its payload has the items before framing, and settings that were never sent.
        exchange.url, exchange.warns = "/responses/compact", False
        exchange.unreadable = "Codex traces a compaction only in outline"
    elif event.type in _ENDS:
        exchange.unreadable = "the trace holds only its end"
    else:
        try:
            exchange.text = payloads.text(event.request_payload)
            exchange.held = _warmed(payloads, event.warmup_context_payload, exchange.text)
        except InputError as error:
            exchange.unreadable = f"its payload is missing: {error}"
    try:
        exchange.reply = _reply(payloads, end)
    except InputError as error:
        problems.add(f"the response's payload is missing: {error}", exchange.source)
        exchange.reply = Reply(response_id=end.response_id if end else None)


def _warmed(payloads: Payloads, reference: Json, delta: str) -> tuple[Json, ...] | None:
    """Warm-ups are not traced; the request that continues one comes with its whole input instead."""
    if not reference:
        return None
    whole = input_items(parsed_object(payloads.text(reference)).get("input"))
    added = input_items(parsed_object(delta).get("input"))
    return tuple(whole[: len(whole) - len(added)])


def _reply(payloads: Payloads, end: _TraceEvent | None) -> Reply:
    if end is None:
        return Reply(error=CUT_SHORT)
    reference = end.response_payload or end.partial_response_payload
    response = parsed_object(payloads.text(reference)) if reference else {}
    reported = as_object(response.get("token_usage"))
    return Reply(
        response_id=end.response_id,
        output=tuple(as_objects(response.get("output_items"))),
        usage=codex_usage(reported) if reported else None,
        error=as_text(end.error or end.reason) or None,
    )
