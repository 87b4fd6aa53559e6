"""Survey a rollout in one typed pass.

A `token_usage_record` is the best account of a response. A `token_count` event is the fallback: it
is re-sent unchanged, and follows a record as its echo, so it counts only when its total is new.
"""

from collections.abc import Iterable
from typing import Any, ClassVar, cast

from msgspec import Struct

from promptkit.agents.codex.rollout.lines import IGNORED_LINES, ITEM_TYPES
from promptkit.agents.codex.rollout.survey_lines import Counters, Line, Payload
from promptkit.agents.survey import RequestUsage, Tokens, ToolResult, seconds, text_size, title_of
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

_NOTHING: Tokens = (0, 0, 0, 0, 0, 0)
_BULKY_META = ("base_instructions", "instructions", "dynamic_tools")
_OTHER_TYPES = IGNORED_LINES | {"dynamic_tools_updated"}


class CodexSurvey(Struct, tag="codex", array_like=True, gc=False):
    shape: ClassVar = Line

    meta: JsonObject = {}
    """The file's own `session_meta` payload, less its long texts."""
    name: str = ""
    prompt: str = ""
    spends: list[RequestUsage] = []
    results: list[ToolResult] = []
    turns: set[str] = set()
    totals: set[str] = set()
    unknown: dict[str, int] = {}

    # Where the pass stands.
    timestamp: str | None = None
    ordinal: int | None = None
    turn: str | None = None
    model: str | None = None
    tier: str | None = None
    total: Tokens | None = None
    continues: bool = False
    """Whether the running total goes on from another file, whose last event this one may re-send."""
    recorded: Tokens | None = None
    """The last usage record, until its echo has passed."""
    responding: bool = False
    """Whether there is model output that no usage has followed yet."""
    answered: bool = False
    """Whether input has followed that output, so that more output means another request."""
    sequence: Any = None
    prompted: bool = False
    """Whether user input is the last thing that happened."""
    sent: bool = False
    """Whether a request has gone out and had no output. Codex repeats its count as one does."""
    silent_spend: bool = False
    """Whether the last usage came with no output, as that of a remote compaction does."""
    in_turn: bool = False
    outside_requests: bool = False
    """Whether output comes from no request: a client injects it, or it is a review's report."""

    def take(self, lines: Iterable[Line]) -> None:
        for line in lines:
            kind, payload = line.type, line.payload
            self.timestamp, self.ordinal = line.timestamp or self.timestamp, line.ordinal
            if payload is None:
                if kind in ITEM_TYPES:
                    self._bare_item(line)
                elif kind not in (None, "event_msg", "response_item"):
                    self._other(kind or "", Payload())
            elif kind == "event_msg":
                self._event(payload)
            elif kind == "response_item":
                self._item(payload, line.metadata and line.metadata.sampled_through_sequence)
            else:
                self._other(kind or "", payload)

    def set_meta(self, meta: JsonObject) -> None:
        self.meta = {key: value for key, value in meta.items() if key not in _BULKY_META}

    def requests(self) -> list[RequestUsage]:
        """Every request so far, the one that the file ends in included."""
        return [*self.spends, self._spend(None)] if self.responding else self.spends

    def _other(self, kind: str, payload: Payload) -> None:
        if kind == "token_usage_record":
            self._record(payload)
        elif kind == "turn_context":
            self.outside_requests = bool(payload.turn_id) and not self.in_turn
            self._enter_turn(payload.turn_id)
            self.model, self.tier = payload.model or self.model, payload.service_tier or self.tier
        elif kind == "compacted":
            self._compaction(payload)
        elif kind == "session_meta":
            self.continues = self.continues or bool(payload.history_base)
        elif kind not in _OTHER_TYPES:
            self._note_unknown(kind)

    def _note_unknown(self, kind: str) -> None:
        self.unknown[kind] = self.unknown.get(kind, 0) + 1

    def _compaction(self, checkpoint: Payload) -> None:
        """A local compaction's usage has come already. A remote one's is lost, unless a record holds it."""
        kinds = (as_text(item.type) for item in checkpoint.replacement_history or ())
        is_remote = any(kind.startswith("compaction") for kind in kinds)
        response_id = checkpoint.compaction_response_id
        if response_id and self.spends and self.spends[-1].response_id == response_id:
            # At a change of model the record names the new one, though the old one compacts.
            self.spends[-1].model = self.model or self.spends[-1].model
        self._end_response(lost=is_remote and not self.silent_spend)
        self.silent_spend = self.answered = False  # the count that follows is an estimate, not a request

    def _event(self, event: Payload) -> None:
        kind = event.type
        if kind == "item_completed":
            if (item := event.item) is None:
                return
            if item.type == "UserMessage":
                self._user_input(part.get("text") for part in as_objects(item.content))
            elif item.type == "ExitedReviewMode":
                self.outside_requests = True
        elif kind == "token_count":
            if event.info:
                self._count(event.info)
            else:
                self.sent = self.answered
        elif kind in ("task_started", "turn_started", "task_complete", "turn_complete", "turn_aborted"):
            self._end_response(lost=(self.prompted or self.sent) and kind == "turn_aborted")
            self._enter_turn(event.turn_id)
            self.in_turn = kind.endswith("_started")
            self.prompted, self.outside_requests = False, not self.in_turn
        elif kind == "user_message":
            self._user_input([event.message])
        elif kind == "thread_settings_applied":
            self.tier = as_text(as_object(event.thread_settings).get("service_tier")) or None
        elif kind == "thread_name_updated":
            self.name = title_of([event.thread_name])
        elif kind == "exited_review_mode":
            self.outside_requests = True

    def _user_input(self, texts: Iterable[Json]) -> None:
        if self.sent:  # steering cut that request short
            self._end_response(lost=True)
        self.prompt, self.prompted, self.outside_requests = self.prompt or title_of(texts), True, False

    def _item(self, item: Payload, sequence: Any) -> None:
        kind = item.type or ""
        if kind not in ITEM_TYPES and kind != "other":
            self._note_unknown(f"response_item/{kind}")
        if kind.endswith("_output"):
            key, time, size = as_text(item.call_id), seconds(self.timestamp), text_size(item.output)
            self.results.append(ToolResult(key, self.turn, self.ordinal, time, self.model, size))
            self.answered = True
        elif self.outside_requests:
            self.prompted = False
        elif item.role == "assistant" or kind == "reasoning" or kind.endswith("_call"):
            if sequence != self.sequence or (self.answered and sequence is None):
                self._end_response()
            self.responding, self.answered, self.prompted, self.sequence = True, False, False, sequence
            self.sent = False
        elif kind in ("message", "agent_message"):
            self.answered = True
            self.prompted = self.prompted or kind == "agent_message"

    def _bare_item(self, line: Line) -> None:
        if line.role == "user" and not self.prompt:
            texts = (as_text(part.get("text")) for part in as_objects(line.content))
            self.prompt = title_of(text for text in texts if not text.startswith("<"))
        self._item(Payload(type=line.type, role=line.role, call_id=line.call_id, output=line.output), None)

    def _record(self, record: Payload) -> None:
        tokens = record.usage.tokens() if record.usage else None
        previous = self.spends[-1] if self.spends and not self.responding else None
        if previous and not previous.response_id and _same(previous.tokens, tokens):
            self.spends.pop()  # the event came before its record
        spend = self._spend(tokens, record.response_id)
        spend.scope, spend.model = record.turn_id or self.turn, record.model or self.model
        self._keep(spend)
        self.recorded = tokens

    def _count(self, counters: Counters) -> None:
        before = self.total
        last = counters.last_token_usage.tokens() if counters.last_token_usage else None
        if counters.total_token_usage:
            total = counters.total_token_usage.tokens()
            if (key := _key(total)) in self.totals:
                self.sent = self.answered
                return
            self.total = total
            self.totals.add(key)
            last = last or _growth(before or _NOTHING, total)
        if last is None or last == _NOTHING:  # an estimate of the context's size
            return
        if _same(last, self.recorded):
            self.recorded = None
        elif before is not None or self.responding or not self.continues:
            if before and self.total and self.total[0] > before[0] + last[0]:
                self.spends.append(self._spend(None))  # the total holds a response that no event does
            self._keep(self._spend(last))

    def _spend(self, tokens: Tokens | None, response_id: str | None = None) -> RequestUsage:
        key = response_id or _key(self.total or _NOTHING) + ("" if tokens else "+")
        time = seconds(self.timestamp)
        return RequestUsage(key, self.turn, self.ordinal, time, self.model, tokens, response_id, self.tier)

    def _keep(self, spend: RequestUsage) -> None:
        self.spends.append(spend)
        self.silent_spend, self.responding, self.prompted = not self.responding, False, False
        self.sent = False

    def _end_response(self, *, lost: bool = False) -> None:
        if self.responding or lost:
            self.spends.append(self._spend(None))
        self.responding = self.sent = False

    def _enter_turn(self, turn: str | None) -> None:
        if turn:
            self.turn = turn
            self.turns.add(turn)


def _key(total: Tokens) -> str:
    """Names a response that is known only by the running total after it."""
    return f"{total[0]}/{total[4]}"


def _same(one: Tokens | None, other: Tokens | None) -> bool:
    return one is not None and other is not None and one[0] == other[0] and one[4] == other[4]


def _growth(before: Tokens, total: Tokens) -> Tokens:
    growth = tuple(now - then for then, now in zip(before, total, strict=True))
    return total if min(growth) < 0 else cast(Tokens, growth)
