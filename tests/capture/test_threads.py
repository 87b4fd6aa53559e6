import json

import pytest

import promptkit
from promptkit.records.usage import Service
from tests.capture.traffic import CLAUDE, CODEX, events, post, said, sse, user, write_har
from tests.support.journals import records, write


def shown(thread):
    return [(entry.kind, entry.text) for entry in thread.entries()]


def exchange(id, items, *output):
    return post({"model": "m", "instructions": "Be brief.", "input": items}, sse(events(id, *output)))


def test_a_transcript_shows_each_step_once_and_keeps_real_repeats(tmp_path):
    call = {"type": "function_call", "call_id": "c", "name": "count", "arguments": "{}"}
    history = [user("again"), call, {"type": "function_call_output", "call_id": "c", "output": "3"}]
    path = write_har(
        tmp_path,
        exchange("r1", history[:1], call | {"status": "completed"}),
        exchange("r2", history, said("Three.")),
        exchange("r3", [*history, said("Three."), user("again")], said("Three.")),
    )
    thread = promptkit.read(path).thread()
    assert shown(thread) == [
        ("context", "Be brief."),
        ("user", "again"),
        ("tool_call", "{}"),
        ("tool_result", "3"),
        ("assistant", "Three."),
        ("user", "again"),
        ("assistant", "Three."),
    ]
    assert [request.usage.output for request in thread.requests()] == [5, 5, 5]
    assert thread.basis == "capture"
    assert "not rebuilt from history" in thread.rebuild(2).notes[0]


def test_conversations_are_told_apart_and_a_copy_adds_nothing(tmp_path):
    path = write_har(tmp_path, exchange("r1", [user("a")]), exchange("r2", [user("b")]))
    alone = [thread.info.id for thread in promptkit.read(path).threads]
    (tmp_path / "another name").write_bytes(path.read_bytes())
    threads = promptkit.read(tmp_path).threads
    assert [thread.info.id for thread in threads] == alone
    assert [len(thread.requests()) for thread in threads] == [1, 1]


def test_a_sub_agent_is_a_child_and_side_requests_are_no_thread(tmp_path):
    def ask(text, headers, **fields):
        body = {"messages": [{"role": "user", "content": text}], **fields}
        return post(body, path="/v1/messages", headers=headers)

    tools = [{"input_schema": {}}]
    child = ask(
        "<system-reminder>x</system-reminder>", CLAUDE | {"x-claude-code-agent-id": "a1"}, tools=tools
    )
    root, spawn = promptkit.read(
        write_har(tmp_path, ask("title", CLAUDE), ask("a", CLAUDE, tools=tools), child)
    ).threads
    assert shown(root) == [("user", "a")]
    assert (spawn.info.relation, spawn.info.parent, shown(spawn)[0][0]) == ("spawn", "s1", "context")


def test_a_sub_agent_that_names_only_its_parent_is_told_by_its_prompt(tmp_path):
    def ask(text, *output):
        body = {"messages": [{"role": "user", "content": text}], "tools": [{"input_schema": {}}]}
        return post(body, json.dumps({"id": text, "content": output}), path="/v1/messages", headers=CLAUDE)

    calls = [{"type": "tool_use", "name": "Agent", "input": {"prompt": text}} for text in ("Look.", "Go.")]
    root, child = promptkit.read(write_har(tmp_path, ask("Go.", *calls), ask("Look."), ask("Go."))).threads
    assert (len(root.requests()), child.info.parent, shown(child)) == (2, "s1", [("user", "Look.")])


def test_a_request_for_a_summary_is_a_checkpoint(tmp_path):
    def ask(id, kind, items, answer):
        headers = CODEX | {"x-codex-turn-metadata": json.dumps({"request_kind": kind})}
        return post({"model": "m", "input": items}, sse(events(id, said(answer))), headers=headers)

    asked = ask("r1", "compaction", [user("a"), user("b")], "In short.")
    har = write_har(tmp_path, asked, ask("r2", "turn", [user("b"), user("In short.")], "Done."))
    (found,) = promptkit.compactions(promptkit.read(har).thread())
    assert (found.request, found.next_request, found.summary) == (1, 2, "In short.")
    assert [[item.text for item in items] for items in (found.dropped, found.kept)] == [["a"], ["b"]]


