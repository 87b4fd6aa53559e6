"""Replace each secret by one placeholder wherever it stands.

A password is often recognisable in only one place, beside its name. So all the text is first
shown to `learn`, and only then passed through `hide`.
"""

import hmac
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from promptkit.records.values import compact
from promptkit.secrets.patterns import find_images, find_secrets, is_distinctive
from promptkit.secrets.placeholders import holds_placeholder, placeholder, within_placeholder

_ESCAPE = re.compile(r"\\+(?:(/)|u([\da-fA-F]{4}))")
_OPEN_ESCAPE = re.compile(r"(?<!\\)\\+(?:u[\da-fA-F]{0,3})?\Z")
_UNGUESSABLE_LENGTH = 20
_FEW = 64
"""Past this many secrets, sampling a text is faster than looking for each."""
_SAMPLE, _STRIDE = 4, 5  # so a sample always falls within 8 characters, the length of the shortest secret
_SHORTEST_PART = 12
"""Agents cut long output short, and streams interleave. A part of a secret this long is hidden too."""
_PART_SAMPLE = _SHORTEST_PART - _STRIDE + 1
_RANDOM_RUN = re.compile(r"(?![A-Z]?[a-z]{7}|[A-Z]{8}|\d{8}|[a-z]+\d+\b)[A-Za-z\d]{8}")
"""It tells such a part from the words that a secret may share with other text, such as `sk-ant-api03-`."""


class Edit(NamedTuple):
    start: int
    end: int
    replacement: str


class Secrets:
    """The secrets of one export. With `hides_images`, images are replaced too.

    `earlier` has secrets by the placeholders that they were given before, and are to keep.
    """

    def __init__(self, *, hides_images: bool = False, earlier: Mapping[str, str] = {}) -> None:
        self._hides_images = hides_images
        self.images: set[str] = set()
        """The placeholders that images were given."""
        self._placeholders = {secret: name for name, secret in earlier.items()}
        self._kinds: dict[str, str] = {}
        self._spellings: dict[str, str] = {}
        """Placeholders by each way that a distinctive secret was seen written."""
        self._by_sample = defaultdict[str, set[str]](set)
        self._part_samples: dict[str, tuple[str, int]] = {}
        """For each short run of characters in a secret, the first spelling that has it, and where."""
        self._salt = os.urandom(16)
        self.add(earlier.values())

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
        edits = [*self.learn(text), *self.known_in(text), *self._parts_in(text)]
        for start, end, kind, _ in find_images(text) if self._hides_images else ():
            edits.append(Edit(start, end, self._new_placeholder(text[start:end].replace("\\", ""), kind)))
            self.images.add(edits[-1].replacement)
        return in_order(edits, text)

    def hide(self, text: str) -> str:
        return apply(self.edits(text), text)

    def _remember(self, secret: str, written: str, replacement: str) -> None:
        for spelling in (written, secret, secret.replace("/", "\\/")):
            if spelling in self._spellings:
                continue
            self._spellings[spelling] = replacement
            ending = spelling[-(_STRIDE + _SAMPLE - 1) :]
            for start in range(_STRIDE):
                self._by_sample[ending[start : start + _SAMPLE]].add(spelling)
            for start in range(len(spelling) - _PART_SAMPLE + 1):
                self._part_samples.setdefault(spelling[start : start + _PART_SAMPLE], (spelling, start))

    def _parts_in(self, text: str) -> Iterator[Edit]:
        """Each long run of characters that a text shares with a secret."""
        samples, end = self._part_samples, 0
        positions = range(0, len(text) if samples else 0, _STRIDE)
        for position in [
            position for position in positions if text[position : position + _PART_SAMPLE] in samples
        ]:
            if position + _PART_SAMPLE <= end:
                continue
            spelling, offset = samples[text[position : position + _PART_SAMPLE]]
            before = text[max(position - offset, 0) : position]
            start = position - _shared_length(before[::-1], spelling[:offset][::-1])
            end = position + _shared_length(text[position : position + len(spelling)], spelling[offset:])
            part = _OPEN_ESCAPE.sub("", text[start:end])
            if (
                len(part) >= _SHORTEST_PART
                and _RANDOM_RUN.search(part)
                and not within_placeholder(text, start)
            ):
                yield Edit(start, start + len(part), self._new_placeholder(part, "secret"))

    def _candidates(self, text: str) -> list[str]:
        """The spellings that a text may hold. Wherever one stands, a sample falls within its end."""
        samples = {text[start : start + _SAMPLE] for start in range(0, len(text), _STRIDE)}
        return sorted({spelling for sample in samples for spelling in self._by_sample.get(sample, ())})

    def _placeholder(self, secret: str, kind: str) -> str:
        if secret not in self._placeholders:
            self._placeholders[secret] = self._new_placeholder(secret, kind)
            self._kinds[secret] = kind
        return self._placeholders[secret]

    def _new_placeholder(self, secret: str, kind: str) -> str:
        # A plain hash is the same in every export, but would let a reader try out guesses.
        is_guessable = kind == "password" or len(secret) < _UNGUESSABLE_LENGTH
        key = self._salt if is_guessable else b"promptkit"
        return placeholder(
            kind, hmac.digest(key, secret.encode("utf-8", "surrogatepass"), "sha256").hex()[:8]
        )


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


def _shared_length(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071


def _unescaped(written: str) -> str:
    units = _ESCAPE.sub(lambda found: found[1] or chr(int(found[2], 16)), written)
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
