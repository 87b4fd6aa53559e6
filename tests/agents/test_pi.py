import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptkit as pk
from promptkit.agents.pi.agent import AGENT
from tests.agents.files import write_lines
from tests.agents.pi_sessions import GPT, HAIKU, READ, PiSession, call, text
from tests.support.shared import shared_cases

THOUGHT = {"type": "thinking", "thinking": "Hm.", "thinkingSignature": "sig"}
IMAGE = {"type": "image", "mimeType": "image/png", "data": "AAAA"}


@pytest.fixture
def session():
    session = PiSession()
    session.system()
    session.user("One?")
    return session


def thread_of(session):
    return pk.read(session.write()).thread()


def words(rebuilt):
    body = rebuilt.body_with_excerpts()
    return [block["text"] for message in body["messages"] for block in message["content"] if "text" in block]


def test_a_messages_request_is_whole(session):
    session.reply(THOUGHT, call(), providerThinkingLevel="medium")
    session.result(text("Eleven."))
    session.reply("Done.", providerThinkingLevel="high")
    rebuilt = thread_of(session).rebuild()
    result = {"type": "tool_result", "tool_use_id": "call_1", "content": "Eleven.", "is_error": False}
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "sig"}
    use = {"type": "tool_use", "id": "call_1", "name": "read", "input": {"path": "a.txt"}}
    assert rebuilt.unknown == () and "" not in rebuilt.assumed
    assert rebuilt.body["messages"] == [
        {"role": "user", "content": [text("One?")]},
        {"role": "system", "content": [], "output_config": {"effort": "medium"}},
        {"role": "assistant", "content": [thinking, use]},
        {"role": "user", "content": [result]},
        {"role": "system", "content": [], "output_config": {"effort": "high"}},
    ]
    read, placeholder = rebuilt.body["tools"]
    assert placeholder["defer_loading"] and read["strict"]
    assert read["input_schema"]["required"] == ["path", "limit"]
    assert read["input_schema"]["properties"]["limit"] == {"anyOf": [{"type": "number"}, {"type": "null"}]}


def test_a_responses_request_keeps_its_own_ids_and_numbers_those_of_other_models(session):
    session.reply(THOUGHT, "From Claude.")
    session.user("Two?")
    reasoning = {"id": "rs_1", "type": "reasoning", "summary": [], "encrypted_content": "x"}
    session.reply(THOUGHT | {"thinkingSignature": json.dumps(reasoning)}, call("call_1|fc_1"), by=GPT)
    session.result(id="call_1|fc_1")
    session.reply("Done.", by=GPT)
    tools, prompt, _, claude, _, thought, use, result = thread_of(session).rebuild().body["input"]
    assert (tools["type"], prompt["role"], claude["id"], thought) == (
        "additional_tools",
        "developer",
        "msg_pi_1",
        reasoning,
    )
    assert (use["id"], use["call_id"], result["output"]) == ("fc_1", "call_1", "(no tool output)")


@pytest.mark.parametrize("keyword", [{"minimum": 1}, {"$ref": "#"}, {"format": "color"}])
def test_a_schema_that_cannot_be_strict_is_sent_as_it_is(keyword):
    session = PiSession()
    properties = {"limit": {"type": "number"} | keyword}
    session.system(tools=[READ | {"parameters": {"type": "object", "properties": properties}}])
    session.user("One?")
    session.reply("Done.")
    tool = thread_of(session).rebuild().body["tools"][0]
    assert "strict" not in tool and tool["input_schema"]["properties"] == properties


def test_a_rules_file_is_blamed_by_line(session):
    session.reply("Done.")
    (span,) = pk.blame(thread_of(session)).find("Never round")
    assert (span.origin.kind, span.origin.source) == ("file", "/shop/AGENTS.md:2")


def test_a_changed_section_is_an_update_or_is_folded_in_by_model(session):
    session.reply("Done.")
    session.system(tools=[], project_context="New rules.")
    session.user("Two?")
    session.reply("Done.")
    session.user("Three?")
    session.reply("Done.", by=HAIKU)
    updated, folded = (thread_of(session).rebuild(index) for index in (2, 3))
    assert words(updated)[-1] == 'Updated system prompt section "project_context":\n\nNew rules.'
    assert folded.body["system"] == [text("Help the shop.\n\nYou can read.\n\nNew rules.\n\nA model.")]
    assert folded.body["thinking"]["budget_tokens"] == 8192


