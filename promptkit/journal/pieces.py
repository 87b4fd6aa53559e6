"""Store request bodies exactly, in space that grows with what is new in them.

A body is cut where its own characters say, so the next body, which repeats most of it, is cut
into the same strings. Their names are grouped in the same way, level by level, up to one name.
A new body then adds only the strings that changed and the few groups above them. Where a
string is followed as it was last time, the cut is already known, and neither scan nor hash is needed.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from graphlib import CycleError, TopologicalSorter
from zlib import crc32

from promptkit.records.values import text_hash

Pieces = dict[str, str | list[str]]
_Cut = tuple[str, str | list[str], int]
"""A piece's name, the piece, and the offset at which it ends in its text."""

MAX_BODY_CHARACTERS = 512 << 20

_MARK = re.compile(r'"[,}\]]|[}\]],|\\n')  # the end of a JSON value, or of a line within a string
_USUAL_LENGTH, _MAX_LENGTH = 256, 2048
_BLOCK = 1024
_NAME_DIGITS = 16
_MIN_GROUP, _MAX_GROUP = 2, 16
_GROUP_ENDINGS = "0123"
_KEPT_GROUPS, _KEPT_LENGTH = 2048, 8192  # joined groups, which the next body mostly repeats
_KEPT_LARGE_GROUPS, _KEPT_LARGE_LENGTH = 128, 256 << 10


@dataclass(frozen=True, slots=True)
class _Level:
    """One level of a text's tree: the names of its pieces, and the offset at which each ends."""

    names: list[str]
    ends: list[int]

    def before(self, offset: int) -> "_Level":
        count = bisect_left(self.ends, offset)
        return _Level(self.names[:count], self.ends[:count])

    @property
    def end(self) -> int:
        return self.ends[-1] if self.ends else 0


class PieceStore:
    """The pieces that a journal has defined so far."""

    def __init__(self) -> None:
        self._pieces: Pieces = {}
        self._sizes: dict[str, int] = {}
        self._next: dict[str, tuple[str, str]] = {}
        """By a string's name, the name and text of the string that last came after it."""
        self._last: tuple[str, list[_Level]] = ("", [])
        """The text that was split last, with the levels of its tree from the strings up."""
        self._kept = lru_cache(_KEPT_GROUPS)(partial(_joined, self._pieces))
        self._kept_large = lru_cache(_KEPT_LARGE_GROUPS)(partial(self._join, _KEPT_LENGTH, self._kept))

    def define(self, pieces: Pieces) -> None:
        """Take a wire's pieces. One that lacks a member stays undefined, and none is ever redefined."""
        self._define_in_order(pieces, pieces)  # the recorder writes members before their groups
        waiting = {name: piece for name, piece in pieces.items() if name not in self._pieces}
        if waiting:
            with suppress(CycleError):
                self._define_in_order(waiting, TopologicalSorter(waiting).static_order())

    def _define_in_order(self, pieces: Pieces, order: Iterable[str]) -> None:
        for name in order:
            piece = pieces.get(name)
            if piece is None or name in self._pieces:
                continue
            if isinstance(piece, str):
                self._pieces[name], self._sizes[name] = piece, len(piece)
            elif all(member in self._pieces for member in piece):
                # Members count for one more than their text, so that a tree of empty strings has a size too.
                size = sum(self._sizes[member] + 1 for member in piece)
                self._pieces[name], self._sizes[name] = piece, min(size, MAX_BODY_CHARACTERS)

    def split(self, text: str) -> tuple[str, Pieces]:
        """The name of a whole text, and those of its pieces that are not defined yet."""
        last_text, last_levels = self._last
        if last_levels and last_levels[-1].names[0] not in self._pieces:
            last_levels = []
        # A cut may depend on the characters that follow it.
        unchanged = _shared_length(text, last_text) - 2 * _USUAL_LENGTH
        new: Pieces = {}
        levels: list[_Level] = []
        while not levels or len(levels[-1].names) > 1:
            level = (
                last_levels[len(levels)].before(unchanged)
                if len(levels) < len(last_levels)
                else _Level([], [])
            )
            rest = _groups(levels[-1], level.end) if levels else self._strings(text, level)
            for name, piece, end in rest:
                level.names.append(name)
                level.ends.append(end)
                if name not in self._pieces:
                    new[name] = piece
            levels.append(level)
        self._last = text, levels
        return levels[-1].names[0], new

    def join(self, name: str) -> str:
        """The text of a piece. Raises ValueError if it is undefined or too large."""
        if name not in self._pieces:
            raise ValueError(f"its piece {name!r} is missing or incomplete")
        if self._sizes[name] >= MAX_BODY_CHARACTERS:
            raise ValueError(f"its body is over the limit of {MAX_BODY_CHARACTERS >> 20} MiB")
        return self._join(_KEPT_LARGE_LENGTH, self._kept_large, name)

    def _join(self, length: int, kept: Callable[[str], str], name: str) -> str:
        """`kept` gives the text of a group of up to `length`."""
        strings, pending = [], [name]
        while pending:
            name = pending.pop()
            piece = self._pieces[name]
            if isinstance(piece, str):
                strings.append(piece)
            elif self._sizes[name] <= length:
                strings.append(kept(name))
            else:
                pending += reversed(piece)
        return "".join(strings)

    def _strings(self, text: str, known: _Level) -> Iterator[_Cut]:
        """The text after the strings that are known. Even an empty text has one."""
        previous, position = known.names[-1] if known.names else "", known.end
        while position < len(text) or not previous:
            usual = self._next.get(previous)
            if usual and text.startswith(usual[1], position):
                name, string = usual
            else:
                end, is_settled = _next_cut(text, position)
                string = text[position:end]
                name = _name(string)
                if is_settled:
                    self._next[previous] = name, string
            previous, position = name, position + len(string)
            yield name, string, position


