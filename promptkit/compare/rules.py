"""The named rules under which two requests count as equal. None touches text that the model reads.

A rule gets the two sides of one part (a field of the body, or an element of a list field)
and returns what to compare in their place. Either side may be `ABSENT`. A rule leaves alone
whatever does not have the exact shape that it names, so that it still differs.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import partial

from promptkit.apis.content import LABELS, as_blocks
from promptkit.apis.parts import same, without_cache_markers
from promptkit.records.rebuilt import Api
from promptkit.records.values import Json, JsonObject, as_object, as_text


class Absent(Enum):
    """Stands for a part that one side lacks, since `null` is a value."""

    ABSENT = "absent"


ABSENT = Absent.ABSENT
BothValues = tuple[Json, Json]


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    fields: Collection[str]
    """The fields of the body that it looks at."""
    apply: Callable[[Json, Json], BothValues]
    api: Api | None = None
    """The only API that it holds for, if there is one."""
    first_only: bool = False
    """Whether it holds only for the first element of a list."""


_BILLING_HEADER = re.compile(
    r"x-anthropic-billing-header:(?: (?:cch|cc_[a-z_]+)=[\w.:/+-]{0,80}(?:;|\Z))+", re.ASCII
)
_USAGE_IN_STREAM = {"include_usage": True}
_MARKER_FIELDS = {"type": ("ephemeral",), "ttl": ("5m", "1h"), "scope": ("global", "org")}
_OUTPUT_BOOKKEEPING = {LABELS: dict, "id": str, "status": str}
_PART_BOOKKEEPING = {"annotations": list, "logprobs": list}


def _on_each_side(change: Callable[[Json], Json]) -> Callable[[Json, Json], BothValues]:
    return lambda first, second: (change(first), change(second))


def _ignoring(fits: Callable[[Json], bool]) -> Callable[[Json, Json], BothValues]:
    return _on_each_side(lambda value: ABSENT if fits(value) else value)


def _is_labels(value: Json) -> bool:
    return isinstance(value, dict) and all(isinstance(label, str) for label in value.values())


def _without_user_id(metadata: Json) -> Json:
    if not isinstance(as_object(metadata).get("user_id"), str):
        return metadata
    return {key: value for key, value in metadata.items() if key != "user_id"} or ABSENT


def _is_billing_header(block: Json) -> bool:
    is_plain_text = as_object(block).keys() == {"type", "text"} and block["type"] == "text"
    return is_plain_text and bool(_BILLING_HEADER.fullmatch(as_text(block["text"])))


def _is_cache_marker(value: Json) -> bool:
    fields = as_object(value)
    return value is None or (
        "type" in fields and all(setting in _MARKER_FIELDS.get(key, ()) for key, setting in fields.items())
    )


def _without_markers(part: Json) -> Json:
    return without_cache_markers(part, _is_cache_marker)


def _in_one_form(first: Json, second: Json) -> BothValues:
    """Where one side has a string and the other has blocks, both get blocks."""
    if {type(first), type(second)} == {str, list}:
        return as_blocks(first), as_blocks(second)
    return first, second


def _content_in_one_form(first: Json, second: Json) -> BothValues:
    if "content" not in as_object(first) or "content" not in as_object(second):
        return first, second
    ours, theirs = _in_one_form(first["content"], second["content"])
    if isinstance(ours, list) and isinstance(theirs, list):
        ours, theirs = _pairwise(_content_in_one_form, ours, theirs)
    return {**first, "content": ours}, {**second, "content": theirs}


def _outputs_by_content(first: Json, second: Json) -> BothValues:
    if not (_is_output(first) and _is_output(second)):
        return first, second
    ours, theirs = _without_one_sided(_OUTPUT_BOOKKEEPING, first, second)
    if isinstance(ours.get("content"), list) and isinstance(theirs.get("content"), list):
        ours["content"], theirs["content"] = _pairwise(
            partial(_without_one_sided, _PART_BOOKKEEPING), ours["content"], theirs["content"]
        )
    return ours, theirs


def _is_output(item: Json) -> bool:
    kind = str(as_object(item).get("type"))
    return as_object(item).get("role") == "assistant" or kind.endswith(("reasoning", "compaction", "_call"))


def _without_one_sided(bookkeeping: Mapping[str, type], first: Json, second: Json) -> BothValues:
    """Both objects without their empty and default fields, and without the bookkeeping that only one has."""
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return first, second

    def kept(part: JsonObject, other: JsonObject) -> JsonObject:
        return {
            key: value
            for key, value in part.items()
            if value not in (None, [])
            and (key, value) != ("caller", {"type": "direct"})
            and not (type(value) is bookkeeping.get(key) and other.get(key) in (None, []))
        }

    return kept(first, second), kept(second, first)


def _pairwise(apply: Callable[[Json, Json], BothValues], first: list[Json], second: list[Json]) -> BothValues:
    pairs = [apply(ours, theirs) for ours, theirs in zip(first, second, strict=False)]
    return (
        [ours for ours, _ in pairs] + first[len(pairs) :],
        [theirs for _, theirs in pairs] + second[len(pairs) :],
    )


def _without_unsaved_safeguards(first: Json, second: Json) -> BothValues:
    sent = second if first is ABSENT else first if second is ABSENT else None
    fits = isinstance(sent, list) and all(
        {key: type(value) for key, value in as_object(entry).items()}
        == {"type": str, "classifier_context": dict}
        for entry in sent
    )
    return (ABSENT, ABSENT) if sent and fits else (first, second)


RULES = (
    Rule("client-metadata", ("client_metadata",), _ignoring(_is_labels), "responses"),
    Rule("client-metadata", ("metadata",), _on_each_side(_without_user_id), "messages"),
    Rule("transport", ("stream",), _ignoring(lambda value: isinstance(value, bool))),
    Rule("transport", ("type",), _ignoring(lambda value: value == "response.create"), "responses"),
    Rule("transport", ("stream_id",), _ignoring(lambda value: isinstance(value, str)), "responses"),
    Rule("transport", ("stream_options",), _ignoring(lambda value: same(value, _USAGE_IN_STREAM)), "chat"),
    Rule("cache-markers", ("cache_control",), _ignoring(_is_cache_marker)),
    Rule("cache-markers", ("system", "tools", "messages"), _on_each_side(_without_markers)),
    Rule("billing-block", ("system",), _ignoring(_is_billing_header), first_only=True),
    Rule("string-as-block", ("system",), _in_one_form),
    Rule("string-as-block", ("messages",), _content_in_one_form),
)
"""These hold for any two requests."""

SERVER_OUTPUTS = Rule("server-outputs", ("input", "messages"), _outputs_by_content)
"""Holds for the items that the server carried over, which are its own copies of its outputs."""

SAFEGUARDS = Rule("safeguards", ("safeguards",), _without_unsaved_safeguards, "messages")
"""Holds where one side is rebuilt, since history never saves that field."""

# These are applied where a request is read or judged, and not to a pair of parts.
WEBSOCKET_DELTA = "websocket-delta"
SERVER_THREAD = "server-thread"
CLOUD_PLATFORM = "cloud-platform"
BETA_HEADER = "beta-header"
PINNED_HASH = "pinned-hash"
LOGGED_DIGEST = "logged-digest"
