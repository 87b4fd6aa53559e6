"""Replace each secret by one placeholder wherever it stands.

A password is often recognisable in only one place, beside its name. So all the text is first
shown to `learn`, and only then passed through `hide`.
"""

import hmac
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from promptkit.secrets.patterns import find_secrets
from promptkit.secrets.placeholders import PLACEHOLDER, placeholder

_ESCAPE = re.compile(r"\\+(?:(/)|u([\da-fA-F]{4}))")
_OPEN_ESCAPE = re.compile(r"(?<!\\)\\+(?:u[\da-fA-F]{0,3})?\Z")
_UNGUESSABLE_LENGTH = 20


class Edit(NamedTuple):
    start: int
    end: int
    replacement: str


class Secrets:
    """The secrets of one export."""

    def __init__(self) -> None:
        self._placeholders: dict[str, str] = {}
        self._kinds: dict[str, str] = {}
        self._spellings: dict[str, str] = {}
        """Placeholders by each way that a distinctive secret was seen written."""
        self._salt = os.urandom(16)

    def counts(self) -> dict[str, int]:
        """How many different secrets of each kind were found. One cut short is not another."""
        in_sequence = pairwise([*sorted(self._kinds), ""])
        kinds = (self._kinds[secret] for secret, following in in_sequence if not following.startswith(secret))
        return dict(sorted(Counter(kinds).items()))

    def learn(self, text: str) -> list[Edit]:
        """Remember the secrets that show themselves in a text, and say where they are."""
        edits = []
        for start, end, kind, distinctive in find_secrets(text):
            if _in_placeholder(text, start):
                continue
            written = text[start:end]
            secret = _unescaped(written)
            edits.append(Edit(start, end, self._placeholder(secret, kind)))
            if distinctive:
                spellings = (written, secret, secret.replace("/", "\\/"))
                self._spellings |= dict.fromkeys(spellings, edits[-1].replacement)
        return edits

    def known_in(self, text: str) -> Iterator[Edit]:
        """Every place where a secret learnt so far stands."""
        for spelling, replacement in self._spellings.items():
            start = text.find(spelling)
            while start >= 0:
                yield Edit(start, start + len(spelling), replacement)
                start = text.find(spelling, start + len(spelling))

    def edits(self, text: str) -> list[Edit]:
        """What `hide` would change, in order."""
        return in_order([*self.learn(text), *self.known_in(text)], text)

    def hide(self, text: str) -> str:
        return apply(self.edits(text), text)

    def _placeholder(self, secret: str, kind: str) -> str:
        if secret not in self._placeholders:
            # A plain hash is the same in every export, but would let a reader try out guesses.
            guessable = kind == "password" or len(secret) < _UNGUESSABLE_LENGTH
            key = self._salt if guessable else b"promptkit"
            tag = hmac.digest(key, secret.encode("utf-8", "surrogatepass"), "sha256").hex()[:8]
            self._placeholders[secret] = placeholder(kind, tag)
            self._kinds[secret] = kind
        return self._placeholders[secret]


def in_order(edits: Iterable[Edit], text: str) -> list[Edit]:
    """Edits that can be applied to JSON text: none overlaps another, or begins inside an escape."""
    ordered: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
        if ordered and edit.start < ordered[-1].end:
            ordered[-1] = ordered[-1]._replace(end=max(edit.end, ordered[-1].end))
            continue
        floor = max(edit.start - 64, ordered[-1].end if ordered else 0)
        escape = _OPEN_ESCAPE.search(text, floor, edit.start)
        if escape and (text[edit.start] in "bfnrtu/\\" or not escape[0].endswith("\\")):
            edit = edit._replace(start=escape.start())
        ordered.append(edit)
    return ordered


def apply(edits: Iterable[Edit], text: str) -> str:
    pieces, position = [], 0
    for start, end, replacement in edits:
        pieces += [text[position:start], replacement]
        position = end
    return "".join([*pieces, text[position:]])


def _in_placeholder(text: str, position: int) -> bool:
    """Its own `password:…` reads like a secret, when redacted text is redacted again."""
    nearby = PLACEHOLDER.finditer(text, max(position - 48, 0), position + 48)
    return any(found.start() <= position < found.end() for found in nearby)


def _unescaped(written: str) -> str:
    units = _ESCAPE.sub(lambda found: found[1] or chr(int(found[2], 16)), written)
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
