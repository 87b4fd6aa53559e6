"""Which strings of a request body a model reads, and who wrote them, in any of the three APIs."""

import re
from collections.abc import Iterator
from typing import Literal

from promptkit.apis.parts import value_at
from promptkit.records import pointers
from promptkit.records.values import Json, JsonObject, as_object, as_text

ARGUMENT_KEYS = ("arguments", "input", "action", "code", "queries", "operation")
"""Where a call holds what the model wrote. That is text under whatever key."""
RESULT_KEYS = ("output", "outputs", "results", "error")
"""Where a call holds its own result, because the provider ran it."""
TEXT_KEYS = frozenset(
    {"text", "instructions", "system", "content", "description", "definition", "refusal"}
    | {"thinking", "reasoning", "reasoning_content", "stdout", "stderr", "logs"}
    | {*ARGUMENT_KEYS, *RESULT_KEYS}
)
FORMAT_PLACES = ("/text/format", "/response_format", "/output_config/format", "/output_format")
"""Where a body gives the schema of the answer."""

_READ_PLACES = (
    *("/tools", "/functions", "/instructions", "/system", "/prompt/variables", "/input", "/messages"),
    *FORMAT_PLACES,
)
_BOOKKEEPING_KEYS = frozenset({"client_metadata", "internal_chat_message_metadata_passthrough"})
_UNREAD_KEY = re.compile(r"(?:.*_)?(?:id|type|role|status|phase|signature|cache_control)|encrypted_.*")
_ENCODED = re.compile(r"data:\S*|[\w+/=-]{200,}", re.ASCII)


def readable_texts(value: Json, pointer: str = "") -> Iterator[tuple[str, str]]:
    """Each prose string with its pointer, in wire order: no ids, names, images or encrypted content."""
    if isinstance(value, list):
        for index, inner in enumerate(value):
            yield from readable_texts(inner, f"{pointer}/{index}")
    elif isinstance(value, dict):
        is_call = as_text(value.get("type")).endswith(("_call", "tool_use"))
        for key, inner in value.items():
            if isinstance(inner, str):
                if inner and (key in TEXT_KEYS or pointer == "/prompt/variables"):
                    yield pointer + pointers.step(key), inner
            elif is_call and key in ARGUMENT_KEYS:
                yield from (found for found in pointers.strings(inner, f"{pointer}/{key}") if found[1])
            elif inner and key not in _BOOKKEEPING_KEYS and (pointer or key != "metadata"):
                yield from readable_texts(inner, pointer + pointers.step(key))


def possible_texts(body: JsonObject) -> Iterator[tuple[str, str]]:
    """Each string that a model may read, even under a key that is new: names, titles and defaults too."""
    for pointer in _READ_PLACES:
        yield from _unless_unread(value_at(body, pointer), pointer)


def _unless_unread(value: Json, pointer: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and not _ENCODED.fullmatch(value):
        yield pointer, value
    for key, inner in enumerate(value) if isinstance(value, list) else as_object(value).items():
        place = pointer + pointers.step(key)
        if pointer.endswith("/properties") and not isinstance(inner, str):
            yield place, str(key)
        elif key in _BOOKKEEPING_KEYS or _UNREAD_KEY.fullmatch(str(key)):
            continue
        yield from _unless_unread(inner, place)


def author_of(body: JsonObject, pointer: str) -> Literal["runtime", "user", "model", "tool"]:
    """Who wrote the text at a pointer, as far as the role of its item tells."""
    field, *steps = pointers.split(pointer)
    if field not in ("input", "messages"):
        return "runtime"
    if not steps:
        return "user"
    item = as_object(pointers.resolve(body, pointers.join(field, steps[0])))
    block = as_object(pointers.resolve(item, pointers.join(*steps[1:3]))) if steps[1:2] == ["content"] else {}
    role, kind = item.get("role"), as_text(item.get("type"))
    is_hosted_result = kind.endswith("_call") and steps[1] in RESULT_KEYS
    if role in ("tool", "function") or kind.endswith("_output") or is_hosted_result:
        return "tool"
    if as_text(block.get("type")).endswith("tool_result"):
        return "tool"
    if role == "user":
        return "user"
    return (
        "model" if role == "assistant" or kind.endswith(("_call", "reasoning", "compaction")) else "runtime"
    )
