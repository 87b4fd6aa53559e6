import contextlib

import pytest
from hypothesis import given

import promptkit
from promptkit.records.errors import InputError
from promptkit.records.usage import Usage
from tests.capture.mutations import mutations
from tests.protocols.logs import opened, outline, spent


def event(method, thread="t", **params):
    return {"method": method, "params": {"threadId": thread, **params}}


def ask(id, method, **params):
    return event(method, **params) | {"id": id}


def text(words):
    return [{"type": "text", "text": words}]


def item(type, stage="completed", thread="t", **fields):
    return event(f"item/{stage}", thread, item={"type": type, "id": type, **fields})


def turn(status, id="1", thread="t", **fields):
    method = "turn/started" if status == "inProgress" else "turn/completed"
    return event(method, thread, turn={"id": id, "status": status, **fields})


def tokens(total, last, thread="t", turn="1"):
    counts = {"total": {"outputTokens": total}, "last": {"outputTokens": last}}
    return event("thread/tokenUsage/updated", thread, turnId=turn, tokenUsage=counts)


START = [
    {"method": "configWarning", "params": {"summary": "no sandbox"}},
    {"id": 1, "method": "thread/start", "params": {}},
    {
        "id": 1,
        "result": {"thread": {"id": "t", "cwd": "/w"}, "model": "m", "instructionSources": ["/w/AGENTS.md"]},
    },
    ask(2, "turn/start", input=text("Go.")),
    {"id": 2, "result": {"turn": {"id": "1"}}},
    turn("inProgress"),
    item("userMessage", content=text("Go.")),
]
STEER = ask(3, "turn/steer", input=text("Left."))
ACCEPTED = {"id": 3, "result": {"turnId": "1"}}
DELIVERED = item("userMessage", content=text("Left."))
RUNNING = item("commandExecution", "started", command="sleep 9")
WORK = [
    event(
        "turn/plan/updated",
        plan=[{"step": "Look", "status": "completed"}, {"step": "Fix", "status": "pending"}],
    ),
    event("item/agentMessage/delta", itemId="agentMessage", delta="A dra"),
    item("agentMessage", text="1. No plan is made from this."),
    item("fileChange", status="declined", changes=[{"path": "a.py", "kind": {"type": "add"}, "diff": "x"}]),
    item("mcpToolCall", server="s", tool="f", arguments={"a": 1}, status="failed", error={"message": "down"}),
    event("error", error={"message": "again"}, willRetry=True),
    tokens(5, 5),
    turn("completed"),
]


def test_a_turn_gives_text_plans_tools_files_and_warnings(tmp_path):
    thread = opened(tmp_path, *START, *WORK).thread()
    assert outline(thread) == [
        ("warning", "no sandbox"),
        ("user", "Go."),
        ("plan", "[x] Look\n[ ] Fix"),
        ("assistant", "1. No plan is made from this."),
        ("tool_call", "add a.py\nx", "cancelled"),
        ("tool_result", "cancelled"),
        ("tool_call", '{"a":1}', "failed"),
        ("tool_result", "down", "failed"),
        ("warning", "again"),
        ("turn_end", "completed"),
    ]
    assert [entry.files for entry in thread.entries() if entry.files] == [("a.py",)]
    assert (thread.info.project, thread.instruction_files(), thread.requests()) == (
        "/w",
        ["/w/AGENTS.md"],
        (),
    )


@pytest.mark.parametrize(
    ("messages", "state"),
    [
        ([STEER], "sent"),
        ([STEER, ACCEPTED], "accepted"),
        ([RUNNING, STEER, ACCEPTED], "pending"),
        ([STEER, ACCEPTED, turn("completed")], "pending"),
        ([STEER, ACCEPTED, DELIVERED], "committed"),
        ([STEER, DELIVERED, ACCEPTED], "committed"),
        ([DELIVERED], "committed"),
        ([STEER, ACCEPTED, turn("interrupted")], "failed"),
        ([STEER, {"id": 3, "error": {"message": "no turn"}}], "failed"),
    ],
)
def test_steering_has_the_last_state_that_the_log_shows(tmp_path, messages, state):
    steers = opened(tmp_path, *START, *messages).thread().steers()
    assert [(steer.text, steer.state) for steer in steers] == [("Left.", state)]


