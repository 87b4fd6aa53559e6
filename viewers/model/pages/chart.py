"""The context chart, over an account of the selected request."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from promptkit.explain.blame import blame
from promptkit.explain.cache import cache_break
from promptkit.records.thread import Thread
from promptkit.viewers.model.chart import Chart
from promptkit.viewers.model.chart_bars import LAYERS, REST, Bar
from promptkit.viewers.model.comparisons import cache_block
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Block, Line, Listed, line, section, titled
from promptkit.viewers.model.drawing.words import amount, percent, short_place
from promptkit.viewers.model.open_thread import OpenThread
from promptkit.viewers.model.pages.page import Actions
from promptkit.viewers.model.pages.thread_page import ThreadPage
from promptkit.viewers.model.request_list import request_summary
from promptkit.wording.phrases import some

if TYPE_CHECKING:
    from promptkit.viewers.model.viewer import Viewer

_METER = 16
_LARGEST_SOURCES = 12


class ChartPage(ThreadPage):
    title = "Context"
    hints = (
        ("previous next", "request"),
        ("open", "inspect"),
        ("down up", "scroll"),
        ("findings", "findings"),
        ("back", "back"),
        ("transcript", "transcript"),
        ("go_to", "go to"),
    )

    def __init__(self, viewer: "Viewer", thread: OpenThread) -> None:
        super().__init__(viewer, thread)
        self.main.cursor_shown = False
        self._chart = Chart()
        self._wanted: int | None = None
        self._described = 0
        self._tracing = range(0)

    def show(self, index: int | None) -> None:
        """Select a request, once the requests are known; with none, the last."""
        self._wanted = index or 0

    def request(self) -> int | None:
        return self._chart.selected if self.requests else None

    def go_to_request(self, index: int) -> None:
        self.show(index)

    def crumb(self) -> str:
        return self.title

    def summary(self) -> Line:
        return request_summary(self.requests[self._chart.selected - 1]) if self.requests else []

    def actions(self) -> Actions:
        screenful, count = len(self._chart.in_view()), len(self.requests)
        steps = {
            "previous": -1,
            "next": 1,
            "page_up": -screenful,
            "page_down": screenful,
            "top": -count,
            "bottom": count,
        }
        return {**super().actions(), **{name: partial(self._step, step) for name, step in steps.items()}}

    def open(self) -> None:
        self.viewer.show_request(self.thread, self.request())

    def sync(self) -> None:
        chart, count = self._chart, len(self.requests)
        self.chart = chart if count else None
        if not count:
            self.main.say(self.why_no_requests())
            return
        if chart.requests is not self.requests:
            chart.requests = self.requests
            # The newest request may have gained its usage since it was traced.
            chart.traced = {
                index: bar
                for index, bar in chart.traced.items()
                if [bar.request] == self.requests[index - 1 : index]
            }
            self._tracing, self._described = range(0), 0
        wanted, self._wanted = chart.selected if self._wanted is None else self._wanted, None
        chart.selected = min(wanted or count, count)
        if self._described != chart.selected:
            self._described = chart.selected
            self.main.title = f"Request {chart.selected} of {count}"
            self.thread.ask(
                (self, "account"), partial(_account, index=chart.selected), self.main.show, self.main.fail
            )

    def keep_up(self) -> None:
        super().keep_up()
        chart = self._chart
        if self.chart and chart.in_view() != self._tracing:
            self._tracing = chart.in_view()
            missing = [index for index in self._tracing if index not in chart.traced]
            self.thread.ask_each((self, "bars"), partial(_bars, indexes=missing), self._add, self.main.fail)

    def _add(self, bar: Bar) -> None:
        self._chart.traced[bar.request.index] = bar

    def _step(self, step: int) -> None:
        self.show(max(1, self._chart.selected + step))


def _bars(thread: Thread, indexes: Sequence[int]) -> Iterator[Bar]:
    for index in indexes:
        estimates: dict[str, float] = {
            share.kind: share.estimated_tokens for share in blame(thread, index).shares()
        }
        breaks = cache_break(thread, index).state in ("broken", "missed")
        yield Bar(thread.requests()[index - 1], estimates, breaks)


def _account(thread: Thread, index: int) -> Listed:
    """Shares are of the bar's whole height, so that they agree with the chart."""
    blamed, usage = blame(thread, index), thread.requests()[index - 1].usage
    kinds = blamed.shares()
    traced = sum(share.estimated_tokens for share in kinds)
    total = max(traced, usage.input if usage else 0)
    rows = [_row(share.kind, share.estimated_tokens, total) for share in kinds]
    if total > traced:
        unknown = f"; unknown: {some(blamed.rebuilt.unknown, 2)}" * bool(blamed.rebuilt.unknown)
        rows.append(_row(REST, total - traced, total, f"reported beyond the estimate{unknown}"))
    largest = [
        _row(share.kind, share.estimated_tokens, total, share.label or short_place(share.source))
        for share in blamed.shares(by="source")[:_LARGEST_SOURCES]
    ]
    return Listed(
        cache_block(cache_break(thread, index)),
        *titled(section("Tokens by origin", "estimated at 4 bytes each", first=True), rows),
        *titled(section("Largest sources"), largest),
    )


def _row(layer: str, tokens: int, total: int, note: str = "") -> Block:
    style = LAYERS[layer]
    filled = round(_METER * tokens / total) if total else 0
    heading = line(
        ("■ ", style),
        (f"{layer:<10}", look.MUTED if layer == REST else style),
        f" {amount(tokens):>6} {percent(tokens, total):>4} ",
        (("━" * filled).ljust(_METER), style),
        (f" {note}", look.MUTED if layer == REST else look.PLAIN),
    )
    return Block(heading=heading)
