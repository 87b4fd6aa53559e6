"""Hide secrets that a recorded stream holds in pieces, or in base64.

Both work on a file's own text, so that they reach events nested in a HAR's strings as well as
those on a journal's lines, and change no other byte.
"""

import base64
import binascii
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from promptkit.secrets.replacing import Edit, Secrets, apply, in_order

# The fields in which Responses, Messages, Chat Completions, app-server and ACP events carry a delta.
_DELTA_START = re.compile(r'"(delta|text|partial_json|thinking|content|arguments|data)(\\*"):\s*\2')
_BASE64_DATA = re.compile(r'("data\\*":\s*\\*")([A-Za-z\d+/]{12,}={0,2})(?=\\*")')


def hide_in_stream(text: str, secrets: Secrets) -> str:
    """As `Secrets.hide`. A secret that spans several deltas leaves its placeholder in the first."""
    text = _BASE64_DATA.sub(lambda found: found[1] + _hidden_base64(found[2], secrets), text)
    edits = secrets.edits(text)
    if secrets.counts():
        for deltas in _deltas(text):
            edits += _across(deltas, text, secrets)
    # The part of a split token that looks like a whole one gives way to the secret it belongs to.
    return apply(in_order(reversed(edits), text), text)


def _deltas(text: str) -> list[list[tuple[int, int]]]:
    """The spans of the strings that may be deltas, by field and depth of escaping."""
    spans = defaultdict[tuple[str, str], list[tuple[int, int]]](list)
    for opening in _DELTA_START.finditer(text):
        closing = re.compile(rf"(?<!\\)(?:{re.escape(opening[2][:-1] * 2)}\\\\)*({re.escape(opening[2])})")
        if end := closing.search(text, opening.end()):
            spans[opening[1], opening[2]].append((opening.end(), end.start(1)))
    return [found for found in spans.values() if len(found) > 1]


def _across(deltas: list[tuple[int, int]], text: str, secrets: Secrets) -> Iterator[Edit]:
    joined = "".join(text[start:end] for start, end in deltas)
    offsets = [0, *accumulate(end - start for start, end in deltas)]
    for start, end, replacement in in_order(secrets.known_in(joined), joined):
        first, last = bisect_right(offsets, start) - 1, bisect_right(offsets, end - 1) - 1
        for index in range(first, last + 1) if first < last else ():
            shift = deltas[index][0] - offsets[index]
            left, right = max(start, offsets[index]) + shift, min(end, offsets[index + 1]) + shift
            yield Edit(left, right, replacement if index == first else "")


def _hidden_base64(encoded: str, secrets: Secrets) -> str:
    """ACP sends terminal output this way. Images are not UTF-8, and stay."""
    try:
        plain = base64.b64decode(encoded).decode()
    except (binascii.Error, UnicodeError):
        return encoded
    hidden = secrets.hide(plain)
    return encoded if hidden == plain else base64.b64encode(hidden.encode()).decode()
