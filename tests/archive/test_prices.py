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
from promptkit.records.errors import Problems
from promptkit.records.usage import Service, extra_usage, openai_usage, priced_by, service_of
from tests.archive.agreement import disagreements
from tests.archive.histories import OldRollout, Transcript, spending

PRICES = Prices()
MODELS = ["gpt-6-luna", "gpt-5.5", "claude-opus-4-6", "claude-opus-5", "claude-sonnet-4-5", "deepseek-chat"]
MILLION = {"input_tokens": 100_000, "output_tokens": 1_000_000}
counts = st.integers(0, 120_000)


def test_lunas_rates_are_the_published_ones():
    time = datetime(2026, 10, 18, tzinfo=UTC).timestamp()
    expected = Rates(*map(Decimal, ("0.10", "0.01", "0.125", "0.125", "0.50", "0.01")))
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


def input_rate(model, day="2026-12-01", **terms):
    rates = PRICES.rates(
        model, service_of(**terms), datetime.fromisoformat(f"{day}T00:00Z").timestamp(), 1000
    )
    return rates and rates.input


@pytest.mark.parametrize(
    ("model", "terms", "factor"),
    [
        ("gpt-6-sol", {"tier": "default"}, "1"),
        ("gpt-6-sol", {"tier": "flex"}, "0.5"),
        ("gpt-6-sol", {"tier": "batch"}, "0.5"),
        ("gpt-6-sol", {"tier": "Priority"}, "2"),
        ("gpt-6-sol", {"tier": "scale"}, None),
        ("gpt-6-sol", {"tier": "priority", "day": "2026-09-01"}, None),
        ("gpt-6-sol", {"provider": "http://127.0.0.1:8080/v1"}, "1"),
        ("gpt-6-sol", {"provider": "my-gateway"}, "1"),
        ("claude-opus-4-8", {"speed": "fast"}, "2"),
        ("claude-opus-4-8", {"speed": "fast", "region": "us"}, "2.2"),
        ("claude-opus-4-8", {"speed": "fast", "tier": "batch"}, None),
        ("claude-opus-4-8", {"region": "not_available"}, "1"),
        ("claude-opus-4-8", {"region": "mars"}, None),
        ("claude-opus-4-8", {"tier": "priority"}, None),
        ("claude-opus-4-6", {"speed": "fast"}, None),
        ("deepseek-chat", {"provider": "https://api.deepseek.com/v1"}, "1"),
        ("deepseek-chat", {"provider": "ollama"}, None),
        ("deepseek-chat", {"provider": "http://localhost:8000/v1"}, None),
        ("claude-opus-4-8", {"provider": "http://localhost:11434"}, None),
    ],
)
def test_a_service_has_its_own_rate_or_none(model, terms, factor):
    assert input_rate(model, **terms) == (factor and input_rate(model) * Decimal(factor))


def test_a_local_model_has_no_price_and_a_free_one_costs_nothing():
    for model in (
        "deepseek-r1:14b",
        "gpt-oss:20b",
        "ollama/deepseek-r1",
        "mistral-small:latest",
        "gpt-oss-120b",
        "deepseek-r1-mlx-4bit",
    ):
        assert input_rate(model) is None
    assert input_rate("deepseek/deepseek-r1:free") == input_rate("kimi-k2.5-free") == 0


@pytest.mark.parametrize("provider", ["openai-compatible", "local-openai", "mistral-local"])
def test_a_name_that_only_holds_a_providers_is_not_that_provider(provider):
    assert input_rate("gpt-oss-120b", provider=provider) is None
    assert input_rate("mistral-large", provider=provider) is None
    assert input_rate("gpt-5.5", provider=provider) == input_rate("gpt-5.5")


@pytest.mark.parametrize(
    ("provider", "model", "assumed"),
    [
        ("google-vertex-anthropic", "claude-sonnet-4-6", True),
        ("amazon-bedrock", "claude-sonnet-4-6", True),
        ("amazon-bedrock", "us.anthropic.claude-sonnet-4-6", False),
    ],
)
def test_a_cloud_that_is_named_without_its_region_is_assumed(provider, model, assumed):
    assert service_of(provider=provider, model=model).assumed is assumed


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        ({"total_tokens": 110, "completion_tokens_details": {"reasoning_tokens": 4}}, (100, 0, 0, 0, 10, 4)),
        (
            {"total_tokens": 150, "completion_tokens_details": {"reasoning_tokens": 40}},
            (100, 0, 0, 0, 50, 40),
        ),
        ({"total_tokens": 150}, (100, 0, 0, 0, 50, 40)),
        ({"total_tokens": 150, "prompt_tokens": None}, (0, 0, 0, 0, 10, 0)),
        ({"total_tokens": 150, "cache_creation_input_tokens": 40}, (140, 0, 40, 0, 10, 0)),
        ({"cached_tokens": 60, "prompt_tokens_details": {"cached_tokens": 0}}, (100, 60, 0, 0, 10, 0)),
        ({"prompt_cache_hit_tokens": 60}, (100, 60, 0, 0, 10, 0)),
        ({"prompt_tokens_details": {"cache_creation_tokens": 70}}, (100, 0, 70, 0, 10, 0)),
    ],
)
def test_chat_usage_means_the_same_from_every_provider(reported, expected):
    assert openai_usage({"prompt_tokens": 100, "completion_tokens": 10} | reported).tokens() == expected


