import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptkit as pk
from promptkit.fixtures import HISTORY
from promptkit.prices.costs import Prices
from promptkit.records.usage import ExtraUsage
from promptkit.spending.bill import Bill
from tests.explain.provider import Conversation
from tests.support.invented import tool

PRICES = Prices()
STEPS = st.lists(
    st.tuples(
        st.sampled_from(["run", "turn", "drop", "compact", "rollback", "switch", "jump", "fail"]),
        st.integers(1, 9_000),
        st.none() | st.integers(0, 4_000),
    ),
    max_size=12,
)


def by_label(report):
    return {source.origin.label: source for source in report.sources}


def test_a_result_pays_full_price_once_and_the_cached_price_after_that():
    talk = Conversation().say().run(10_000).run(100).run(100).reply()
    report = pk.context(talk.thread())
    result = report.results[0]
    assert (result.tool, result.detail, result.request, result.tokens, result.requests) == (
        "shell",
        "git log -p",
        2,
        10_000,
        3,
    )
    assert result.cost_usd == Decimal("0.05") + 2 * Decimal("0.005")  # $5 and $0.50 a million
    assert (by_label(report)["result of shell"].carried, by_label(report)["result of shell"].uses) == (
        30_300,
        3,
    )
    assert by_label(report)["message"].uses is None


def test_a_miss_makes_what_it_lost_pay_again_and_is_ranked_by_its_cause():
    talk = Conversation().say().run(10_000).run(100).reply(cached=4_000, minutes=90)
    report = pk.context(talk.thread())
    assert report.results[0].cost_usd == Decimal("0.10")
    assert [(cause.cause, cause.requests, cause.lost_tokens) for cause in report.causes] == [
        ("expired", 1, 11_040)
    ]
    assert report.lost_usd == report.losses[0].lost_usd == 11_040 * Decimal("4.5e-6")


@given(STEPS)
def test_the_parts_add_up_to_the_usage_and_its_cost_whatever_happens(steps):
    talk = Conversation().say()
    for step, size, cached in steps:
        if step in ("compact", "rollback"):
            talk.items = talk.items[-1:] if step == "compact" else talk.items[:1]
            talk.say().reply(after=("compaction" if step == "compact" else step,), cached=cached)
        elif step == "switch":
            talk.model = "gpt-5.4"
        elif step == "fail":
            talk.ask(usage=None)
        elif step in ("turn", "drop"):
            talk.reply(thought=size, cached=cached)
            (talk.drop_reasoning() if step == "drop" else talk).say()
        else:
            talk.run(size, thought=size % 300, cached=cached, hidden=3 * size * (step == "jump"))
    talk.ask()
    bill = Bill(talk.thread(), PRICES)
    requests = [request for request in bill.ledger.requests if request.usage]
    for request in requests:
        filled = bill.ledger.request(request.index)
        assert sum(item.tokens for item in filled.items) + filled.unsaved + filled.unexplained == filled.input
        assert min(filled.unsaved, *(item.tokens for item in filled.items)) >= 0
    charges = list(bill.charges())
    assert sum(charge.carried for charge in charges) == sum(request.usage.input for request in requests)
    assert sum(charge.cost_usd for charge in charges) == sum(
        PRICES.cost(request).input for request in requests
    )


@pytest.mark.parametrize("id", ["5c1d", "019f"])
def test_the_quicker_job_for_all_history_gives_the_sums_of_a_full_trace(id):
    assert pk.context(HISTORY, thread=id) == pk.context(pk.read(HISTORY).thread(id))


def test_what_is_billed_beside_the_conversation_is_a_source_of_its_own():
    talk = Conversation().say()
    advice = ExtraUsage(kind="advisor_message", model="gpt-5.4", usage=pk.Usage(input=1_000, output=100))
    talk.reply(extra=(advice,))
    report = pk.context(talk.thread())
    assert (report.input, report.output.tokens, report.requests) == (6_020, 130, 2)
    assert by_label(report)["advisor calls"].cost_usd == Decimal("0.0025")


def test_a_model_without_a_price_costs_an_unknown_amount_and_not_nothing():
    report = pk.context(Conversation(model="orchard-1").say().run(500).reply().thread())
    assert (report.cost_usd, report.unpriced) == (None, ("orchard-1",))
    assert {source.cost_usd for source in report.sources} == {None}
    assert report.sources[0].origin.label == "result of shell"