def test_chat_tool_calls_pair_with_their_results(tmp_path):
    call = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": "{}"}}]}
    messages = [{"role": "user", "content": "a"}, call, {"role": "tool", "tool_call_id": "c", "content": "3"}]
    reply = json.dumps({"choices": [{"message": {"role": "assistant", "content": "Three."}}]})
    path = write_har(tmp_path, post({"messages": messages}, reply, path="/v1/chat/completions"))
    entries = list(promptkit.read(path).thread().entries())
    assert [(entry.kind, entry.call_id) for entry in entries] == [
        ("user", None),
        ("tool_call", "c"),
        ("tool_result", "c"),
        ("assistant", None),
    ]


def sizes(folder, *entries):
    return [len(thread.requests()) for thread in promptkit.read(write_har(folder, *entries)).threads]


def test_agents_with_one_opening_message_keep_their_own_threads(tmp_path):
    def ask(id, role, *items):
        return post({"instructions": role, "input": items}, sse(events(id, said("Fine."))))

    first, second = [user("Review.")], [user("Review."), said("Fine."), user("More?")]
    entries = [ask("1", "style", *first), ask("2", "safety", *first)]
    entries += [ask("3", "style", *second), ask("4", "safety", *second)]
    assert sizes(tmp_path, *entries) == [2, 2]


def test_a_sliding_window_is_one_thread(tmp_path):
    items, entries = [], []
    for number in range(5):
        items = [*items[-2:], user(f"Row {number}?")]
        entries.append(exchange(f"r{number}", items, said(f"Pears {number}.")))
        items = [*items, said(f"Pears {number}.")]
    assert sizes(tmp_path, *entries) == [5]


def test_an_example_that_reads_like_an_earlier_reply_joins_nothing(tmp_path):
    example = [user("Is ice cold?"), said("Yes"), user("Is tea wet?")]
    assert sizes(
        tmp_path, exchange("r1", [user("Is a pear a fruit?")], said("Yes")), exchange("r2", example)
    ) == [1, 1]


def test_a_gateway_that_reuses_one_id_loses_no_request(tmp_path):
    turns = [user("a"), said("b"), user("c")]
    for name, items in (("one", turns[:1]), ("two", turns)):
        entry = post({"input": items}, sse(events("same", said("b"))), headers=CODEX)
        write_har(tmp_path, entry).rename(tmp_path / name)
    assert len(promptkit.read(tmp_path).thread().requests()) == 2


def test_billed_side_requests_are_counted_and_refusals_are_not(tmp_path):
    def ask(tokens, status=200, path="/v1/messages", **fields):
        usage = {"input_tokens": tokens, "output_tokens": 1}
        reply = {"id": f"m{tokens}", "usage": usage} if status == 200 else {"error": "Slow down."}
        body = {"messages": [{"role": "user", "content": "a"}], **fields}
        return post(body, json.dumps(reply), path=path, headers=CLAUDE, status=status)

    tools = [{"input_schema": {}}]
    entries = (
        ask(1),
        ask(0, 429, tools=tools),
        ask(20, tools=tools),
        ask(300, path="/v1/messages/count_tokens"),
    )
    path = write_har(tmp_path, *entries)
    assert [request.refused for request in promptkit.read(path).thread().requests()] == [True, False]
    report = promptkit.usage(path)
    assert (report.total.usage.input, report.total.complete) == (21, True)


def test_model_and_terms_come_from_the_reply_and_then_from_the_request(tmp_path):
    steps = [{"type": "compaction", "input_tokens": 50, "output_tokens": 5}]
    usage = {"input_tokens": 9, "speed": "standard", "inference_geo": "us", "iterations": steps}
    body = {"model": "asked", "messages": [], "speed": "fast", "service_tier": "priority"}
    entry = post(body, json.dumps({"model": "served", "usage": usage}), path="/v1/messages")
    (request,) = promptkit.read(write_har(tmp_path, entry)).thread().requests()
    assert (request.model, [extra.usage.input for extra in request.extra]) == ("served", [50])
    assert request.service == Service(tier="priority", region="us", provider="model.test")


