"""The named rules under which two requests count as equal. None touches text that the model reads.

A rule gets the two sides of one part (a field of the body, or an element of a list field)
and returns what to compare in their place. Either side may be `ABSENT`.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum

from promptkit.apis.content import LABELS
from promptkit.apis.parts import as_blocks, is_billing, without_cache_markers
from promptkit.records.values import Json, JsonObject, as_object


class Absent(Enum):
    """Stands for a part that one side lacks, since `null` is a value."""

    ABSENT = "absent"


ABSENT = Absent.ABSENT
Sides = tuple[Json, Json]


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    fields: Collection[str]
    """The fields of the body that it looks at."""
    apply: Callable[[Json, Json], Sides]


_OUTPUT_BOOKKEEPING = (LABELS, "id", "status", "annotations", "logprobs")


def _ignore(first: Json, second: Json) -> Sides:
    return ABSENT, ABSENT


def _on_each_side(change: Callable[[Json], Json]) -> Callable[[Json, Json], Sides]:
    return lambda first, second: (change(first), change(second))


def _without_user_id(metadata: Json) -> Json:
    if "user_id" not in as_object(metadata):
        return metadata
    return {key: value for key, value in metadata.items() if key != "user_id"} or ABSENT


def _without_billing(block: Json) -> Json:
    return ABSENT if is_billing(block) else block


def _in_one_form(first: Json, second: Json) -> Sides:
    """Where one side has a string and the other has blocks, both get blocks."""
    if isinstance(first, dict) and isinstance(second, dict) and "content" in first and "content" in second:
        ours, theirs = _in_one_form(first["content"], second["content"])
        return {**first, "content": ours}, {**second, "content": theirs}
    if isinstance(first, list) and isinstance(second, list):
        return _pairwise(_in_one_form, first, second)
    if isinstance(first, list) or isinstance(second, list):
        return as_blocks(first), as_blocks(second)
    return first, second


def _system_in_one_form(first: Json, second: Json) -> Sides:
    return (
        _in_one_form(first, second) if isinstance(first, str) or isinstance(second, str) else (first, second)
    )


def _messages_in_one_form(first: Json, second: Json) -> Sides:
    return _in_one_form(first, second) if isinstance(first, dict) else (first, second)


def _outputs_by_content(first: Json, second: Json) -> Sides:
    return _without_one_sided_bookkeeping(first, second) if _is_output(first) else (first, second)


def _is_output(item: Json) -> bool:
    kind = str(as_object(item).get("type"))
    return as_object(item).get("role") == "assistant" or kind.endswith(("reasoning", "compaction", "_call"))


def _without_one_sided_bookkeeping(first: Json, second: Json) -> Sides:
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return first, second
    ours, theirs = _shared_fields(first, second), _shared_fields(second, first)
    if isinstance(ours.get("content"), list) and isinstance(theirs.get("content"), list):
        parts = _pairwise(_without_one_sided_bookkeeping, ours["content"], theirs["content"])
        ours["content"], theirs["content"] = parts
    return ours, theirs


def _shared_fields(item: JsonObject, other: JsonObject) -> JsonObject:
    return {
        key: value
        for key, value in item.items()
        if value not in (None, []) and (key not in _OUTPUT_BOOKKEEPING or other.get(key) not in (None, []))
    }


def _pairwise(apply: Callable[[Json, Json], Sides], first: list[Json], second: list[Json]) -> Sides:
    pairs = [apply(ours, theirs) for ours, theirs in zip(first, second, strict=False)]
    return (
        [ours for ours, _ in pairs] + first[len(pairs) :],
        [theirs for _, theirs in pairs] + second[len(pairs) :],
    )


RULES = (
    Rule("client-metadata", ("client_metadata",), _ignore),
    Rule("client-metadata", ("metadata",), _on_each_side(_without_user_id)),
    Rule("transport", ("type", "stream", "stream_id"), _ignore),
    Rule("billing-block", ("system",), _on_each_side(_without_billing)),
    Rule("cache-markers", ("cache_control",), _ignore),
    Rule("cache-markers", ("system", "tools", "messages"), _on_each_side(without_cache_markers)),
    Rule("string-as-block", ("system",), _system_in_one_form),
    Rule("string-as-block", ("messages",), _messages_in_one_form),
)
"""These hold for any two requests."""

WEBSOCKET_DELTA = Rule("websocket-delta", ("previous_response_id",), _ignore)
"""Holds once a delta has been joined to the items before it."""

SERVER_OUTPUTS = Rule("server-outputs", ("input",), _outputs_by_content)
"""Holds for the items that the server carried over, which are its own copies of its outputs."""

PINNED_HASH = "pinned-hash"
LOGGED_DIGEST = "logged-digest"
