import pytest

from tests.claude.script import (
    OPENING,
    SHAPE,
    Script,
    assistant,
    call,
    current,
    reminder,
    result,
    system,
    text,
    thinking,
    user,
)

OPUS = "claude-opus-5-6"


def last_messages(script, folder):
    script.reply("Done.")
    return script.open(folder).rebuild().body["messages"]


def test_parallel_results_off_the_path_are_sent_in_file_order(tmp_path):
    script = current()
    script.say("Look.")
    first = script.reply(call("a"), id="one", stop="tool_use")
    second = script.reply(call("b"), id="one", stop="tool_use")
    script.result("b", "B", parentUuid=second)
    script.attach("hook_additional_context", "Checked.")
    script.result("a", "A", parentUuid=first)
    assert last_messages(script, tmp_path)[1:] == [
        assistant(call("a"), call("b")),
        user(result("b", f"B\n\n{reminder('Checked.')}"), result("a", "A")),
    ]


def test_reminders_rise_above_the_prompt_and_joined_text_gains_a_line_feed(tmp_path):
    script = current()
    script.say("First.")
    script.say("Second.")
    script.attach("date", "It is March.")
    script.attach("command_permissions")
    assert last_messages(script, tmp_path) == [
        user(reminder("On main."), reminder("It is March.") + "\n", "First.\n", "Second.")
    ]


def test_system_turns_carry_reminders_and_each_change_of_effort(tmp_path):
    script = current(model=OPUS)
    script.say("One.")
    script.attach("date", "It is March.")
    script.attach("model", "You are small.")
    script.reply("First.", perTurnEffort="low")
    script.say("Two.")
    script.reply("Second.", perTurnEffort="high")
    assert script.open(tmp_path).rebuild().body["messages"] == [
        user(OPENING, "One."),
        system("It is March.\n\nYou are small.", output_config={"effort": "low"}),
        assistant("First."),
        user("Two."),
        system(output_config={"effort": "high"}),
    ]


def test_thinking_is_dropped_when_it_stands_alone_or_is_another_models(tmp_path):
    script = current(model=OPUS)
    script.say("One.")
    script.reply(thinking("Hm."))
    script.say("Two.")
    script.reply(thinking("Well."), "Second.")
    script.model = "claude-sonnet-4-6"
    script.say("Three.")
    assert last_messages(script, tmp_path) == [
        user(OPENING, "One.\n", "Two."),
        assistant("Second."),
        user("Three."),
    ]


@pytest.mark.parametrize("hangs_off_kept_line", [False, True])
def test_kept_lines_follow_the_summary(tmp_path, hangs_off_kept_line):
    script = current()
    script.say("One.")
    kept = script.reply("First.")
    summary = script.compact("One is done.", keep=[kept])
    script.say("Two.", parentUuid=kept if hangs_off_kept_line else summary)
    assert last_messages(script, tmp_path) == [
        user("Earlier work.\nSummary:\nOne is done."),
        assistant("First."),
        user("Two."),
    ]


def test_a_compaction_without_a_record_is_a_request_of_unknown_prompt_and_usage(tmp_path):
    script = current()
    script.say("One.")
    script.reply("First.")
    script.compact("One is done.")
    script.say("Two.")
    script.reply("Second.")
    thread = script.open(tmp_path)
    assert [(info.purpose, info.usage is None, info.after) for info in thread.requests()] == [
        ("turn", False, ()),
        ("compaction", True, ()),
        ("turn", False, ("compaction",)),
    ]
    assert "/messages/2/content" in thread.rebuild(2).unknown
    (checkpoint,) = thread.checkpoints()
    assert (checkpoint.request, checkpoint.next_request, checkpoint.summary) == (2, 3, "One is done.")
    assert thread.context_around(checkpoint) == (
        [user(OPENING, "One."), assistant("First.")],
        [user("Earlier work.\nSummary:\nOne is done.")],
    )


@pytest.mark.parametrize(("beta", "unknown"), [("one", ()), ("server-side-fallback-1", ("/fallbacks",))])
def test_a_recorded_compaction_call_is_found_beside_the_transcript(tmp_path, beta, unknown):
    script = current()
    script.say("One.")
    script.log(user(OPENING, "One."))
    last = script.reply("First.")
    calls = Script(start=script.clock, agentId="model-calls", isSidechain=True)
    sent = {"model": script.model, "max_tokens": 50, "betas": [beta], "from": {"runs": [{"last": last}]}}
    calls.attach("model_call", source="compact", sent=sent)
    calls.say("Sum it up.", isMeta=True)
    calls.attach("model_call", source="compact", came={"usage": {"output_tokens": 33}})
    calls.save(tmp_path, "main/subagents/model-calls/calls.jsonl.record")
    script.clock = calls.clock
    script.compact("One is done.")
    thread = script.open(tmp_path)
    rebuilt = thread.rebuild(2)
    assert (thread.requests()[1].usage.output, rebuilt.unknown) == (33, unknown)
    assert rebuilt.body["messages"][1:] == [assistant("First."), user("Sum it up.")]
    assert (rebuilt.body["max_tokens"], rebuilt.body["system"]) == (50, SHAPE["system"])


def test_a_failed_attempt_is_a_request_without_a_response(tmp_path):
    script = current()
    script.say("One.")
    script.log(user(OPENING, "One."))
    script.line("system", subtype="api_error", error={"message": "Overloaded"})
    script.log(user(OPENING, "One."))
    script.reply("First.", id="answer")
    thread = script.open(tmp_path)
    assert [request.response_id for request in thread.requests()] == [None, "answer"]
    assert thread.rebuild(1).body == thread.rebuild(2).body