def test_text_is_credited_by_role_to_the_request_that_first_carried_it(tmp_path):
    result = {"type": "function_call_output", "call_id": "c", "output": "3"}
    items = [user("<environment_context>x</environment_context>"), user("Count."), said("I will."), result]
    entries = [post({"instructions": "Be brief.", "input": items[:n]}, headers=CODEX) for n in (2, 4)]
    spans = promptkit.blame(promptkit.read(write_har(tmp_path, *entries)).thread()).spans
    assert [(span.origin.kind, span.origin.source[-7:]) for span in spans] == [
        ("runtime", "entry 1"),
        ("runtime", "entry 1"),
        ("user", "entry 1"),
        ("model", "entry 2"),
        ("tool", "entry 2"),
    ]


@pytest.mark.parametrize("order", [(2, 1, 0), (1, 2, 0)])
def test_a_har_file_is_read_in_the_order_that_it_was_sent(tmp_path, order):
    entries = []
    for number in range(3):
        messages = [
            {"role": ("user", "assistant")[n % 2], "content": f"Line {n}."} for n in range(2 * number + 1)
        ]
        reply = {
            "id": f"r{number}",
            "choices": [{"message": {"role": "assistant", "content": f"Line {2 * number + 1}."}}],
        }
        request = {"method": "POST", "url": "https://x.invalid/v1/chat/completions"}
        entries.append(
            {
                "startedDateTime": f"2026-12-01T10:00:0{number}Z",
                "request": request | {"postData": {"text": json.dumps({"model": "m", "messages": messages})}},
                "response": {"status": 200, "content": {"text": json.dumps(reply)}},
            }
        )
    (tmp_path / "a.har").write_text(json.dumps({"log": {"entries": [entries[place] for place in order]}}))
    assert [request.response_id for request in promptkit.read(tmp_path).thread().requests()] == [
        "r0",
        "r1",
        "r2",
    ]


def test_a_delta_is_rendered_as_the_whole_request_that_it_stands_for(tmp_path):
    delta = {"model": "m", "previous_response_id": "r1", "input": [user("b")]}
    path = write_har(
        tmp_path, post({"model": "m", "input": [user("a")]}, sse(events("r1", said("A")))), post(delta)
    )
    assert promptkit.read(path).thread().rebuild().body == {
        "model": "m",
        "input": [user("a"), said("A"), user("b")],
    }


def test_a_tagged_text_is_the_user_s_if_its_label_says_so(tmp_path):
    labels = {"internal_chat_message_metadata_passthrough": {"content_item_kinds": ["user.text"]}}
    sent = {"input": [user("<facts>a</facts>"), user("<task>b</task>") | labels]}
    thread = promptkit.read(write_har(tmp_path, post(sent, headers=CODEX))).thread()
    assert [kind for kind, _ in shown(thread)] == ["context", "user"]
    assert [span.origin.kind for span in thread.origins(thread.rebuild())] == ["runtime", "user"]


def test_two_journals_of_traffic_keep_their_threads_of_one_name_apart(tmp_path):
    for name in ("a", "b"):
        with promptkit.Recorder(tmp_path / f"{name}.jsonl"):
            pass
        wire = {"type": "wire", "wire": 1, "api": "responses", "thread": "main"}
        sent = wire | {"text": json.dumps({"input": [user(name)]})}
        write(tmp_path / f"{name}.jsonl", [records(tmp_path / f"{name}.jsonl")[0], sent])
    assert sorted(thread.info.id for thread in promptkit.read(tmp_path).threads) == ["main", "main@2"]


def test_a_compaction_that_names_no_thread_joins_the_one_that_it_repeats(tmp_path):
    def sent(text, **headers):
        return post({"input": [user(text)]}, headers={"originator": "codex_exec"} | headers)

    compaction = post(
        {"input": [user("a")]}, headers={"originator": "codex_exec"}, path="/v1/responses/compact"
    )
    path = write_har(tmp_path, sent("a", session_id="one"), sent("b", session_id="two"), compaction)
    counts = {thread.info.id: len(thread.requests()) for thread in promptkit.read(path).threads}
    assert counts == {"one": 2, "two": 1}


def test_bedrock_s_tier_is_read_from_its_header(tmp_path):
    entry = post(
        {"messages": [{"role": "user", "content": "a"}]},
        headers={"X-Amzn-Bedrock-Service-Tier": "priority"},
        path="/model/anthropic.claude-x/invoke",
    )
    (request,) = promptkit.read(write_har(tmp_path, entry)).thread().requests()
    assert request.service.tier == "priority"