def test_a_failed_reply_leaves_the_context_and_an_open_call_is_answered(session):
    session.reply(call())
    session.user("Stop.")
    session.reply("Half a", stopReason="aborted")
    session.reply(stopReason="error", errorMessage="529 overloaded", tokens=(0, 0, 0, 0))
    session.reply("Done.")
    thread = thread_of(session)
    assert [(one.partial, one.refused) for one in thread.requests()[1:3]] == [(True, False), (False, True)]
    *_, missing, stop = thread.rebuild().body["messages"]
    assert (missing["content"][0]["content"], stop["content"]) == ("No result provided", [text("Stop.")])


def test_a_steer_names_the_request_that_first_carried_it(session):
    session.reply(call())
    session.result(text("Eleven."))
    session.user("Mind the limit.")
    session.reply("Done.")
    assert [(steer.text, steer.request) for steer in pk.steering(thread_of(session))] == [
        ("Mind the limit.", 2)
    ]


def test_stopping_a_tool_makes_no_request(session):
    session.reply(call())
    session.result(text("Command aborted"), failed=True)
    session.reply(stopReason="aborted", tokens=(0, 0, 0, 0), responseId=None)
    assert len(thread_of(session).requests()) == 1


def test_an_image_in_a_failed_result_follows_it(session):
    session.reply(call())
    session.result(text("Blurred."), IMAGE, failed=True)
    session.reply("Done.")
    result, _, image = thread_of(session).rebuild().body["messages"][-1]["content"]
    assert result["content"] == "Blurred.\n(image attached after the tool results)"
    assert image["source"]["data"] == "AAAA"


def test_each_request_follows_its_own_branch(session):
    first = session.reply("Done.")
    session.user("Wrong way?")
    session.reply("Yes.")
    session.leaf = first
    session.user("Right way?")
    session.reply("Yes.")
    thread = thread_of(session)
    assert [words(thread.rebuild(index))[-1] for index in (2, 3)] == ["Wrong way?", "Right way?"]
    assert [request.after for request in thread.requests()] == [(), (), ("rollback",)]
    assert [entry.text for entry in thread.entries() if entry.rolled_back and entry.text] == [
        "Wrong way?",
        "Yes.",
    ]


def test_a_compaction_keeps_its_tail_and_an_edit_changes_only_later_requests(session):
    session.reply("Done.")
    kept = session.user("Two?")
    edited = session.reply("Long answer.")
    prompt = {"role": "system", "content": "Checkpoint."}
    session.add(
        "compaction", summary="So far.", firstKeptEntryId=kept, systemMessage=prompt, usage={"input": 7}
    )
    session.reply("Done.")
    session.add("context_edit", targetId=edited, replacement={"content": "Short."})
    session.reply("Done.")
    thread = thread_of(session)
    assert words(thread.rebuild(4)) == ["[…]<summary>\nSo far.\n</summary>", "Two?", "Long answer."]
    assert words(thread.rebuild(5))[2] == "Short." and thread.rebuild().body["system"] == [
        text("Checkpoint.")
    ]
    assert [(one.request, one.next_request) for one in thread.checkpoints()] == [(3, 4)]
    assert thread.requests()[2].usage.input == 7


def test_the_settings_of_a_request_for_a_summary_are_unknown_and_not_absent(session):
    session.add("compaction", summary="So far.", firstKeptEntryId=session.reply("Done.", by=GPT))
    assert {"/input", "/reasoning", "/max_output_tokens"} <= set(thread_of(session).rebuild().unknown)


def test_the_output_limit_falls_as_the_window_fills(session):
    session.reply("Done.", by=HAIKU, tokens=(0, 0, 180_000, 0))
    session.user("1234567")
    session.reply("Done.", by=HAIKU)
    assert thread_of(session).rebuild().body["max_tokens"] == 200_000 - 180_002 - 4096


@pytest.mark.parametrize("with_parent", [True, False])
def test_a_forks_copied_usage_is_its_parents(session, with_parent):
    session.reply("Done.", tokens=(1, 10, 100, 5))
    fork = session.fork("s2", minute=5)
    fork.user("Two?")
    fork.reply("Done.", tokens=(2, 20, 200, 7))
    fork.add(
        "usage", kind="cache_warm", provider="anthropic", model="claude-opus-5-6", usage={"cacheRead": 1000}
    )
    fork.add("session_info", name="The fork")
    for one in (fork, session)[: 1 + with_parent]:
        one.write()
    assert pk.usage().total.usage.input == 1222 + 111 * with_parent
    listed = next(thread for thread in pk.list_threads().threads if thread.id == "s2")
    assert (listed.relation, listed.parent, listed.title) == ("fork", "s1", "The fork")


