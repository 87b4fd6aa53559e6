"""What each request lost of the prompt cache, and why.

The reported usage says how much was lost. The cause is the provider's own reason if it gave one, then
a pause past the cache's lifetime, a difference in the request, or reasoning that the provider dropped.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from typing import Literal, NamedTuple

from promptkit.apis.parts import as_blocks, common_prefix, items_of, same, tools_of, without_cache_markers
from promptkit.explain.assumptions import HOSTED_SEARCHES, TEXT_FIELDS, assumed_places, in_words
from promptkit.explain.blame import blame, main_origin
from promptkit.explain.hits import is_full_hit, lifetime, lost_tokens, reported
from promptkit.explain.prefix import Parting, Prefix
from promptkit.explain.visits import Visit
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.text import Origin
from promptkit.records.thread import Thread
from promptkit.records.usage import Usage
from promptkit.records.values import Json, as_object, as_objects, as_text, compact
from promptkit.wording.printable import one_line

Cause = Literal[
    "model",
    "tools changed",
    "tools reordered",
    "instructions",
    "settings",
    "compaction",
    "rollback",
    "history",
    "expired",
    "reasoning dropped",
    "too many blocks",
]
State = Literal["first", "intact", "missed", "broken"]
Evidence = Literal["request", "provider", "timing", "usage"]

_REASONS: Mapping[str, Cause] = {
    "model_changed": "model",
    "tools_changed": "tools changed",
    "system_changed": "instructions",
    "messages_changed": "history",
    "input_changed": "history",
    "context_compacted": "compaction",
    "prompt_cache_key_changed": "settings",
    "text_format_changed": "settings",
    "reasoning_effort_changed": "settings",
    "verbosity_changed": "settings",
    "service_tier_changed": "settings",
}
_NO_CHANGE = ("expired", "too many blocks")
_LOOKBACK = 20
_BLOCKS = 2048
"""How far the cache's blocks may put the end of a hit before the first change."""
_SURELY_EXPIRED = timedelta(hours=1)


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


class _Reason(NamedTuple):
    cause: Cause
    evidence: Evidence
    sentence: str


class CacheWatch:
    """Takes a thread's visits in order, and holds each against the request that last filled the cache."""

    def __init__(self) -> None:
        self._previous: Visit | None = None
        self._counted: Visit | None = None
        self._events: tuple[Cause, ...] = ()
        """What rewrote the context since the last request with usage."""
        self._last_write: Usage | None = None
        self._surely_expired: set[int] = set()
        self._levels: dict[int, int] = {}
        """The first request at which each number of tokens was in the cache."""

    def judge(self, visit: Visit) -> CacheBreak:
        request, usage = visit.request, reported(visit.request)
        self._events += request.after
        earlier = (usage and self._counted) or self._previous
        if earlier:
            answer = self._compare(earlier, visit, self._events if usage else request.after)
        else:
            answer = first_of_its_kind(request, "The thread's first request.")
        self._previous = visit
        if usage:
            self._counted, self._events = visit, ()
            if level := usage.cached_input + usage.cache_write:
                self._levels.setdefault(level, request.index)
            self._last_write = usage if usage.cache_write else self._last_write
        return answer

    def with_dropped_reasoning(self, answer: CacheBreak, tokens: int, start: int) -> CacheBreak:
        """Put a loss down to reasoning that left the context `start` tokens in, if it explains most of it."""
        if not (answer.state == "missed" and answer.usage and answer.lost_tokens):
            return answer
        if 2 * (start - answer.usage.cached_input) > answer.lost_tokens + _BLOCKS:
            return answer
        if answer.index in self._surely_expired or (answer.cause and answer.usage.cached_input < start / 2):
            return replace(answer, also=(*answer.also, "reasoning dropped"))
        return replace(
            answer,
            cause="reasoning dropped",
            evidence="usage",
            also=(answer.cause,) if answer.cause else (),
            explanation=f"The provider dropped {tokens:,} tokens of earlier reasoning, which moved the rest.",
        )

    def _compare(self, earlier: Visit, this: Visit, events: tuple[Cause, ...]) -> CacheBreak:
        request, api = this.request, this.rebuilt.api
        before, usage = reported(earlier.request), reported(request)
        lost = lost_tokens(api, before, usage) if before and usage else None
        hit = CacheBreak(
            index=request.index,
            state="intact",
            explanation="The provider read back what it had cached.",
            usage=request.usage,
            lost_tokens=lost,
            shared_items=min(earlier.length, this.length),
        )
        if usage and not usage.cached_input:
            hit = replace(hit, explanation="Nothing was in the cache, so nothing was lost.")
        if lost == 0 and earlier.rebuilt is this.rebuilt:
            return hit
        if before and usage and is_full_hit(api, before, usage):
            return hit
        unknown = tuple(dict.fromkeys(earlier.rebuilt.unknown + this.rebuilt.unknown))
        # That a compaction or a rollback changed the items is no assumption, whatever their layout.
        assumed = [
            pointer
            for pointer in (*assumed_places(earlier.rebuilt), *assumed_places(this.rebuilt))
            if not (events and pointer.startswith(("/input", "/messages")))
        ]
        prefix = Prefix(earlier.body, this.body, (*unknown, *assumed))
        if lost == 0 and not prefix.partings:
            return hit
        answer = replace(hit, shared_items=prefix.shared_items, unknown=tuple(filter(prefix.covers, unknown)))
        findings = _in_request(prefix, earlier.request, request, events)
        if lost:
            findings = findings or _around_summary(this, events)
            findings = _from_provider(request, findings) + self._with_expiry(earlier, this, findings)
            findings = findings or _out_of_reach(earlier, this)
        return _concluded(answer, prefix, findings, self._fallback(earlier, this) if lost else "")

    def _fallback(self, earlier: Visit, this: Visit) -> str:
        """How much the provider did read, which is all that can be said of a loss without a cause."""
        read = this.request.usage.cached_input if this.request.usage else 0
        if any(
            as_object(item).get("type") in HOSTED_SEARCHES for item in items_of(this.body)[earlier.length :]
        ):
            return "The previous count includes the results of a search that the provider ran."
        if read in self._levels:
            return f"The provider fell back to what it had cached at request {self._levels[read]}."
        return (
            f"The provider read back only the first {read:,} tokens."
            if read
            else "The provider read back nothing."
        )

    def _with_expiry(self, earlier: Visit, this: Visit, findings: list[_Reason]) -> list[_Reason]:
        """After a pause that no cache outlasts, a change in the request cost nothing more."""
        start, end, api = earlier.request.time, this.request.time, this.rebuilt.api
        kept = lifetime(api, self._last_write)
        if not (start and end and end - start > kept):
            return findings
        rule = "the cache lasts" if api == "messages" else "the provider may drop a cache after"
        sentence = (
            f"It came {_duration(end - start)} after the previous request, and {rule} {_duration(kept)}."
        )
        expiry = _Reason("expired", "timing", sentence)
        if api != "messages" and end - start <= _SURELY_EXPIRED:
            return [*findings, expiry]
        self._surely_expired.add(this.request.index)
        return [expiry, *findings]


