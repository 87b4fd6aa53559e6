"""What each request lost of the prompt cache, and why.

The reported usage says how much was lost. The cause is the provider's own reason if it gave one, then
a pause past the cache's lifetime, a difference in the request, or what the counts show.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal

from promptkit.apis.parts import common_prefix
from promptkit.explain import causes
from promptkit.explain.assumptions import TEXT_FIELDS, assumed_places, in_words
from promptkit.explain.blame import blame, main_origin
from promptkit.explain.causes import Cause as Cause
from promptkit.explain.causes import Evidence, Reason
from promptkit.explain.hits import at_end, at_start, is_full_hit, lifetime, lost_tokens
from promptkit.explain.prefix import Prefix
from promptkit.explain.sizing import Dropped
from promptkit.explain.visits import Visit, conversation
from promptkit.records.rebuilt import Api, RequestInfo
from promptkit.records.text import Origin
from promptkit.records.thread import Thread
from promptkit.records.usage import Usage
from promptkit.records.values import Json

State = Literal["first", "intact", "missed", "broken"]

_BLOCKS = 2048
"""How far the cache's blocks may put the end of a hit before the first change."""
_SURELY_EXPIRED = timedelta(hours=1)
_ENOUGH_TO_TELL = 5
"""With so many requests and not one hit, a provider is taken not to cache."""
_DROPPED = {
    "reasoning dropped": "The provider dropped {:,} tokens of earlier reasoning, which moved the rest.",
    "context edited": "The provider cleared about {:,} tokens of older context, as the request allows.",
    "hosted tool": (
        "The provider dropped about {:,} tokens of results from a tool that it ran. "
        "They were part of the previous count, so the loss may be less."
    ),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class CacheBreak:
    """How one request stands to the one before it."""

    index: int
    state: State
    """`broken` if the request is known to differ, and `missed` if it lost cached tokens all the same."""
    explanation: str
    usage: Usage | None = None
    lost_tokens: int | None = 0
    """Tokens that were cached before and not read now. None if history lacks the usage to tell."""
    lost_usd: Decimal | None = None
    """What they cost beyond the cached price. None without a price."""
    cause: Cause | None = None
    evidence: Evidence | None = None
    pointer: str | None = None
    """The first place in this request that does not repeat the previous one."""
    offset: int | None = None
    """The first character that differs, if the place is a text."""
    before: Json = None
    after: Json = None
    origin: Origin | None = None
    also: tuple[Cause, ...] = ()
    """Further causes, which would have cost the cache too."""
    shared_items: int = 0
    """How many leading items are the same in both."""
    unknown: tuple[str, ...] = ()
    """Places that could not be compared, where a break may hide."""


class CacheWatch:
    """Takes a thread's visits in order, and holds each against the request that last filled the cache."""

    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        counted = list(filter(None, map(at_start, conversation(thread))))
        self._never_hits = len(counted) >= _ENOUGH_TO_TELL and not any(one.cached_input for one in counted)
        self._first_input = counted[0].input if counted else 0
        beside = [
            request for request in (*thread.requests(), *thread.side_requests()) if _reads_beside(request)
        ]
        self._readers_beside = sorted(beside, key=_sent_at)
        self._previous: Visit | None = None
        self._counted: Visit | None = None
        self._rewrites: tuple[Cause, ...] = ()
        """What rewrote the context since the last request with usage."""
        self._last_write: Usage | None = None
        self._surely_expired: set[int] = set()
        self._levels: dict[int, int] = {}
        """The first request at which each number of tokens was in the cache."""

    def judge(self, visit: Visit) -> CacheBreak:
        request, usage = visit.request, at_end(visit.request)
        self._rewrites += request.after
        if earlier := (usage and self._counted) or self._previous:
            answer = self._compare(earlier, visit, self._rewrites if usage else request.after)
        else:
            answer = first_of_its_kind(request, "The thread's first request.")
        self._previous = visit
        if usage:
            self._counted, self._rewrites = visit, ()
            if level := usage.cached_input + usage.cache_write:
                self._levels.setdefault(level, request.index)
        if request.usage and request.usage.cache_write:
            self._last_write = request.usage
        return answer

    def with_dropped(self, answer: CacheBreak, dropped: Dropped) -> CacheBreak:
        """Put a loss down to what the provider stopped counting, if that explains most of it."""
        if not (answer.state == "missed" and answer.usage and answer.lost_tokens):
            return answer
        read = answer.usage.cached_input
        is_near = 2 * (dropped.start - read) <= answer.lost_tokens + _BLOCKS
        # Anthropic caches only at markers, so its hit may end far before the change.
        if not (is_near or (read and self._previous and self._previous.rebuilt.api == "messages")):
            return answer
        if answer.index in self._surely_expired or (answer.cause and read < dropped.start / 2):
            return replace(answer, also=(*answer.also, dropped.why))
        return replace(
            answer,
            cause=dropped.why,
            evidence="usage",
            also=(answer.cause,) if answer.cause else (),
            explanation=_DROPPED[dropped.why].format(dropped.tokens),
        )

    def _compare(self, earlier: Visit, this: Visit, rewrites: tuple[Cause, ...]) -> CacheBreak:
        before, usage, api = at_end(earlier.request), at_start(this.request), this.rebuilt.api
        if not (before and usage):
            return self._by_bodies(earlier, this, rewrites, None)
        lost = lost_tokens(api, before, usage)
        if is_full_hit(api, before, usage) or (not lost and earlier.rebuilt is this.rebuilt):
            return _intact(earlier, this)
        return self._by_bodies(earlier, this, rewrites, lost)

    def _by_bodies(
        self, earlier: Visit, this: Visit, rewrites: tuple[Cause, ...], lost: int | None
    ) -> CacheBreak:
        unknown = tuple(dict.fromkeys(earlier.rebuilt.unknown + this.rebuilt.unknown))
        assumed = [*assumed_places(earlier.rebuilt), *assumed_places(this.rebuilt)]
        if rewrites:  # that they changed the items is no assumption, whatever the layout
            assumed = [pointer for pointer in assumed if not pointer.startswith(("/input", "/messages"))]
        prefix = Prefix(earlier.body, this.body, (*unknown, *assumed))
        if lost == 0 and not prefix.partings:
            return _intact(earlier, this)
        answer = CacheBreak(
            index=this.request.index,
            state="missed" if lost else "intact",
            explanation="",
            usage=this.request.usage,
            lost_tokens=lost,
            shared_items=prefix.shared_items,
            unknown=tuple(filter(prefix.covers, unknown)),
        )
        reasons = causes.in_request(prefix, earlier.request, this.request, rewrites)
        if lost:
            reasons = reasons or causes.in_records(earlier.request, this, rewrites)
            reasons = self._reasons_for_loss(earlier, this, reasons, prefix)
        answer = (
            _with_reasons(answer, reasons)
            if reasons
            else self._without_reason(answer, at_start(this.request))
        )
        return _with_difference(answer, prefix)

    def _reasons_for_loss(
        self, earlier: Visit, this: Visit, changes: list[Reason], prefix: Prefix
    ) -> list[Reason]:
        """After a pause that no cache outlasts, a change in the request cost nothing more."""
        api, pause = this.rebuilt.api, self._pause(earlier.request, this.request)
        stated = causes.from_provider(this.request, changes)
        if self._never_hits:
            changes = [
                *changes,
                Reason("no caching", "usage", "The provider reported no hit in this thread."),
            ]
        if pause and pause > (kept := lifetime(api, self._last_write)):
            expiry = Reason("expired", "timing", _expiry_sentence(api, pause, kept))
            if api != "messages" and pause <= _SURELY_EXPIRED:
                return [*stated, *changes, expiry]
            self._surely_expired.add(this.request.index)
            return [*stated, expiry, *changes]
        if stated or changes:
            return stated + changes
        may_be_tools = "/tools" in prefix.doubtful and self._stops_in_head(at_start(this.request))
        loaded = causes.loaded_tools(this, earlier.length) if may_be_tools else []
        return loaded or causes.out_of_reach(self._thread, this, earlier.length)

    def _pause(self, earlier: RequestInfo, request: RequestInfo) -> timedelta | None:
        """How long the cache lay unused. A side request that reads most of it renews it."""
        if not (earlier.time and request.time):
            return None
        readers, sent = self._readers_beside, earlier.usage.input if earlier.usage else 0
        start, end = (bisect_left(readers, time, key=_sent_at) for time in (earlier.time, request.time))
        renewals = [
            _sent_at(reader)
            for reader in readers[start:end]
            if reader.model == earlier.model and reader.usage and 2 * reader.usage.cached_input > sent
        ]
        return request.time - max([earlier.time, *renewals])

    def _stops_in_head(self, usage: Usage | None) -> bool:
        """Whether a hit ends so early that the tools or the instructions may have ended it."""
        return usage is None or usage.cached_input < self._first_input

    def _without_reason(self, answer: CacheBreak, usage: Usage | None) -> CacheBreak:
        if not (answer.lost_tokens and usage):
            doubt = f" apart from {in_words(answer.unknown)}, which history lacks" if answer.unknown else ""
            return replace(answer, explanation=f"The prefix is intact{doubt}.")
        read = usage.cached_input
        if read in self._levels:
            extent = f"The provider fell back to what it had cached at request {self._levels[read]}."
        elif read:
            extent = f"The provider read back only the first {read:,} tokens."
        else:
            extent = "The provider read back nothing."
        lacking = [pointer for pointer in answer.unknown if pointer.endswith(TEXT_FIELDS)]
        if lacking and self._stops_in_head(usage):
            extent += f" History lacks {in_words(lacking)}, where a change would do that."
        return replace(answer, explanation=f"Nothing in the request explains it. {extent}")


def with_origin(thread: Thread, answer: CacheBreak) -> CacheBreak:
    """The answer with the origin of the text at which the request breaks."""
    if not (answer.pointer and answer.pointer.startswith(TEXT_FIELDS)) or answer.after is None:
        return answer
    origin = main_origin(blame(thread, answer.index), answer.pointer, answer.offset or 0)
    return replace(answer, origin=origin)


def first_of_its_kind(request: RequestInfo, explanation: str) -> CacheBreak:
    return CacheBreak(index=request.index, state="first", explanation=explanation, usage=request.usage)


def _intact(earlier: Visit, this: Visit) -> CacheBreak:
    usage = this.request.usage
    is_hit = usage and usage.cached_input
    shared = min(earlier.length, this.length)
    if earlier.rebuilt is not this.rebuilt:
        shared = Prefix(earlier.body, this.body, ()).shared_items
    return CacheBreak(
        index=this.request.index,
        state="intact",
        explanation="The provider read back what it had cached." if is_hit else "Nothing was cached to lose.",
        usage=usage,
        shared_items=shared,
    )


def _with_reasons(answer: CacheBreak, reasons: list[Reason]) -> CacheBreak:
    first = reasons[0]
    return replace(
        answer,
        state="broken" if any(reason.is_change for reason in reasons) else "missed",
        explanation=first.sentence,
        cause=first.cause,
        evidence=first.evidence,
        also=tuple(dict.fromkeys(reason.cause for reason in reasons if reason.cause != first.cause)),
    )


def _with_difference(answer: CacheBreak, prefix: Prefix) -> CacheBreak:
    for what, where in prefix.passed.items():
        answer = replace(
            answer, explanation=f"{answer.explanation} The model does not read the {what} at {where}."
        )
    if not prefix.partings:
        return answer
    parting = prefix.partings[0]
    is_text = isinstance(parting.before, str) and isinstance(parting.after, str)
    offset = common_prefix(parting.before, parting.after) if is_text else None
    return replace(answer, pointer=parting.pointer, offset=offset, before=parting.before, after=parting.after)


def _reads_beside(request: RequestInfo) -> bool:
    return bool(request.purpose == "side" and request.time and request.usage and request.usage.cached_input)


def _sent_at(request: RequestInfo) -> datetime:
    return request.time or datetime.min


def _expiry_sentence(api: Api, pause: timedelta, kept: timedelta) -> str:
    rule = "it lasts" if api == "messages" else "the provider may drop it after"
    return f"The cache lay unused for {_duration(pause)}, and {rule} {_duration(kept)}."


def _duration(pause: timedelta) -> str:
    minutes = pause / timedelta(minutes=1)
    if minutes < 100:
        return f"{minutes:.2g} min" if minutes < 10 else f"{minutes:.0f} min"
    return f"{minutes / 60:.1f} h" if minutes < 48 * 60 else f"{minutes / 1440:.0f} days"