@pytest.mark.parametrize(("routing", "rate"), [("global", "3"), ("us", "3.3")])
def test_bedrock_is_priced_by_the_routing_that_was_asked_for(routing, rate):
    request, url = (
        {"model": f"{routing}.anthropic.claude-sonnet-4-6"},
        "https://bedrock-runtime.us-east-1.amazonaws.com",
    )
    assert PRICES.rates(*priced_by({"model": "claude-sonnet-4-6"}, request, url), None, 1).input == Decimal(
        rate
    )


@pytest.mark.parametrize(
    ("host", "assumed"),
    [
        ("eu.api.openai.com", True),
        ("us-east5-aiplatform.googleapis.com", True),
        ("aiplatform.eu.rep.googleapis.com", True),
        ("bedrock-runtime.us-east-1.amazonaws.com", True),
        ("aiplatform.googleapis.com", False),
    ],
)
def test_a_price_that_the_region_may_raise_is_assumed(host, assumed):
    assert priced_by({"model": "claude-sonnet-4-6"}, {}, f"https://{host}/v1")[1].assumed is assumed


def test_a_transcript_from_a_cloud_platform_is_priced_as_assumed_until_the_user_gives_a_rate(tmp_path):
    path = Transcript().user("Hi.").reply("msg_bdrk_1", 100_000, 0).save(tmp_path)
    total = pk.usage(path).total
    assert (total.cost_usd, total.assumed, total.complete) == (Decimal("0.5"), 1, False)
    (tmp_path / "prices.toml").write_text('[[price]]\nmodel = "claude-opus-4-6"\ninput = 5.5\noutput = 0\n')
    total = pk.usage(path, prices=tmp_path / "prices.toml").total
    assert (total.cost_usd, total.complete) == (Decimal("0.55"), True)


def test_an_attempt_declined_before_any_output_is_missing(tmp_path):
    declined = {"type": "message", "model": "claude-fable-5", "input_tokens": 90}
    served = {"type": "fallback_message", "model": "claude-opus-4-6", "input_tokens": 100}
    total = pk.usage(
        Transcript().user("Hi.").reply("a", 100, iterations=[declined, served]).save(tmp_path)
    ).total
    assert (total.usage.input, total.missing, total.complete) == (100, 1, False)


def test_the_fees_for_web_searches_stand_beside_the_total(tmp_path, cli):
    actions = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page")]
    rollout = OldRollout().start().user("Look it up.")
    rollout.item(actions[0]).item(actions[1]).count(100).end().save(tmp_path)
    session = Transcript().user("Hi.").reply("a", 100, server_tool_use={"web_search_requests": 2})
    own_total = {"inputTokens": 100, "outputTokens": 1, "webSearchRequests": 5}
    session.line("cost-state", modelUsage={"claude-opus-4-6": own_total}).save(tmp_path)
    request = pk.Request(model="gpt-6-luna", input=[{"role": "user", "content": "Hi."}])
    reply = {"id": "resp_1", "object": "response", "output": actions, "usage": MILLION}
    with pk.Recorder(tmp_path / "run.jsonl", agent="mine") as recorder:
        recorder.record(request, sent=pk.frame(request).body, received=reply)
    groups = pk.usage(tmp_path, by="agent").groups
    assert {name: one.web_searches for name, one in groups.items()} == {"claude": 5, "codex": 1, "mine": 1}
    assert "Web searches 7 $0.0700" in " ".join(cli("usage", tmp_path).stdout.split())
    assert disagreements(tmp_path) == {}


def test_a_speed_in_a_models_name_is_a_speed():
    assert input_rate("claude-opus-4-8-fast") == input_rate("claude-opus-4-8", speed="fast")
    assert input_rate("claude-opus-4-6-fast") is None


