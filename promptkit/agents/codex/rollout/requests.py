"""Where requests begin and end, and what each was sent with and used. The survey and the timeline share this.

A rollout never says so; its items and events imply it. A `token_usage_record` is the best account of a
response. A `token_count` event is the fallback: Codex writes one for each attempt, re-sends it unchanged and
echoes a record with it, so it is usage only when its total is new.
"""

from typing import Any, Literal, cast

from msgspec import Struct
from msgspec.structs import replace

from promptkit.agents.codex.rollout.lines import AppliedSettings, RolloutPayload, TokenInfo, is_model_output
from promptkit.agents.survey import RequestUsage, seconds
from promptkit.records.usage import Tokens, is_web_search
from promptkit.records.values import as_text

TURN_STARTS = ("task_started", "turn_started")
TURN_ENDS = ("task_complete", "turn_complete", "turn_aborted")
PROMPTS = ("user_message", "UserMessage")
_REVIEW_ENDS = ("exited_review_mode", "ExitedReviewMode")
EVENTS = frozenset(
    {
        "token_count",
        "thread_settings_applied",
        "thread_rolled_back",
        *TURN_STARTS,
        *TURN_ENDS,
        *PROMPTS,
        *_REVIEW_ENDS,
    }
)
"""The events that bear on requests. A reader in a hurry need pass on no others."""
NEVER_SENT = ("ghost_snapshot", "other")

_IMPORTED_TURN = "external-import-turn-"
_INPUT, _OUTPUT = 0, 4  # places in `Tokens`


class Settings(Struct, frozen=True, kw_only=True, array_like=True, gc=False):
    """What the thread's lines have chosen so far."""

    model: str | None = None
    next_model: str | None = None
    """Chosen for the coming turn. A compaction before that turn may still use the old one."""
    effort: str | None = None
    turn_summary: str | None = None
    """From `turn_context`, where some versions write a placeholder."""
    applied: bool = False
    """Whether a settings event has been seen. Only those hold the summary."""
    summary: str | None = None
    tier: str | None = None
    """None until a line states it."""
    provider: str | None = None
    """A resume may choose another than the thread began with."""


class SavedRequest(RequestUsage, array_like=True, gc=False):
    """A request as one file shows it. Its `service` takes the catalog too, and is left for later."""

    chosen_tier: str | None = None
    provider: str | None = None
    compaction: Literal["local", "remote"] | None = None
    next_model: str | None = None
    """For a compaction, the model that the thread was switching to."""
    failed: bool = False
    """Whether it ended its turn with no response at all."""


