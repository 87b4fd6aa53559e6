"""Which strings of a request body a model reads, and who wrote them, in any of the three APIs."""

from collections.abc import Iterator
from typing import Literal

from promptkit.records import pointers
from promptkit.records.values import Json, JsonObject, as_object, as_text

_TEXT_KEYS = frozenset(
    {"text", "instructions", "system", "content", "input", "output", "arguments"}
    | {"description", "definition", "thinking", "reasoning_content", "refusal"}
)
# What a model wrote as a call's arguments is text under whatever key.
_ARGUMENT_KEYS = frozenset({"input", "arguments", "action"})
_BOOKKEEPING_KEYS = frozenset({"client_metadata", "internal_chat_message_metadata_passthrough"})


def readable_texts(value: Json, pointer: str = "") -> Iterator[tuple[str, str]]:
    """Each prose string with its pointer, in wire order: no ids, names, images or encrypted content."""
    if isinstance(value, list):
        for index, inner in enumerate(value):
            yield from readable_texts(inner, f"{pointer}/{index}")
    elif isinstance(value, dict):
        is_call = as_text(value.get("type")).endswith(("_call", "tool_use"))
        for key, inner in value.items():
            if isinstance(inner, str):
                if inner and key in _TEXT_KEYS:
                    yield f"{pointer}/{key}", inner
            elif is_call and key in _ARGUMENT_KEYS and isinstance(inner, dict):
                yield from (found for found in pointers.strings(inner, f"{pointer}/{key}") if found[1])
            elif inner and key not in _BOOKKEEPING_KEYS and (pointer or key != "metadata"):
                yield from readable_texts(inner, pointer + pointers.step(key))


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
    is_hosted_result = kind.endswith("_call") and steps[1] in ("output", "outputs", "results")
    if role in ("tool", "function") or kind.endswith("_output") or is_hosted_result:
        return "tool"
    if as_text(block.get("type")).endswith("tool_result"):
        return "tool"
    if role == "user":
        return "user"
    return (
        "model" if role == "assistant" or kind.endswith(("_call", "reasoning", "compaction")) else "runtime"
    )
