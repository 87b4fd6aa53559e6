"""Carry the origins of text into a journal's parts, and back out as `Text`."""

from collections.abc import Callable, Sequence

from promptkit.framing.plain import flatten
from promptkit.journal.records import Part, PartSpan
from promptkit.journal.threads import Held, Snapshot
from promptkit.records.pointers import join
from promptkit.records.request import Request
from promptkit.records.text import UNKNOWN, Origin, OriginKind, Segment, Text
from promptkit.records.values import Json, as_text, compact, loads

Fallback = Callable[[str], Origin]
"""The origin of unmarked text at a pointer."""

# Framings tell items apart by these, and compare them with plain strings.
_STRUCTURAL = frozenset({"type", "role", "id", "call_id", "tool_call_id", "tool_use_id", "status"})


def to_part(value: object) -> Part:
    """A plain copy of a value, with the origins of each `Text` in it."""
    plain, texts = flatten(value)
    spans = (span for pointer, text in texts.items() for span in text.spans(pointer))
    origins = tuple(
        PartSpan(pointer=span.pointer, start=span.start, end=span.end, **span.origin.model_dump())
        for span in spans
    )
    return Part(value=plain, origins=origins)


def with_texts(held: Held, fallback: Fallback | None = None) -> Json:
    """A copy of a value with a `Text` for each string whose origin is known."""
    if not (held.origins or fallback):
        return loads(compact(held.value))
    spans: dict[str, list[PartSpan]] = {}
    for span in held.origins:
        spans.setdefault(span.pointer, []).append(span)

    def restored(value: Json, pointer: str) -> Json:
        if isinstance(value, dict):
            return {
                key: inner if key in _STRUCTURAL and as_text(inner) else restored(inner, pointer + join(key))
                for key, inner in value.items()
            }
        if isinstance(value, list):
            return [restored(inner, f"{pointer}/{index}") for index, inner in enumerate(value)]
        if isinstance(value, str) and value and (pointer in spans or fallback):
            return _text(value, spans.get(pointer, ()), fallback(pointer) if fallback else UNKNOWN)
        return value

    return restored(held.value, "")


def to_request(carried: Snapshot, value_of: Callable[[Held], Json]) -> Request:
    """The request that a thread's settings and context amount to."""
    settings = carried.settings
    return Request.model_construct(
        model=settings.model or "",
        framing=settings.framing,
        instructions=value_of(settings.instructions),
        tools=tuple(value_of(settings.tools)),
        parameters=value_of(settings.parameters),
        input=tuple(map(value_of, carried.items())),
    )


def author_of(held: Held, path: str) -> Fallback:
    """Unmarked text is credited by its item's role, with the journal's own line as the source."""

    def origin(pointer: str) -> Origin:
        return Origin(kind=_author(held.value, pointer), source=f"{path}:{held.line}")

    return origin


def _author(item: Json, pointer: str) -> OriginKind:
    if not isinstance(item, dict):
        return "runtime"
    role, kind = item.get("role"), as_text(item.get("type"))
    if role in ("tool", "function") or kind.endswith("_output") or _in_tool_result(item, pointer):
        return "tool"
    if role == "user":
        return "user"
    if role == "assistant" or kind.endswith(("_call", "reasoning", "compaction")):
        return "model"
    return "runtime"


def _in_tool_result(message: Json, pointer: str) -> bool:
    match pointer.split("/"), message.get("content"):
        case ["", "content", index, *_], list(blocks) if isinstance(block := blocks[int(index)], dict):
            return as_text(block.get("type")).endswith("tool_result")
    return False


def _text(string: str, spans: Sequence[PartSpan], between: Origin) -> Text:
    """Spans are cut to fit, since the string may have been edited since they were written."""
    runs, position = [], 0
    for span in sorted(spans, key=lambda span: span.start):
        start = max(position, span.start)
        end = max(start, span.end)
        origin = Origin(kind=span.kind, source=span.source, label=span.label)
        runs += [(string[position:start], between), (string[start:end], origin)]
        position = end
    runs.append((string[position:], between))
    return Text(segments=tuple(Segment(text=text, origin=origin) for text, origin in runs if text))
