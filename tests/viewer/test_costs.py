"""The chart, the ranked sources and the findings, which all show one ledger."""

import re
import shlex

import pytest

import promptkit as pk
from promptkit.records.rebuilt import RequestInfo
from promptkit.viewers.model.chart import Chart
from promptkit.viewers.model.chart_bars import LAYERS, Bar, chart_rows
from promptkit.viewers.model.drawing.blocks import plain
from tests.agents.pi_sessions import PiSession, call, text
from tests.exports.credentials import KEY
from tests.viewer.drivers import Headless


@pytest.fixture
def costly(tmp_path):
    """A result of 90,000 tokens arrives with request 2, and request 4 loses the whole cache."""
    session = PiSession("costly-thread")
    session.system()
    session.user("Read the log.")
    session.reply(call() | {"arguments": {"path": f"log-{KEY}.txt"}}, tokens=(0, 1000, 0, 50))
    session.result(text("A line of the log.\n" * 15_000))
    session.reply("It is long.", tokens=(0, 90_050, 1000, 10))
    session.user("And?")
    session.reply("Nothing.", tokens=(0, 20, 91_050, 10))
    session.user("Sure?")
    session.reply("Yes.", tokens=(0, 91_090, 0, 10))
    return session.write(tmp_path / "a folder")


def long_chart(count=1000):
    chart = Chart()
    sizes = [5000 if index == 777 else index for index in range(1, count + 1)]
    chart.requests = [
        RequestInfo(index=index, usage=pk.Usage(input=size)) for index, size in enumerate(sizes, 1)
    ]
    return chart


def drawn(chart):
    return "\n".join(map(plain, chart.rows(78, 13, colour=False)))


def test_a_whole_thread_fits_and_no_peak_or_loss_is_averaged_away():
    chart = long_chart()
    chart.losses = frozenset({500})
    screen = drawn(chart)
    assert [index for group in chart.groups() for index in group] == list(range(1, 1001))
    assert max(map(len, screen.split("\n"))) <= 78
    assert screen.split("\n")[0].count("░") == 1
    assert screen.count("✗") == 1
    assert chart.request_at(screen.split("\n")[0].index("░")) == 777


def test_zooming_keeps_the_selection_in_view_and_ends_at_wide_bars():
    chart = long_chart()
    chart.selected = 600
    for _ in range(20):
        chart.zoom(1)
    assert 600 in chart.in_view() and len(chart.in_view()) == 7 and chart.extent().endswith("of 1000")
    for _ in range(5):
        chart.zoom(-1)
    assert len(chart.in_view()) == 1000


def test_a_bar_looks_pending_until_its_tokens_are_traced():
    chart = long_chart(2)
    assert "░" in drawn(chart) and "pending" in plain(chart.legend(colour=True))
    chart.layers = [{"user": 1}, {"user": 2}]
    assert "░" not in drawn(chart) and "U" in drawn(chart)


def test_a_bar_keeps_the_reported_height_when_the_count_fell_unexplained():
    request = RequestInfo(index=1, usage=pk.Usage(input=20))
    layers = Bar(request, {"user": 30, "tool": 10, "unexplained": -20}, None, ()).layers()
    assert {kind: tokens for kind, tokens in layers.items() if tokens} == {"user": 15, "tool": 5}


def test_a_sliver_of_a_bar_is_not_drawn_as_a_whole_cell():
    bar = Bar(RequestInfo(index=1), {"upstream": 122, "user": 6, "tool": 672}, None, ())
    rows = chart_rows([bar], 0, top=800, pitch=2, height=7, colour=True)[:4]
    styles = [segment.style for row in rows for segment in row if segment.text in "█▄"]
    colours = {colour for style in styles for colour in (style.color, style.bgcolor)}
    assert colours == {LAYERS["upstream"].color, LAYERS["tool"].color}


def test_the_chart_has_round_ticks_and_accounts_for_the_selected_request(costly):
    view = Headless(costly).run("chart", "next")
    rows = map(plain, view.page.chart.rows(80, 17, colour=False))
    assert [row.split("┤")[0].strip() for row in rows if "┤" in row] == ["80k", "60k", "40k", "20k"]
    assert re.search(r"90\.0k +99% ━+ +tool results", view.text)
    assert "Request 4 missed the cache" in view.run("next_section").text


def test_the_sources_are_ranked_and_enter_goes_to_the_step_with_its_cost(costly):
    view = Headless(costly).run("sources")
    assert "270k" in view.selected and "results of read" in view.selected
    assert f"${pk.context(costly).cost_usd:.4f}" in view.page.main.title
    view.run("open")
    assert "▸ read" in view.selected and re.search(
        r"90\.0k tok \$0\.9", plain(view.page.main.selected().aside)
    )
    assert view.run("back").page.crumb() == "Costs"


def test_findings_lead_with_the_most_expensive(costly):
    view = Headless(costly).run("findings")
    assert view.selected.startswith("▸ read")
    assert view.run("down").selected.startswith("✗ Request 4 missed the cache")


@pytest.mark.parametrize(("moves", "request_number"), [((), 2), (("down",), 4)])
def test_a_copied_finding_is_redacted_markdown_with_a_command_that_runs(costly, cli, moves, request_number):
    view, copied = Headless(costly).run("findings", *moves), []
    view.viewer.clipboard = copied.append
    view.run("copy")
    (markdown,) = copied
    assert KEY not in markdown
    assert "- Thread: `costly-thread` (`pi`)" in markdown and f"- Request: {request_number}" in markdown
    command = shlex.split(markdown.split("\n")[-3])
    assert command[0] == "promptkit" and cli(*command[1:]).exit_code == 0


def test_the_list_has_headers_and_totals_and_sorts_by_cost(costly):
    cheap = PiSession("cheap-thread", minute=30)
    cheap.user("Hello?")
    cheap.reply("Hello.")
    cheap.write(costly.parent)
    view = Headless(costly.parent)
    assert "Hello?" in view.selected and "▼UPDATED" in plain(view.page.main.document.header())
    assert "Read the log." in view.run("sort").selected and "▼COST" in plain(view.page.main.document.header())
    assert (
        plain(view.page.status())
        == f"2 threads · 274k tokens · ${pk.usage(costly.parent).total.cost_usd:.4f}"
    )