def _joined(pieces: Pieces, name: str) -> str:
    """With no recursion, since a writer may nest groups as deeply as it has requests."""
    strings, pending = [], [name]
    while pending:
        piece = pieces[pending.pop()]
        if isinstance(piece, str):
            strings.append(piece)
        else:
            pending += reversed(piece)
    return "".join(strings)


def _name(piece: str | list[str]) -> str:
    marked = f"text {piece}" if isinstance(piece, str) else " ".join(["group", *piece])
    return text_hash(marked)[:_NAME_DIGITS]


def _next_cut(text: str, cut: int) -> tuple[int, bool]:
    """The cut after this one, and whether the characters between the two settle it alone.

    Whether a mark is a cut depends on the run before it, so cuts fall back into step after a change.
    """
    start = cut
    while mark := _MARK.search(text, start, start + _USUAL_LENGTH):
        end = mark.end()
        chance = crc32(text[start:end].encode("utf-8", "surrogatepass")) % _USUAL_LENGTH
        if chance < end - start or end - cut > _MAX_LENGTH:
            return end, True
        start = end
    if start > cut:
        return start, False  # a long run, such as an image, stands alone
    mark = _MARK.search(text, cut)
    return (mark.end(), True) if mark else (len(text), False)


def _groups(members: _Level, start: int) -> Iterator[_Cut]:
    """The groups of the members that end after offset `start`."""
    group: list[str] = []
    for place in range(bisect_right(members.ends, start), len(members.names)):
        name = members.names[place]
        group.append(name)
        is_full = len(group) == _MAX_GROUP or (len(group) >= _MIN_GROUP and name[-1] in _GROUP_ENDINGS)
        if is_full or place == len(members.names) - 1:
            yield _name(group), group, members.ends[place]
            group = []


def _shared_length(text: str, other: str) -> int:
    """How far two texts begin alike, to within a block."""
    length = 0
    while (block := other[length : length + _BLOCK]) and text.startswith(block, length):
        length += len(block)
    return length
