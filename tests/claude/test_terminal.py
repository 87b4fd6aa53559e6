"""What happens when Claude Code is used in a terminal, signed in, with hooks and slash commands."""

import pytest

from tests.claude.script import (
    OPENING,
    Script,
    assistant,
    call,
    current,
    reminder,
    result,
    text,
    thinking,
    user,
)

IMAGE = {"type": "image", "source": {"type": "base64", "data": "AAAA", "media_type": "image/png"}}


@pytest.mark.parametrize("beta", ["thinking-binding-controls-2026-08-01", "other"])
def test_a_beta_flag_says_whether_thinking_outlives_a_switch_of_model(tmp_path, beta):
    script = current()
    script.say("One.")
    script.reply(thinking("Hm."), "First.")
    script.model = "claude-haiku-4-5"
    script.say("Two.")
    first = assistant("First.") if beta == "other" else assistant(thinking("Hm."), "First.")
    script.log(user(OPENING, "One."), first, user("Two."), betas=[beta])
    script.reply("Second.")
    rebuilt = script.open(tmp_path).rebuild()
    assert (rebuilt.body["messages"][1], rebuilt.assumed) == (first, ("/stream",))


def test_diagnostics_name_the_last_reply_in_context_and_stay_out_of_the_digest(tmp_path):
    script = current()
    root = script.say("One.")
    for id in ("rewound", "kept"):
        script.leaf = root
        script.log(user(OPENING, "One."), betas=["cache-diagnosis-2026-04-07"])
        script.reply("First.", id=id, requestId=id)
    script.say("Two.")
    script.log(user(OPENING, "One."), assistant("First."), user("Two."), betas=["cache-diagnosis-2026-04-07"])
    script.reply("Second.")
    script.say("Three.")
    script.log()
    thread = script.open(tmp_path)
    assert [thread.rebuild(number).body.get("diagnostics") for number in (1, 2, 3, 4)] == [
        {"previous_message_id": None},
        {"previous_message_id": None},
        {"previous_message_id": "kept"},
        None,
    ]
    assert thread.check_digest(3).rebuilt == thread.check_digest(3).logged


def test_a_line_for_display_only_is_shown_and_not_sent(tmp_path):
    script = current()
    script.line("system", subtype="local_command", content="A coloured chart.", isDisplayOnly=True)
    script.say("One.")
    script.reply("Done.")
    thread = script.open(tmp_path)
    assert thread.rebuild().body["messages"] == [user(OPENING, "One.")]
    assert [entry.text for entry in thread.entries() if entry.kind == "notice"] == ["A coloured chart."]


@pytest.mark.parametrize("version", ["2.1.217", "2.1.358"])
def test_summarize_from_here_sends_the_whole_conversation_and_keeps_its_start(tmp_path, version):
    script = Script(version=version)
    kept = [script.say("One."), script.reply("First.")]
    script.say("Two.")
    script.reply("Second.")
    script.leaf, anchor = None, f"main-{len(script.records) + 1}"
    listed = {"anchorUuid": anchor, "uuids": kept}
    metadata = {"preservedMessages": listed, "preservedSegment": {"tailUuid": kept[-1]}}
    script.line("system", subtype="compact_boundary", logicalParentUuid=kept[-1], compactMetadata=metadata)
    script.say("Summary:\nTwo is done.", isCompactSummary=True, summarizeMetadata={"direction": "from"})
    script.say("Three.")
    script.reply("Third.")
    thread = script.open(tmp_path)
    asked, after = (thread.rebuild(number).body["messages"] for number in (3, 4))
    assert asked[1:4] == [assistant("First."), user("Two."), assistant("Second.")]
    assert after[1:] == [assistant("First."), user("Summary:\nTwo is done.\n", "Three.")]
    assert not any(entry.rolled_back for entry in thread.entries())


def test_what_a_hook_adds_before_a_tool_hangs_off_the_call_and_follows_the_result(tmp_path):
    script = current()
    script.say("One.")
    called = script.reply(call("a"), stop="tool_use")
    script.attach("hook_success", toolUseID="a")
    script.attach("hook_additional_context", "Careful.", toolUseID="a")
    script.result("a", "ok", parentUuid=called)
    script.reply("Done.")
    last = script.open(tmp_path).rebuild().body["messages"][-1]
    assert last == user(result("a", "ok"), reminder("Careful."))


def old_turn(*, side):
    """A turn in which `side` adds lines between a call and its result, then a second turn."""
    script = Script(version="2.1.217", model="claude-opus-4-8")
    script.say("One.")
    called = script.reply(call("a"), stop="tool_use")
    side(script)
    script.result("a", "ok", parentUuid=called)
    script.reply("First.")
    script.say("Two.")
    script.reply("Second.")
    return script


def test_an_older_hooks_text_is_the_users_until_the_next_prompt_and_may_be_lost_on_resume(tmp_path):
    def hook(script):
        script.attach("hook_additional_context", content=["Careful."], toolUseID="a")

    thread = old_turn(side=hook).open(tmp_path)
    during, later = thread.rebuild(2), thread.rebuild(3)
    assert (list(during.excerpts), during.assumed) == (["/messages/2/content/1/text"], ("/stream",))
    assert (list(later.excerpts), later.body["messages"][3]["role"]) == (["/messages/3/content"], "system")
    assert "/messages/3" in later.assumed


def test_a_command_run_during_a_tool_is_sent_only_from_the_next_prompt_on(tmp_path):
    def command(script):
        script.line("system", subtype="local_command", content="/rename")
        script.say("Renamed.", isMeta=True)

    thread = old_turn(side=command).open(tmp_path)
    assert thread.rebuild(2).body["messages"][2] == user(result("a", "ok"))
    assert thread.rebuild(3).body["messages"][2] == user(result("a", "ok"), "/rename\n", "Renamed.")


