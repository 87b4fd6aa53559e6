"""A window onto a document: the cursor, the scroll position, the folds and the search.

The position is a block and a row within it, so nothing outside the window is ever laid out.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Block, Document, Line, Listed, notice
from promptkit.viewers.model.drawing.layout import Laid

_CACHED_BLOCKS = 200
_SCROLL_STEP = 3


class Position(NamedTuple):
    block: int
    row: int


class Row(NamedTuple):
    block: int
    segments: Line
    selected: bool
    heading: bool


class Pane:
    def __init__(self, title: str, explain: Callable[[Exception], str], *, cursor_shown: bool = True) -> None:
        self.title = title
        self.cursor_shown = cursor_shown
        """Without a cursor, the pane scrolls row by row."""
        self.document: Document = Listed()
        self.cursor = 0
        self.width, self.height = 76, 20
        self.pattern: re.Pattern[str] | None = None
        self._explain = explain
        self._top = Position(0, 0)
        self._all_unfolded = False
        self._toggled: set[int] = set()
        self._match = -1
        self._wanted: int | None = None
        """The row of the cursor's block that the last jump was to, until the reader scrolls."""
        self._laid = lru_cache(_CACHED_BLOCKS)(self._lay_out)

    def show(self, document: Document, *, keep_place: bool = False) -> None:
        self.document = document
        self.redraw()
        if not keep_place or self.cursor >= len(document):
            self._toggled.clear()
            self.cursor, self._top, self._wanted = 0, Position(0, 0), None

    def say(self, text: str) -> None:
        self.show(Listed(notice(text)))

    def fail(self, error: Exception) -> None:
        self.show(Listed(notice(self._explain(error), look.BAD)))

    def redraw(self) -> None:
        """Forget what was laid out, because the blocks have changed."""
        self._laid.cache_clear()

    def resize(self, width: int, height: int) -> None:
        if (width, height) != (self.width, self.height):
            self.width, self.height = max(width, 1), max(height, 1)
            self.redraw()
            if self._wanted is not None:
                self.select(self.cursor, self._wanted)

    def selected(self) -> Block | None:
        return self._block(self.cursor) if self.document else None

    def place(self) -> str:
        return self._layout(self.cursor).place if self.document else ""

    def rows(self) -> list[Row]:
        drawn = []
        for index, row in self._window():
            laid = self._layout(index)
            selected = self.cursor_shown and index == self.cursor and row >= laid.lead
            drawn.append(Row(index, laid.row(row), selected, bool(laid.heading) and row == laid.lead))
        return drawn

    def passed_heading(self) -> Line:
        """The heading of the topmost block, if it has scrolled out of the window."""
        for index, row in self._window()[:1]:
            if row > self._layout(index).lead:
                return self._layout(index).heading
        return []

    def extent(self) -> tuple[float, float]:
        """Where the window starts and ends in the document, from 0 to 1."""
        window = self._window()
        if not window:
            return 0, 1
        (first, first_row), (last, last_row) = window[0], window[-1]
        start = first + first_row / self._layout(first).height
        end = last + (last_row + 1) / self._layout(last).height
        at_start, at_end = self._walk(window[0], -1) == window[0], self._walk(window[-1], 1) == window[-1]
        return 0 if at_start else start / len(self.document), 1 if at_end else end / len(self.document)

    def move(self, direction: int) -> None:
        """To the next block up or down, after scrolling through whatever is unseen of this one."""
        if not self.document or not self.cursor_shown:
            self.scroll(direction)
            return
        edge = Position(self.cursor, self._layout(self.cursor).height - 1 if direction > 0 else 0)
        if edge not in self._window():
            for _ in range(_SCROLL_STEP):
                self.scroll(direction * (edge not in self._window()))
        elif (index := self.neighbour(self.cursor, direction)) is not None:
            self.point_at(index)
            self._reveal(from_below=direction < 0)

    def scroll(self, rows: int) -> None:
        """Move the window. The cursor stays in it, and at either end goes on to that end."""
        if not self.document or not rows:
            return
        before = self._window()
        self._top, self._wanted = self._walk(self._top, rows), None
        after = self._window()
        if after == before:
            self.cursor = after[-1 if rows > 0 else 0].block
        else:
            self.cursor = min(max(self.cursor, after[0].block), after[-1].block)

    def select(self, index: int, row: int = 0) -> None:
        """Jump to a block, which is shown even if the document would hide it."""
        if not self.document:
            return
        self.cursor, self._match, self._wanted = min(max(index, 0), len(self.document) - 1), -1, row
        wanted = Position(self.cursor, min(row, self._layout(self.cursor).height - 1))
        if wanted not in self._window():
            self._top = self._walk(wanted, -(self.height // 4))
        if self._layout(self.cursor).height <= self.height:
            self._reveal()
        elif wanted not in self._window()[: max(1, self.height * 2 // 3)]:
            self._top = self._walk(wanted, -(self.height // 4))

    def point_at(self, index: int) -> None:
        """Put the cursor on a block without scrolling."""
        self.cursor, self._match, self._wanted = index, -1, None

    def select_at_top(self, index: int) -> None:
        self.point_at(index)
        self._top = Position(index, 0)

    def scroll_to(self, fraction: float) -> None:
        """Jump to a point between the document's start, 0, and its end, 1."""
        point = max(fraction, 0) * len(self.document)
        index = self.neighbour(int(point) - 1, 1)
        if index is None:
            self.to_end(1)
        else:
            self.point_at(index)
            self._top = Position(index, int(point % 1 * self._layout(index).height))

    def to_end(self, direction: int) -> None:
        index = self.neighbour(len(self.document) if direction > 0 else -1, -direction)
        if index is not None:
            self.select(index, self._layout(index).height if direction > 0 else 0)

    def fold(self) -> None:
        self._toggled ^= {self.cursor}
        self.select(self.cursor)

    def fold_all(self) -> None:
        self._all_unfolded = not self._all_unfolded
        self._toggled.clear()
        self.select(self.cursor)

    def neighbour(self, index: int, direction: int) -> int | None:
        indexes = range(index + direction, len(self.document) if direction > 0 else -1, direction)
        return next((other for other in indexes if self._shows(other)), None)

    def next_match_here(self, direction: int) -> bool:
        """Go to the next match in the block that a search led to, if it has another."""
        matches = self._layout(self.cursor).matches if self.document else []
        number = self._match + direction
        if self._match < 0 or not 0 <= number < len(matches):
            return False
        self.select(self.cursor, matches[number])
        self._match = number
        return True

    def select_match(self, index: int, direction: int = 1) -> None:
        """Go to a block that holds a match, and unfold it if the fold hides one."""
        if len(self._laid(index, False, self.pattern).matches) > len(self._layout(index).matches):
            self._toggled ^= {index}
        matches = self._layout(index).matches or [0]
        number = 0 if direction > 0 else len(matches) - 1
        self.select(index, matches[number])
        self._match = number

    def _shows(self, index: int) -> bool:
        return index == self.cursor or self.document.shows(index)

    def _block(self, index: int) -> Block:
        try:
            return self.document.block(index)
        except Exception as error:
            return notice(self._explain(error), look.BAD)

    def _lay_out(self, index: int, folded: bool, pattern: re.Pattern[str] | None) -> Laid:
        try:
            return Laid(self._block(index), self.width, folded=folded, pattern=pattern)
        except Exception as error:
            return Laid(notice(self._explain(error), look.BAD), self.width, folded=False, pattern=None)

    def _layout(self, index: int) -> Laid:
        return self._laid(index, self._all_unfolded == (index in self._toggled), self.pattern)

    def _onward(self, start: Position, direction: int) -> Iterator[Position]:
        """The rows from `start` to one end of the document."""
        index: int | None = start.block
        while index is not None:
            rows = range(self._layout(index).height)
            if index == start.block:
                rows = rows[start.row :] if direction > 0 else rows[: start.row + 1]
            yield from (Position(index, row) for row in rows[::direction])
            index = self.neighbour(index, direction)

    def _walk(self, start: Position, rows: int) -> Position:
        steps = zip(range(abs(rows) + 1), self._onward(start, 1 if rows > 0 else -1), strict=False)
        return [start, *(position for _, position in steps)][-1]

    def _window(self) -> list[Position]:
        """The rows on screen. The top is first put right, so that no room is left below the end."""
        if not self.document:
            return []
        index = min(self._top.block, len(self.document) - 1)
        if self._shows(index):
            self._top = Position(index, min(self._top.row, self._layout(index).height - 1))
        else:
            following = self.neighbour(index, 1)
            self._top = Position(self.cursor if following is None else following, 0)
        self._top = self._walk(self._walk(self._top, self.height - 1), 1 - self.height)
        return [position for _, position in zip(range(self.height), self._onward(self._top, 1), strict=False)]

    def _reveal(self, *, from_below: bool = False) -> None:
        """Scroll as little as shows the cursor's block, or the near half-window of a tall one."""
        height = self._layout(self.cursor).height
        wanted = height if height <= self.height else max(1, self.height // 2)
        rows = (height - wanted, height - 1) if from_below else (0, wanted - 1)
        first, last = (Position(self.cursor, row) for row in rows)
        window = self._window()
        if first < window[0]:
            self._top = first
        elif last > window[-1]:
            self._top = self._walk(last, 1 - self.height)
