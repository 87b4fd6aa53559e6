from decimal import Decimal

import pytest

import promptkit as pk
from tests.archive.histories import Transcript


def inputs(home):
    return {id: totals.usage.input for id, totals in pk.usage(home).threads.items()}


RESULT = {"type": "tool_result", "tool_use_id": "t", "content": "Three."}


def test_sessions_that_share_a_stale_injected_line_are_unrelated(tmp_path):
    first = Transcript("s1").line("user", isMeta=True, message={"role": "user", "content": "Caveat."})
    second = first.fork("s2")
    first.user("Prune.").reply("a", 100).save(tmp_path)
    second.user("Graft.").reply("b", 200).save(tmp_path)
    assert [thread.relation for thread in pk.list_threads(tmp_path).threads] == ["root", "root"]


def test_a_reply_over_several_lines_counts_once_with_its_final_usage(tmp_path):
    session = (
        Transcript().user("Hi.").reply("m", 0, 1, stop=None).reply("m", 100, 7, stop=None).reply("m", 100, 40)
    )
    total = pk.usage(session.save(tmp_path)).total
    assert (total.requests, total.usage.input, total.usage.output, total.complete) == (1, 100, 40, True)


def test_a_reply_that_never_ended_is_partial(tmp_path):
    total = pk.usage(Transcript().user("Hi.").reply("m", 100, stop=None).save(tmp_path)).total
    assert (total.usage.input, total.partial, total.complete) == (100, 1, False)


def test_a_gateway_that_reuses_one_message_id_loses_nothing(tmp_path):
    for session in ("s1", "s2"):
        Transcript(session).user("One.").reply("m", 100).user("Two.").reply("m", 200).save(tmp_path)
    assert inputs(tmp_path) == {"s1": 300, "s2": 300}


@pytest.mark.parametrize(("stop", "inputs"), [(None, (1000, 1100, 1200)), ("tool_use", (0, 0, 0))])
def test_each_round_of_tools_under_one_id_is_a_request(tmp_path, stop, inputs):
    session = Transcript().user("Hi.")
    for number, sent in enumerate(inputs):
        session.reply("chatcmpl-1", sent, 10 + number, stop=stop).user([RESULT])
    total = pk.usage(session.save(tmp_path)).total
    assert (total.requests, total.usage.input, total.usage.output) == (3, sum(inputs), 33)


@pytest.mark.parametrize("at_first", [0, 900])
def test_a_reply_whose_input_is_told_only_after_a_tool_ran_is_one_request(tmp_path, at_first):
    session = Transcript().user("Hi.").reply("a", at_first, stop=None).user([RESULT]).reply("a", 1000, 20)
    total = pk.usage(session.save(tmp_path)).total
    assert (total.requests, total.usage.input) == (1, 1000)


@pytest.mark.parametrize("typed", ["<command-message>usage</command-message>", "<bash-input>ls</bash-input>"])
def test_a_command_in_the_middle_of_a_reply_does_not_split_it(tmp_path, typed):
    session = Transcript().user("Hi.").reply("a", 1000).user(typed).reply("a", 1000)
    assert pk.usage(session.save(tmp_path)).total.requests == 1


def test_lines_written_again_count_once(tmp_path):
    session = Transcript().user("One.").tool("a", 100, {}, "four").reply("b", 200)
    session.records *= 2
    total = pk.usage(session.save(tmp_path)).total
    assert (total.usage.input, total.tool_bytes) == (300, 4)


def test_a_fork_pays_only_for_its_own_however_large_it_grows(tmp_path):
    parent = Transcript("z").user("Hi.").tool("a", 100, {}, "four")
    fork = parent.fork("a")
    parent.reply("b", 200).save(tmp_path)
    fork.reply("c", 5000).user("More " * 1000).reply("d", 6000).save(tmp_path)
    report = pk.usage(tmp_path, by="root")
    assert inputs(tmp_path) == {"z": 300, "a": 11_000}
    assert {root: totals.tool_bytes for root, totals in report.groups.items()} == {"z": 4}


def test_a_fork_that_names_its_missing_parent_leaves_out_the_copy(tmp_path):
    fork = Transcript("parent").user("Hi.").reply("a", 100).fork("fork")
    fork.records[-1]["requestSessionId"] = "parent"
    fork.user("More.").reply("b", 200).save(tmp_path)
    assert inputs(tmp_path) == {"fork": 200}


def test_a_side_question_does_not_pay_for_the_reply_it_repeats(tmp_path):
    Transcript().user("Hi.").reply("a", 100).save(tmp_path)
    aside = Transcript(isSidechain=True, agentId="aside-1").reply("a", 100).user("Why?").reply("b", 20)
    aside.save(tmp_path, "s1/subagents/agent-aside-1.jsonl")
    assert inputs(tmp_path) == {"s1": 100, "aside-1": 20}


def test_an_advisor_counts_under_its_own_model(tmp_path):
    steps = [
        {"type": "message", "input_tokens": 100},
        {"type": "advisor_message", "model": "sage", "input_tokens": 30},
    ]
    session = (
        Transcript()
        .user("Hi.")
        .reply("a", 100, stop=None, iterations=steps)
        .reply("a", 100, iterations=steps)
    )
    groups = pk.usage(session.save(tmp_path), by="model").groups
    assert {model: totals.usage.input for model, totals in groups.items()} == {
        "claude-opus-4-6": 100,
        "sage": 30,
    }


def test_cache_writes_are_priced_by_how_long_they_last(tmp_path):
    writes = {"cache_creation_input_tokens": 3000, "cache_creation": {"ephemeral_1h_input_tokens": 1000}}
    total = pk.usage(Transcript().user("Hi.").reply("a", 0, 0, **writes).save(tmp_path)).total
    assert total.cost_usd == (2000 * Decimal("6.25") + 1000 * 10) / 1_000_000


def test_a_compaction_is_missing_unless_the_file_of_calls_holds_it(tmp_path):
    session = Transcript().user("Hi.").reply("a", 100).line("system", subtype="compact_boundary")
    path = session.save(tmp_path)
    assert pk.usage(path).total.missing == 1
    calls = Transcript(isSidechain=True, agentId="model-calls")
    calls.line("attachment", attachment={"type": "model_call", "sent": {"model": "claude-opus-4-6"}})
    came = {"stop_reason": "end_turn", "usage": {"input_tokens": 50}}
    calls.line("attachment", attachment={"type": "model_call", "came": came})
    calls.save(tmp_path, "s1/subagents/model-calls/calls.jsonl.record")
    for given in (path, tmp_path):
        total = pk.usage(given).total
        assert (total.usage.input, total.complete) == (150, True)


def test_a_logged_request_is_missing_without_a_reply_unless_it_was_refused(tmp_path):
    session = Transcript().user("Hi.").line("api-request").line("system", subtype="api_error")
    session.line("api-request").reply("a", 100).reply("e", 0, model="<synthetic>").user("More.").line(
        "api-request"
    )
    total = pk.usage(session.save(tmp_path)).total
    assert (total.requests, total.missing) == (2, 1)