def with_origin(thread: Thread, answer: CacheBreak) -> CacheBreak:
    """The answer with the origin of the text at which the request breaks."""
    if not (answer.pointer and answer.pointer.startswith(TEXT_FIELDS)) or answer.after is None:
        return answer
    return replace(
        answer, origin=main_origin(blame(thread, answer.index), answer.pointer, answer.offset or 0)
    )


def first_of_its_kind(request: RequestInfo, explanation: str) -> CacheBreak:
    return CacheBreak(index=request.index, state="first", explanation=explanation, usage=request.usage)


def _concluded(answer: CacheBreak, prefix: Prefix, findings: list[_Reason], fallback: str) -> CacheBreak:
    passed = "".join(f" Passed over, as unread: {what} at {where}." for what, where in prefix.passed.items())
    if not findings and answer.lost_tokens:
        lacking = [pointer for pointer in answer.unknown if pointer.endswith(TEXT_FIELDS)]
        doubt = f", but history lacks {in_words(lacking)}" if lacking else ""
        return replace(
            answer,
            state="missed",
            explanation=f"Nothing in the request explains it{doubt}. {fallback}{passed}",
        )
    if not findings:
        doubt = f" apart from {in_words(answer.unknown)}, which history lacks" if answer.unknown else ""
        return replace(answer, explanation=f"The prefix is intact{doubt}.{passed}")
    first = findings[0]
    answer = replace(
        answer,
        state="missed" if first.cause in _NO_CHANGE and not prefix.partings else "broken",
        explanation=first.sentence + passed,
        cause=first.cause,
        evidence=first.evidence,
        also=tuple(dict.fromkeys(finding.cause for finding in findings if finding.cause != first.cause)),
    )
    if not prefix.partings:
        return answer
    parting = prefix.partings[0]
    is_text = isinstance(parting.before, str) and isinstance(parting.after, str)
    offset = common_prefix(parting.before, parting.after) if is_text else None
    return replace(answer, pointer=parting.pointer, offset=offset, before=parting.before, after=parting.after)


def _from_provider(request: RequestInfo, findings: list[_Reason]) -> list[_Reason]:
    reason = request.cache_miss.reason if request.cache_miss else ""
    if reason not in _REASONS:
        return []
    cause = _REASONS[reason]
    if cause == "history" and any(finding.cause == "compaction" for finding in findings):
        cause = "compaction"
    related = (cause, "rollback") if cause == "history" else (cause,)
    seen = next((f" {finding.sentence}" for finding in findings if finding.cause in related), "")
    return [_Reason(cause, "provider", f"The provider reported {reason}.{seen}")]


