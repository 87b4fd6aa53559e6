"""Lay a block out as rows of one width."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from rich.segment import Segment

from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import RULE, Block, Body, Line, plain
from promptkit.viewers.model.drawing.wrapping import Wrapped

_DIVIDER = Segment(" │ ", look.FAINT)


def fit(segments: Sequence[Segment], width: int) -> Line:
    """A line padded to a width, or cut to it with an ellipsis."""
    room = width - Segment.get_line_length(list(segments))
    if room >= 0 and segments and segments[-1] is RULE:
        return [*segments[:-1], Segment("─" * room, RULE.style)]
    if room >= 0 or width < 1:
        return Segment.adjust_line_length(list(segments), max(width, 0), look.PLAIN)
    cut = Segment.adjust_line_length(list(segments), width - 1, look.PLAIN)
    return [*cut, Segment("…", cut[-1].style if cut else look.PLAIN)]


def spread(left: Sequence[Segment], right: Sequence[Segment], width: int) -> Line:
    """Two ends of one line. The left gives way, down to a quarter of the width."""
    if not right:
        return fit(left, width)
    reserved = min(Segment.get_line_length(list(left)), width // 4)
    room = min(Segment.get_line_length(list(right)) + 1, width - reserved)
    return [*fit(left, width - room), *fit([Segment(" ", look.PLAIN), *right], room)]


class Laid:
    """The rows of one block. Those before `lead` introduce it, and the cursor does not mark them."""

    def __init__(self, block: Block, width: int, *, folded: bool, pattern: re.Pattern[str] | None) -> None:
        self._width = width
        self._wrap = partial(Wrapped, folded=folded, pattern=pattern)
        self._stretches: list[tuple[int, Callable[[int], Line]]] = []
        self.place = block.place
        self.height = 0
        self.lead = len(block.above)
        self.matches: list[int] = []
        """The rows on which a match of the search starts."""

        rows, bodies = [list(row) for row in block.above], list(block.bodies)
        heading = _marked(block.heading, pattern)
        if block.subject and (inline := self._inline(block.subject, [*heading, *block.aside])):
            heading += inline
        elif block.subject:
            bodies.insert(0, block.subject)
        self.heading = heading
        if heading:
            rows.append(spread([*heading, *block.remark], block.aside, width))
            if pattern and pattern.search(plain(heading)):
                self.matches.append(self.lead)
        self._add(len(rows), rows.__getitem__)
        for body in bodies:
            self._add_body(body)
        if self.height == self.lead:
            self._add(1, lambda _: [])

    def row(self, number: int) -> Line:
        start, draw = next(stretch for stretch in reversed(self._stretches) if stretch[0] <= number)
        return fit(draw(number - start), self._width)

    def _inline(self, subject: Body, taken: Line) -> Line:
        """The subject as part of the heading, or nothing if it needs more than the room there."""
        room = self._width - Segment.get_line_length(taken) - 1
        if len(subject.text) > room:
            return []
        mark, style = subject.rail
        wrapped = self._wrap(replace(subject, rail=(f" {mark.strip()} ", style)), room)
        return wrapped.row(0) if len(wrapped) == 1 else []

    def _add(self, height: int, draw: Callable[[int], Line]) -> None:
        self._stretches.append((self.height, draw))
        self.height += height

    def _add_body(self, body: Body) -> None:
        bodies = [body, body.beside] if body.beside else [body]
        width = (self._width - _DIVIDER.cell_length) // 2 if body.beside else self._width
        columns = [self._wrap(column, width) for column in bodies]
        self.matches += sorted({self.height + row for column in columns for row in column.match_rows()})

        def side_by_side(number: int) -> Line:
            left, right = (column.row(number) if number < len(column) else [] for column in columns)
            return [*fit(left, width), _DIVIDER, *right]

        self._add(max(map(len, columns)), side_by_side if body.beside else columns[0].row)


def _marked(segments: Sequence[Segment], pattern: re.Pattern[str] | None) -> Line:
    if pattern is None:
        return list(segments)
    return [
        Segment(piece, look.MATCH if number % 2 else segment.style)
        for segment in segments
        for number, piece in enumerate(re.split(f"({pattern.pattern})", segment.text, flags=pattern.flags))
    ]
