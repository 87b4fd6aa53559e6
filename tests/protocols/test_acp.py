import base64
import contextlib

import pytest
from hypothesis import given

from promptkit.protocols.transcript import UNCOUNTED
from promptkit.records.errors import InputError
from promptkit.records.usage import Usage
from tests.capture.mutations import mutations
from tests.protocols.logs import opened, outline, spent


def ask(id, method, **params):
    return {"id": id, "method": method, "params": {"sessionId": "s", **params}}


def update(kind, **fields):
    return {
        "method": "session/update",
        "params": {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}},
    }


def text(words):
    return {"type": "text", "text": words}


def printed(data):
    return update("terminal_output_chunk", terminalId="term", data=base64.b64encode(data).decode())


USAGE = {"inputTokens": 1, "cachedReadTokens": 2, "cachedWriteTokens": 4, "outputTokens": 8}
PROMPT = ask(1, "session/prompt", prompt=[text("Go.")])
VERSION_1 = [
    PROMPT,
    update("usage_update", used=9000),
    update("agent_message_chunk", content=text("On ")),
    update("agent_message_chunk", content=text("it.")),
    update("plan", entries=[{"content": "Fix", "status": "in_progress"}]),
    update("tool_call", toolCallId="c", name="run", rawInput={}, status="pending"),
    update("tool_call_update", toolCallId="c", rawInput={"a": 1}, locations=[{"path": "a.py"}]),
    ask(1, "session/request_permission", toolCall={"title": "Run it"}),
    {"id": 1, "result": {"outcome": {"outcome": "selected"}}},
    update(
        "tool_call_update", toolCallId="c", status="failed", _meta={"terminal_output_delta": {"data": "é"}}
    ),
    update("agent_message_chunk", content=text("Done.")),
    {"id": 1, "result": {"stopReason": "end_turn", "usage": USAGE}},
]
VERSION_2 = [
    PROMPT,
    update("user_message", messageId="u", content=[text("Go.")]),
    {"id": 1, "result": {"messageId": "u"}},
    update("state_update", state="running"),
    update("agent_message_chunk", messageId="a", content=text("On ")),
    update("plan_update", plan={"entries": [{"content": "Fix", "status": "in_progress"}]}),
    update("agent_message_chunk", messageId="a", content=text("it.")),
    update(
        "tool_call_update", toolCallId="c", name="run", content=[{"type": "terminal", "terminalId": "term"}]
    ),
    update("tool_call_update", toolCallId="c", rawInput={"a": 1}, locations=[{"path": "a.py"}]),
    ask(0, "session/request_permission", subject={"toolCall": {"title": "Run it"}}),
    *[printed(b"\xc3"), printed(b"\xa9")],
    update("tool_call_update", toolCallId="c", status="failed"),
    update("agent_message", messageId="b", content=[text("Done.")]),
    update("state_update", state="idle", stopReason="end_turn", usage=USAGE),
]


@pytest.mark.parametrize("messages", [VERSION_1, VERSION_2], ids=["version 1", "version 2"])
def test_both_versions_give_one_transcript(tmp_path, messages):
    thread = opened(tmp_path, *messages).thread()
    assert outline(thread) == [
        ("user", "Go."),
        ("assistant", "On it."),
        ("plan", "[~] Fix"),
        ("tool_call", '{"a":1}', "failed"),
        ("notice", "Run it"),
        ("tool_result", "é", "failed"),
        ("assistant", "Done."),
        ("turn_end", "completed"),
    ]
    assert spent(thread) == [Usage(input=7, cached_input=2, cache_write=4, output=8)]
    assert [entry.files for entry in thread.entries() if entry.files] == [("a.py",)]


def test_a_cancelled_turn_leaves_its_tool_open(tmp_path):
    running = update("tool_call", toolCallId="c", title="sleep", status="in_progress")
    thread = opened(tmp_path, PROMPT, running, {"id": 1, "result": {"stopReason": "cancelled"}}).thread()
    assert outline(thread)[1:] == [("tool_call", "sleep", "open"), ("turn_end", "stopped")]


def test_a_refused_prompt_stops_its_turn(tmp_path):
    thread = opened(tmp_path, PROMPT, {"id": 1, "error": {"message": "Sign in first"}}).thread()
    assert outline(thread)[1:] == [("error", "Sign in first"), ("turn_end", "stopped")]


@pytest.mark.parametrize(("outcome", "state"), [("injected", "accepted"), ("failed", "failed")])
def test_steering_is_known_only_as_far_as_it_is_acknowledged(tmp_path, outcome, state):
    steer = ask(2, "_session/steering", prompt=[text("Left.")])
    thread = opened(tmp_path, PROMPT, steer, {"id": 2, "result": {"outcome": outcome}}).thread()
    assert [steer.state for steer in thread.steers()] == [state]


