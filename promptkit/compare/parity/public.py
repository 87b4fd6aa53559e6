"""Put two Responses bodies into the public layout, if only one has its tools or instructions as items."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from promptkit.apis.content import LABELS
from promptkit.apis.parts import is_tool_item, items_of, value_at
from promptkit.compare.changes import Change
from promptkit.compare.sides import Side
from promptkit.framing.public import PublicRequest, to_public
from promptkit.records.errors import UnsupportedError
from promptkit.records.pointers import join, split
from promptkit.records.values import Json, JsonObject, as_object, value_hash

_RULED_FIELDS = ("client_metadata", "stream_id")
_MASKED_ANYWAY = re.compile(rf"/input/\d+/(id|{LABELS})|/{'|/'.join(_RULED_FIELDS)}")
_WRAPPING: dict[str, tuple[Json, ...]] = {
    "type": ("additional_tools", "message", "input_text", "output_text", "refusal", "namespace"),
    "role": ("developer",),
    "name": ("functions",),
    "description": ("",),
    "annotations": ([],),
    "logprobs": ([],),
}
"""What may stand around the instructions, tools or text that the public layout takes out of it."""


@dataclass(frozen=True, slots=True)
class _Converted:
    side: Side
    dropped: list[tuple[str, Json]]
    """What the public API lacks, with its place in the body as it was."""


def layouts_differ(native: Side, mine: Side) -> bool:
    if not all(side.api == "responses" and side.body for side in (native, mine)):
        return False
    ours, theirs = (
        (bool(side.body.get("instructions")), any(map(is_tool_item, items_of(side.body)[:2])))
        for side in (native, mine)
    )
    return ours != theirs


def in_public_layout(native: Side, mine: Side) -> tuple[Side, Side, list[Change]]:
    """Both sides, and as changes whatever mine lost on the way that the native one did not lose too."""
    # A reply's public form depends on whether it has an id, and only one side need have that.
    if any("id" not in item for side in (native, mine) for item in items_of(side.body) if _is_reply(item)):
        native, mine = _without_reply_ids(native), _without_reply_ids(mine)
    ours, theirs = _converted(native), _converted(mine)
    spare = Counter(_key(*dropped) for dropped in ours.dropped)
    added = []
    for pointer, value in theirs.dropped:
        spare[_key(pointer, value)] -= 1
        if spare[_key(pointer, value)] < 0:
            added.append(
                Change(
                    kind="added", pointer=pointer, new_pointer=pointer, after=value, subject="no public field"
                )
            )
    return ours.side, theirs.side, added


def _is_reply(item: Json) -> bool:
    return as_object(item).get("role") == "assistant"


def _without_reply_ids(side: Side) -> Side:
    """The `status` goes too, which a reply has only beside its id."""
    items = [
        {key: value for key, value in item.items() if key not in ("id", "status")}
        if _is_reply(item)
        else item
        for item in items_of(side.body)
    ]
    return replace(side, body=side.body | {"input": items}) if items else side


def _key(pointer: str, value: Json) -> Hashable:
    name = split(pointer)[-1]
    return None if name.isdecimal() else name, value_hash(value)


def _converted(side: Side) -> _Converted:
    """An item or tool with no public type is compared as it is, and so costs nothing."""
    kept: list[Json] = []

    def stand_in(part: Json) -> Json:
        kept.append(part)
        return (len(kept) - 1,)  # no JSON value is a tuple, and the conversion passes it on

    def tools(holder: JsonObject) -> JsonObject:
        if not isinstance(holder.get("tools"), list):
            return holder
        return holder | {
            "tools": [each if _converts("tools", each) else stand_in(each) for each in holder["tools"]]
        }

    def item(each: Json) -> Json:
        return tools(each) if is_tool_item(each) else each if _converts("input", each) else stand_in(each)

    body = tools(side.body)
    if isinstance(body.get("input"), list):
        body = body | {"input": list(map(item, body["input"]))}
    public = to_public(body)
    restored = {
        name: [kept[part[0]] if isinstance(part, tuple) else part for part in public.body[name]]
        for name in ("input", "tools")
        if isinstance(public.body.get(name), list)
    }
    converted = replace(
        side,
        body=public.body | restored | {name: body[name] for name in _RULED_FIELDS if name in body},
        unknown=tuple(public.pointer(pointer) or "/tools" for pointer in side.unknown),
        excerpts={public.pointer(pointer) or "": pieces for pointer, pieces in side.excerpts.items()},
    )
    return _Converted(converted, _dropped(public, side.body))


def _converts(name: str, part: Json) -> bool:
    try:
        return bool(to_public({"instructions": "Given.", name: [part]}).body[name])
    except UnsupportedError:
        return False


def _dropped(public: PublicRequest, body: JsonObject) -> list[tuple[str, Json]]:
    lost: list[tuple[str, Json]] = []
    for change in public.changes:
        value = value_at(body, change.pointer)
        if change.action == "dropped":
            lost.append((change.pointer, value))
        elif change.action != "added":
            lost += _beside_the_content(value, change.pointer)
    return [
        (pointer, value)
        for pointer, value in lost
        if not _MASKED_ANYWAY.fullmatch(pointer) and (split(pointer)[-1], value) != ("content", None)
    ]


def _beside_the_content(wrapper: Json, pointer: str) -> Iterator[tuple[str, Json]]:
    """The unusual fields of something that was unwrapped."""
    for index, part in enumerate(wrapper) if isinstance(wrapper, list) else ():
        yield from _beside_the_content(part, pointer + join(index))
    for key, value in as_object(wrapper).items():
        if key == "content":
            yield from _beside_the_content(value, pointer + join(key))
        elif key not in ("tools", "text", "refusal") and value not in _WRAPPING.get(key, ()):
            yield pointer + join(key), value
