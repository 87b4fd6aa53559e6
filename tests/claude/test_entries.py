import pytest

from promptkit.reading import read
from tests.claude.script import Script, call, thinking, told


def test_a_split_reply_is_one_request_with_its_final_count(tmp_path):
    script = Script()
    script.say("Count the bins.")
    script.reply(thinking("Look first."), call("a"), id="one", output=1, stop=None, requestId="r")
    script.result("a", "12")
    script.reply(call("b"), id="one", output=90, stop="tool_use", requestId="r")
    script.result("b", "3")
    thread = script.open(tmp_path)
    assert [(request.response_id, request.usage.output) for request in thread.requests()] == [("one", 90)]
    assert [entry.request for entry in thread.entries() if entry.response_id] == [1, 1, 1]


def test_replies_that_share_a_gateways_message_id_stay_apart(tmp_path):
    script = Script()
    script.say("One.")
    script.reply(call("a"), id="same", output=5, stop="tool_use")
    script.result("a", "done")
    script.reply("First.", id="same", output=6)
    script.say("Two.")
    script.reply("Second.", id="same", output=6)
    assert [request.usage.output for request in script.open(tmp_path).requests()] == [5, 6, 6]


def test_a_rewind_marks_the_branch_it_left(tmp_path):
    script = Script()
    script.say("Plant pears.")
    fork_point = script.reply("Planted.")
    script.say("Now plums.")
    script.reply("Plums too.")
    script.say("Now quince.", parentUuid=fork_point)
    script.reply("Quince too.")
    thread = script.open(tmp_path)
    left = [entry.text for entry in thread.entries() if entry.rolled_back and entry.text]
    assert left == ["Now plums.", "Plums too."]
    assert [request.after for request in thread.requests()] == [(), (), ("rollback",)]


def test_progress_does_not_branch_the_conversation(tmp_path):
    script = Script()
    script.say("Run it.")
    script.reply(call("a"), stop="tool_use")
    answered = script.result("a", "ok")
    script.reply("It ran.")
    script.line("progress", parentUuid=answered)
    script.say("Again.")
    script.reply("Done.")
    thread = script.open(tmp_path)
    assert not any(entry.rolled_back for entry in thread.entries())
    assert thread.rebuild().body["messages"][3]["content"][0]["text"] == "It ran."


def test_a_missing_parent_is_bridged_reported_and_doubted(tmp_path):
    script = Script(version="2.1.150")
    script.say("The shed is green.")
    script.reply("Noted.")
    script.say("Which colour?", parentUuid="never-written")
    script.reply("Green.")
    history = read(script.save(tmp_path))
    first, last = history.thread().rebuild(1), history.thread().rebuild(2)
    assert len(last.body["messages"]) == 3
    assert ("/messages" in first.assumed, "/messages" in last.assumed) == (False, True)
    assert [(problem.line, "never-written" in problem.cause) for problem in history.problems] == [(3, True)]


def test_a_parent_written_after_its_child_is_no_gap(tmp_path):
    script = Script()
    script.say("First.")
    script.reply("Yes.")
    script.say("Second.")
    script.reply("Again.")
    script.records[1:3] = script.records[2:0:-1]
    history = read(script.save(tmp_path))
    assert [message["role"] for message in history.thread().rebuild().body["messages"]] == [
        "user",
        "assistant",
        "user",
    ]
    assert not list(history.problems)


def test_a_reused_uuid_cannot_make_a_loop(tmp_path):
    script = Script()
    script.line("attachment", uuid="hook", attachment={"type": "hook_success"})
    script.say("Hello.")
    script.line("attachment", uuid="hook", attachment={"type": "hook_success"})
    script.reply("Hi.")
    assert script.open(tmp_path).rebuild().body["messages"][0]["content"][-1]["text"] == "Hello."


def test_history_written_twice_is_shown_and_counted_once(tmp_path):
    script = Script()
    script.say("One.")
    script.reply("First.")
    script.records += script.records
    script.say("Two.")
    script.reply("Second.")
    thread = script.open(tmp_path)
    assert told(thread) == ["One.", "First.", "Two.", "Second."]
    assert len(thread.requests()) == 2


