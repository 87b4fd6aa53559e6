"""Replace each secret by one placeholder wherever it stands.

A password is often recognisable in only one place, beside its name. So all the text is first
shown to `learn`, and only then passed through `hide`.
"""

import hmac
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from promptkit.records.values import compact
from promptkit.secrets.patterns import find_secrets, is_distinctive
from promptkit.secrets.placeholders import holds_placeholder, placeholder, within_placeholder

_ESCAPE = re.compile(r"\\+(?:(/)|u([\da-fA-F]{4}))")
_OPEN_ESCAPE = re.compile(r"(?<!\\)\\+(?:u[\da-fA-F]{0,3})?\Z")
_UNGUESSABLE_LENGTH = 20
_FEW = 64
"""Past this many secrets, sampling a text is faster than looking for each."""
_SAMPLE, _STRIDE = 4, 5  # so a sample always falls within 8 characters, the length of the shortest secret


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
        self._by_sample = defaultdict[str, set[str]](set)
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
            if within_placeholder(text, start):
                continue
            written = text[start:end]
            secret = _unescaped(written)
            edits.append(Edit(start, end, self._placeholder(secret, kind)))
            if distinctive:
                self._remember(secret, written, edits[-1].replacement)
        return edits

    def add(self, credentials: Iterable[str]) -> None:
        """Take what masking found by its place, since the conversation may hold it too."""
        for secret in filter(is_distinctive, credentials):
            if not holds_placeholder(secret):
                self._remember(secret, compact(secret).decode()[1:-1], self._placeholder(secret, "secret"))

    def known_in(self, text: str) -> Iterator[Edit]:
        """Every place where a secret learnt so far stands."""
        for spelling in self._spellings if len(self._spellings) <= _FEW else self._candidates(text):
            start, replacement = text.find(spelling), self._spellings[spelling]
            while start >= 0:
                yield Edit(start, start + len(spelling), replacement)
                start = text.find(spelling, start + len(spelling))

    def edits(self, text: str) -> list[Edit]:
        """What `hide` would change, in order."""
        return in_order([*self.learn(text), *self.known_in(text)], text)

    def hide(self, text: str) -> str:
        return apply(self.edits(text), text)

    def _remember(self, secret: str, written: str, replacement: str) -> None:
        for spelling in (written, secret, secret.replace("/", "\\/")):
            self._spellings[spelling] = replacement
            for start in range(_STRIDE):
                self._by_sample[spelling[-_STRIDE - _SAMPLE + 1 :][start : start + _SAMPLE]].add(spelling)

    def _candidates(self, text: str) -> list[str]:
        """The spellings that a text may hold. Wherever one stands, a sample falls within its end."""
        samples = {text[start : start + _SAMPLE] for start in range(0, len(text), _STRIDE)}
        return sorted({spelling for sample in samples for spelling in self._by_sample.get(sample, ())})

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


def _unescaped(written: str) -> str:
    units = _ESCAPE.sub(lambda found: found[1] or chr(int(found[2], 16)), written)
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
