"""No request is lost or invented, and `usage` and `Thread.requests()` agree on each."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptkit as pk
from promptkit.agents.claude.transcript.survey import divide
from promptkit.archive.catalog.surveys import survey_file
from promptkit.records.errors import Problems
from promptkit.records.usage import CacheMiss, Service
from tests.claude.script import Script, call, told


def turn(script, words, output=7, **fields):
    script.say(words)
    script.reply(f"Done: {words}", output=output, **fields)
    return script


def outputs(path):
    """Each thread's output counts, once the survey and the reader are seen to agree."""
    read = {
        thread.info.id: [
            usage.output
            for request in thread.requests()
            for usage in (request.usage, *(extra.usage for extra in request.extra))
            if usage
        ]
        for thread in pk.read(path).threads
    }
    counted = pk.usage(path).threads
    assert {id: (len(found), sum(found)) for id, found in read.items() if found} == {
        id: (total.requests - total.missing, total.usage.output)
        for id, total in counted.items()
        if total.usage.output
    }
    return read


def test_a_session_that_goes_on_in_a_second_file_is_one_conversation(tmp_path):
    script = turn(Script(), "One.", 1)
    script.save(tmp_path)
    script.records, script.common["cwd"] = [], "/elsewhere"
    turn(script, "Two.", 2, id="later")
    for number, record in enumerate(script.records):
        record["uuid"] = f"later-{number}"
    script.records[1]["parentUuid"] = "later-0"
    script.save(tmp_path, "another.jsonl")
    assert outputs(tmp_path) == {"main": [1, 2]}
    history = pk.read(tmp_path)
    assert (len(history.thread().rebuild().body["messages"]), list(history.problems)) == (3, [])


def test_a_session_id_that_was_given_in_two_projects_makes_two_threads(tmp_path):
    turn(Script(), "One.", 1).save(tmp_path / "orchard")
    again = turn(Script("other", start=100, sessionId="main", cwd="/stall"), "Two.", 2)
    again.save(tmp_path / "stall", "main.jsonl")
    agent = turn(Script(start=110, agentId="a1", isSidechain=True, cwd="/stall"), "Three.", 3)
    agent.save(tmp_path / "stall", "main/subagents/agent-a1.jsonl")
    assert outputs(tmp_path) == {"main": [1], "main~2": [2], "a1": [3]}
    history = pk.read(tmp_path)
    assert (history.thread("main").info.project, history.thread("a1").info.parent) == ("/orchard", "main~2")


def test_sub_agents_of_two_sessions_that_drew_the_same_id_stay_apart(tmp_path):
    for output, session in enumerate(("one", "two"), 1):
        agent = Script(session, start=10 * output, agentId="a1", isSidechain=True)
        agent.say("Count.", uuid=session)
        agent.reply("Nine.", output=output)
        agent.save(tmp_path, f"{session}/subagents/agent-a1.jsonl")
    assert outputs(tmp_path) == {"a1": [1], "a1~2": [2]}


def test_copies_that_went_different_ways_keep_the_requests_of_both(tmp_path):
    script = turn(Script(), "One.", 1)
    other = Script("other", start=100, sessionId="main")
    other.records, other.leaf = list(script.records), script.leaf
    turn(script, "Two.", 2).save(tmp_path)
    turn(other, "Three.", 3).save(tmp_path, "laptop.jsonl")
    assert sorted(outputs(tmp_path)["main"]) == [1, 2, 3]


@pytest.mark.parametrize("name", ["pies.jsonl", "renamed.txt"])
def test_lines_that_landed_in_another_sessions_file_go_to_their_own(tmp_path, name):
    rota, pies = turn(Script("rota"), "One.", 1), turn(Script("pies", start=50), "Two.", 2)
    rota.save(tmp_path)
    rota.clock = 100
    pies.records += turn(rota, "Three.", 3).records[2:]
    pies.save(tmp_path, name)
    assert outputs(tmp_path) == {"rota": [1, 3], "pies": [2]}
    assert told(pk.read(tmp_path).thread("rota"), "user") == ["One.", "Three."]


def test_sub_agents_behind_a_gateway_with_one_id_and_equal_counts_all_count(tmp_path):
    turn(Script(), "Ask.", id="relay").save(tmp_path)
    for agent in ("a1", "a2"):
        script = turn(Script(start=10, agentId=agent, isSidechain=True), "Count.", id="relay")
        script.save(tmp_path, f"main/subagents/agent-{agent}.jsonl")
    assert outputs(tmp_path) == {"main": [7], "a1": [7], "a2": [7]}


