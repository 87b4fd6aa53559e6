"""Versions that save a reminder's data, but neither its wording nor a request log."""

import copy
import json

import pytest

import promptkit as pk
from promptkit.explain.visits import visits
from promptkit.records.pointers import resolve
from tests.claude.script import Script, call, text, told, user


def old_script():
    return Script(version="2.1.112")


@pytest.mark.parametrize(
    ("kind", "data", "texts"),
    [
        ("hook_success", {"hookEvent": "SessionStart", "content": "Open."}, 1),
        ("hook_success", {"hookEvent": "UserPromptSubmit", "content": "Open."}, 1),
        ("hook_success", {"hookEvent": "Stop", "content": "Open."}, 0),
        ("directory", {"content": "a.py"}, 2),
        ("file", {"content": "A", "truncated": True}, 3),
        ("file", {"content": {"type": "pdf"}}, 2),
    ],
)
def test_an_attachment_is_sent_and_shown_as_its_data_says(tmp_path, kind, data, texts):
    script = old_script()
    script.attach("skill_listing", content="- prune")
    script.say("One.")
    script.attach(kind, **data)
    script.reply("Done.")
    thread = script.open(tmp_path)
    assert thread.rebuild().body["messages"] == [user(*[text(None)] * (2 + texts), "One.")]
    assert list(thread.entries())[2].kind == ("context" if texts else "notice")


@pytest.mark.parametrize(
    ("output", "is_new_turn", "later_input", "is_cleared"),
    [(7, False, 30_000, True), (7, False, 55_000, False), (25_000, True, 30_000, False)],
)
def test_a_fall_in_the_input_shows_that_results_were_cleared(
    tmp_path, output, is_new_turn, later_input, is_cleared
):
    script = Script(version="2.1.217")
    script.say("One?")
    for id, sent in (("a", 100), ("b", 60_000)):
        script.reply(call(id), stop="tool_use", sent=sent, output=output)
        script.result(id, "Much output.")
    if is_new_turn:
        script.say("Two?")
    script.reply("Done.", sent=later_input)
    thread = script.open(tmp_path)
    assert "/messages/2/content" not in thread.rebuild(2).assumed
    assert ("/messages/2/content" in thread.rebuild(3).assumed) == is_cleared


def test_a_result_that_a_line_names_as_cleared_is_unknown_from_there_on(tmp_path):
    script = old_script()
    script.say("One?")
    for id in "ab":
        script.reply(call(id), stop="tool_use")
        script.result(id, f"Output {id}.")
    script.line("system", subtype="microcompact_boundary", microcompactMetadata={"compactedToolIds": ["a"]})
    script.reply("Done.")
    thread = script.open(tmp_path)
    earlier, later = thread.rebuild(2), thread.rebuild(3)
    assert earlier.body["messages"][2]["content"][0]["content"] == "Output a."
    assert "/messages/2/content/0/content" in later.unknown and "Output a." not in json.dumps(later.body)
    assert later.body["messages"][4]["content"][0]["content"] == "Output b."
    assert not [pointer for pointer in later.assumed if pointer.startswith("/messages")]


def test_a_message_to_another_agent_is_sent_without_the_fields_added_for_hooks(tmp_path):
    script, given = old_script(), {"to": "a1", "message": "Go on."}
    script.say("One?")
    script.reply(call("a", "SendMessage", **given, recipient="a1", content="Go on."), stop="tool_use")
    script.result("a", "Sent.")
    script.reply("Done.")
    rebuilt = script.open(tmp_path).rebuild()
    assert rebuilt.body["messages"][1]["content"][0]["input"] == given
    assert "/messages/1/content/0/input" in rebuilt.assumed


def test_an_unfamiliar_attachment_that_opens_a_turn_may_have_been_several_messages(tmp_path):
    script = old_script()
    script.say("One?")
    script.reply("Done.")
    script.say("Two?")
    script.attach("novelty", content="New.")
    script.reply("Done.")
    assert {"/messages", "/messages/2"} <= set(script.open(tmp_path).rebuild().assumed)


def test_a_preview_that_was_sent_for_a_result_replaces_it(tmp_path):
    script = Script(version="2.1.217")
    script.say("One?")
    script.reply(call("a"), stop="tool_use")
    script.result("a", "Much output.")
    replaced = {"kind": "tool-result", "toolUseId": "a", "replacement": "A preview."}
    script.note("content-replacement", replacements=[replaced])
    script.reply("Done.")
    thread = script.open(tmp_path)
    assert thread.rebuild().body["messages"][2]["content"][0]["content"] == "A preview."
    assert [span.origin.label for span in pk.blame(thread).find("A preview.")] == ["result of Bash"]
    assert told(thread, "tool_result") == ["Much output."]


def test_cleared_results_put_only_their_own_messages_in_doubt(tmp_path):
    script = old_script()
    script.say("One.")
    script.reply(call("a"), stop="tool_use")
    script.result("a", "old")
    script.line("system", subtype="microcompact_boundary")
    script.reply(call("b"), stop="tool_use")
    script.result("b", "new")
    script.reply("Done.")
    assert script.open(tmp_path).rebuild().assumed == ("/stream", "/messages/2/content")


