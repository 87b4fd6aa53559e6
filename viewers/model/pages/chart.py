"""The context chart, over an account of the selected request."""

from collections.abc import Iterator, Sequence
from functools import partial

from rich.style import Style

from promptkit.explain.cache import CacheBreak, with_origin
from promptkit.explain.tree import KIND_NAMES, Branch, request_tree
from promptkit.records.thread import Thread
from promptkit.viewers.model.chart import Chart
from promptkit.viewers.model.chart_bars import LAYERS
from promptkit.viewers.model.comparisons import cache_block
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Block, Line, Listed, line, meter, section, titled
from promptkit.viewers.model.drawing.words import amount, percent
from promptkit.viewers.model.navigator import Navigator
from promptkit.viewers.model.open_thread import OpenThread
from promptkit.viewers.model.pages.page import Actions
from promptkit.viewers.model.pages.thread_page import ThreadPage
from promptkit.viewers.model.request_list import request_summary

_SHOWN_BELOW = (4, 2)
"""How many sources of each kind are listed, and how many items of each source."""
_SMALL = 0.02


class ChartPage(ThreadPage):
    title = "Context"
    hints = (
        ("previous next", "request"),
        ("zoom_in zoom_out", "zoom"),
        ("open", "inspect"),
        ("sources", "costs"),
        ("back", "back"),
        ("previous_section next_section", "event"),
        ("down up", "scroll"),
        ("findings", "findings"),
        ("transcript", "transcript"),
        ("go_to", "go to"),
    )

    def __init__(self, viewer: Navigator, thread: OpenThread) -> None:
        super().__init__(viewer, thread)
        self.main.cursor_shown = False
        self._chart = Chart()
        self._wanted: int | None = None
        self._described: object = None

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
        chart, count = self._chart, len(self.requests)
        page = max(1, len(chart.in_view()) // 4)
        steps = {"page_up": -page, "page_down": page, "top": -count, "bottom": count}
        return {
            **super().actions(),
            **{name: partial(self._step, step) for name, step in steps.items()},
            "previous": partial(self._to_bar, -1),
            "next": partial(self._to_bar, 1),
            "zoom_in": partial(chart.zoom, 1),
            "zoom_out": partial(chart.zoom, -1),
        }

    def open(self) -> None:
        self.viewer.show_request(self.thread, self.request())

    def to_section(self, direction: int) -> None:
        """To the nearest compaction, rollback or cache loss."""
        chart = self._chart
        onward = (
            self.requests[chart.selected :] if direction > 0 else self.requests[: chart.selected - 1][::-1]
        )
        self.show(
            next((one.index for one in onward if one.after or one.index in chart.losses), chart.selected)
        )

    def sync(self) -> None:
        chart, count, costs = self._chart, len(self.requests), self.thread.costs
        self.chart = chart if count else None
        if not count:
            self.main.say(self.why_no_requests())
            return
        chart.requests = self.requests
        if costs and chart.layers is not costs.layers:
            chart.layers = costs.layers
            chart.losses = frozenset(answer.index for answer in costs.cache if _is_marked(answer))
        wanted, self._wanted = chart.selected if self._wanted is None else self._wanted, None
        chart.selected = min(wanted or count, count)
        self.main.title = f"Request {chart.selected} of {count}"
        if chart.selected > len(chart.layers):
            self.main.say(self.why_no_costs())
        elif self._described != (chart.selected, costs):
            self._described = (chart.selected, costs)
            account = partial(self._account, index=chart.selected)
            self.thread.ask((self, "account"), account, self.main.show, self.main.fail)

    def keep_up(self) -> None:
        super().keep_up()
        self.thread.want_costs()

    def _account(self, thread: Thread, index: int) -> Listed:
        bill, costs = self.thread.counted(thread)
        filled = bill.ledger.request(index)
        kinds = request_tree(filled)
        total = sum(kind.tokens for kind in kinds)
        styles = {name: LAYERS[kind] for kind, name in KIND_NAMES.items()}
        rows = [row for kind in kinds for row in _rows(kind, total, styles.get(kind.name, look.FAINT), 0)]
        note = "from the provider's counts" if filled.input else "estimated, since history lacks its usage"
        answer = costs.cache[index - 1]
        cache = [cache_block(with_origin(thread, answer))]
        filling = titled(section("What fills it", note, first=not answer.lost_tokens), rows)
        return (
            Listed(*cache, *filling)
            if answer.lost_tokens
            else Listed(*filling, *titled(section("Cache"), cache))
        )

    def _to_bar(self, direction: int) -> None:
        """To the next bar, which at the edge of the view is the next request."""
        group = next((group for group in self._chart.groups() if self._chart.selected in group), None)
        if group:
            self.show(max(1, group[-1] + 1 if direction > 0 else group[0] - 1))

    def _step(self, step: int) -> None:
        self.show(max(1, self._chart.selected + step))


def _is_marked(answer: CacheBreak) -> bool:
    """A long thread has many slight losses, whose marks would hide those that matter."""
    return answer.usage is not None and (answer.lost_tokens or 0) > answer.usage.input * _SMALL


def _rows(branch: Branch, total: int, style: Style, depth: int) -> Iterator[Block]:
    tokens = ("~" if branch.is_estimated else "") + amount(branch.tokens)
    figures = f"{tokens:>7} {percent(branch.tokens, total):>4} "
    name = (f" {'  ' * depth}{branch.name}", look.PLAIN if depth else look.STRONG)
    yield Block(heading=line(figures, meter(branch.tokens, total, style), name))
    below: Sequence[Branch] = branch.branches[: _SHOWN_BELOW[depth]] if depth < len(_SHOWN_BELOW) else ()
    for inner in below:
        if inner.tokens >= total * _SMALL:
            yield from _rows(inner, total, style, depth + 1)