def test_a_fork_behind_such_a_gateway_keeps_a_request_that_looks_like_its_parents(tmp_path):
    parent = turn(Script("parent"), "One.", id="relay")
    turn(parent.fork("fork", start=100), "Two.", id="relay").save(tmp_path)
    turn(parent, "Two.", id="relay").save(tmp_path)
    assert outputs(tmp_path) == {"parent": [7, 7], "fork": [7]}


def test_side_questions_of_a_lost_session_count_the_reply_they_repeat_once(tmp_path):
    for start, agent in ((10, "aside-1"), (20, "aside-2")):
        aside = Script(start=start, agentId=agent, isSidechain=True)
        aside.reply("Rinse first.", id="shared", output=50)
        turn(aside, "Why?", id=agent).save(tmp_path, f"main/subagents/agent-{agent}.jsonl")
    assert outputs(tmp_path) == {"aside-1": [50, 7], "aside-2": [7]}


@pytest.mark.parametrize("ids", [{"requestId": "one"}, {}])
@pytest.mark.parametrize("as_system_line", [True, False])
def test_a_slash_command_does_not_split_a_reply(tmp_path, ids, as_system_line):
    script = Script()
    script.say("List.")
    script.reply("Looking.", id="one", stop="tool_use", **ids)
    command = "<command-name>/status</command-name>"
    script.line("system", subtype="local_command", content=command) if as_system_line else script.say(command)
    script.reply(call("a"), id="one", stop="tool_use", **ids)
    script.result("a", "ok")
    script.reply("Done.", output=2)
    assert outputs(script.save(tmp_path)) == {"main": [7, 2]}


@pytest.mark.parametrize("within_a_block", [True, False])
def test_a_reply_that_an_error_cut_short_is_one_request_with_partial_usage(tmp_path, within_a_block):
    script = Script()
    script.say("One?")
    script.reply("Half a", id="msg_1", output=1, requestId="req_1")
    if within_a_block:
        script.reply("reply", id="msg_cut_msg_1", output=1, stop=None)
    script.reply("API Error", isApiErrorMessage=True, truncatedAfterOutput=True)
    assert [request.partial for request in script.open(tmp_path).requests()] == [True]
    total = pk.usage(tmp_path).total
    assert (total.requests, total.partial) == (1, 1)


@pytest.mark.parametrize("ending", ["taken back", "interrupted", "killed", "refused", "none"])
def test_a_prompt_that_got_no_reply_is_a_request_without_usage(tmp_path, ending):
    script = Script(version="2.1.217")
    script.say("One?", promptId="1")
    answered = script.reply("Done.")
    script.say("Never mind.", promptId="2")
    script.attach("skill_listing", content="- prune")
    if ending == "taken back":
        script.leaf = answered
    elif ending == "interrupted":
        script.say([{"type": "text", "text": "[Request interrupted by user]"}], promptId="2")
    elif ending == "killed":
        script.line("assistant", message={"model": "<synthetic>", "content": "No response requested."})
    elif ending == "refused":
        script.reply("API Error: 400", isApiErrorMessage=True, apiErrorStatus=400)
    script.say("Three?", promptId="3")
    script.reply("Done.")
    thread, is_lost = script.open(tmp_path), ending != "none"
    assert [bool(request.usage) for request in thread.requests()] == [True, *[False] * is_lost, True]
    assert pk.usage(tmp_path).total.missing == (is_lost and ending != "refused")
    sent = json.dumps(thread.rebuild(2).body_with_excerpts())
    assert "Never mind." in sent and "- prune" in sent and ("Three?" in sent) != is_lost


def test_a_request_logged_before_the_previous_reply_was_saved_is_not_missing(tmp_path):
    script = Script()
    script.say("One.")
    script.log()
    first = script.request
    script.log()
    second, script.request = script.request, first
    script.reply(call("a"), stop="tool_use")
    script.result("a", "ok")
    script.request = second
    script.reply("Done.")
    path = script.save(tmp_path)
    assert (outputs(path), pk.usage(path).total.complete) == ({"main": [7, 7]}, True)


