import json

import promptkit
from tests.capture.traffic import CLAUDE, events, post, said, sse, user, write_har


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
