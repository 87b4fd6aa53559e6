"""Read the small files that people write or edit: text, TOML and JSON.

Each function raises InputError with the file, the line where it is known, and the cause.
"""

import gc
import json
import re
from collections.abc import Callable

import msgspec

from promptkit.records.errors import InputError, StrPath
from promptkit.records.values import Json, JsonObject, json_fault, loads

MAX_TEXT_BYTES = 64 << 20
MAX_NESTING = 200
TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels"

# tomllib takes minutes over a key of some 100,000 dotted parts, so one is refused before parsing.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}\.){{{MAX_NESTING}}}", re.MULTILINE)
_TOML_PLACE = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")


def encoding_of(start: bytes) -> str:
    """UTF-8, unless the first bytes are a byte-order mark. The codec that is named drops the mark."""
    return json.detect_encoding(start[:3])  # given more, it would guess from zero bytes


def read_text(path: StrPath) -> str:
    """A file's text, with its line ends as they were saved."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"is over the limit of {MAX_TEXT_BYTES >> 20} MiB", path)
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"is not {error.encoding.upper()} text; save it as UTF-8", path, line) from None


def read_toml(path: StrPath, *, parse_float: Callable[[str], Json] = float) -> JsonObject:
    try:
        return parse_toml(read_text(path), parse_float=parse_float)
    except ValueError as error:
        place = _TOML_PLACE.search(str(error))
        line = int(place[1]) if place and place[1] else None
        raise InputError(f"is not usable TOML: {error}", path, line) from None


def parse_toml(text: str, *, parse_float: Callable[[str], Json] = float) -> JsonObject:
    """Raises ValueError for text that is not TOML or is nested too deeply."""
    import tomllib  # a repeated `search` has no time for it

    try:
        if not _DEEP_KEY.search(text):
            table = tomllib.loads(text, parse_float=parse_float)
            if not is_too_deep(msgspec.to_builtins(table, enc_hook=str)):
                return table
    except RecursionError:
        pass
    raise ValueError(f"it is {TOO_DEEP}")


def read_json(path: StrPath) -> Json:
    try:
        value = loads(read_text(path))
    except ValueError as error:
        raise InputError(f"is not JSON: {json_fault(error)}", path, getattr(error, "lineno", None)) from None
    except RecursionError:
        raise InputError(f"is {TOO_DEEP}", path) from None
    if is_too_deep(value):
        raise InputError(f"is {TOO_DEEP}", path)
    return value


def is_too_deep(value: Json) -> bool:
    """Whether plain JSON is nested so deeply that walking it could exhaust the stack.

    Give it no other object, such as a `Decimal`. That refers to its class, and so to most of the process.
    """
    level = [value]
    for _ in range(MAX_NESTING):
        level = gc.get_referents(*level)  # all that these objects and lists hold, at the speed of C
        if not level:
            return False
    return any(isinstance(inner, dict | list) for inner in level)