def test_a_parent_whose_first_reply_was_saved_early_is_still_the_parent(tmp_path):
    parent = Script("parent")
    parent.say("One.")
    parent.attach("date")
    parent.reply("First.", output=1)
    fork = parent.fork("fork", start=100)
    turn(fork, "Two.", 2).save(tmp_path)
    parent.records.insert(0, parent.records.pop())
    parent.save(tmp_path)
    assert outputs(tmp_path) == {"parent": [1], "fork": [2]}


def with_usage(tmp_path, **usage):
    script = turn(Script(), "One.")
    script.records[-1]["message"]["usage"] |= usage
    return script.save(tmp_path)


def test_an_attempt_before_a_fallback_counts_under_its_own_model(tmp_path):
    steps = [
        {"type": "message", "model": "first", "input_tokens": 10, "output_tokens": 3},
        {"type": "fallback_message", "model": "claude-sonnet-4-6", "input_tokens": 10, "output_tokens": 7},
    ]
    path = with_usage(tmp_path, iterations=steps)
    assert outputs(path) == {"main": [7, 3]}
    assert pk.usage(path, by="model").groups["first"].usage.output == 3


def test_usage_of_nothing_but_zeros_is_unknown(tmp_path):
    path = with_usage(tmp_path, input_tokens=0, output_tokens=0)
    assert (outputs(path), pk.usage(path).total.missing) == ({"main": []}, 1)


def test_the_terms_come_from_the_reply_and_then_from_the_logged_request(tmp_path):
    script = Script()
    script.say("One.")
    script.log()
    script.records[-1]["params"] |= {"speed": "fast", "inference_geo": "us"}
    script.reply("Done.")
    message = script.records[-1]["message"]
    message["usage"] |= {"inference_geo": "global", "output_tokens_details": {"thinking_tokens": 4}}
    message["diagnostics"] = {"cache_miss_reason": {"type": "tools_changed", "cache_missed_input_tokens": 9}}
    (request,) = script.open(tmp_path).requests()
    (surveyed,) = shares(tmp_path)["main"].requests
    for found in (request, surveyed):
        assert found.service == Service(speed="fast")
        assert found.cache_miss == CacheMiss(reason="tools_changed", tokens=9)
    assert request.usage.reasoning == 4


def shares(folder):
    surveys = {str(path): survey_file(str(path)).survey for path in folder.glob("*.jsonl")}
    return {share.info.id: share for share in divide(surveys, Problems())}


def save_total(script, output, since):
    used = {"inputTokens": 30, "cacheReadInputTokens": 5, "outputTokens": output, "costUSD": output / 100}
    state = {"type": "cost-state", "startTime": since, "modelUsage": {script.model: used}}
    script.records.append(state | {"sessionId": script.session})
    return script


def totals(share):
    return [(total.tokens[4], total.cost) for total in share.agent_totals]


@pytest.mark.parametrize(
    ("id", "service"),
    [
        ("msg_01", None),
        ("msg_vrtx_01", Service(provider="vertex", assumed=True)),
        ("msg_bdrk_01", Service(provider="bedrock", assumed=True)),
    ],
)
def test_a_replys_id_names_the_cloud_that_served_it(tmp_path, id, service):
    script = Script()
    script.say("One?")
    script.reply("Done.", id=id)
    assert script.open(tmp_path).requests()[0].service == service
    assert pk.usage(tmp_path).total.assumed == bool(service)


def test_the_agents_total_is_the_last_state_of_each_sum(tmp_path):
    script = save_total(turn(Script(), "One."), 10, since=1000)
    save_total(turn(script, "Two."), 25, since=1000)
    save_total(turn(script, "Three."), 8, since=2000).save(tmp_path)
    assert totals(shares(tmp_path)["main"]) == [(25, Decimal("0.25")), (8, Decimal("0.08"))]


def test_a_forks_total_leaves_out_what_it_took_over(tmp_path):
    parent = save_total(turn(Script("parent"), "One."), 10, since=1000)
    fork = parent.fork("fork", start=100)
    fork.records[-1]["requestSessionId"] = "parent"
    save_total(turn(fork, "Two."), 22, since=1000).save(tmp_path)
    assert totals(shares(tmp_path)["fork"]) == []
    parent.clock = 200
    save_total(turn(parent, "Later."), 19, since=1000).save(tmp_path)
    assert totals(shares(tmp_path)["fork"]) == [(12, Decimal("0.12"))]