def test_steering_is_shown_where_it_was_delivered_and_pending_input_is_not_lost(tmp_path):
    script = Script()
    script.say("Tally the bins.")
    script.reply(call("a"), stop="tool_use")
    script.note("queue-operation", operation="enqueue", content="In dozens.")
    script.result("a", "36")
    script.note("queue-operation", operation="remove")
    script.attach("queued_command", prompt=[{"type": "text", "text": "In dozens."}], commandMode="prompt")
    script.attach("queued_command", prompt="A task ended.", commandMode="task-notification")
    script.reply("Three dozen.")
    script.note("queue-operation", operation="enqueue", content="And the pears?")
    thread = script.open(tmp_path)
    assert told(thread, "user", "tool_result") == ["Tally the bins.", "36", "In dozens."]
    assert [(steer.text, steer.state, steer.request) for steer in thread.steers()] == [
        ("In dozens.", "committed", 2),
        ("And the pears?", "pending", None),
    ]


def test_tool_calls_show_their_state_child_files_and_plan(tmp_path):
    script = Script()
    script.say("Go.")
    todos = [{"content": "Prune", "status": "completed"}, {"content": "Water", "status": "pending"}]
    calls = call("a", "Agent"), call("b", "TodoWrite", todos=todos), call("c", "Read", file_path="/x")
    script.reply(*calls, stop="tool_use")
    script.result("a", "found", toolUseResult={"agentId": "helper"})
    script.result("b", "no", toolDenialKind="user-rejected")
    thread = script.open(tmp_path)
    tools = [entry for entry in thread.entries() if entry.call_id]
    assert [(entry.label, entry.status, entry.child, entry.files) for entry in tools] == [
        ("Agent", None, "helper", ()),
        ("TodoWrite", None, None, ()),
        ("Read", "open", None, ("/x",)),
        ("Agent", "completed", "helper", ()),
        ("TodoWrite", "cancelled", None, ()),
    ]
    assert told(thread, "plan") == ["[x] Prune\n[ ] Water"]


@pytest.mark.parametrize(
    ("content", "fields", "kind"),
    [
        ("<command-name>/cost</command-name>", {}, "user"),
        ("<local-command-stdout>3</local-command-stdout>", {}, "context"),
        ("A note.", {"isMeta": True}, "context"),
        ("Finished.", {"origin": {"kind": "task-notification"}}, "context"),
        ("[Request interrupted by user]", {}, "turn_end"),
    ],
)
def test_only_what_a_person_typed_is_user_input(tmp_path, content, fields, kind):
    script = Script()
    script.say(content, **fields)
    assert [entry.kind for entry in script.open(tmp_path).entries()] == [kind]


def test_an_error_that_claude_code_wrote_is_no_reply(tmp_path):
    script = Script(model="<synthetic>")
    script.say("Hello.")
    script.reply("The connection closed.", isApiErrorMessage=True)
    thread = script.open(tmp_path)
    assert told(thread, "error") == ["The connection closed."]
    assert not thread.requests()


def test_a_sub_agent_saved_among_its_parents_lines_has_its_own_context(tmp_path):
    script = Script(version="1.0.50")
    script.say("Delegate.")
    asked = script.reply(call("a", "Task"), stop="tool_use")
    script.say("Count trees.", parentUuid=None, isSidechain=True)
    script.reply("Nine.", isSidechain=True)
    script.result("a", "Nine.", parentUuid=asked)
    script.reply("There are nine.")
    thread = script.open(tmp_path)
    assert [len(thread.rebuild(index).body["messages"]) for index in (1, 2, 3)] == [1, 1, 3]
    assert [entry.text for entry in thread.entries() if entry.label == "sub-agent"] == [
        "Count trees.",
        "Nine.",
    ]
    assert not any(entry.rolled_back for entry in thread.entries())


def test_unknown_records_are_counted_and_keep_the_chain_whole(tmp_path):
    script = Script()
    script.say("Hello.")
    script.line("novelty")
    script.reply("Hi.")
    history = read(script.save(tmp_path))
    assert told(history.thread()) == ["Hello.", "Hi."]
    assert [problem.cause for problem in history.problems] == ["skipped records of unknown type: novelty (1)"]


def test_opening_does_not_read_to_the_end(tmp_path):
    script = Script()
    for number in range(200):
        script.say(f"Question {number}")
        script.reply("Answer")
    path = script.save(tmp_path)
    path.write_text(script.text() + "{damaged\n")
    history = read(path)
    assert [entry.text for entry in history.thread().opening(2)] == ["Question 0", "Answer"]
    assert not list(history.problems)
    history.thread().requests()
    assert [problem.line for problem in history.problems] == [401]
