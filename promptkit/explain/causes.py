"""The signs of why a request missed the cache. Each function gives the reasons that it finds."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from promptkit.apis.content import as_blocks
from promptkit.apis.parts import items_of, same, tools_of, without_cache_markers
from promptkit.explain.prefix import Parting, Prefix
from promptkit.explain.visits import Visit
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.thread import Thread
from promptkit.records.usage import Service
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, compact
from promptkit.wording.phrases import some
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
    "context edited",
    "hosted tool",
    "too many blocks",
    "no caching",
]
Evidence = Literal["request", "provider", "timing", "usage"]

_STATED_CAUSES: Mapping[str, Cause] = {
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
_LOOKBACK = 20


class Reason(NamedTuple):
    cause: Cause
    evidence: Evidence
    sentence: str
    is_change: bool = False
    """Whether it shows that the request differs from the one before."""


def from_provider(request: RequestInfo, changes: list[Reason]) -> list[Reason]:
    """The provider's own reason, with what the `changes` that were seen can add to it."""
    stated = request.cache_miss.reason if request.cache_miss else ""
    if not (cause := _STATED_CAUSES.get(stated)):
        return []
    if cause == "history" and any(change.cause == "compaction" for change in changes):
        cause = "compaction"
    related = (cause, "rollback") if cause == "history" else (cause,)
    seen = next((f" {change.sentence}" for change in changes if change.cause in related), "")
    return [Reason(cause, "provider", f"The provider reported {stated}.{seen}", is_change=True)]


def in_request(
    prefix: Prefix, previous: RequestInfo, request: RequestInfo, rewrites: tuple[Cause, ...]
) -> list[Reason]:
    """The differences between the two bodies."""
    summarises = "compaction" in (previous.purpose, request.purpose)
    rewrite: Cause = rewrites[0] if rewrites else "compaction" if summarises else "history"
    found: list[tuple[Cause, Parting]] = []
    for parting in prefix.partings:
        if summarises and parting.area in ("tools", "instructions") and _lacks_tools(prefix):
            found.append(("compaction", parting))
        elif parting.area == "tools":
            found.append(("tools reordered" if _only_reordered(prefix) else "tools changed", parting))
        else:
            found.append((rewrite if parting.area == "history" else parting.area, parting))
    found += [(cause, prefix.partings[0]) for cause in rewrites if prefix.partings]
    return [_change(cause, _sentence(cause, parting, prefix, request)) for cause, parting in found]


def in_records(previous: RequestInfo, this: Visit, rewrites: tuple[Cause, ...]) -> list[Reason]:
    """The changes that history records, where the bodies are too little known to show them."""
    request = this.request
    if "compaction" in rewrites:
        return [_change("compaction", "Compaction replaced the context.")]
    if request.purpose == "compaction" and not items_of(this.body):
        return [_change("compaction", "The summary was asked for apart from the conversation.")]
    old, new = previous.service or Service(), request.service or Service()
    terms: list[tuple[Cause, str, str | None, str | None]] = [
        ("model", "model", previous.model, request.model),
        ("model", "provider", old.provider or "the default", new.provider or "the default"),
        ("settings", "level of thinking", previous.effort, request.effort),
        ("settings", "speed", old.speed or "standard", new.speed or "standard"),
    ]
    if not (old.assumed or new.assumed):
        terms.append(("settings", "service tier", old.tier or "standard", new.tier or "standard"))
    return [
        _change(cause, f"The {name} changed from {_value(before)} to {_value(after)}.")
        for cause, name, before, after in terms
        if before and after and before != after
    ]


def loaded_tools(this: Visit, start: int) -> list[Reason]:
    """An agent adds a tool that a search has found to its tools. `start` is the first new item."""
    inner = (part for block in _blocks(this.body, start) for part in as_objects(block.get("content")))
    names = [as_text(part.get("tool_name")) for part in inner if part.get("type") == "tool_reference"]
    sentence = f"A search had just loaded {some(names, 3)}, which most likely changed the list of tools."
    return [Reason("tools changed", "request", sentence)] if names else []


def out_of_reach(thread: Thread, this: Visit, start: int) -> list[Reason]:
    """Anthropic looks for a cached prefix only so far back from a marker. Parallel calls count as one."""
    if this.rebuilt.api != "messages" or len(list(_blocks(this.body, start))) < _LOOKBACK:
        return []
    added, previous = 0, ""
    for block in _blocks(this.body if this.is_own else thread.rebuild(this.request.index).body, start):
        kind = as_text(block.get("type"))
        if kind != previous or kind not in ("tool_use", "tool_result"):
            added += 1
        if "cache_control" in block and added < _LOOKBACK:
            return []
        previous = kind
    sentence = f"It added {added} blocks at once, and the provider looks back over only {_LOOKBACK}."
    return [Reason("too many blocks", "request", sentence)] if added >= _LOOKBACK else []


def _change(cause: Cause, sentence: str) -> Reason:
    return Reason(cause, "request", sentence, is_change=True)


def _blocks(body: JsonObject, start: int) -> Iterator[JsonObject]:
    for item in items_of(body)[start:]:
        yield from as_objects(as_blocks(as_object(item).get("content")))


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
