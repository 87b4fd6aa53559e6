"""Which bars of the context chart are in view, and what is known of each."""

from collections.abc import Sequence

from promptkit.records.rebuilt import RequestInfo
from promptkit.viewers.model.chart_bars import AXIS, LAYERS, LETTERS, MARKS, Bar, chart_rows, pitch_for
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Line, line


class Chart:
    def __init__(self) -> None:
        self.requests: Sequence[RequestInfo] = ()
        self.selected = 1
        self.traced: dict[int, Bar] = {}
        """The requests that have been rebuilt and traced, which only those in view need be."""
        self._width = 78
        self._first = 1

    def in_view(self) -> range:
        """The numbers of the requests that fit, scrolled so that the selected one is among them."""
        room = max(1, (self._width - AXIS) // self._pitch())
        first = min(max(self._first, self.selected - room + 1), self.selected)
        self._first = max(1, min(first, len(self.requests) - room + 1))
        return range(self._first, min(self._first + room, len(self.requests) + 1))

    def request_at(self, column: int) -> int | None:
        index = self._first + (column - AXIS) // self._pitch()
        return index if index in self.in_view() else None

    def rows(self, width: int, height: int, *, colour: bool) -> list[Line]:
        self._width = width
        bars = self._bars()
        reported = (request.usage.input for request in self.requests if request.usage)
        top = max([*reported, *(bar.size for bar in bars)], default=0)
        return chart_rows(bars, self.selected, top=top, pitch=self._pitch(), height=height, colour=colour)

    def legend(self, *, colour: bool) -> Line:
        """The layers that are in view."""
        present = {kind for bar in self._bars() for kind, tokens in bar.layers().items() if tokens}
        keys = (
            line(" ", ("■" if colour else LETTERS[kind], style), (f" {kind}", look.MUTED))
            for kind, style in LAYERS.items()
            if kind in present
        )
        return [segment for key in keys for segment in key][1:]

    def marks(self) -> Line:
        """A key to the events that are in view."""
        present = {event for bar in self._bars() for event in bar.events()}
        keys = (
            line("  ", mark, (f" {event}", look.MUTED)) for event, mark in MARKS.items() if event in present
        )
        return [segment for key in keys for segment in key]

    def _pitch(self) -> int:
        return pitch_for(len(self.requests), self._width)

    def _bars(self) -> list[Bar]:
        return [
            self.traced.get(index) or Bar(self.requests[index - 1], None, False) for index in self.in_view()
        ]