def _around_summary(this: Visit, events: tuple[Cause, ...]) -> list[_Reason]:
    """Where history lacks the request for a summary, no difference shows on either side of it."""
    if "compaction" in events:
        return [_Reason("compaction", "request", "Compaction replaced the context.")]
    if this.request.purpose == "compaction" and not items_of(this.rebuilt.body):
        return [_Reason("compaction", "request", "The summary was asked for apart from the conversation.")]
    return []


def _out_of_reach(earlier: Visit, this: Visit) -> list[_Reason]:
    """Anthropic looks for a cached prefix only so far back from a marker. Parallel calls count as one."""
    if this.rebuilt.api != "messages":
        return []
    added, previous = 0, ""
    for item in items_of(this.body)[earlier.length :]:
        for block in as_objects(as_blocks(as_object(item).get("content"))):
            kind = as_text(block.get("type"))
            added += not (kind == previous and kind in ("tool_use", "tool_result"))
            previous = kind
            if "cache_control" in block and added < _LOOKBACK:
                return []
    sentence = f"It added {added} blocks at once, and the provider looks back over only {_LOOKBACK}."
    return [_Reason("too many blocks", "request", sentence)] if added >= _LOOKBACK else []


def _in_request(
    prefix: Prefix, previous: RequestInfo, request: RequestInfo, events: tuple[Cause, ...]
) -> list[_Reason]:
    summarises = "compaction" in (previous.purpose, request.purpose)
    if not events and summarises:
        rewrite: Cause = "compaction"
    else:
        rewrite = events[0] if events else "history"
    causes: list[tuple[Cause, Parting]] = []
    for parting in prefix.partings:
        if summarises and parting.area in ("tools", "instructions") and _lacks_tools(prefix):
            causes.append(("compaction", parting))
        elif parting.area == "tools":
            causes.append(("tools reordered" if _only_reordered(prefix) else "tools changed", parting))
        else:
            causes.append((rewrite if parting.area == "history" else parting.area, parting))
    causes += [(event, prefix.partings[0]) for event in events if prefix.partings]
    return [
        _Reason(cause, "request", _sentence(cause, parting, prefix, request)) for cause, parting in causes
    ]


def _lacks_tools(prefix: Prefix) -> bool:
    """Whether just one of the two has tools, as when a summary is asked for under a prompt of its own."""
    return any(tools_of(prefix.earlier)) != any(tools_of(prefix.later))


def _tool_edits(prefix: Prefix) -> list[str]:
    if any(pointer.endswith("/tools") for pointer in prefix.doubtful):
        return []
    old, new = (
        {tool.name: without_cache_markers(tool.declaration) for tool in tools_of(body)}
        for body in (prefix.earlier, prefix.later)
    )
    changed = [name for name in new if name in old and compact(old[name]) != compact(new[name])]
    edits = {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "edited": [name for name in changed if not same(old[name], new[name])],
        "reordered the keys of": [name for name in changed if same(old[name], new[name])],
    }
    return [f"{edit} {one_line(', '.join(names), 80)}" for edit, names in edits.items() if names]


def _only_reordered(prefix: Prefix) -> bool:
    old, new = ([tool.name for tool in tools_of(body)] for body in (prefix.earlier, prefix.later))
    return old != new and sorted(old) == sorted(new) and not _tool_edits(prefix)


def _sentence(cause: Cause, parting: Parting, prefix: Prefix, request: RequestInfo) -> str:
    if cause == "tools changed":
        is_compaction = request.purpose == "compaction"
        subject = "This compaction request has other tools" if is_compaction else "The tools changed"
        return ": ".join(filter(None, (subject, "; ".join(_tool_edits(prefix))))) + "."
    if cause == "compaction" and request.purpose == "compaction" and parting.area != "history":
        return "The request for a summary has none of the thread's tools, so it shares no prefix with it."
    if cause in ("model", "settings"):
        subject = "model" if cause == "model" else f"setting {parting.pointer[1:].replace('/', '.')}"
        return f"The {subject} changed from {_value(parting.before)} to {_value(parting.after)}."
    kept = f"the shared prefix is {prefix.shared_items:,} of {len(items_of(prefix.earlier)):,} items"
    kept = kept if items_of(prefix.earlier) else "history lacks the request before"
    return {
        "tools reordered": "The same tools came in another order.",
        "instructions": "The instructions changed.",
        "compaction": f"Compaction replaced the context; {kept}.",
        "rollback": f"A rollback cut the context; {kept}.",
        "history": f"Earlier context was edited or left out; {kept}.",
    }[cause]


def _value(value: Json) -> str:
    return "nothing" if value is None else one_line(as_text(value) or compact(value).decode(), 60)


def _duration(pause: timedelta) -> str:
    minutes = pause / timedelta(minutes=1)
    if minutes < 100:
        return f"{minutes:.1f} min".replace(".0", "") if minutes < 10 else f"{minutes:.0f} min"
    return f"{minutes / 60:.1f} h" if minutes < 48 * 60 else f"{minutes / 1440:.0f} days"