def test_each_skill_server_tool_and_rules_file_has_its_standing_cost_and_its_uses():
    talk = Conversation(head=0)
    namespace = {"type": "namespace", "name": "mcp__tracker", "tools": [tool("file_bug")]}
    talk.fields = {"tools": [tool("shell"), tool("paint"), namespace, tool("mcp__wiki__read")]}
    for name in ("garden:prune", "graft", "weed"):
        talk.say(
            40, origin=pk.Origin(kind="file", label=f"skill list: {name}", source=f"/s/{name}/SKILL.md:1")
        )
    talk.say(300, origin=pk.Origin(kind="file", label="AGENTS.md", source="/work/AGENTS.md:1"))
    talk.run(50, arguments='{"cmd": "cat /s/prune/SKILL.md"}').run(50, 50, tool="mcp__tracker__file_bug")
    talk.run(50, tool="Skill", arguments='{"skill": "weed"}')
    talk.say(origin=pk.Origin(kind="file", label="skill weed", source="/s/weed/SKILL.md:1")).reply()
    standing = {(each.category, each.name): each.uses for each in pk.context(talk.thread()).standing}
    assert standing == {
        ("rules file", "/work/AGENTS.md"): None,
        ("skill", "garden:prune"): 1,
        ("skill", "graft"): 0,
        ("skill", "weed"): 1,
        ("tool", "shell"): 1,
        ("tool", "paint"): 0,
        ("MCP server", "tracker"): 2,
        ("MCP server", "wiki"): 0,
    }


def test_a_credential_in_a_command_does_not_reach_the_stored_account():
    key = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
    talk = Conversation().say().run(900, arguments=json.dumps({"cmd": f"login {key}"})).reply()
    detail = pk.context(talk.thread()).results[0].detail
    assert detail.startswith("login ")
    assert key not in detail


@pytest.mark.parametrize("length", range(165, 200, 6))
@pytest.mark.parametrize(
    "secret", ["postgres://bob:S3cret.Passw0rd!@db/x", "PGPASSWORD='c0rrect horse battery staple'"]
)
def test_a_command_is_never_cut_where_its_password_could_no_longer_be_recognised(length, secret):
    command = f"make {'-' * (length - 6)} {secret}"
    talk = Conversation().say().run(900, arguments=json.dumps({"cmd": command})).reply()
    assert pk.context(talk.thread()).results[0].detail == command[: length - 1]


def test_filters_are_refused_for_an_open_thread():
    with pytest.raises(pk.InputError, match="filters"):
        pk.context(Conversation().say().reply().thread(), agent="codex")


def test_a_slash_command_and_the_skill_that_it_loads_are_one_use():
    talk = Conversation().say(origin=pk.Origin(kind="runtime", label="skill list: prune")).reply()
    talk.say(origin=pk.Origin(kind="runtime", label="command /prune"))
    talk.say(origin=pk.Origin(kind="file", label="skill prune", source="/s/prune/SKILL.md:1")).reply()
    assert [(each.name, each.uses) for each in pk.context(talk.thread()).standing] == [("prune", 1)]


def test_an_agent_in_the_list_of_agents_has_a_standing_cost():
    talk = Conversation()
    for name in ("general-purpose", "reviewer", "painter"):
        talk.say(origin=pk.Origin(kind="runtime", label=f"agent list: {name}"))
    talk.run(50, tool="Agent", arguments='{"subagent_type": "reviewer"}').run(50, tool="Agent").reply()
    uses = {each.name: each.uses for each in pk.context(talk.thread()).standing}
    assert uses == {"general-purpose": 1, "reviewer": 1, "painter": 0}


def test_a_tool_that_a_script_calls_is_used():
    talk = Conversation(head=0)
    talk.fields = {"tools": [tool("exec", "Runs a script."), tool("mcp__wiki__read")]}
    talk.say().run(50, tool="exec", arguments="await tools.mcp__wiki__read({})").reply()
    assert {(each.name, each.uses) for each in pk.context(talk.thread()).standing} == {
        ("exec", 1),
        ("wiki", 1),
    }


def test_a_skill_is_used_when_a_call_reads_the_file_that_its_list_names():
    listed = pk.Origin(kind="file", label="skill list: orchard:Pruning", source="/s/prune/SKILL.md:1")
    talk = Conversation().say(origin=listed).run(900, arguments='{"cmd": "cat /s/prune/SKILL.md"}').reply()
    assert [(each.name, each.uses) for each in pk.context(talk.thread()).standing] == [("orchard:Pruning", 1)]
