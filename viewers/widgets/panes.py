"""Draw one of the current page's panes, and pass the mouse on to it."""

from typing import Literal

from rich.segment import Segment
from textual import events

from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Line, line
from promptkit.viewers.model.drawing.pane import Pane, Row
from promptkit.viewers.model.drawing.words import short_place
from promptkit.viewers.model.viewer import Viewer
from promptkit.viewers.widgets.frame import Changed, Drawn, framed

_WHEEL_ROWS = 3
_LONGEST_PLACE, _FRAME_AROUND_STATUS = 64, 12


class PaneView(Drawn):
    def __init__(self, viewer: Viewer, role: Literal["side", "main", "detail"]) -> None:
        super().__init__(viewer, role)
        self._role = role
        self._rows: list[Row] = []
        self._header_rows = 0
        self._dragging = False

    @property
    def pane(self) -> Pane | None:
        pane: Pane | None = getattr(self.viewer.page, self._role)
        return pane

    def draw(self, width: int, height: int) -> list[Line]:
        page, pane = self.viewer.page, self.pane
        if pane is None:
            return []
        self._header_rows = int(bool(pane.document.header()))
        pane.resize(width - 4, height - 2 - self._header_rows)
        self._rows = pane.rows()
        focused = pane is page.focused
        return framed(
            [[*line(" "), *pane.document.header()]] * self._header_rows
            + [self._with_cursor(row, focused) for row in self._rows],
            (width, height),
            title=self._title(pane, focused),
            status=self._status(pane, width) if pane is page.main else ([], []),
            focused=focused,
            extent=pane.extent(),
        )

    def on_click(self, event: events.Click) -> None:
        pane, number = self.pane, event.y - 1 - self._header_rows
        if pane is None or "command" in event.style.meta or event.x == self.size.width - 1:
            return
        self.viewer.page.focused = pane
        if 0 <= number < len(self._rows) and pane.cursor_shown:
            row = self._rows[number]
            if event.chain == 2:
                self.viewer.run("open")
            elif row.selected and row.heading:
                pane.fold()
            elif row.block < len(pane.document):
                pane.point_at(row.block)
        self.post_message(Changed())

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.x == self.size.width - 1:
            self._dragging = True
            self.capture_mouse()
            self.on_mouse_move(event)

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        if self._dragging and self.pane:
            self.pane.scroll_to((event.y - 1) / max(1, self.size.height - 3))
            self.post_message(Changed())

    def on_mouse_up(self) -> None:
        self._dragging = False
        self.release_mouse()

    def on_mouse_scroll_down(self) -> None:
        self._scroll_pane(_WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self._scroll_pane(-_WHEEL_ROWS)

    def _scroll_pane(self, rows: int) -> None:
        if self.pane:
            self.pane.scroll(rows)
            self.post_message(Changed())

    def _title(self, pane: Pane, focused: bool) -> Line:
        page = self.viewer.page
        if pane is not page.main or not page.tabs:
            title, passed = line((pane.title, look.KEY if focused else look.MUTED)), pane.passed_heading()
            return [*title, *line("  "), *passed] if passed else title
        styles = (look.CURRENT_TAB if number == page.tab else look.MUTED for number in range(len(page.tabs)))
        tabs = enumerate(zip(page.tabs, styles, strict=True), 1)
        return line(
            *(
                (f" {number} {name} ", look.clickable(style, f"tab_{number}"))
                for number, (name, style) in tabs
            )
        )

    def _status(self, pane: Pane, width: int) -> tuple[Line, Line]:
        status = self.viewer.page.status()
        room = min(width - _FRAME_AROUND_STATUS - Segment.get_line_length(status), _LONGEST_PLACE)
        return line((short_place(pane.place(), room), look.clickable(look.MUTED, "copy_place"))), status

    def _with_cursor(self, row: Row, focused: bool) -> Line:
        space = Segment(" ", look.PLAIN)
        if not row.selected:
            return [space, *row.segments]
        marked = [Segment("▌", look.ACCENT if focused else look.MUTED), *row.segments, space]
        return list(Segment.apply_style(marked, look.SELECTED))
