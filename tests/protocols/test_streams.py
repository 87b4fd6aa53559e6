"""`codex exec --json` and Claude Code's stream-json."""

import contextlib
from datetime import datetime

import pytest
from hypothesis import given

import promptkit as pk
from promptkit.records.errors import InputError
from promptkit.records.usage import Service, Usage
from tests.capture.mutations import mutations
from tests.protocols.logs import opened, outline, spent, write


def run(*events):
    return [{"type": "thread.started", "thread_id": "t"}, {"type": "turn.started"}, *events]


def command(text):
    item = {"id": "item_0", "type": "command_execution", "command": text, "status": "completed"}
    return {"type": "item.completed", "item": item}


def todo(done):
    return {
        "type": "item.updated",
        "item": {"type": "todo_list", "items": [{"text": "Fix", "completed": done}]},
    }


FAILURE = [{"type": "error", "message": "quota"}, {"type": "turn.failed", "error": {"message": "quota"}}]
EXEC = run(todo(False), todo(False), command("ls"), todo(True), *FAILURE) + run(command("pwd"))


def test_exec_runs_of_one_thread_join_though_their_item_ids_repeat(tmp_path):
    assert outline(opened(tmp_path, *EXEC).thread()) == [
        ("plan", "[ ] Fix"),
        ("tool_call", "ls", "completed"),
        ("tool_result", "completed"),
        ("plan", "[x] Fix"),
        ("error", "quota"),
        ("turn_end", "stopped"),
        ("tool_call", "pwd", "completed"),
        ("tool_result", "completed"),
        ("turn_end", "unknown"),
    ]


@pytest.mark.parametrize(
    ("fields", "second"), [({"reasoning_output_tokens": 0}, 4), ({}, 14)], ids=["new", "old"]
)
def test_a_resumed_runs_total_is_counted_once(tmp_path, fields, second):
    ends = [{"type": "turn.completed", "usage": {"output_tokens": count, **fields}} for count in (10, 14)]
    thread = opened(tmp_path, *run(ends[0]), *run(ends[1])).thread()
    assert spent(thread) == [Usage(output=10), Usage(output=second)]


def ended(sent):
    return {"type": "turn.completed", "usage": {"input_tokens": sent, "reasoning_output_tokens": 0}}


def test_the_runs_of_a_thread_are_counted_in_their_order_whatever_their_files_are_called(tmp_path):
    write(tmp_path / "again.jsonl", run(ended(14)))
    write(tmp_path / "first.jsonl", run(ended(10)))
    assert spent(pk.read(tmp_path).thread()) == [Usage(input=10), Usage(input=4)]


@pytest.mark.parametrize(("started", "first"), [("05:48:29", Usage(input=10)), ("05:49:00", None)])
def test_a_recorded_run_is_not_charged_for_the_earlier_runs_of_the_thread_it_resumed(
    tmp_path, started, first
):
    made = datetime.fromisoformat("2026-03-01T05:48:30Z").timestamp()
    digits = f"{int(made * 1000):012x}"
    opening = {"type": "thread.started", "thread_id": f"{digits[:8]}-{digits[8:]}-7000-8000-000000000000"}
    header = {"promptkit_relay": 1, "time": f"2026-03-01T{started}Z"}
    lines = [{"from": "agent", "message": event} for event in (opening, ended(10), ended(14))]
    assert spent(opened(tmp_path, header, *lines).thread()) == [first, Usage(input=4)]


def line(type, **fields):
    return {"type": type, "session_id": "s", **fields}


def says(role, content, **fields):
    return line(role, message={"content": content, "usage": {"output_tokens": 1}}, **fields)