class RequestFinder(Struct, array_like=True, gc=False):
    """Fed one file's lines in order, it collects their requests. It is plain data, and can be cached."""

    found: list[SavedRequest] = []
    lost: list[RequestUsage] = []
    """Responses that only a jump in the running total shows."""
    turns: set[str] = set()
    totals: set[str] = set()
    settings: Settings = Settings()
    for_next_turn: AppliedSettings | None = None

    timestamp: Any = None
    ordinal: int | None = None
    turn: str | None = None
    in_turn: bool = False
    outside_requests: bool = False
    """Whether output comes from no request: it is imported, injected by a client, or a review's report."""
    last: Literal["", "input", "result", "reply", "output"] = ""
    """The kind of the turn's last item."""
    awaits_reply: bool = False

    running: bool = False
    """Whether the last request found belongs to the running turn. The next five describe it."""
    receiving: bool = False
    silent: bool = False
    sequence: Any = None
    count_due: bool = False
    began: Any = None
    attempted: bool = False
    """Whether a later request has gone out, which so far has left nothing but a token count."""
    just_compacted: bool = False

    total: Tokens | None = None
    continues: bool = False
    """Whether the running total goes on from another file, whose last count this one may re-send."""
    recorded: Tokens | None = None
    """The last usage record, until its echo has passed."""
    fell_from: Tokens | None = None
    """The total before a fall, which is either a new start or a stale snapshot. Later counts tell."""
    fallen: int | None = None
    """The request that has the usage of that count."""
    unclaimed: Tokens | None = None
    """The usage of that count, while no request has it."""

    def item(self, kind: str, item: RolloutPayload, sequence: Any) -> None:
        if kind.endswith("_output"):
            # With sequence numbers, a result that arrives mid-response need not end it.
            self.receiving = self.receiving and self.sequence is not None
            self.last = "result"
        elif is_model_output(kind, item.role):
            self.awaits_reply = False
            if not self.outside_requests:
                self._output(sequence)
                if item.action is not None and is_web_search(kind, item.action):
                    self.found[-1].web_searches += 1
                self.last = "reply" if item.role == "assistant" else "output"
        elif kind not in NEVER_SENT and item.role != "system":
            labels = item.labels and item.role == "user" and item.labels.content_item_kinds
            if labels and any(label.startswith("user.") for label in labels):
                self._prompt()
            elif kind == "agent_message" and not self._turn_has_request():  # later mail may wait for the next
                self.awaits_reply = True
            self.receiving, self.last = False, "input"

    def event(self, name: str | None, event: RolloutPayload) -> None:
        """`name` is the event's type, or that of the item which it completes."""
        if name == "token_count":
            self._token_count(event.info)
        elif name in PROMPTS:
            self.outside_requests = self._is_importing()
            self._prompt()
        elif name in TURN_STARTS:
            self._start_turn(event.turn_id)
        elif name in TURN_ENDS:
            self._end_turn(aborted=name == "turn_aborted")
        elif name == "thread_settings_applied":
            self._apply(event.thread_settings or AppliedSettings())
        elif name == "thread_rolled_back":
            self._boundary()
        elif name in _REVIEW_ENDS:
            self.outside_requests = True

    def record(self, kind: str, payload: RolloutPayload) -> None:
        """Any line that is neither an item nor an event."""
        if kind == "token_usage_record":
            self._usage_record(payload)
        elif kind == "turn_context":
            self._turn_context(payload)
        elif kind == "compacted":
            self._checkpoint(payload)
        elif kind == "session_meta" and payload.history_base:
            self.continues = True

    def date_last(self) -> None:
        """Without usage, a request goes by its start and the running total. Most get usage, so this waits."""
        if self.found and not (request := self.found[-1]).key:
            request.key, request.time = total_key(self.total) + "+", request.time or seconds(self.began)

    def _begin(self) -> SavedRequest:
        self.date_last()
        settings, self.began = self.settings, self.timestamp
        request = SavedRequest("", self.turn, self.ordinal, None, settings.model or settings.next_model)
        request.chosen_tier, request.provider = settings.tier, settings.provider
        self.found.append(request)
        self.running = self.silent = self.count_due = True
        self.attempted = self.awaits_reply = self.receiving = False
        if self.unclaimed:
            request.tokens, self.unclaimed, self.fallen = self.unclaimed, None, len(self.found) - 1
        return request

    def _output(self, sequence: Any) -> None:
        if not (self.receiving and (self.silent or sequence == self.sequence)):
            self._begin()
        self.receiving, self.silent, self.sequence = True, False, sequence

    def _prompt(self) -> None:
        if self.attempted:  # steering cut that request short
            self._begin()
        self.awaits_reply, self.receiving = True, False

    def _start_turn(self, turn: str | None) -> None:
        self._boundary()
        self._enter(turn)
        if self.for_next_turn:
            self.in_turn = False
            self._apply(self.for_next_turn)
        self.in_turn, self.awaits_reply, self.just_compacted = True, False, False
        self.outside_requests = self._is_importing()

    def _end_turn(self, *, aborted: bool) -> None:
        """A turn that ends straight after its input sent a request, and so did one that fails on a result."""
        waits = self.awaits_reply or (self.attempted if aborted else self.last == "result")
        if waits and not self.outside_requests:
            self._begin().failed = not aborted
        self.in_turn, self.outside_requests, self.awaits_reply = False, self.in_turn, False
        self._boundary()

    def _boundary(self) -> None:
        self.running = self.receiving = self.count_due = self.attempted = False
        self.last, self.unclaimed = "", None

    def _enter(self, turn: str | None) -> None:
        if turn:
            self.turn = turn
            self.turns.add(turn)

    def _turn_has_request(self) -> bool:
        last = self.found[-1] if self.found else None
        return self.running or bool(last and last.compaction and last.scope == self.turn)

    def _is_importing(self) -> bool:
        return self.in_turn and (self.turn or "").startswith(_IMPORTED_TURN)

    def _turn_context(self, context: RolloutPayload) -> None:
        # Where turns have ids their starts are saved, so this one comes with items that a client injects.
        self.outside_requests = bool(context.turn_id) and not self.in_turn
        self._enter(context.turn_id)
        if self.just_compacted and not self.found[-1].next_model and context.model != self.settings.model:
            self.found[-1].next_model = context.model  # a fork or a resume chose it, and no event said so
        self.just_compacted = False
        self.settings = replace(
            self.settings,
            model=context.model,
            next_model=None,
            effort=as_text(context.effort) or None,
            turn_summary=as_text(context.summary) or None,
            tier=as_text(context.service_tier) or self.settings.tier,
        )

    def _apply(self, applied: AppliedSettings) -> None:
        if self.in_turn and self.running:  # a running turn keeps what it began with
            self.for_next_turn = applied
            return
        self.for_next_turn = None
        self.settings = replace(
            self.settings,
            applied=True,
            next_model=as_text(applied.model) or None,
            effort=self.settings.effort if self.in_turn else as_text(applied.reasoning_effort) or None,
            summary=as_text(applied.reasoning_summary) or None,
            tier=as_text(applied.service_tier) or "default",
            provider=as_text(applied.model_provider_id) or None,
        )

    def _checkpoint(self, checkpoint: RolloutPayload) -> None:
        """The compaction's own request has left its usage, or its summary as a reply, or nothing."""
        is_local, response_id = bool(checkpoint.message), as_text(checkpoint.compaction_response_id)
        latest = self.found[-1] if self.running else None
        if latest and response_id and latest.response_id:
            is_latest = latest.response_id == response_id
        else:
            is_latest = bool(
                latest and ((self.silent and latest.tokens) or (is_local and self.last == "reply"))
            )
        kinds = (as_text(item.type) for item in checkpoint.replacement_history or () if item)
        self.just_compacted = is_latest or is_local or any(kind.startswith("compaction") for kind in kinds)
        if self.just_compacted:
            awaits_reply = self.awaits_reply
            request = latest if latest and is_latest else self._begin()
            request.compaction = "local" if is_local else "remote"
            request.response_id = request.response_id or response_id or None
            # At a change of model the usage record names the new one, though the old one may compact.
            request.model, request.next_model = self.settings.model or request.model, self.settings.next_model
            self.awaits_reply = awaits_reply
        self._boundary()
        self.count_due = True  # the count after a checkpoint is an estimate, not an attempt

    def _usage_record(self, record: RolloutPayload) -> None:
        tokens = record.usage.tokens() if record.usage else None
        request = self.found[-1] if self.found else None
        if request and request.response_id:
            if request.response_id == record.response_id and request.tokens == tokens:
                return  # the line was written twice
            request = None
        elif request and not (self.running and self._awaits_record(request, tokens)):
            request = None
        request = request or self._begin()
        request.response_id, request.key = record.response_id, record.response_id or request.key
        request.scope, request.model = record.turn_id or self.turn, record.model or request.model
        request.tokens, request.time = tokens, seconds(self.timestamp)
        self.recorded, self.receiving = tokens, False

    def _awaits_record(self, request: SavedRequest, tokens: Tokens | None) -> bool:
        """Either nothing has ended its response yet, or its count came before its record."""
        return _same(request.tokens, tokens) if request.tokens else self.count_due

    def _token_count(self, counters: TokenInfo | None) -> None:
        self.attempted = not self.count_due and self.last in ("input", "result")
        self.receiving = self.receiving and self.silent
        if counters:
            self._count(counters)
        self.count_due = False

    def _count(self, counters: TokenInfo) -> None:
        before = self.total
        used = counters.last_token_usage.tokens() if counters.last_token_usage else None
        if counters.total_token_usage:
            total = counters.total_token_usage.tokens()
            if total is None or (key := total_key(total)) in self.totals:
                return
            self.totals.add(key)
            self.total = total
            used = used if counters.last_token_usage else _growth(before, total)
            if self.fell_from:
                before = self._settle_fall(before, used, total)
            if before and total[_INPUT] < before[_INPUT]:
                self.fell_from = self.fell_from or before
        if used is None:
            return
        if _same(used, self.recorded):
            self.recorded = None
        elif before or self.running or not self.continues:
            self._spend(used, before)

    def _settle_fall(self, fell_to: Tokens | None, used: Tokens | None, total: Tokens) -> Tokens | None:
        """The total that this count goes on from. If that is the one before the fall, the fall was stale."""
        mark, fallen = self.fell_from, self.fallen
        goes_on = fell_to and used and fell_to[_INPUT] + used[_INPUT] == total[_INPUT]
        if mark and total[_INPUT] < mark[_INPUT] and (self.unclaimed or not goes_on):
            return fell_to  # this one may be stale too
        self.fell_from = self.fallen = self.unclaimed = None
        if not (mark and used and mark[_INPUT] + used[_INPUT] == total[_INPUT]):
            return fell_to
        if fallen is not None:
            self.found[fallen].tokens = None
        return mark

    def _spend(self, used: Tokens, before: Tokens | None) -> None:
        is_claimed = self.running and self.found[-1].tokens is None
        self.attempted = False
        if not is_claimed:
            if self.fell_from and not _same(used, self.total):  # a total that starts afresh is no snapshot
                self.unclaimed = used
                return
            self._begin()
            self.receiving = True  # the oldest versions save a response's count before its items
        request = self.found[-1]
        request.tokens, request.key, request.time = used, total_key(self.total), seconds(self.timestamp)
        self.fallen = len(self.found) - 1 if self.fell_from else None
        jumps = before and self.total and self.total[_INPUT] > before[_INPUT] + used[_INPUT]
        if jumps and (len(self.found) < 2 or self.found[-2].tokens):
            self.lost.append(
                RequestUsage(f"{request.key}-", self.turn, self.ordinal, request.time, request.model)
            )


def total_key(total: Tokens | None) -> str:
    """Names a response that is known only by the running total after it."""
    return f"{total[_INPUT]}/{total[_OUTPUT]}" if total else "0/0"


def _same(one: Tokens | None, other: Tokens | None) -> bool:
    return bool(one and other and one[_INPUT] == other[_INPUT] and one[_OUTPUT] == other[_OUTPUT])


def _growth(before: Tokens | None, total: Tokens) -> Tokens:
    growth = tuple(now - then for then, now in zip(before, total, strict=True)) if before else total
    return total if min(growth) < 0 else cast(Tokens, growth)
