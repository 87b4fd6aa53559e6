"""JSON values: parse, serialise and hash them, lone surrogates included.

msgspec does the work. It rejects lone surrogates, which agents do write, so each
function falls back to the standard library.
"""

import json
import re
from typing import Any

import msgspec

Json = Any
JsonObject = dict[str, Any]

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def loads(data: bytes | str) -> Json:
    """Parse JSON, replacing bytes that are not UTF-8. Raises ValueError if it is not JSON."""
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError):
        return json.loads(data if isinstance(data, str) else data.decode("utf-8", "replace"))


def json_fault(error: ValueError) -> str:
    """Why some text is not JSON, without the position."""
    cause: str = getattr(error, "msg", str(error))
    return cause.removesuffix(" starting at").removesuffix(" at").lower()


def compact(value: Json, *, sort_keys: bool = False) -> bytes:
    """UTF-8 JSON with no spaces and no ASCII escaping, as agents send it."""
    try:
        return msgspec.json.encode(value, order="sorted" if sort_keys else None)
    except UnicodeError:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=sort_keys)
        return _escape_surrogates(text).encode()


def pretty(value: Json) -> str:
    """Indented JSON that can always be written as UTF-8."""
    try:
        return msgspec.json.format(msgspec.json.encode(value), indent=2).decode()
    except UnicodeError:
        return _escape_surrogates(json.dumps(value, ensure_ascii=False, indent=2))


def text_hash(text: str) -> str:
    """SHA-256 of a text's UTF-8 bytes, in hex."""
    return _sha256(text.encode("utf-8", "surrogatepass"))


def value_hash(value: Json) -> str:
    """SHA-256 of a value's compact, key-sorted JSON, in hex."""
    return _sha256(compact(value, sort_keys=True))


def _sha256(data: bytes) -> str:
    import hashlib  # a repeated `search` has no time for it

    return hashlib.sha256(data).hexdigest()


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def as_object(value: Json) -> JsonObject:
    """The value if it is an object, else an empty one: saved files hold nulls and stray types."""
    return value if isinstance(value, dict) else {}


def as_objects(value: Json) -> list[JsonObject]:
    """The objects in a list, or none if the value is no list."""
    return [inner for inner in value if isinstance(inner, dict)] if isinstance(value, list) else []


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else ""


def _escape_surrogates(text: str) -> str:
    return _LONE_SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
