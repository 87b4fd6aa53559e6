import hashlib
import json

import pytest

import promptkit as pk
from promptkit.agents.claude.rebuild.request_log import logged_hash
from promptkit.reading import read
from tests.claude.script import OPENING, Script, assistant, call, current, reminder, result, sha, system, user

NOTICE = "<task-notification>Pruning ended.</task-notification>"


@pytest.fixture
def script():
    """Three logged requests. The log holds the first message in full, and a wrapper that no line does."""
    script = current()
    script.say("Count the pears. Then stop.")
    sent = [user(OPENING, "Count the pears. Then stop.")]
    script.log(*sent, stored=sent)
    script.reply(call("a", command="ls"), stop="tool_use")
    script.result("a", "12 pears")
    sent += [assistant(call("a", command="ls")), user(result("a", "12 pears"))]
    script.log(*sent, stored=sent[-1:])
    script.reply("A dozen.")
    script.say(NOTICE, origin={"kind": "task-notification"})
    sent += [assistant("A dozen."), user(reminder(f"Not from the user.\n\n{NOTICE}"))]
    script.log(*sent, stored=sent[-1:])
    script.reply("Noted.")
    return script


def verified(path):
    thread = read(path).thread()
    checks = [thread.check_digest(request.index) for request in thread.requests()]
    return [check.logged == check.rebuilt for check in checks]


def test_an_untouched_transcript_verifies_and_the_log_supplies_the_wrapper(tmp_path, script):
    assert verified(script.save(tmp_path)) == [True, True, True]
    assert "Not from the user." in script.open(tmp_path).rebuild().body["messages"][-1]["content"][0]["text"]


@pytest.mark.parametrize(
    ("saved", "edited", "expected"),
    [
        ("the pears", "the plums", [False, False, False]),
        (" Then stop.", "", [False, False, False]),
        ("On main.", "On mai", [False, False, False]),
        ("Be brief.", "Be long.", [False, False, False]),
        ('"ls"', '"rm"', [True, False, False]),
        ("12 pears", "12", [True, False, False]),
        ("A dozen.", "A gross.", [True, True, False]),
        ("Pruning ended", "Pruning began", [True, True, False]),
    ],
)
def test_an_edited_line_fails_every_request_that_carried_it(tmp_path, script, saved, edited, expected):
    lines = script.text().split("\n")
    changed = [line if "api-request-blob" in line else line.replace(saved, edited) for line in lines]
    path = tmp_path / "edited.jsonl"
    path.write_text("\n".join(changed))
    assert verified(path) == expected


def test_a_deleted_line_is_not_restored_from_the_log(tmp_path, script):
    del script.records[1]
    assert verified(script.save(tmp_path)) == [False, False, False]


def test_an_edited_message_in_the_log_is_not_used(tmp_path, script):
    path = tmp_path / "edited.jsonl"
    path.write_text(script.text().replace("Not from the user", "From the user"))
    assert verified(path) == [True, True, False]


def test_a_result_that_claude_code_cleared_later_is_taken_from_the_log(tmp_path):
    script = current()
    script.say("Count.")
    script.reply(call("a"), stop="tool_use")
    script.result("a", "12 pears")
    start = user(OPENING, "Count."), assistant(call("a"))
    script.log(*start, user(result("a", "12 pears")))
    script.reply("A dozen.")
    script.say("Again.")
    cleared = user(result("a", "[cleared]"))
    script.log(*start, cleared, assistant("A dozen."), user("Again."), stored=[cleared])
    script.reply("Still a dozen.")
    assert script.open(tmp_path).rebuild().body["messages"][2] == cleared


def test_a_request_may_build_on_an_earlier_one_and_place_cache_markers(tmp_path, script):
    first, second, _ = (record for record in script.records if record["type"] == "api-request")
    marker = {"type": "ephemeral"}
    second.update(base=first["id"], keep=1, tail=second["tail"][1:])
    second["cacheControl"] = [{"path": ["messages", 2, "content", 0], "value": marker}]
    del second["requestDigest"]
    thread = script.open(tmp_path)
    marked = thread.rebuild(2)
    assert (marked.body["messages"][2]["content"][0]["cache_control"], marked.notes) == (marker, ())
    assert sha(thread.rebuild(3).body["messages"][2]) == second["tail"][-1]


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ({"a": 6e23, "b": "6e23]"}, '{"a":6e+23,"b":"6e23]"}'),
        ({"a": [1.5e-6, 1e-7, 1e-5]}, '{"a":[0.0000015,1e-7,0.00001]}'),
        ({"a": [{"\ue000": 1, "\U0001f600": 2}]}, '{"a":[{"\U0001f600":2,"\ue000":1}]}'),
    ],
)
def test_a_hash_is_of_json_as_javascript_writes_and_sorts_it(value, written):
    assert logged_hash(value) == hashlib.sha256(written.encode()).hexdigest()


def test_the_log_supplies_wording_that_an_older_version_did_not_save(tmp_path):
    script = Script(version="2.1.185", model="claude-opus-4-8")
    script.say("One.")
    script.attach("skill_listing", content="- prune")
    script.reply("First.")
    script.common["version"] = "2.1.358"
    script.attach("session_context", "On main.", role="user")
    script.say("Two.")
    skills = system("Skills:\n- prune")
    script.note("api-request-blob", hash=sha(skills), message=skills | {"content": "Skills:\n- prune"})
    script.log(user("One."), skills, assistant("First."), user(OPENING, "Two."))
    script.reply("Second.")
    rebuilt = script.open(tmp_path).rebuild()
    assert (rebuilt.body["messages"][1], rebuilt.unknown) == (skills, ())


@pytest.mark.parametrize(
    ("saved", "edited", "marked"),
    [
        ("12 pears", "12", "/messages/2"),
        ('"ls"', '"rm"', "/messages/1"),
        ("Be brief.", "Be long.", "/system"),
    ],
)
def test_what_a_logged_hash_shows_to_be_wrong_is_not_presented_as_known(
    tmp_path, script, saved, edited, marked
):
    assert script.open(tmp_path).rebuild(2).assumed == ("/stream",)
    path = tmp_path / "edited.jsonl"
    path.write_text(script.text().replace(saved, edited))
    assumed = read(path).thread().rebuild(2).assumed
    assert (marked in assumed, "/messages/0" in assumed) == (True, False)


def test_a_contradicted_message_is_in_doubt_yet_a_capture_still_shows_where_it_differs(tmp_path, script):
    rebuilt = script.open(tmp_path / "clean").rebuild(2)
    sent = {"method": "POST", "url": "http://model.test/v1/messages"}
    sent["postData"] = {"text": json.dumps(rebuilt.body)}
    came = {"status": 200, "content": {"text": json.dumps({"type": "message", "id": rebuilt.response_id})}}
    capture, edited = tmp_path / "wire.har", tmp_path / "edited.jsonl"
    capture.write_text(json.dumps({"log": {"entries": [{"request": sent, "response": came}]}}))
    edited.write_text(script.text().replace("12 pears", "12"))
    assert read(edited).thread().rebuild(2).alternatives == {"/messages/2": ()}
    report = pk.replay(capture, history=edited)
    assert [request.verdict for request in report.requests if request.index == 2] == ["differs"]


def test_a_message_that_only_a_lost_line_of_the_log_could_confirm_is_assumed(tmp_path, script):
    script.records.remove([record for record in script.records if record["type"] == "api-request"][-1])
    assumed = script.open(tmp_path).rebuild().assumed
    assert "/messages/4" in assumed
    assert "/messages/2" not in assumed