def test_the_first_format_gives_its_conversation_and_names_the_rest_unknown(tmp_path):
    session = PiSession()
    for number in "123":
        session.user(f"Question {number}?")
        session.reply(f"Answer {number}.")
    session.lines.insert(5, {"type": "compaction", "summary": "So far.", "firstKeptEntryIndex": 3})
    lines = [
        session.lines[0],
        *({k: v for k, v in one.items() if k not in ("id", "parentId")} for one in session.lines[1:]),
    ]
    rebuilt = pk.read(write_lines(tmp_path / "old.jsonl", lines)).thread().rebuild()
    assert words(rebuilt)[1:] == ["Question 2?", "Answer 2.", "Question 3?"]
    assert {"/system", "/tools"} <= set(rebuilt.unknown)


def test_another_api_is_shown_with_its_form_assumed(session):
    local = {"api": "openai-completions", "provider": "ollama", "model": "qwen3"}
    session.reply(call(), by=local)
    session.result(text("Eleven."))
    session.reply("Done.", by=local)
    rebuilt = thread_of(session).rebuild()
    assert [message["role"] for message in rebuilt.body["messages"]] == [
        "system",
        "user",
        "assistant",
        "tool",
    ]
    assert rebuilt.api == "chat" and "" in rebuilt.assumed


def test_reasoning_goes_back_to_a_chat_provider(session):
    chat = {"api": "openai-completions", "provider": "deepseek", "model": "deepseek-chat"}
    session.reply(THOUGHT | {"thinkingSignature": "reasoning_content"}, "Done.", by=chat)
    session.user("Two?")
    session.reply("Done.", by=chat)
    assert thread_of(session).rebuild().body["messages"][2]["reasoning_content"] == "Hm."


def test_the_form_of_an_older_release_is_assumed():
    session = PiSession()
    session.system(preamble="Help the shop.")
    session.user("One?")
    session.reply("Done.")
    assert "" in thread_of(session).rebuild().assumed


def test_joined_files_give_each_session_once(session, tmp_path):
    session.reply("Done.", tokens=(1, 0, 0, 5))
    other = PiSession("s2", minute=5)
    other.user("Other?")
    other.reply("Done.", tokens=(10, 0, 0, 5))
    path = write_lines(tmp_path / "all.jsonl", [*session.lines[:2], *other.lines, *session.lines])
    assert {thread.id: thread.usage.input for thread in pk.list_threads(path).threads} == {"s1": 1, "s2": 10}


@pytest.mark.parametrize("is_copy", [False, True])
def test_two_files_with_one_id_lose_no_request(session, tmp_path, is_copy):
    session.reply("Done.", tokens=(1, 0, 0, 5))
    other = PiSession(minute=5)
    if is_copy:
        other.lines, other.leaf = [*session.lines], session.leaf
    other.reply("Elsewhere.", tokens=(10, 0, 0, 5))
    session.user("Two?")
    session.reply("Done.", tokens=(100, 0, 0, 5))
    for name, one in (("here", session), ("backup", session), ("elsewhere", other)):
        one.write(tmp_path / "all" / name)
    listed = pk.list_threads(tmp_path / "all").threads
    assert {thread.id: thread.usage.input for thread in listed} == {"s1": 101, "s1~2": 10}
    assert pk.read(tmp_path / "all").thread("s1").info.id == "s1"


@pytest.mark.parametrize(
    ("history", "count"), [("Earlier turns.", 2), ("No prior history.", 1), ("The first summary.", 1)]
)
def test_a_compaction_in_mid_turn_may_make_two_requests(session, history, count):
    kept = session.reply("Done.", tokens=(1, 0, 0, 5))
    session.add("compaction", summary="The first summary.", firstKeptEntryId=kept, fromHook=True)
    summary = f"{history}\n\n---\n\n**Turn Context (split turn):**\n\nThis turn."
    session.add("compaction", summary=summary, firstKeptEntryId=kept, usage={"input": 70, "output": 9})
    assert [request.purpose for request in thread_of(session).requests()] == ["turn", *["compaction"] * count]
    total = pk.usage().total
    assert (total.requests, total.usage.input, total.complete) == (1 + count, 71, True)