def test_an_older_version_names_just_what_it_did_not_save(tmp_path):
    script = Script(version="2.1.112")
    script.say("One.")
    script.attach("skill_listing", content="- prune")
    script.reply(call("a"), stop="tool_use")
    script.result("a", "ok")
    script.reply("Done.")
    rebuilt = script.open(tmp_path).rebuild()
    assert rebuilt.body["messages"] == [
        user(text(None), text(None), "One."),
        assistant(call("a")),
        user(result("a", "ok")),
    ]
    assert {"/system", "/tools", "/max_tokens"} < set(rebuilt.unknown)
    assert [pointer for pointer in rebuilt.unknown + rebuilt.assumed if pointer.startswith("/messages")] == [
        "/messages/0/content/0/text",
        "/messages/0/content/1/text",
    ]


def test_a_version_that_saves_no_reminders_vouches_only_for_replies(tmp_path):
    script = Script(version="1.0.128")
    script.say("One.")
    script.reply("First.")
    script.say("Two.")
    script.reply("Second.")
    assumed = script.open(tmp_path).rebuild().assumed
    assert assumed == ("/stream", "/messages/0/content", "/messages/2/content")


def test_a_call_without_a_result_puts_the_list_in_doubt(tmp_path):
    script = current()
    script.say("One.")
    script.reply(call("a"), stop="tool_use")
    script.say("Two.")
    script.reply("Second.")
    assert "/messages" in script.open(tmp_path).rebuild().assumed


def test_without_a_log_the_prefix_comes_from_the_snapshot_after_the_reply(tmp_path):
    script = current(version="2.1.275")
    script.say("One.")
    script.attach("prompt_snapshot", systemPrompt=["Be", "brief."])
    script.reply("First.")
    tool = SHAPE["tools"][0]
    script.attach("prompt_snapshot", systemPrompt=["Be", "brief."], cliPrefix="Hi.", tools=[{"schema": tool}])
    body = script.open(tmp_path).rebuild().body
    assert (body["system"], body["tools"]) == ([text("Hi."), text("Be\n\nbrief.")], [tool])


def test_blank_text_is_not_sent_and_a_gateways_model_name_changes_nothing(tmp_path):
    script = current(model="gateway/sonnet")
    script.say("One.")
    script.reply("\n\n", thinking("Hm."), "First.", requestedModel="claude-sonnet-4-6")
    script.say("Two.")
    script.model = "claude-sonnet-4-6"
    assert last_messages(script, tmp_path)[1] == assistant(thinking("Hm."), "First.")


@pytest.mark.parametrize(
    ("version", "model", "marked", "is_beside"),
    [
        ("2.1.280", OPUS, False, False),
        ("2.1.290", OPUS, True, True),
        ("2.1.300", OPUS, False, True),
        ("2.1.358", "claude-sonnet-4-6", False, False),
        ("2.1.358", "claude-sonnet-4-6", True, True),
    ],
)
def test_a_reminder_for_the_users_turn_goes_in_or_beside_a_result(
    tmp_path, version, model, marked, is_beside
):
    script = current(version=version, model=model)
    script.say("One.")
    script.reply(call("a"), stop="tool_use")
    script.result("a", "ok")
    script.attach("remote_session_change", "Sign commits.", role="user")
    script.records[-1]["renderedBesideToolResult"] = marked
    script.reply("Done.")
    sent = reminder("Sign commits.")
    expected = user(result("a", "ok"), sent) if is_beside else user(result("a", f"ok\n\n{sent}"))
    assert script.open(tmp_path).rebuild().body["messages"][-1] == expected


def test_a_failed_attempt_that_no_log_holds_has_the_effort_of_its_retry(tmp_path):
    script = current(version="2.1.280", model=OPUS)
    script.say("One.")
    script.line("system", subtype="api_error", error={"message": "Overloaded"})
    script.reply("First.", perTurnEffort="low")
    assert script.open(tmp_path).rebuild(1).body["messages"][-1] == system(output_config={"effort": "low"})


@pytest.mark.parametrize(
    ("version", "saved", "sent", "is_assumed"),
    [
        ("2.1.280", {"plan": "Prune.", "planFilePath": "/p.md"}, {}, False),
        ("2.1.280", {"plan": "Prune."}, {"plan": "Prune."}, True),
        (
            "2.1.358",
            {"plan": "Prune.", "planFilePath": "/p.md"},
            {"plan": "Prune.", "planFilePath": "/p.md"},
            False,
        ),
    ],
)
def test_older_versions_send_a_plans_call_without_the_plan(tmp_path, version, saved, sent, is_assumed):
    script = current(version=version)
    script.say("One.")
    script.reply(call("a", "ExitPlanMode", **saved), stop="tool_use")
    script.result("a", "ok")
    script.reply("Done.")
    rebuilt = script.open(tmp_path).rebuild()
    assert rebuilt.body["messages"][1] == assistant(call("a", "ExitPlanMode", **sent))
    assert ("/messages/1/content/0/input" in rebuilt.assumed) == is_assumed


def test_between_two_replies_an_older_version_may_have_sent_nothing(tmp_path):
    script = Script(version="2.1.112")
    script.say("One.")
    script.reply("Half", stop="max_tokens")
    script.reply("the rest.")
    script.say("Two.")
    script.reply("Done.")
    assert {"/messages", "/messages/2"} <= set(script.open(tmp_path).rebuild().assumed)