def test_the_reply_outranks_the_request_and_no_credential_is_kept():
    request = {"model": "asked", "service_tier": "priority", "speed": "fast"}
    assert priced_by({}, request) == ("asked", Service(tier="priority", speed="fast"))
    reply = {"model": "served", "service_tier": "default", "usage": {"speed": "standard"}}
    assert priced_by(reply, request, "https://api.openai.com/v1") == ("served", None)
    assert priced_by(reply, {}, "https://me:pw@gate.test/key?k=1") == (
        "served",
        Service(provider="gate.test"),
    )


@pytest.mark.parametrize(
    ("steps", "billed"),
    [
        ("message:a:5 message:a:7", []),
        ("compaction::3 message:a:7 advisor_message:b:2", [3, 2]),
        ("message:a:5 message:a:0 message:b:6 fallback_message:b:7", [5, 0]),
        ("message:a:0 fallback_message:b:7", [None]),
    ],
)
def test_only_iterations_outside_a_replys_counts_are_extra(steps, billed):
    keys = ("type", "model", "output_tokens")
    iterations = [dict(zip(keys, step.split(":"), strict=True)) for step in steps.split()]
    assert [extra.usage and extra.usage.output for extra in extra_usage({"iterations": iterations})] == billed


def test_rates_that_change_at_an_unusual_size_are_kept_apart(tmp_path, monkeypatch):
    monkeypatch.setattr("promptkit.archive.catalog.counting._SIZE_LIMITS", ())
    spending(tmp_path, *(("2026-10-18T10:00:00Z", {"input_tokens": size}) for size in (272_000, 272_001)))
    assert pk.usage(tmp_path).total.cost_usd == Decimal("0.0272") + Decimal("0.0544002")


def test_usage_of_all_zeros_is_unknown_and_without_input_partial(tmp_path):
    Transcript().user("Hi.").reply("a", 0, 0).user("Hi.").reply("b", 0, 9).save(tmp_path)
    total = pk.usage(tmp_path).total
    assert (total.missing, total.partial, total.usage.output, total.complete) == (1, 1, 9, False)


def test_a_cache_read_larger_than_the_input_is_partial(tmp_path):
    spending(tmp_path, ("2026-10-18T10:00:00Z", {"input_tokens": 10, "cached_input_tokens": 500}))
    assert pk.usage(tmp_path).total.partial == 1


def test_an_unlisted_service_is_named_and_takes_a_price_of_its_own(tmp_path, cli):
    session = Transcript().user("Hi.").reply("a", 1_000_000, 0, speed="fast")
    session.user("Hi.").reply("b", 100_000, 0).save(tmp_path / "home")
    assert "No price for claude-opus-4-6 (speed fast)" in cli("usage", tmp_path / "home").stdout
    prices = tmp_path / "prices.toml"
    prices.write_text('[[price]]\nmodel = "claude-opus-4-6"\nspeed = "fast"\ninput = 30\noutput = 150\n')
    report = pk.usage(tmp_path / "home", prices=prices)
    assert (report.total.cost_usd, report.problems) == (Decimal("30.5"), ())


def test_a_price_that_matches_no_request_is_reported(tmp_path):
    spending(tmp_path / "home", ("2026-10-18T10:00:00Z", MILLION))
    entries = (
        'model = "GPT-6-lnua"',
        'model = "gpt-6-luna"\ntier = "flex"',
        'model = "gpt-6-luna"\nfrom = 2062-01-01',
    )
    (tmp_path / "prices.toml").write_text(
        "".join(f"[[price]]\n{one}\ninput=1\noutput=1\n" for one in entries)
    )
    assert [
        problem.cause for problem in pk.usage(tmp_path / "home", prices=tmp_path / "prices.toml").problems
    ] == [
        "the price for GPT-6-lnua matches no request; the nearest name is gpt-6-luna",
        "the price for gpt-6-luna from 2062-01-01 matches no request",
        "the price for gpt-6-luna, tier flex matches no request",
    ]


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


@pytest.mark.parametrize(
    ("entries", "reported"),
    [(["claude-opus-46"], 1), (["gpt-5.5"], 0), (["claude-opus-4-5", "claude-opus-4-6"], 0)],
)
def test_one_thread_shows_only_the_entries_that_seem_meant_for_it(tmp_path, entries, reported):
    file, problems = tmp_path / "prices.toml", Problems()
    file.write_text("".join(f'[[price]]\nmodel = "{model}"\ninput = 1\noutput = 1\n' for model in entries))
    prices = Prices(file)
    prices.rates("claude-opus-4-6", None, None, 1)
    prices.report_slips(problems)
    assert len(problems) == reported