def test_a_request_that_warms_the_cache_is_billed_but_not_numbered(session):
    session.reply("Done.")
    session.add("usage", kind="cache_warm", model="claude-opus-5-6", usage={"cacheRead": 1000})
    thread = thread_of(session)
    assert (thread.rebuild().index, [one.usage.cached_input for one in thread.side_requests()]) == (1, [1000])


@pytest.mark.parametrize(
    ("present", "expected"),
    [("s1 s2 s3", {"s1": 1, "s2": 10, "s3": 100}), ("s2 s3", {"s2": 11, "s3": 100})],
)
def test_what_forks_of_the_first_format_copied_counts_once(session, present, expected):
    session.reply("Done.", tokens=(1, 0, 0, 5))
    sessions = {"s1": session}
    for id, minute, sent in (("s2", 5, 10), ("s3", 9, 100)):
        sessions[id] = fork = session.fork(id, minute)
        fork.lines[0]["branchedFrom"] = fork.lines[0].pop("parentSession")
        fork.reply("Done.", tokens=(sent, 0, 0, 5))
    for id in present.split():
        sessions[id].write()
    listing = pk.list_threads()
    assert {thread.id: thread.usage.input for thread in listing.threads} == expected
    assert ["parent s1 is not here" in one.cause for one in listing.problems] == [True] * (
        "s1" not in present
    )


def test_a_growing_file_is_read_on_until_the_branch_changes(session):
    first = session.reply(call(), stopReason="toolUse")
    thread = thread_of(session)
    told = list(thread.entries())
    session.result(text("Eleven."))
    session.reply("Done.")
    whole = thread_of(session)
    assert told + list(thread.read_on()) == list(whole.entries())
    assert (thread.requests(), thread.rebuild()) == (whole.requests(), whole.rebuild())
    assert thread.read_on() == []
    session.leaf = first
    session.user("Another way?")
    session.write()
    assert thread.read_on() is None


@pytest.mark.parametrize(
    ("limit", "words", "purpose"),
    [(100, "One?", "turn"), (1, "One?", "side"), (100, "<conversation>\nOne?", "compaction")],
)
def test_a_captured_request_shows_its_purpose(limit, words, purpose):
    body = {"max_tokens": limit, "messages": [{"role": "user", "content": [text(words)]}]}
    assert AGENT.sender("messages", {"user-agent": "pi/1.11.0"}, body).purpose == purpose


def _places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from _places(inner)


@given(st.data())
def test_no_stray_value_stops_a_session_from_being_read(tmp_path_factory, data):
    session = PiSession()
    session.system()
    first = session.user("One?")
    for model in (HAIKU, GPT, GPT | {"api": "other"}):
        session.reply(THOUGHT, "Looking.", call(), by=model)
        session.result(text("Eleven."), IMAGE)
    session.add("compaction", summary="So far.", firstKeptEntryId=first)
    session.reply("Done.")
    lines = json.loads(json.dumps(session.lines))
    for holder, key in data.draw(st.lists(st.sampled_from(list(_places(lines[1:]))), max_size=12)):
        holder[key] = data.draw(st.sampled_from([None, 3, "text", [], [7], {}, {"type": []}, True]))
    thread = pk.read(write_lines(tmp_path_factory.mktemp("pi") / "s.jsonl", lines)).thread()
    assert all(isinstance(entry.text, str) for entry in thread.entries())
    for request in thread.requests():
        assert pk.blame(thread, request.index).rebuilt.index == request.index


@shared_cases("everyday/pi/*/*")
def test_every_recorded_turn_matches(case):
    truth = json.loads((case / "truth.json").read_text())
    verdicts = pk.replay(case / "wire.har", history=case / "home").requests
    turns = [
        verdict.verdict
        for verdict, sent in zip(verdicts, truth["responses"], strict=True)
        if sent["kind"] == "turn"
    ]
    assert set(turns) == {"matched"}
    assert pk.usage(case / "home").total.usage.input == truth["usage_total"]["input"]


def test_a_native_copy_of_one_thread_never_takes_an_unrelated_one_along(session, cli, tmp_path):
    other = PiSession("s2", minute=5)
    other.user("A private matter.")
    path = write_lines(tmp_path / "joined" / "all.jsonl", [*session.lines, *other.lines])
    done = cli("export", path, "--thread", "s1", "--format", "native", "-o", tmp_path / "out")
    assert done.exit_code == 2 and "also holds thread s2" in done.stderr and not (tmp_path / "out").exists()
    assert cli("export", path, "--format", "native", "-o", tmp_path / "out").exit_code == 0