@pytest.mark.parametrize("version", ["2.1.217", "2.1.280"])
def test_an_image_by_mention_is_sent_though_no_wording_is_saved_for_it(tmp_path, version):
    script = (Script if version == "2.1.217" else current)(version=version)
    script.say("One.")
    script.reply("First.")
    script.say("See @a.png")
    file = {"base64": "AAAA", "type": "image/png"}
    script.attach("file", filename="/orchard/a.png", content={"type": "image", "file": file})
    script.reply("Second.")
    assert "[image /orchard/a.png]" in [entry.text for entry in script.open(tmp_path).entries()]
    assert script.open(tmp_path).rebuild().body["messages"][2:] == [
        {"role": "user", "content": None},
        user(IMAGE, "See @a.png"),
    ]


def test_a_result_saved_before_its_call_still_answers_it(tmp_path):
    script = current()
    script.say("One.")
    script.reply(call("a"), stop="tool_use")
    script.result("a", "ok")
    script.records.insert(0, script.records.pop())
    script.reply("Done.")
    rebuilt = script.open(tmp_path).rebuild()
    assert rebuilt.body["messages"] == [user(OPENING, "One."), assistant(call("a")), user(result("a", "ok"))]
    assert rebuilt.assumed == ("/stream",)


def test_the_first_reply_after_a_compaction_may_be_saved_early_with_its_old_parent(tmp_path):
    script = current()
    script.say("One.")
    before = script.reply("First.")
    script.compact("One is done.")
    script.attach("date", "It is March.")
    script.reply("Second.", parentUuid=before)
    script.records.insert(-2, script.records.pop())
    assert script.open(tmp_path).rebuild().body["messages"] == [
        user(reminder("It is March.") + "\n", text("Earlier work.\nSummary:\nOne is done."))
    ]


def test_a_compaction_after_a_switch_of_model_is_assumed_to_use_the_new_one(tmp_path):
    script = Script(version="2.1.217")
    script.say("One.")
    script.reply("First.")
    script.say("<command-name>/model</command-name>")
    script.model = "claude-haiku-4-5"
    script.compact("One is done.")
    script.reply("Second.")
    rebuilt = script.open(tmp_path).rebuild(2)
    assert (rebuilt.body["model"], "/model" in rebuilt.assumed) == ("claude-haiku-4-5", True)


def test_a_note_saved_beside_a_running_tool_waits_for_the_next_prompt_too(tmp_path):
    thread = old_turn(side=lambda script: script.say("Renamed.", isMeta=True)).open(tmp_path)
    assert thread.rebuild(2).body["messages"][2] == user(result("a", "ok"))
    assert thread.rebuild(3).body["messages"][2] == user(result("a", "ok"), "Renamed.")


def test_a_stop_hooks_context_follows_a_reply_as_a_users_message(tmp_path):
    script = Script(version="2.1.217", model="claude-opus-4-8")
    script.say("One.")
    script.reply("First.")
    script.attach("hook_additional_context", content=["Go on."], hookEvent="Stop")
    script.reply("Second.")
    rebuilt = script.open(tmp_path).rebuild()
    assert rebuilt.body["messages"][2:] == [{"role": "user", "content": None}]
    assert rebuilt.excerpts == {"/messages/2/content": (None, "Go on.", None)}


def test_a_snapshots_cache_boundary_divides_the_system_prompt(tmp_path):
    script = current(version="2.1.283")
    script.say("One.")
    sections = ["Be", "brief.", "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__", "In March."]
    script.attach("prompt_snapshot", systemPrompt=sections, cliPrefix="Hi.")
    script.reply("Done.")
    assert script.open(tmp_path).rebuild().body["system"] == [
        text("Hi."),
        text("Be\n\nbrief."),
        text("In March."),
    ]


def test_a_model_without_per_turn_effort_is_not_told_that_of_an_earlier_one(tmp_path):
    script = current(version="2.1.283", model="claude-opus-5-5")
    script.say("One.")
    script.reply("First.", perTurnEffort="low")
    script.model = "claude-opus-4-8"
    script.say("Two.")
    script.reply("Second.")
    roles = [message["role"] for message in script.open(tmp_path).rebuild().body["messages"]]
    assert roles == ["user", "assistant", "user"]


@pytest.mark.parametrize("is_logged", [True, False])
def test_a_reply_that_only_thought_is_passed_over(tmp_path, is_logged):
    script = current()
    script.say("One.")
    script.reply(thinking("Hm."), requestId="one")
    script.say("Say something.", isMeta=True)
    if is_logged:
        script.log(user(OPENING, "One.\n", "Say something."), betas=["cache-diagnosis-2026-04-07"])
    script.reply("First.")
    rebuilt = script.open(tmp_path).rebuild()
    assert rebuilt.body["diagnostics"] == ({"previous_message_id": None} if is_logged else None)
    assert ("/messages/0" in rebuilt.assumed) != is_logged


def test_messages_typed_in_mid_turn_stay_the_users_where_they_are_marked_so(tmp_path):
    script = current(version="2.1.283", model="claude-opus-4-8")
    script.say("One.")
    script.reply(call("a"), stop="tool_use")
    script.result("a", "ok")
    for words in ("Also pears.", "And plums."):
        script.attach("queued_command", words, prompt=words, humanTurn=True)
    script.reply("Done.")
    last = script.open(tmp_path).rebuild().body["messages"][-1]
    assert last == user(result("a", "ok"), "Also pears.\n", "And plums.")
