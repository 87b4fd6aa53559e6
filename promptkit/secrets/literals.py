"""Write a masked value back into its JSON text, so that no other character changes."""

import re
from collections.abc import Iterator

from promptkit.records.values import Json, compact

_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.S)


def rewritten_json(text: str, value: Json, masked: Json) -> str:
    """JSON text in which only the strings that masking changed are written anew."""
    old, new = list(_strings(value)), list(_strings(masked))
    if len(old) != len(_JSON_STRING.findall(text)):  # a key is there twice
        return compact(masked).decode() + text[len(text.rstrip()) :]
    pairs = zip(old, new, strict=True)

    def literal(found: re.Match[str]) -> str:
        before, after = next(pairs)
        return found[0] if before == after else compact(after).decode()

    return _JSON_STRING.sub(literal, text)


def _strings(value: Json) -> Iterator[str]:
    """Keys and values, in the order of the text."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield name
            yield from _strings(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner)