@pytest.mark.parametrize(
    ("answered", "prompt", "title"),
    [
        (True, "Thanks.", "/goal tidy the shed"),
        (False, "Thanks.", "Thanks."),
        (False, "", "/goal tidy the shed"),
    ],
)
def test_a_slash_command_is_the_title_if_it_began_the_work(tmp_path, answered, prompt, title):
    script = Script()
    script.say("<command-name>/goal</command-name>\n<command-args>tidy the shed</command-args>")
    if answered:
        script.reply("Done.")
    script.say(prompt)
    assert pk.list_threads(script.save(tmp_path)).threads[0].title == title


def test_another_agents_file_with_the_same_envelope_is_not_claude_codes(tmp_path):
    said = {"parentUuid": None, "uuid": "a", "sessionId": "s", "type": "user", "message": {"parts": []}}
    (tmp_path / "other.jsonl").write_text(json.dumps(said) + "\n" + json.dumps(said | {"type": "system"}))
    turn(Script(), "One.").save(tmp_path)
    assert [thread.id for thread in pk.list_threads(tmp_path).threads] == ["main"]


@pytest.mark.parametrize(
    "home",
    [
        ".config/claude",
        "Library/Application Support/Claude/local-agent-mode-sessions/org/account/local_1/.claude",
        ".config/Claude/local-agent-mode-sessions/org/account/agent/local_1/.claude",
        "AppData/Roaming/Claude/local-agent-mode-sessions/org/account/local_1/.claude",
    ],
)
def test_every_usual_home_is_read_unless_others_are_named(tmp_path, monkeypatch, home):
    for name in ("CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME", "APPDATA"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    for session, folder in (("usual", ".claude"), ("other", home), ("a", "a"), ("b", "b")):
        turn(Script(session), "One.").save(tmp_path / folder / "projects" / "-orchard")
    assert set(pk.usage().threads) == {"usual", "other"}
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", f"{tmp_path / 'a'}, ~/b")
    assert set(pk.usage().threads) == {"a", "b"}


STEPS = st.sampled_from(["prompt", "reply", "block", "result", "command", "log", "error", "compact", "again"])


@given(steps=st.lists(st.tuples(STEPS, st.integers(1, 3)), max_size=16), cut=st.integers(1, 30))
def test_the_survey_agrees_with_the_reader_however_the_file_grew(tmp_path_factory, steps, cut):
    script = Script()
    script.say("Begin.")
    for step, number in steps:
        {
            "prompt": lambda _: script.say("More."),
            "reply": lambda n: script.reply("Done.", id=f"id{n}", output=n),
            "block": lambda n: script.reply(call("a"), id=f"id{n}", output=n, stop=None),
            "result": lambda _: script.result("a", "ok"),
            "command": lambda _: script.say("<command-name>/cost</command-name>"),
            "log": lambda _: script.log(),
            "error": lambda _: script.line("system", subtype="api_error"),
            "compact": lambda _: script.compact("So far."),
            "again": lambda n: script.records.extend(script.records[-n:]),
        }[step](number)
    path = tmp_path_factory.mktemp("grown") / "main.jsonl"
    path.write_text("".join(script.text().splitlines(keepends=True)[:cut]))
    earlier = survey_file(str(path))
    path.write_text(script.text())
    (share,) = divide({str(path): survey_file(str(path), earlier).survey}, Problems())
    read = [request for request in pk.read(path).thread().requests() if not request.refused]
    assert sorted((one.response_id or "", one.tokens or ()) for one in share.requests) == sorted(
        (one.response_id or "", one.usage.tokens() if one.usage else ()) for one in read
    )


def test_a_recorded_call_for_another_purpose_is_a_side_request(tmp_path):
    turn(Script(), "One.").save(tmp_path)
    calls = Script(start=10, agentId="model-calls", isSidechain=True)
    calls.attach("model_call", source="title", sent={"model": "claude-haiku-4-5"})
    calls.attach("model_call", source="title", came={"usage": {"input_tokens": 5, "output_tokens": 3}})
    calls.save(tmp_path, "main/subagents/model-calls/calls.jsonl.record")
    thread = pk.read(tmp_path).thread()
    (side,) = thread.side_requests()
    assert (len(thread.requests()), side.model, side.usage.output) == (1, "claude-haiku-4-5", 3)
    assert pk.usage(tmp_path).total.usage.output == 10
