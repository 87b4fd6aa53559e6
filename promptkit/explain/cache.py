"""Cache breaks: where and why a request stops extending the thread's previous one."""

from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import pairwise
from typing import TYPE_CHECKING, Literal

from promptkit.apis.parts import (
    common_prefix,
    items_of,
    same,
    tools_of,
    without_cache_markers,
)
from promptkit.explain.prefix import Parting, Prefix
from promptkit.records.rebuilt import Rebuilt, RequestInfo
from promptkit.records.thread import Thread
from promptkit.records.usage import Usage
from promptkit.records.values import Json, as_text, compact
from promptkit.wording.printable import one_line

if TYPE_CHECKING:
    from promptkit.records.text import Origin

Cause = Literal[
    "model",
    "tools changed",
    "tools reordered",
    "instructions",
    "settings",
    "compaction",
    "rollback",
    "history",
]
State = Literal["first", "intact", "missed", "broken"]

_MISS_BELOW = 0.5  # of the shared input; providers cache in blocks, so hits are never whole


@dataclass(frozen=True, slots=True, kw_only=True)
class CacheBreak:
    """How one request stands to the one before it."""

    index: int
    state: State
    """`missed` is an intact prefix for which the provider reported few or no cached tokens."""
    explanation: str
    usage: Usage | None = None
    cause: Cause | None = None
    pointer: str | None = None
    """The first place in this request that does not repeat the previous one."""
    offset: int | None = None
    """The first character that differs, if the place is a text."""
    before: Json = None
    after: Json = None
    origin: "Origin | None" = None
    also: tuple[Cause, ...] = ()
    """Causes that lie later in cache order, and would have broken it too."""
    shared_items: int = 0
    """How many leading items are the same in both."""
    unknown: tuple[str, ...] = ()
    """Places that could not be compared, where a break may hide."""


def cache_breaks(thread: Thread) -> list[CacheBreak]:
    """One answer for each of the thread's requests, broken or not."""
    requests = thread.requests()
    rebuilt = (thread.rebuild(request.index) for request in requests)
    later = [_compare(thread, earlier, this) for earlier, this in pairwise(rebuilt)]
    return [_first(requests[0]), *later] if requests else []


def cache_break(thread: Thread, index: int) -> CacheBreak:
    """The answer for one request."""
    this = thread.rebuild(index)
    return _compare(thread, thread.rebuild(index - 1), this) if index > 1 else _first(thread.requests()[0])


def _first(request: RequestInfo) -> CacheBreak:
    return CacheBreak(index=1, state="first", explanation="The thread's first request.", usage=request.usage)


def _compare(thread: Thread, earlier: Rebuilt, this: Rebuilt) -> CacheBreak:
    previous, request = thread.requests()[earlier.index - 1 : this.index]
    unknown = tuple(dict.fromkeys(earlier.unknown + this.unknown))
    prefix = Prefix(earlier.body, this.body, unknown)
    passed = "".join(f" Passed over, as unread: {what} at {where}." for what, where in prefix.passed.items())
    answer = CacheBreak(
        index=this.index,
        state="intact",
        explanation=passed,
        usage=request.usage,
        shared_items=prefix.shared_items,
        unknown=tuple(filter(prefix.covers, unknown)),
    )
    if not prefix.partings:
        return _intact(answer, previous, request)
    parting = prefix.partings[0]
    causes = [_cause(each, prefix, previous, request) for each in prefix.partings]
    causes += [event for event in request.after if event not in causes]
    is_text = isinstance(parting.before, str) and isinstance(parting.after, str)
    offset = common_prefix(parting.before, parting.after) if is_text else None
    return replace(
        answer,
        state="broken",
        explanation=_explanation(causes[0], parting, prefix, request) + passed,
        cause=causes[0],
        also=tuple(causes[1:]),
        pointer=parting.pointer,
        offset=offset,
        before=parting.before,
        after=parting.after,
        origin=_origin(thread, this.index, parting, offset),
    )


def _intact(answer: CacheBreak, previous: RequestInfo, request: RequestInfo) -> CacheBreak:
    sentence = "The prefix is intact"
    if answer.unknown:
        sentence += f" apart from {', '.join(answer.unknown[:3])}, which is unknown"
    usage = request.usage
    expected = min(usage.input, previous.usage.input) if usage and previous.usage else 0
    if usage is None or usage.cached_input >= max(expected * _MISS_BELOW, 1):
        return replace(answer, explanation=f"{sentence}.{answer.explanation}")
    sentence += f", yet the provider reported {usage.cached_input:,} cached tokens"
    pause = request.time - previous.time if previous.time and request.time else timedelta()
    if (minutes := pause // timedelta(minutes=1)) > 0:
        sentence += f", {minutes:,} min after the previous request"
    return replace(answer, state="missed", explanation=f"{sentence}.{answer.explanation}")


def _cause(parting: Parting, prefix: Prefix, previous: RequestInfo, request: RequestInfo) -> Cause:
    if parting.area == "tools":
        return "tools reordered" if _only_reordered(prefix) else "tools changed"
    if parting.area != "history":
        return parting.area
    if request.after:
        return request.after[0]
    return "compaction" if "compaction" in (previous.purpose, request.purpose) else "history"


def _tool_edits(prefix: Prefix) -> list[str]:
    if any(pointer.endswith("/tools") for pointer in prefix.unknown):
        return []
    old, new = (
        {tool.name: without_cache_markers(tool.declaration) for tool in tools_of(body)}
        for body in (prefix.earlier, prefix.later)
    )
    edits = {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "edited": [name for name in new if name in old and not same(old[name], new[name])],
    }
    return [f"{edit} {one_line(', '.join(names), 80)}" for edit, names in edits.items() if names]


def _only_reordered(prefix: Prefix) -> bool:
    old, new = ([tool.name for tool in tools_of(body)] for body in (prefix.earlier, prefix.later))
    return old != new and sorted(old) == sorted(new) and not _tool_edits(prefix)


def _explanation(cause: Cause, parting: Parting, prefix: Prefix, request: RequestInfo) -> str:
    kept = f"the shared prefix is {prefix.shared_items:,} of {len(items_of(prefix.earlier)):,} items"
    change = f"changed from {_value(parting.before)} to {_value(parting.after)}"
    if cause == "tools changed":
        subject = (
            "This compaction request has other tools"
            if request.purpose == "compaction"
            else "The tools changed"
        )
        return ": ".join(filter(None, (subject, "; ".join(_tool_edits(prefix))))) + "."
    return {
        "model": f"The model {change}.",
        "tools reordered": "The same tools came in another order.",
        "instructions": "The instructions changed.",
        "settings": f"The setting {parting.pointer[1:].replace('/', '.')} {change}.",
        "compaction": f"Compaction replaced the context; {kept}.",
        "rollback": f"A rollback cut the context; {kept}.",
        "history": f"Earlier context was edited or left out; {kept}.",
    }[cause]


def _value(value: Json) -> str:
    return "nothing" if value is None else one_line(as_text(value) or compact(value).decode(), 60)


def _origin(thread: Thread, index: int, parting: Parting, offset: int | None) -> "Origin | None":
    if parting.area in ("model", "settings") or parting.after is None:
        return None
    from promptkit.explain.blame import blame, main_origin

    return main_origin(blame(thread, index), parting.pointer, offset or 0)
