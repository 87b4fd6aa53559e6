"""Which requests the context chart shows, and which bar stands for each."""

import math
from collections.abc import Mapping, Sequence

from promptkit.records.rebuilt import RequestInfo
from promptkit.viewers.model.chart_bars import AXIS, LAYERS, LETTERS, MARKS, PENDING, WIDEST, Bar, chart_rows
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Line, line

_ZOOM_STEP = 3
_THINNEST = 0.03


class Chart:
    """It begins with the whole thread in view, so a bar may stand for several requests."""

    def __init__(self) -> None:
        self.requests: Sequence[RequestInfo] = ()
        self.layers: Sequence[Mapping[str, int]] = ()
        """Each request's tokens by origin, for as many as have been worked out."""
        self.losses: frozenset[int] = frozenset()
        """The requests that lost cached tokens."""
        self.selected = 1
        self._zoom = 0
        self._room = 70
        self._first = 1

    def zoom(self, direction: int) -> None:
        """In or out, around the selected request."""
        if direction < 0 or self._span() > self._room // WIDEST:
            self._zoom = max(0, self._zoom + direction)
            self._first = self.selected - self._span() // 2

    def in_view(self) -> range:
        """The numbers of the requests that are shown, scrolled so that the selected one is among them."""
        span = self._span()
        first = min(max(self._first, self.selected - span + 1), self.selected)
        self._first = max(1, min(first, len(self.requests) - span + 1))
        return range(self._first, self._first + span)

    def groups(self) -> list[range]:
        """The requests of each bar."""
        shown = self.in_view()
        count = min(len(shown), self._room)
        return [shown[len(shown) * bar // count : len(shown) * (bar + 1) // count] for bar in range(count)]

    def request_at(self, column: int) -> int | None:
        bars, place = self._bars(), (column - AXIS) // self._pitch()
        return bars[place].request.index if 0 <= place < len(bars) else None

    def rows(self, width: int, height: int, *, colour: bool) -> list[Line]:
        self._room = max(1, width - AXIS)
        bars = self._bars()
        top = max((bar.size for bar in bars), default=0)
        return chart_rows(bars, self.selected, top=top, pitch=self._pitch(), height=height, colour=colour)

    def extent(self) -> str:
        shown = self.in_view()
        if len(shown) == len(self.requests):
            return ""
        return f"{shown[0]}–{shown[-1]} of {len(self.requests)}"

    def legend(self, *, colour: bool) -> Line:
        """The layers that are thick enough to be seen."""
        layers = ((bar.size, layer) for bar in self._bars() for layer in bar.layers().items())
        present = {kind for size, (kind, tokens) in layers if tokens > size * _THINNEST}
        keys = (
            line(" ", ("■" if colour and kind != PENDING else LETTERS[kind], style), (f" {kind}", look.MUTED))
            for kind, style in LAYERS.items()
            if kind in present
        )
        return [segment for key in keys for segment in key][1:]

    def marks(self) -> Line:
        """A key to the events that are in view."""
        present = {event for bar in self._bars() for event in bar.events}
        keys = (
            line("  ", mark, (f" {event}", look.MUTED)) for event, mark in MARKS.items() if event in present
        )
        return [segment for key in keys for segment in key]

    def _span(self) -> int:
        count = len(self.requests)
        return max(
            math.ceil(count / pow(_ZOOM_STEP, self._zoom)), min(count, self._room // WIDEST), min(count, 1)
        )

    def _pitch(self) -> int:
        return min(max(self._room // max(self._span(), 1), 1), WIDEST)

    def _bars(self) -> list[Bar]:
        return [self._bar([self.requests[index - 1] for index in group]) for group in self.groups()]

    def _bar(self, requests: list[RequestInfo]) -> Bar:
        """It has the height of the selected request, or else of the largest, and the events of all."""
        shown = max(
            requests, key=lambda one: (one.index == self.selected, one.usage.input if one.usage else 0)
        )
        happened = {
            event
            for one in requests
            for event in (*one.after, "cache loss" if one.index in self.losses else "")
        }
        counted = [one.usage for one in requests if one.usage and one.usage.input]
        return Bar(
            request=shown,
            tokens=self.layers[shown.index - 1] if shown.index <= len(self.layers) else None,
            cached=sum(one.cached_input for one in counted) / sum(one.input for one in counted)
            if counted
            else None,
            events=[event for event in MARKS if event in happened],
        )
