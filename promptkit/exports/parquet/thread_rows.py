"""One thread as rows of the agent-history tables."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime

from promptkit.archive.listing import ListedThread
from promptkit.exports.parquet.item_rows import ITEM_TYPES, context_row, item_row
from promptkit.exports.source import AnsweredEntry, CountedResponse, ExportSource
from promptkit.records.thread import Thread
from promptkit.records.transcript import Entry
from promptkit.records.values import JsonObject
from promptkit.spending.accounts import usd
from promptkit.spending.bill import Bill

Row = tuple[str, JsonObject]
"""A table's name and some of its columns. The rest are null."""

COPIED = "copied-context"

_TURN_STATUSES = {"completed": "completed", "stopped": "interrupted"}


class ThreadRows:
    """Reads a transcript once. `counted` are all counted responses by id, which copies are described from."""

    def __init__(
        self, listed: ListedThread, source: ExportSource, counted: Mapping[str, CountedResponse]
    ) -> None:
        self._listed, self._source, self._counted = listed, source, counted
        self._turns: dict[str, JsonObject] = {}
        self._current_turn: str | None = None
        self._places: dict[str, JsonObject] = {}
        """The turn and position of each response that the transcript shows."""
        self.tally = Counter[str]()
        self.last_inherited: datetime | None = None

    def transcript(self, thread: Thread | None) -> Iterator[Row]:
        for ordinal, step in enumerate(self._source.steps(thread), 1):
            entry = step.entry
            place = {"turn_id": self._turn_of(entry, ordinal), "rollout_ordinal": ordinal}
            if entry.inherited:
                place["origin"] = COPIED
                self.tally["inherited"] += 1 + len(step.results)
                self.last_inherited = entry.time or self.last_inherited
            self.tally["compactions"] += entry.kind == "checkpoint" and not entry.inherited
            for table, row in self._step(step, ordinal):
                self.tally[table] += 1
                yield table, place | row
            if entry.response_id and entry.response_id not in self._places:
                self._places[entry.response_id] = place
                if entry.inherited:
                    yield "responses", self._copied_response(entry.response_id, entry) | place
        self.tally["turns"] = len(self._turns)
        yield from (("turns", turn) for turn in self._turns.values())

    def own_response(self, response: CountedResponse) -> JsonObject:
        """A counted response, placed in the transcript by its id, or else by its time."""
        place = self._places.get(response.id or "")
        if place is None:
            own = [turn for turn in self._turns.values() if "origin" not in turn] or self._turns.values()
            begun = [turn for turn in own if _not_after(turn["started_at"], response.time)] or list(own)[:1]
            place = {"turn_id": begun[-1]["turn_id"] if begun else None}
        return _response_row(response) | {key: value for key, value in place.items() if key != "origin"}

    def _copied_response(self, id: str, entry: Entry) -> JsonObject:
        row = {"response_id": id, "ts": entry.time, "model": entry.model}
        return row | _response_row(self._counted[id]) if id in self._counted else row

    def _step(self, step: AnsweredEntry, ordinal: int) -> Iterator[Row]:
        entry = step.entry
        if entry.kind in ITEM_TYPES:
            row = item_row(step) | {"item_id": f"item-{ordinal}"}
            blob = self._blob(step, row["item_type"])
            yield "items", row | {"item_json_bytes": len(blob.encode())}
            yield "item_blobs", {"item_id": row["item_id"], "item_json": blob}
        for part in (entry, *step.results):
            if in_context := context_row(part):
                yield "response_items", in_context
        if event := _event_type(entry):
            detail = self._source.json({"label": entry.label, "text": entry.text})
            yield "rollout_events", {"ts": entry.time, "event_type": event, "detail": detail}

    def _blob(self, step: AnsweredEntry, item_type: str) -> str:
        entry = step.entry
        blob: JsonObject = {"type": item_type, "label": entry.label, "rolledBack": entry.rolled_back}
        if step.results:
            blob["aggregatedOutput"] = "\n".join(result.text for result in step.results)
        if entry.kind != "checkpoint":  # which would repeat the whole context, images and all
            blob["item"] = entry.item
        return self._source.json(blob)

    def _turn_of(self, entry: Entry, ordinal: int) -> str | None:
        """Follow an entry's turn. Where a format names no turns, each prompt starts one."""
        if entry.turn:
            self._current_turn = entry.turn
        elif entry.kind == "user" and not entry.steering:
            self._current_turn = f"turn-{len(self._turns) + 1}"
        if self._current_turn is None:
            return None
        start = {"turn_id": self._current_turn, "rollout_ordinal": ordinal, "started_at": entry.time}
        turn = self._turns.setdefault(
            self._current_turn, start | ({"origin": COPIED} if entry.inherited else {})
        )
        turn["model"] = entry.model or turn.get("model")
        if entry.kind == "error":
            turn["error_message"] = entry.text
        elif entry.kind == "turn_end" and entry.status in _TURN_STATUSES:
            failed = entry.status == "stopped" and "error_message" in turn
            turn |= {
                "status": "failed" if failed else _TURN_STATUSES[entry.status],
                "completed_at": entry.time,
            }
            if entry.time and turn["started_at"]:
                turn["duration_ms"] = round((entry.time - turn["started_at"]).total_seconds() * 1000)
        return self._current_turn


def _event_type(entry: Entry) -> str | None:
    if entry.kind == "turn_end":
        return "turn_aborted" if entry.status == "stopped" else None
    if entry.kind == "checkpoint":
        return "compacted"
    return entry.kind if entry.kind in ("notice", "warning", "error") else None


def _response_row(response: CountedResponse) -> JsonObject:
    row: JsonObject = {"response_id": response.id, "ts": response.time, "model": response.model}
    if usage := response.usage:
        row |= {
            "input_tokens": usage.input,
            "cached_input_tokens": usage.cached_input,
            "cache_write_input_tokens": usage.cache_write,
            "cache_write_1h_input_tokens": usage.cache_write_1h,
            "output_tokens": usage.output,
            "reasoning_output_tokens": usage.reasoning,
            "total_tokens": usage.input + usage.output,
        }
    return row


def _not_after(time: datetime | None, limit: datetime | None) -> bool:
    return time is None or limit is None or time <= limit


def ledger_rows(thread: Thread, source: ExportSource) -> Iterator[Row]:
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
