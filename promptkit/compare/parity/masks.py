"""Named masks for what differs between any two runs, however faithful one is to the other.

Masking keeps every item in its place and every text on its lines.
"""

import re
from collections.abc import Callable, Iterator

from promptkit.apis.content import LABELS
from promptkit.apis.parts import items_field, items_of, text_of
from promptkit.records.pointers import strings
from promptkit.records.values import Json, JsonObject, as_object, as_objects

Mask = Callable[[JsonObject], JsonObject]

_CALLER_KEYS = ("prompt_cache_key", "safety_identifier", "user")
_REFERENCE_KEYS = ("call_id", "tool_use_id", "tool_call_id")
_UUID = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b")
_DATE = re.compile(r"(<current_date>|Today's date is )\d{4}-\d\d-\d\d")
_WALL_TIME = re.compile(r'(Wall time:? |"(?:wall_time|duration)_seconds": ?)[\d.e-]+')
_PROCESS = re.compile(r'(Chunk ID: |"chunk_id": ?"|running with session ID |"session_id": ?(?=\d+[,}]))\w+')
_WORKSPACE = re.compile(r"<cwd>([^<\n]{2,})</cwd>|(?:Primary w|W)orking directory: ([^\n]{2,})")
_CODEX_HOME = re.compile(r"(?:`|file: )([^`\n(]{2,}?)[/\\]skills[/\\]\.system\b")


def masked(body: JsonObject) -> tuple[JsonObject, set[str]]:
    """The body under every mask, and the names of those that changed it."""
    applied = set()
    for name, mask in MASKS.items():
        plain = mask(body)
        if plain != body:
            applied.add(name)
        body = plain
    return body, applied


def _cache_key(body: JsonObject) -> JsonObject:
    return body | {key: "<masked>" for key in _CALLER_KEYS if isinstance(body.get(key), str)}


def _without_item_key(key: str) -> Mask:
    def without(item: Json) -> Json:
        if key not in as_object(item) or item.get("type") == "item_reference":
            return item
        return {name: value for name, value in item.items() if name != key}

    return lambda body: _with_items(body, without)


def _call_ids(body: JsonObject) -> JsonObject:
    """Number calls in order, so that a result which answers the wrong call still differs."""
    numbers: dict[str, str] = {}

    def is_call_id(part: JsonObject, key: str) -> bool:
        is_own_id = key == "id" and part.get("type") in ("tool_use", "server_tool_use", "function", "custom")
        return is_own_id or key in _REFERENCE_KEYS

    def number(id: str) -> str:
        return numbers.setdefault(id, f"<call {len(numbers) + 1}>")

    return _with_items(body, lambda item: _in_blocks(item, is_call_id, number))


def _encrypted(body: JsonObject) -> JsonObject:
    def is_opaque(part: JsonObject, key: str) -> bool:
        is_redacted = key == "data" and part.get("type") == "redacted_thinking"
        return is_redacted or key in ("encrypted_content", "signature")

    return _with_items(body, lambda item: _in_blocks(item, is_opaque, lambda _: "<encrypted>"))


def _uuids(body: JsonObject) -> JsonObject:
    numbers: dict[str, str] = {}

    def number(found: re.Match[str]) -> str:
        return numbers.setdefault(found[0], f"<uuid {len(numbers) + 1}>")

    return _with_items(body, lambda item: _in_strings(item, lambda text: _UUID.sub(number, text)))


def _value_after(pattern: re.Pattern[str], mask: str) -> Mask:
    return lambda body: as_object(_in_strings(body, lambda text: pattern.sub(rf"\1{mask}", text)))


def _folder(pattern: re.Pattern[str], mask: str) -> Mask:
    """Mask the first folder that the agent's own context names, wherever the body mentions it."""

    def apply(body: JsonObject) -> JsonObject:
        found = next(filter(None, map(pattern.search, _context_texts(body))), None)
        if not found:
            return body
        mention = re.compile(re.escape(found[found.lastindex or 0]) + r"(?![\w-])")
        return as_object(_in_strings(body, lambda text: mention.sub(mask, text)))

    return apply


def _context_texts(body: JsonObject) -> Iterator[str]:
    yield from (text for _, text in strings([body.get("instructions"), body.get("system")]))
    yield from (text_of(item) for item in as_objects(items_of(body)) if item.get("role") != "assistant")


def _with_items(body: JsonObject, change: Callable[[Json], Json]) -> JsonObject:
    items = items_of(body)
    return body | {items_field(body): [change(item) for item in items]} if items else body


def _in_blocks(part: Json, wanted: Callable[[JsonObject, str], bool], change: Callable[[str], str]) -> Json:
    """Change fields of an item and of its blocks, but nothing inside a tool's arguments."""
    if not isinstance(part, dict):
        return part
    changed = dict(part)
    for key, value in part.items():
        if isinstance(value, str) and wanted(part, key):
            changed[key] = change(value)
        elif isinstance(value, list) and key in ("content", "tool_calls"):
            changed[key] = [_in_blocks(block, wanted, change) for block in value]
    return changed


def _in_strings(value: Json, change: Callable[[str], str]) -> Json:
    if isinstance(value, dict):
        return {key: _in_strings(value[key], change) for key in sorted(value)}
    if isinstance(value, list):
        return [_in_strings(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value


MASKS: dict[str, Mask] = {
    "cache-key": _cache_key,
    "item-ids": _without_item_key("id"),
    "item-labels": _without_item_key(LABELS),
    "call-ids": _call_ids,
    "encrypted-content": _encrypted,
    "workspace": _folder(_WORKSPACE, "<workspace>"),
    "codex-home": _folder(_CODEX_HOME, "<codex home>"),
    "uuids": _uuids,
    "date": _value_after(_DATE, "<date>"),
    "wall-time": _value_after(_WALL_TIME, "<time>"),
    "process-ids": _value_after(_PROCESS, "<id>"),
}
