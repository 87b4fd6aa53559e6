"""What a thread's money went to: each source and each single item, over all the requests that held it."""

from collections.abc import Iterator
from decimal import Decimal
from functools import partial

from promptkit.explain.tree import OUTPUT
from promptkit.spending.bill import Charge
from promptkit.viewers.model.chart_bars import LAYERS
from promptkit.viewers.model.costs import ITEMS, Costs, Source, layer_of, name_of, step_of
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Block, Line, Listed, line, meter, section, titled
from promptkit.viewers.model.drawing.words import amount, joined, percent
from promptkit.viewers.model.navigator import Navigator
from promptkit.viewers.model.open_thread import OpenThread
from promptkit.viewers.model.pages.thread_page import ThreadPage
from promptkit.wording.figures import dollars
from promptkit.wording.phrases import counted

_SMALL = 0.01


class SourcesPage(ThreadPage):
    title = "Costs"
    hints = (
        ("open", "go to step"),
        ("previous next", "section"),
        ("chart", "context"),
        ("findings", "findings"),
        ("back", "back"),
        ("transcript", "transcript"),
    )

    def __init__(self, viewer: Navigator, thread: OpenThread) -> None:
        super().__init__(viewer, thread)
        self._shown: Costs | None = None
        self._rows: list[Block] = []
        self._charges: dict[int, Charge] = {}
        """By row."""

    def crumb(self) -> str:
        return self.title

    def status(self) -> Line:
        if not self._shown:
            return []
        report = self._shown.report
        lost = f"cache losses added {dollars(report.lost_usd)} (f)" if report.lost_usd else ""
        return line((lost, look.clickable(look.WARNING, "findings")))

    def request(self) -> int | None:
        charge = self._charges.get(self.main.cursor)
        return charge.first_request if charge else None

    def sync(self) -> None:
        costs = self.thread.costs
        if costs is None or not costs.sources:
            self.main.say(self.why_no_costs())
        elif costs is not self._shown:
            self._shown, self._rows, self._charges = costs, [], {}
            report, cost = costs.report, self.thread.cost(costs)
            self.main.title = joined(
                f"{cost} for {amount(report.input)} tokens in {counted(report.requests, 'request')}",
                f"{report.missing:,} more without usage" if report.missing else None,
            )
            self._add("Sources", "cost, share, tokens over all requests", list(self._sources(costs)))
            self._add("Single items", "cost, tokens × requests that carried it", list(self._items(costs)))
            self._add("Loaded, and never used", "cost, tokens in each request", list(_unused(costs)))
            self.main.show(Listed(*self._rows), keep_place=True)

    def keep_up(self) -> None:
        super().keep_up()
        self.thread.want_costs()

    def _add(self, title: str, note: str, rows: list[tuple[Block, Charge | None]]) -> None:
        self._charges |= {len(self._rows) + place: charge for place, (_, charge) in enumerate(rows) if charge}
        self._rows += titled(section(title, note, first=not self._rows), [block for block, _ in rows])

    def _sources(self, costs: Costs) -> Iterator[tuple[Block, Charge | None]]:
        """Shares are of the cost or, where nothing has a price, of the tokens."""
        report = costs.report
        output = Source(OUTPUT, "model", report.output.tokens, report.output.cost_usd)

        def weight(source: Source) -> float:
            return float(source.cost or 0) if report.cost_usd else source.carried

        ranked = sorted([*costs.sources, output], key=weight, reverse=True)
        whole = sum(map(weight, ranked))
        small = [source for source in ranked if abs(weight(source)) < whole * _SMALL]
        if len(small) > 1:
            cost = sum((source.cost or Decimal() for source in small), Decimal()) if report.cost_usd else None
            rest = Source(
                f"{len(small)} sources under 1% each", "unsaved", sum(one.carried for one in small), cost
            )
            ranked = [*(source for source in ranked if source not in small), rest]
        for source in ranked:
            bar = meter(weight(source), weight(ranked[0]), LAYERS[source.layer])
            figures = (
                f"{dollars(source.cost):>9} {percent(weight(source), whole):>4} {amount(source.carried):>6} "
            )
            yield self._row(line(figures, bar, f" {source.name}"), source.costliest)

    def _items(self, costs: Costs) -> Iterator[tuple[Block, Charge | None]]:
        for charge in costs.charges[:ITEMS]:
            figures = f"{dollars(charge.cost_usd):>9} {amount(charge.tokens):>6} × {charge.requests:<4} "
            yield self._row(line(figures, ("■ ", LAYERS[layer_of(charge)]), name_of(charge)), charge)

    def _row(self, heading: Line, charge: Charge | None) -> tuple[Block, Charge | None]:
        if charge is None:
            return Block(heading=heading), None
        opens = partial(self.viewer.show_step, self.thread, step_of(charge), charge.first_request)
        return Block(
            heading=heading, target=opens, place=charge.origin.source if charge.origin else ""
        ), charge


def _unused(costs: Costs) -> Iterator[tuple[Block, None]]:
    for one in costs.report.standing:
        if one.uses == 0:
            figures = f"{dollars(one.cost_usd):>9} {amount(one.tokens):>6}  "
            yield Block(heading=line(figures, joined(one.category, one.name))), None
