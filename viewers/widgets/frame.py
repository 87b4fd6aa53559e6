"""A widget that draws given rows inside a frame, with a title, a status and a scroll thumb."""

from collections.abc import Sequence

from rich.segment import Segment
from textual import events
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Line
from promptkit.viewers.model.drawing.layout import fit
from promptkit.viewers.model.viewer import Viewer


class Changed(Message):
    """The mouse has changed the model."""


class Drawn(Widget):
    """Draws all its rows at once when asked to redraw, and hands them to Textual's line API."""

    auto_links = False

    def __init__(self, viewer: Viewer, id: str | None = None) -> None:
        super().__init__(id=id)
        self.viewer = viewer
        self._strips: list[Strip] | None = None

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def redraw(self) -> None:
        self._strips = None
        self.refresh()

    def on_resize(self, event: events.Resize) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        width, height = self.size
        if self._strips is None:
            style = self.rich_style
            self._strips = [
                Strip(fit(row, width), width).apply_style(style) for row in self.draw(width, height)
            ]
        return self._strips[y] if y < len(self._strips) else Strip.blank(width, self.rich_style)


def framed(
    rows: Sequence[Line],
    size: tuple[int, int],
    *,
    title: Line,
    status: tuple[Line, Line] = ([], []),
    focused: bool = False,
    extent: tuple[float, float] = (0, 1),
) -> list[Line]:
    width, height = size
    style = look.ACCENT if focused else look.FAINT
    inner = max(0, height - 2)
    first = min(int(extent[0] * inner), inner - 1)
    thumb = range(0) if extent == (0, 1) else range(first, max(first + 1, round(extent[1] * inner)))

    def edge(corners: str, left: Line, right: Line) -> Line:
        right = _spaced(right, width - 4)
        left = _spaced(left, width - 5 - Segment.get_line_length(right))
        rule = "─" * (width - 4 - Segment.get_line_length(left + right))
        start, end = Segment(corners[0] + "─", style), Segment("─" + corners[1], style)
        return [start, *left, Segment(rule, style), *right, end]

    body = [
        [
            Segment("│", style),
            *fit(rows[number] if number < len(rows) else [], width - 2),
            Segment("▐" if number in thumb else "│", style),
        ]
        for number in range(inner)
    ]
    return [edge("╭╮", title, []), *body, edge("╰╯", *status)]


def _spaced(text: Line, room: int) -> Line:
    length = min(Segment.get_line_length(text), room - 2)
    space = Segment(" ", look.PLAIN)
    return [space, *fit(text, length), space] if length > 0 else []