LOAD = [
    ask(7, "session/load", cwd="/w"),
    update("user_message_chunk", content=text("Go.")),
    update("agent_message_chunk", content=text("Done.")),
    {"id": 7, "result": None},
]


def test_loading_gives_partial_history_and_no_new_activity(tmp_path):
    alone = opened(tmp_path, *LOAD).thread()
    assert [row[0] for row in outline(alone)] == ["notice", "user", "assistant"]
    assert outline(opened(tmp_path, *VERSION_1, *LOAD).thread()) == outline(
        opened(tmp_path, *VERSION_1).thread()
    )


@given(mutations([*LOAD, *VERSION_1, *VERSION_2]))
def test_stray_values_never_crash(tmp_path_factory, messages):
    with contextlib.suppress(InputError):
        for thread in opened(tmp_path_factory.mktemp("log"), *messages).threads:
            assert all(isinstance(entry.text, str) for entry in thread.entries())


def choice(model):
    return [{"category": "mode", "currentValue": "ask"}, {"category": "model", "currentValue": model}]


def test_each_turn_has_the_model_that_the_settings_named(tmp_path):
    def turn(id):
        return ask(id, "session/prompt", prompt=[text("Go.")]), {
            "id": id,
            "result": {"stopReason": "end_turn"},
        }

    messages = [
        {"id": 0, "method": "session/new", "params": {"cwd": "/app"}},
        {"id": 0, "result": {"sessionId": "s", "configOptions": choice("first")}},
        *turn(1),
        update("config_option_update", configOptions=choice("second")),
        *turn(2),
        *(ask(3, "session/set_config_option"), {"id": 3, "result": {"configOptions": choice("default")}}),
        *turn(4),
        *(ask(5, "session/set_model", modelId="third"), {"id": 5, "result": {}}),
        *turn(6),
    ]
    ends = [entry for entry in opened(tmp_path, *messages).thread().entries() if entry.kind == "turn_end"]
    assert [end.model for end in ends] == ["first", "second", None, "third"]


def test_compactions_and_notices_are_shown_and_leave_usage_in_doubt(tmp_path):
    messages = [
        update("compaction_update", compactionId="a", status="in_progress"),
        *(
            update("compaction_summary_chunk", compactionId="a", content=text(word))
            for word in ("So ", "far.")
        ),
        update("compaction_update", compactionId="a", status="completed"),
        update("compaction_update", compactionId="b", status="failed", error="Too long."),
        update("notice", severity="error", title="Slow."),
    ]
    entries = list(opened(tmp_path, *messages).thread().entries())
    assert [(entry.kind, entry.text) for entry in entries if entry.label != UNCOUNTED] == [
        ("checkpoint", "So far."),
        ("warning", "The compaction ended as failed.\nToo long."),
        ("error", "Slow."),
    ]
    assert sum(entry.label == UNCOUNTED for entry in entries) == 2


def test_a_sub_agent_is_a_thread_of_its_own_with_the_messages_that_it_got(tmp_path):
    def of_child(message):
        return message | {"params": message["params"] | {"sessionId": "kid"}}

    letter = {"messageId": "m", "senderSessionId": "s", "recipientSessionId": "kid"}
    idle = {"state": "idle", "stopReason": "end_turn", "usage": USAGE}
    history = opened(
        tmp_path,
        PROMPT,
        update("subagent_update", sessionId="kid", title="Counter", cwd="/w"),
        update("session_message", content=[text("Count rows.")], **letter),
        of_child(update("session_message_chunk", messageId="m", content=text("Count "))),
        of_child(update("session_message", **letter)),
        of_child(update("session_message_chunk", messageId="m", content=text("rows."))),
        of_child(update("agent_message_chunk", content=text("Three."))),
        update("subagent_update", sessionId="kid", state=idle),
    )
    root, child = history.thread(), history.thread("kid")
    assert (child.info.relation, child.info.parent, child.info.project) == ("spawn", "s", "/w")
    assert outline(child) == [("context", "Count rows."), ("assistant", "Three."), ("turn_end", "completed")]
    assert [(entry.label, entry.child) for entry in root.entries() if entry.kind == "notice"] == [
        ("sub-agent", "kid"),
        ("message to kid", None),
    ]
    assert (spent(child), list(history.problems)) == (
        [Usage(input=7, cached_input=2, cache_write=4, output=8)],
        [],
    )
