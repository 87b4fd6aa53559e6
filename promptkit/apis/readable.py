"""Which strings of a request body a model reads, in any of the three APIs."""

from collections.abc import Iterator

from promptkit.records import pointers
from promptkit.records.values import Json, as_text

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
                yield from readable_texts(inner, pointer + pointers.join(key))
