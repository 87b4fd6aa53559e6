"""Redact the request bodies of a journal in time that grows with the journal, and not with its bodies.

A journal stores each body as a tree of pieces, most of which the body before it has too. So only what is
new in a body is searched, with some text on each side, since a cut may part a secret from its name.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, islice

from promptkit.journal.pieces import Pieces
from promptkit.records.values import text_hash
from promptkit.secrets.replacing import Edit, Secrets, apply, in_order

_MARGIN, _MARGIN_STRINGS = 600, 40
"""How much text on each side of what is new is searched with it: in characters, and at most in strings."""


class PieceTrees:
    """Show it every wire with `search`. Then `redacted` gives each wire's pieces without secrets."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._pieces: Pieces = {}
        self._first: dict[str, list[str]] = {}
        self._last: dict[str, list[str]] = {}
        """The strings that each piece starts with and, backwards, those that it ends with."""
        self._searched: set[str] = set()
        self._neighbours: set[tuple[str, str]] = set()
        self._edits = defaultdict[str, list[Edit]](list)
        self._renamed: dict[str, str] = {}

    def search(self, body: str | None, pieces: Pieces) -> None:
        for name in _members_first(pieces):
            self._define(name, pieces[name])
        for top in (body, *reversed(pieces)):  # a piece that no body reaches is in the file too
            if top in self._pieces and top not in self._searched:
                for strings in self._new_stretches(top):
                    self._search(strings)

    def redacted(self, body: str | None, pieces: Pieces) -> tuple[str | None, Pieces]:
        """A piece that changes gets a new name, since its old one is a hash of the secret."""
        redacted: Pieces = {}
        for name in _members_first(pieces):
            piece = pieces[name]
            if self._pieces.get(name) != piece:
                continue  # no reader takes a piece that is incomplete or defined anew
            if isinstance(piece, str):
                new: str | list[str] = apply(in_order(self._edits.get(name, ()), piece), piece)
            else:
                new = [self._renamed.get(member, member) for member in piece]
            if new != piece:
                self._renamed[name] = text_hash(f"redacted {new!r}")[:16]
            redacted[self._renamed.get(name, name)] = new
        return body and self._renamed.get(body, body), redacted

    def _define(self, name: str, piece: str | list[str]) -> None:
        if name in self._pieces:
            return
        if isinstance(piece, str):
            self._pieces[name] = piece
            self._first[name] = self._last[name] = [name] if piece else []
        elif all(member in self._pieces for member in piece):
            self._pieces[name] = piece
            self._first[name] = self._margin(self._first, piece)
            self._last[name] = self._margin(self._last, reversed(piece))

    def _margin(self, ends: dict[str, list[str]], names: Iterable[str]) -> list[str]:
        margin, size = [], 0
        for string in islice((string for name in names for string in ends[name]), _MARGIN_STRINGS):
            margin.append(string)
            size += len(self._pieces[string])
            if size >= _MARGIN:
                break
        return margin

    def _new_stretches(self, top: str) -> Iterator[list[str]]:
        """Each run of new strings, and each new meeting of old ones, with its margins."""
        row = [(name, is_new) for name, is_new in self._row(top) if self._first[name]]
        names, start = [name for name, _ in row], None
        for position, (name, is_new) in enumerate([*row, ("", False)]):
            if name and position:
                pair = self._last[names[position - 1]][0], self._first[name][0]
                if pair not in self._neighbours and start is None:
                    start = position
                self._neighbours.add(pair)
            if is_new and start is None:
                start = position
            if start is not None and not is_new:
                before = self._margin(self._last, (names[index] for index in reversed(range(start))))
                after = self._margin(self._first, (names[index] for index in range(position, len(names))))
                yield [*reversed(before), *names[start:position], *after]
                start = None

    def _row(self, top: str) -> Iterator[tuple[str, bool]]:
        """A piece as the new strings and the largest old pieces that it is made of, and which are new."""
        pending = [top]
        while pending:
            name = pending.pop()
            piece, is_new = self._pieces[name], name not in self._searched
            self._searched.add(name)
            if is_new and not isinstance(piece, str):
                pending += reversed(piece)
            else:
                yield name, is_new

    def _search(self, strings: list[str]) -> None:
        """A secret that spans strings leaves a placeholder in each, since each may stand elsewhere alone."""
        texts = [str(self._pieces[name]) for name in strings]
        starts, index = list(accumulate(map(len, texts), initial=0)), 0
        for start, end, replacement in self._secrets.edits("".join(texts)):
            while starts[index + 1] <= start:
                index += 1
            for touched in range(index, len(strings)):
                left, right = starts[touched], starts[touched + 1]
                if left >= end:
                    break
                edit = Edit(max(start, left) - left, min(end, right) - left, replacement)
                if edit not in self._edits[strings[touched]]:
                    self._edits[strings[touched]].append(edit)


def _members_first(pieces: Pieces) -> list[str]:
    """Groups that hold one another in a circle are never defined, so their order does not matter."""
    groups = {name: piece for name, piece in pieces.items() if not isinstance(piece, str)}
    places = {name: place for place, name in enumerate(pieces)}
    if all(places.get(member, -1) < places[name] for name, group in groups.items() for member in group):
        return list(pieces)  # as the recorder writes them
    try:
        order = [name for name in TopologicalSorter(groups).static_order() if name in groups]
    except CycleError:
        order = list(groups)
    return [*(name for name in pieces if name not in groups), *order]
