"""What an agent counted without saving a request stands beside the total, never in it."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest

import promptkit as pk
from promptkit.records.usage import Usage
from tests.archive.agreement import disagreements
from tests.archive.histories import Transcript

OPUS, HAIKU = "claude-opus-4-6", "claude-haiku-4-5"


def session():
    return Transcript().user("Search the web.").reply("a", 1000, 10)


def summed(transcript, models, start=None):
    usage = {
        model: {"inputTokens": sent, "outputTokens": output, "costUSD": 0.25}
        for model, (sent, output) in models.items()
    }
    return transcript.line("cost-state", modelUsage=usage, startTime=start)


@pytest.mark.parametrize(
    "models",
    [
        {OPUS: (1000, 10)},
        {f"{OPUS}[1m]": (1000, 10)},
        {"us.anthropic.claude-opus-4-6-v1": (1000, 10)},
        {OPUS: (400, 4), f"{OPUS}[1m]": (600, 6)},
        {OPUS: (900, 5)},
    ],
)
def test_a_total_that_is_no_higher_adds_nothing_under_any_name(tmp_path, models):
    total = pk.usage(summed(session(), models).save(tmp_path)).total
    assert (total.unitemized, total.complete) == (None, True)


def test_the_rest_has_a_row_and_a_key_of_its_own(tmp_path, cli):
    summed(session(), {HAIKU: (3000, 0), f"{OPUS}[1m]": (1200, 10)}).save(tmp_path)
    report = json.loads(cli("usage", tmp_path, "--json").stdout)
    rest = report["unitemized"]
    assert (report["total"]["input"], report["requests"], report["complete"]) == (1000, 1, False)
    assert (rest["input"], rest["output"], rest["cost_usd"]) == (3200, 0, "0.004")
    assert (rest["agent_total"]["input"], rest["agent_total"]["cost_usd"]) == (4200, "0.5")
    assert report["threads"][0]["unitemized"] == rest
    rows = [row.split() for row in cli("usage", tmp_path, "--by", "model").stdout.splitlines()[1:4]]
    assert [(row[0], row[2]) for row in rows] == [
        (OPUS, "1,000"),
        ("Total", "1,000"),
        ("Unitemized", "3,200"),
    ]


def test_filters_and_own_prices_apply_to_the_rest(tmp_path):
    path = summed(session(), {HAIKU: (3000, 0), OPUS: (1200, 10)}).save(tmp_path)
    assert pk.usage(path, model="opus").total.unitemized.usage == Usage(input=200)
    assert pk.usage(path, since=datetime(2026, 10, 20, tzinfo=UTC)).total.unitemized is None
    prices = tmp_path / "prices.toml"
    prices.write_text(f'[[price]]\nmodel = "{HAIKU}"\ninput = 1000\noutput = 0\n')
    assert pk.usage(path, prices=prices).total.unitemized.cost_usd == Decimal("3.001")


def test_a_sub_agents_requests_are_part_of_the_sessions_total(tmp_path):
    summed(session(), {OPUS: (1000, 10), HAIKU: (507, 5)}).save(tmp_path)
    child = (
        Transcript(isSidechain=True, agentId="a1").user("Look.").reply("b", 500, 5, model=f"{HAIKU}-20251001")
    )
    child.save(tmp_path, "s1/subagents/agent-a1.jsonl")
    total = pk.usage(tmp_path).total
    assert (total.usage.input, total.unitemized.usage) == (1500, Usage(input=7))


def test_requests_after_the_total_was_saved_hide_no_rest(tmp_path):
    path = summed(session(), {OPUS: (1300, 10)}).user("Go on.").reply("b", 5000, 50).save(tmp_path)
    assert pk.usage(path).total.unitemized.usage == Usage(input=300)


def test_a_total_that_began_anew_is_held_against_its_own_requests(tmp_path):
    resumed = summed(session(), {OPUS: (1000, 10)}, start=1000).user("Go on.")
    start = datetime.fromisoformat(resumed.records[-1]["timestamp"]).timestamp() * 1000
    path = summed(resumed.reply("b", 2000, 20), {OPUS: (2040, 20)}, start).save(tmp_path)
    assert pk.usage(path).total.unitemized.usage == Usage(input=40)


def test_a_session_that_went_on_in_the_middle_of_anothers_file_keeps_its_own(tmp_path):
    first, second = Transcript("a").user("Hi.").reply("a1", 1), Transcript("b").user("Hi.").reply("b1", 100)
    second.save(tmp_path)
    second.user("More.").reply("b2", 200).line("cost-state", modelUsage={OPUS: {"inputTokens": 300}})
    first.user("Back.").reply("a2", 2).records[2:2] = second.records[2:]
    first.save(tmp_path)
    report = pk.usage(tmp_path)
    assert {id: totals.usage.input for id, totals in report.threads.items()} == {"a": 3, "b": 300}
    assert report.total.complete
    assert disagreements(tmp_path) == {}


def test_another_sessions_total_is_not_this_ones(tmp_path):
    session = Transcript("a").user("Hi.").reply("a1", 1)
    session.records.append({"type": "cost-state", "sessionId": "b", "modelUsage": {OPUS: {"inputTokens": 9}}})
    assert pk.usage(session.save(tmp_path)).total.complete