def test_a_steer_is_shown_once_where_it_was_delivered(tmp_path):
    thread = opened(tmp_path, *START, STEER, ACCEPTED, item("agentMessage", text="a"), DELIVERED).thread()
    assert outline(thread)[2:4] == [("assistant", "a"), ("user", "Left.", "committed")]


def test_colliding_ids_pair_by_the_shape_of_the_result(tmp_path):
    approval = ask(3, "item/commandExecution/requestApproval")
    assert opened(tmp_path, *START, STEER, approval, ACCEPTED).thread().steers()[0].state == "accepted"


@pytest.mark.parametrize(("ending", "status"), [([turn("interrupted")], "stopped"), ([], "unknown")])
def test_a_tool_that_never_ended_stays_open(tmp_path, ending, status):
    printed = event("item/commandExecution/outputDelta", itemId="commandExecution", delta="so far")
    assert outline(opened(tmp_path, *START, RUNNING, printed, *ending).thread())[2:] == [
        ("tool_call", "sleep 9", "open"),
        ("tool_result", "so far", "open"),
        ("turn_end", status),
    ]


def test_a_fork_inherits_turns_and_is_charged_only_for_its_own(tmp_path):
    inherited = {"id": "1", "status": "completed", "items": [{"type": "userMessage", "content": text("Go.")}]}
    history = opened(
        tmp_path,
        *[*START, tokens(5, 5), tokens(5, 5), tokens(12, 7), turn("completed")],
        *[ask(4, "thread/fork"), {"id": 4, "result": {"thread": {"id": "f", "turns": [inherited]}}}],
        *[turn("inProgress", "2", "f"), tokens(12, 7, "f", "2"), tokens(15, 3, "f", "2")],
    )
    fork = history.thread("f")
    assert (fork.info.relation, fork.info.parent, next(fork.entries()).inherited) == ("fork", "t", True)
    assert (spent(history.thread("t")), spent(fork)) == ([Usage(output=12)], [Usage(output=3)])


@pytest.mark.parametrize(
    "request_", [ask(5, "thread/rollback", numTurns=1), ask(5, "thread/revert", beforeTurnId="2")]
)
def test_undone_turns_are_marked(tmp_path, request_):
    second = [ask(4, "turn/start", input=text("More.")), turn("inProgress", "2"), turn("completed", "2")]
    thread = opened(tmp_path, *START, turn("completed"), *second, request_, {"id": 5, "result": {}}).thread()
    assert [entry.text for entry in thread.entries() if entry.rolled_back] == ["More.", ""]


def test_unknown_items_are_counted(tmp_path):
    history = opened(tmp_path, *START, item("hologram", "started"), item("hologram"))
    assert [problem.cause for problem in history.problems] == [
        "skipped records of unknown type: item hologram (1)"
    ]


def test_a_copied_log_counts_once(tmp_path):
    opened(tmp_path, *START, *WORK)
    (tmp_path / "copy").write_bytes((tmp_path / "log.jsonl").read_bytes())
    assert spent(promptkit.read(tmp_path).thread()) == [Usage(output=5)]


@given(mutations([*START, RUNNING, STEER, ACCEPTED, DELIVERED, *WORK]))
def test_stray_values_never_crash(tmp_path_factory, messages):
    with contextlib.suppress(InputError):
        for thread in opened(tmp_path_factory.mktemp("log"), *messages).threads:
            assert all(isinstance(entry.text, str) for entry in thread.entries())


def test_each_turn_has_the_tier_that_was_in_force(tmp_path):
    def run(id, **settings):
        return (
            ask(id, "turn/start", input=text("Go."), **settings),
            turn("inProgress", id),
            turn("completed", id),
        )

    opening = {"id": 0, "result": {"thread": {"id": "t"}, "modelProvider": "ollama", "serviceTier": "fast"}}
    messages = [*run("1"), *run("2", serviceTierForTurn="flex"), *run("3"), *run("4", serviceTier=None)]
    thread = opened(tmp_path, opening, *messages).thread()
    services = [thread.service_of(id) for id in "1234"]
    assert [service.tier for service in services] == ["priority", "flex", "priority", None]
    assert {service.provider for service in services} == {"ollama"}
