"""What every pane shows: a document of blocks, each a heading over bodies of text.

Recorded text reaches the screen only through `line` or a `Body`. Neither parses markup, and both
make control codes visible.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rich.segment import Segment
from rich.style import Style

from promptkit.viewers.model.drawing import look
from promptkit.wording.printable import printable

Line = list[Segment]

_LONGEST_PIECE = 1000
_METER = 12


def line(*pieces: str | tuple[str, Style]) -> Line:
    """One line of the screen, from plain and styled pieces."""
    styled = ((piece, look.PLAIN) if isinstance(piece, str) else piece for piece in pieces)
    return [
        Segment(printable(text[:_LONGEST_PIECE]).replace("\n", " ").replace("\t", " "), style)
        for text, style in styled
        if text
    ]


def meter(part: float, whole: float, style: Style) -> tuple[str, Style]:
    """A bar of fixed width for a share."""
    halves = round(2 * _METER * min(max(part / whole, 0), 1)) if whole else 0
    return ("━" * (halves // 2) + "╸" * (halves % 2)).ljust(_METER), style


def plain(segments: Sequence[Segment]) -> str:
    return "".join(segment.text for segment in segments)


@dataclass(frozen=True, slots=True)
class Body:
    """Text that is wrapped to the pane."""

    text: str
    syntax: str | None = None
    """`markdown`, `patch`, `arguments`, or the name or file suffix of a language."""
    style: Style = look.PLAIN
    rail: tuple[str, Style] = ("", look.PLAIN)
    """Drawn before each row."""
    fold: int | None = None
    """How many rows show until the block is unfolded."""
    brief: str = ""
    """A denser form of the text, to show while it is folded."""
    beside: "Body | None" = None
    """A second column."""
    pieces: Sequence[tuple[str, Style]] = ()
    """The text in styles of its own, in place of a syntax."""
    first_line: int | None = None
    """Numbers the lines, from this one."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Block:
    """One stop of the cursor."""

    heading: Sequence[Segment] = ()
    subject: Body | None = None
    """Follows the heading if it fits there, and otherwise is the first body."""
    remark: Sequence[Segment] = ()
    """Follows in whatever room is left."""
    aside: Sequence[Segment] = ()
    """At the right end of the heading, which is cut to make room for it."""
    bodies: Sequence[Body] = ()
    above: Sequence[Sequence[Segment]] = ()
    """Rows that introduce the block and are not part of it: a gap, or the title of a section."""
    target: Callable[[], None] | None = None
    """Where Enter leads."""
    place: str = ""
    """The file and line, or the pointer, that this stands for."""

    def text(self) -> str:
        """What a search reads and a copy takes, apart from the heading."""
        columns = (column for body in self.bodies for column in (body, body.beside))
        return "\n".join(body.text for body in (self.subject, *columns) if body)


INDENT = ("  ", look.PLAIN)
GAP: tuple[Line] = ([],)
RULE = Segment("", look.FAINT)
"""At the end of a row, draws a line through the rest of it."""


def section(title: str, note: str = "", *, first: bool = False) -> list[Line]:
    """A title to stand above a block."""
    return [
        *(() if first else GAP),
        [*line((f"{title} ", look.STRONG), (note and f" {note} ", look.MUTED)), RULE],
    ]


def titled(title: Sequence[Line], blocks: Sequence[Block]) -> list[Block]:
    """The blocks, with a section's title above the first."""
    return [*(replace(block, above=title) for block in blocks[:1]), *blocks[1:]]


def notice(text: str, style: Style = look.MUTED, *, above: Sequence[Line] = ()) -> Block:
    return Block(bodies=[Body(text, style=style)], above=above)


class Document(ABC):
    """Blocks that are built when they are asked for. A search reads them from another thread."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def block(self, index: int) -> Block: ...

    def header(self) -> Line:
        """The names of its columns, which stay in view."""
        return []

    def shows(self, index: int) -> bool:
        return True

    def holds(self, index: int, pattern: re.Pattern[str]) -> bool:
        block = self.block(index)
        return bool(pattern.search(plain(block.heading)) or pattern.search(block.text()))


class Listed(Document):
    """A document whose blocks are all at hand."""

    def __init__(self, *blocks: Block) -> None:
        self.blocks = list(blocks)

    def __len__(self) -> int:
        return len(self.blocks)

    def block(self, index: int) -> Block:
        return self.blocks[index]


class Deferred(Document):
    """A few blocks at hand, then many that are built each time they are needed."""

    def __init__(self, first: Sequence[Block], builders: Sequence[Callable[[], Block]]) -> None:
        self._first, self._builders = first, builders

    def __len__(self) -> int:
        return len(self._first) + len(self._builders)

    def block(self, index: int) -> Block:
        return self._first[index] if index < len(self._first) else self._builders[index - len(self._first)]()


def search_pattern(query: str) -> re.Pattern[str] | None:
    """Literal words across any white space; case counts only if the query has a capital."""
    words = r"\s+".join(map(re.escape, query.split()))
    return re.compile(words, re.IGNORECASE if query == query.lower() else 0) if words else None
