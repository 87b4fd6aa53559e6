"""Separate a value that holds `Text` into plain JSON and the places where each `Text` stood."""

import math
from collections.abc import Mapping

from pydantic import BaseModel

from promptkit.records.errors import InputError
from promptkit.records.pointers import join
from promptkit.records.sdk_objects import sdk_json
from promptkit.records.text import Text
from promptkit.records.values import Json


def flatten(value: object) -> tuple[Json, dict[str, Text]]:
    """A copy that shares no list or object with the original, and its texts by pointer."""
    texts: dict[str, Text] = {}
    return _flatten(value, (), texts), texts


def _flatten(value: object, path: tuple[str | int, ...], texts: dict[str, Text]) -> Json:
    if isinstance(value, str):
        return str.__str__(value)  # the characters alone, also of an enum member
    if isinstance(value, dict | Mapping):
        return {
            str(key): inner if type(inner) is str else _flatten(inner, (*path, key), texts)
            for key, inner in value.items()
        }
    if isinstance(value, list | tuple):
        return [_flatten(inner, (*path, index), texts) for index, inner in enumerate(value)]
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Text):
        texts[join(*path)] = value
        return str(value)
    if isinstance(value, BaseModel):
        return sdk_json(value)
    found = value if isinstance(value, float) else f"a {type(value).__name__}"
    raise InputError(f"the request holds {found} at {join(*path)}, which is neither JSON nor a Text")
