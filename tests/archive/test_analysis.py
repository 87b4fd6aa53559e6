"""Jobs over whole threads are run once, and again only for what changed."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

import promptkit as pk
from promptkit.archive.analysis import analyse
from promptkit.archive.catalog.threads import open_catalog
from promptkit.archive.filters import Filter
from promptkit.records.errors import InputError, Problems
from tests.archive.histories import counters, spending

RUNS = []
DAYS = ("2026-10-17T10:00:00Z", "2026-10-19T10:00:00Z")


def cost(thread, prices, takes):
    RUNS.append(thread.info.id)
    return sum((prices.cost(request).total for request in thread.requests() if takes(request)), Decimal())


def refuse(thread, prices, takes):
    raise InputError("is unreadable", thread.info.paths[0])


def costs(home, prices=None, **chosen):
    RUNS.clear()
    return dict(
        analyse(open_catalog(home, Problems()), Filter(**chosen), f"{__name__}:cost", Decimal, prices)
    )


@pytest.fixture
def home(tmp_path):
    spending(tmp_path / "home", *((day, counters(1000)) for day in DAYS))
    spending(tmp_path / "home", (DAYS[1], counters(4000)), thread=2)
    return tmp_path / "home"


def test_only_a_changed_thread_is_analysed_again(home):
    first = costs(home)
    assert (costs(home), RUNS) == (first, [])
    changed = spending(home, (DAYS[1], counters(4000)), (DAYS[1], counters(4000)), thread=2)
    assert (costs(home)[changed], RUNS) == (2 * first[changed], [changed])


def test_filters_and_own_prices_give_what_usage_gives(home, tmp_path):
    own = tmp_path / "prices.toml"
    own.write_text('[[price]]\nmodel = "gpt-6-luna"\ninput = 7\noutput = 7\n')
    for options in ({}, {"since": datetime(2026, 10, 18, tzinfo=UTC)}, {"prices": own}, {}):
        expected = {id: totals.cost_usd for id, totals in pk.usage(home, **options).threads.items()}
        assert costs(home, **options) == expected


def test_a_thread_that_fails_is_a_problem(home):
    catalog = open_catalog(home, Problems())
    assert list(analyse(catalog, Filter(), f"{__name__}:refuse", int)) == []
    assert [problem.cause.endswith("is left out: is unreadable") for problem in catalog.problems] == [
        True
    ] * 2
