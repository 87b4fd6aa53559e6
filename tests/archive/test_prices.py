import json
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptkit as pk
from promptkit.prices.costs import Prices
from promptkit.prices.rates import Rates
from promptkit.records.usage import service_of
from tests.archive.histories import spending

PRICES = Prices()
MODELS = ["gpt-6-luna", "gpt-5.5", "claude-opus-4-6", "claude-opus-5", "claude-sonnet-4-5", "deepseek-chat"]
MILLION = {"input_tokens": 100_000, "output_tokens": 1_000_000}
counts = st.integers(0, 120_000)


def test_lunas_rates_are_the_published_ones():
    time = datetime(2026, 10, 18, tzinfo=UTC).timestamp()
    expected = Rates(*map(Decimal, ("0.10", "0.01", "0.125", "0.125", "0.50")))
    assert PRICES.rates("gpt-6-luna", None, time, 1000) == expected


@given(
    st.sampled_from(MODELS),
    st.sampled_from([None, "flex", "priority", "fast"]),
    st.datetimes(datetime(2026, 1, 1), datetime(2026, 12, 31), timezones=st.just(UTC)),
    st.tuples(counts, counts, counts, counts, counts),
)
def test_a_tariff_gives_what_the_price_list_gives(model, tier, time, parts):
    fresh, cached, brief, lasting, output = parts
    sent, written = fresh + cached + brief + lasting, brief + lasting
    usage = genai_prices.Usage(
        input_tokens=sent,
        cache_read_tokens=cached,
        cache_write_tokens=written,
        cache_write_1h_tokens=lasting,
        output_tokens=output,
    )
    context = {"service_tier": tier} if tier else None
    listed = genai_prices.calc_price(usage, model, genai_request_timestamp=time, price_context=context)
    rates = PRICES.rates(model, service_of(tier), time.timestamp(), sent)
    offered = model.startswith("gpt") and time >= datetime(2026, 10, 12, tzinfo=UTC)
    if tier and not offered:
        assert rates is None
    else:
        assert rates.cost((sent, cached, written, lasting, output, 0)).total == listed.total_price


def test_each_response_has_its_own_tier_of_size(tmp_path):
    sizes = (272_000, 272_000, 272_001)
    spending(tmp_path, *(("2026-10-18T10:00:00Z", {"input_tokens": size}) for size in sizes))
    assert pk.usage(tmp_path).total.cost_usd == Decimal("0.0272") * 2 + Decimal("0.0544002")


@pytest.mark.parametrize("model", ["openai/gpt-5.5", "converse/jp.anthropic.claude-haiku-4-5-20251001-v1:0"])
def test_a_gateways_name_for_a_model_is_priced(model):
    assert PRICES.rates(model, None, None, 1000).output > 0


def test_an_unpriced_model_is_named_and_never_free(tmp_path, cli):
    spending(tmp_path, ("2026-10-18T10:00:00Z", MILLION), thread=1)
    spending(tmp_path, ("2026-10-18T10:00:00Z", MILLION), thread=2, model="homemade")
    report = json.loads(cli("usage", tmp_path, "--json").stdout)
    assert (report["total"]["cost_usd"], report["priced_cost_usd"], report["unpriced"]) == (
        None,
        "0.51",
        ["homemade"],
    )
    table = cli("usage", tmp_path, "--by", "model").stdout.splitlines()
    assert [row.split()[-1] for row in table[1:4]] == ["$0.5100", "unpriced", "$0.5100+"]


def test_a_price_file_of_the_first_release_still_opens(tmp_path):
    kinds = {"cached_input_tokens": 1_000_000, "cache_write_input_tokens": 1_000_000}
    used = {"input_tokens": 3_000_000, "output_tokens": 1_000_000, **kinds}
    spending(tmp_path, ("2026-10-17T00:00:00Z", used), ("2026-10-18T00:00:00Z", used), model="orchard-1")
    stored = Path(__file__).with_name("stored") / "prices-1.toml"
    assert pk.usage(tmp_path, prices=stored).total.cost_usd == Decimal("13") + Decimal("12.7")


def test_an_override_holds_from_its_date(tmp_path):
    days = ("2026-10-17T23:59:59Z", "2026-10-18T00:00:00Z", "2026-10-20T00:00:00Z")
    spending(tmp_path / "home", *((day, MILLION) for day in days))
    prices = tmp_path / "prices.toml"
    entry = '[[price]]\nmodel = "gpt-6-luna"\nfrom = {}\ninput = 0.1\noutput = {}\n'
    prices.write_text(entry.format("2026-10-20", 3) + entry.format("2026-10-18", "2.2"))
    groups = pk.usage(tmp_path / "home", by="day", timezone=UTC, prices=prices).groups
    assert [totals.cost_usd for totals in groups.values()] == [
        Decimal("0.51"),
        Decimal("2.21"),
        Decimal("3.01"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[price]\n", "line 1"),
        ('[[price]]\nmodel = "m"\ninput = 1\n', "missing required field `output`"),
        ('[[price]]\nmodel = "m"\ninput = 1\noutput = -1\n', "zero or more"),
        ('[[price]]\nmodel = "m"\ninput = 1\noutput = nan\n', "zero or more"),
        ('[[price]]\nmodel = "m"\ninput = 1\noutput = 1\ncached = 1\n', "unknown field `cached`"),
    ],
)
def test_a_faulty_price_file_is_refused_with_the_cause(tmp_path, cli, text, cause):
    spending(tmp_path / "home")
    (tmp_path / "prices.toml").write_text(text)
    done = cli("usage", tmp_path / "home", "--prices", tmp_path / "prices.toml")
    assert done.exit_code == 2
    assert "prices.toml" in done.stderr
    assert cause in done.stderr