@pytest.mark.parametrize(("first_reply", "verdict"), [("First.", "partial"), ("Changed.", "differs")])
def test_a_doubt_about_one_message_excuses_no_change_far_from_it(tmp_path, first_reply, verdict):
    script = old_script()
    script.say("One.")
    script.reply("First.")
    script.say("Two.")
    script.reply(call("a"), stop="tool_use")
    script.say("Three.")
    script.reply("Last.", id="msg_last")
    body = copy.deepcopy(script.open(tmp_path / "home").rebuild().body)
    body["messages"][0]["content"][0]["text"] = "Today."
    body["messages"][1]["content"] = [text(first_reply)]
    body["messages"][2:] = [user("Two.\n", "Three.")]  # the unanswered call was dropped
    sent = {"method": "POST", "url": "http://model.test/v1/messages", "postData": {"text": json.dumps(body)}}
    came = {"status": 200, "content": {"text": json.dumps({"type": "message", "id": "msg_last"})}}
    capture = tmp_path / "wire.har"
    capture.write_text(json.dumps({"log": {"entries": [{"request": sent, "response": came}]}}))
    report = pk.replay(capture, history=tmp_path / "home")
    assert [request.verdict for request in report.requests if request.index == 3] == [verdict]


FILE = {"type": "text", "file": {"content": "Plums\nPears", "startLine": 3}}
SAVED = [
    ("skill_listing", {"content": "- prune: Trim the trees"}, "- prune: Trim the trees"),
    ("queued_command", {"prompt": "Skip the quinces."}, "Skip the quinces."),
    ("queued_command", {"prompt": [text("Skip the quinces.")]}, "Skip the quinces."),
    ("nested_memory", {"content": {"path": "/a/CLAUDE.md", "content": "Use digits.\n"}}, "Use digits."),
    ("hook_additional_context", {"content": ["Careful.", "Slowly."]}, "Careful.\nSlowly."),
    ("hook_blocking_error", {"blockingError": {"blockingError": "Lint failed."}}, "Lint failed."),
    ("mcp_instructions_delta", {"addedBlocks": ["## depot\nBe exact."]}, "Be exact."),
    ("mcp_resource", {"content": {"contents": [{"text": "Thirty aisles."}]}}, "Thirty aisles."),
    ("file", {"filename": "/a.txt", "content": FILE}, "3\tPlums\n4\tPears"),
    ("edited_text_file", {"filename": "/a.txt", "snippet": "1\tPlums"}, "1\tPlums"),
    ("diagnostics", {"files": [{"diagnostics": [{"message": "Undefined: pear"}]}]}, "Undefined: pear"),
    ("task_reminder", {"content": [{"subject": "Prune the plums"}]}, "Prune the plums"),
    ("from_the_future", {"content": "Some new text."}, "Some new text."),
]


@pytest.mark.parametrize("model", ["claude-sonnet-4-6", "claude-opus-4-8"])
@pytest.mark.parametrize(("kind", "data", "saved"), SAVED)
def test_saved_text_is_found_and_only_the_wording_around_it_is_unknown(tmp_path, model, kind, data, saved):
    script = Script(version="2.1.185", model=model)
    script.say("One.")
    script.reply(call("a"), stop="tool_use")
    script.result("a", "Seventeen ripe pears.\n")
    script.attach(kind, **data)
    script.reply("Done.")
    blamed = pk.blame(script.open(tmp_path))
    assert {span.origin.label for span in blamed.find("Seventeen ripe pears.")} == {"result of Bash"}
    found = blamed.find(saved)
    assert found
    assert all(span.origin.kind != "unknown" for span in found)
    rebuilt = blamed.rebuilt
    assert all(resolve(rebuilt.body, pointer) is None for pointer in rebuilt.excerpts)
    assert set(rebuilt.excerpts) <= set(rebuilt.unknown)
    assert (rebuilt.assumed == ("/stream",)) == (kind != "from_the_future")


@pytest.mark.parametrize(
    ("searches_tools", "assumed"), [(True, []), (False, ["/messages/1/content/0/caller"])]
)
def test_a_calls_caller_puts_nothing_else_in_doubt(tmp_path, searches_tools, assumed):
    script = old_script()
    script.say("One.")
    if searches_tools:
        script.attach("deferred_tools_delta", addedLines=["WebFetch"])
    script.reply(call("a") | {"caller": {"type": "direct"}}, stop="tool_use")
    script.result("a", "ok")
    script.reply("Done.")
    assert list(script.open(tmp_path).rebuild().assumed) == ["/stream", *assumed]


def test_hook_text_that_moves_within_a_run_of_cache_hits_is_followed(tmp_path):
    script = Script(version="2.1.217", model="claude-opus-4-8")
    script.say("One.")
    for id in "ab":
        script.reply(call(id), stop="tool_use")
        script.result(id, "ok")
        script.attach("hook_additional_context", content=["Checked."], toolUseID=id)
    for prompt in ("Two.", "Three."):
        script.reply("Done.")
        script.say(prompt)
    script.reply("Done.")
    for number, record in enumerate(record for record in script.records if record["type"] == "assistant"):
        record["message"]["usage"] |= {
            "cache_read_input_tokens": 100 * number,
            "cache_creation_input_tokens": 100,
        }
    thread = script.open(tmp_path)
    seen = [visit.rebuilt.body["messages"][: visit.length] for visit in visits(thread, thread.requests())]
    assert seen == [thread.rebuild(index).body["messages"] for index in range(1, 6)]
    assert thread.extending() == {2, 3, 5}
