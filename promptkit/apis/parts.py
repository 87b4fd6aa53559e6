"""Read the parts of a Responses, Messages or Chat Completions body, whatever shape they are in."""

import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, count

import msgspec

from promptkit.apis.content import LABELS, as_blocks, blocks_of
from promptkit.records.pointers import join, resolve, split
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, compact

ITEM_FIELDS = ("input", "messages")
INSTRUCTION_FIELDS = ("instructions", "system")

_BILLING_START = "x-anthropic-billing-header"
_UNREAD_KEYS = ("id", "cache_control", LABELS)
_TEXT_KEYS = ("text", "thinking", "content", "output", "summary", "arguments", "input", "description")
_pack = msgspec.msgpack.Encoder(order="sorted").encode  # keeps types apart, and copies text without escaping


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool declaration, named with its namespace."""

    name: str
    pointer: str
    declaration: JsonObject


def same(first: Json, second: Json) -> bool:
    """JSON equality: key order and `1.0` against `1` are no difference, but `true` is not `1`."""
    if first is second:
        return True
    if first != second:
        return False
    if not isinstance(first, dict | list):
        return isinstance(first, bool) == isinstance(second, bool)
    with suppress(UnicodeError, OverflowError, TypeError):
        if _pack(first) == _pack(second):
            return True
    keys = first if isinstance(first, dict) else range(len(first))
    return all(same(first[key], second[key]) for key in keys)


def items_field(body: JsonObject) -> str:
    return "messages" if "messages" in body else "input"


def items_of(body: JsonObject) -> list[Json]:
    items = body.get(items_field(body))
    return items if isinstance(items, list) else []


def user_texts(items: list[Json]) -> list[str]:
    """The texts of the last user message among some items."""
    last = next((item for item in reversed(as_objects(items)) if item.get("role") == "user"), {})
    return [as_text(block.get("text")) for block in blocks_of(last.get("content"))]


def link_in(body: JsonObject) -> str:
    """The id of the response whose context the server is to put before a body's own items, if any."""
    in_thread = as_object(body.get("thread")).get("previous_message_id")
    return as_text(body.get("previous_response_id") or in_thread)


def without_link(body: JsonObject) -> JsonObject:
    """The body without the field by which it continues an earlier response."""
    link = "previous_response_id" if body.get("previous_response_id") else "thread"
    return {name: value for name, value in body.items() if name != link} if link_in(body) else body


def tools_of(body: JsonObject) -> list[Tool]:
    """The tools in `tools` and in `additional_tools` items, in order, with namespaces opened."""
    tools = list(_tools_in(body.get("tools"), "/tools"))
    for index, item in enumerate(items_of(body)):
        if is_tool_item(item):
            tools += _tools_in(item.get("tools"), join(items_field(body), index, "tools"))
    return tools


def _tools_in(declarations: Json, pointer: str, namespace: str = "") -> Iterator[Tool]:
    for index, declaration in enumerate(declarations if isinstance(declarations, list) else ()):
        name = namespace + (name_of(declaration) or as_text(as_object(declaration).get("type")))
        if as_object(declaration).get("type") == "namespace":
            inner = "" if name == "functions" else f"{name}."  # `functions` is where plain tools live
            yield from _tools_in(declaration.get("tools"), pointer + join(index, "tools"), inner)
        elif isinstance(declaration, dict):
            yield Tool(name, pointer + join(index), declaration)


def is_tool_item(item: Json) -> bool:
    return as_object(item).get("type") == "additional_tools"


def is_billing(block: Json) -> bool:
    """Whether this is the system block in which Claude Code names its version."""
    return as_text(as_object(block).get("text")).startswith(_BILLING_START)


def without_cache_markers(part: Json, is_marker: Callable[[Json], bool] = lambda _: True) -> Json:
    """A message, block or tool without `cache_control`. Tool inputs and schemas keep such a key."""
    if not isinstance(part, dict):
        return part
    plain = {key: value for key, value in part.items() if not (key == "cache_control" and is_marker(value))}
    if isinstance(plain.get("content"), list):
        plain["content"] = [without_cache_markers(block, is_marker) for block in plain["content"]]
    return plain


def as_read(part: Json) -> Json:
    """What the model reads of an item or block: no ids or cache markers, and text always in blocks."""
    if not isinstance(part, dict):
        return part
    unread = ("cache_control",) if part.get("type") == "item_reference" else _UNREAD_KEYS
    read = {key: value for key, value in part.items() if key not in unread}
    if isinstance(read.get("content"), str | list):
        read["content"] = [as_read(block) for block in as_blocks(read["content"])]
    return read


def name_of(part: Json) -> str:
    fields = as_object(part)
    nested = as_object(fields.get("function") or fields.get("custom"))  # Chat Completions
    return as_text(fields.get("name") or nested.get("name"))


def label(part: Json) -> str:
    """What kind of thing an item, block or tool is, such as `user message` or `function_call shell`."""
    if is_billing(part):
        return "billing block"
    kind, role = as_text(as_object(part).get("type")), as_text(as_object(part).get("role"))
    if role and kind in ("", "message"):
        return f"{role} message"
    return f"{kind} {name_of(part)}".strip()


def prose_of(part: Json) -> str:
    """Only the words in an item or block, for excerpts and sizes. `content.text_of` also names its media."""
    if isinstance(part, str):
        return part
    if isinstance(part, list):
        return "\n".join(filter(None, map(prose_of, part)))
    fields = as_object(part)
    if fields.get("type") == "tool_use":
        return compact(fields.get("input")).decode()
    calls = [call.get("function") for call in as_objects(fields.get("tool_calls"))]
    return prose_of([*(fields[key] for key in _TEXT_KEYS if fields.get(key)), *calls])


def place_in(body: JsonObject, pointer: str) -> str:
    """The pointer, cut short where the body has a plain string for a text block."""
    parts = split(pointer)
    for length in range(1, len(parts)):
        if isinstance(value_at(body, join(*parts[:length])), str):
            return join(*parts[:length])
    return pointer


def value_at(body: Json, pointer: str) -> Json:
    """The value at a pointer, or None."""
    try:
        return resolve(body, pointer)
    except LookupError:
        return None


def common_prefix(first: str, second: str) -> int:
    """The number of characters before two texts part."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def common_start(items: list[Json], earlier: list[Json], known: int = 0) -> int:
    """How many leading items two lists share, of which `known` need no look.

    Requests mostly share the very objects, which is quick.
    """
    length = min(len(items), len(earlier))
    known = min(known, length)
    rests = (items[known:], earlier[known:]) if known else (items, earlier)
    start = next(compress(count(known), map(operator.is_not, *rests)), length)
    if same(items[start:length], earlier[start:length]):
        return length
    return next(place for place in range(start, length) if not same(items[place], earlier[place]))
