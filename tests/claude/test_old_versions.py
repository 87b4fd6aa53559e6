"""Versions that save a reminder's data, but neither its wording nor a request log."""

import copy
import json

import pytest

import promptkit as pk
from tests.claude.script import Script, call, text, user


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