INIT = line("system", subtype="init", cwd="/w", model="m")
DONE = line(
    "result", subtype="success", usage={"input_tokens": 1, "cache_read_input_tokens": 2, "output_tokens": 9}
)
DELEGATION = [
    INIT,
    says("assistant", [{"type": "tool_use", "id": "c", "name": "Agent", "input": {"prompt": "Count."}}]),
    line("system", subtype="task_started", task_type="local_agent", task_id="a1", tool_use_id="c"),
    says("user", "Count.", parent_tool_use_id="c"),
    line("system", subtype="task_notification", tool_use_id="c", status="completed", summary="Three."),
    says("user", [{"type": "tool_result", "tool_use_id": "c", "content": "Three."}]),
    DONE,
]


def test_a_sub_agent_is_its_own_thread_with_unknown_usage(tmp_path):
    history = opened(tmp_path, *DELEGATION)
    root, child = history.thread(), history.thread("a1")
    assert outline(child) == [("user", "Count."), ("notice", "Three."), ("turn_end", "completed")]
    assert (child.info.relation, next(root.entries()).child) == ("spawn", "a1")
    assert (spent(root), spent(child)) == ([Usage(input=3, cached_input=2, output=9)], [None])


@pytest.mark.parametrize(("echo", "state"), [([], "sent"), ([says("user", "Also this.")], "committed")])
def test_input_during_a_turn_is_committed_only_by_its_echo(tmp_path, echo, state):
    first, second = ({"type": "user", "message": {"content": text}} for text in ("Go.", "Also this."))
    thread = opened(tmp_path, first, INIT, says("user", "Go."), second, *echo, DONE).thread()
    assert outline(thread) == [("user", "Go."), ("user", "Also this.", state), ("turn_end", "completed")]


def test_an_interrupted_turn_is_stopped_and_its_usage_is_not_zero_but_unknown(tmp_path):
    todos = {"todos": [{"content": "Fix", "status": "in_progress"}]}
    call = says("assistant", [{"type": "tool_use", "id": "c", "name": "TodoWrite", "input": todos}])
    end = line("result", subtype="error_during_execution", terminal_reason="aborted_tools", usage={})
    thread = opened(tmp_path, INIT, call, end).thread()
    assert [row[-1] for row in outline(thread)] == ["open", "[~] Fix", "stopped"]
    assert spent(thread) == [None]


@given(mutations(EXEC) | mutations(DELEGATION))
def test_stray_values_never_crash(tmp_path_factory, messages):
    with contextlib.suppress(InputError):
        for thread in opened(tmp_path_factory.mktemp("log"), *messages).threads:
            assert all(isinstance(entry.text, str) for entry in thread.entries())


def test_a_turn_has_the_speed_that_its_result_states_and_zeros_are_no_usage(tmp_path):
    def result(**usage):
        return {"type": "result", "subtype": "success", "session_id": "s", "usage": usage}

    thread = opened(tmp_path, result(output_tokens=5, speed="fast"), result(output_tokens=0)).thread()
    ends = [entry for entry in thread.entries() if entry.kind == "turn_end"]
    assert [(end.usage, thread.service_of(end.turn)) for end in ends] == [
        (Usage(output=5), Service(speed="fast")),
        (None, None),
    ]


@pytest.mark.parametrize(
    ("turns", "totals", "since_last", "expected"),
    [
        ((10, 20), (15, 40), None, 40),
        ((10, 20), (15, 25), None, 40),
        ((10, 5), (15, 7), None, 22),
        ((10, 20), (915, 940), (15, 25), 40),
    ],
    ids=["one process", "a second process", "a smaller second process", "resumed"],
)
def test_the_agent_s_own_total_is_counted_once(tmp_path, turns, totals, since_last, expected):
    results = [
        line(
            "result", subtype="success", usage={"input_tokens": own}, modelUsage={"m": {"inputTokens": total}}
        )
        for own, total in zip(turns, totals, strict=True)
    ]
    for result, added in zip(results, since_last or (), strict=False):
        result["model_usage_since_last_result"] = {"m": {"inputTokens": added}}
    assert opened(tmp_path, *results).thread().own_totals() == {"m": Usage(input=expected)}
