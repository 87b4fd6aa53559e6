"""One change to a faithful run fails both replay and parity, unless a named rule covers exactly that change.

`RULES` and `MASKS` state the extent of each rule again, apart from the code that applies it.
"""

import json
import os
import re
from itertools import pairwise
from random import Random

import pytest

import promptkit as pk
from tests.agents import pi_sessions
from tests.claude import script as claude
from tests.compare.edits import HEADER, MISSING, edits_of
from tests.support.invented import socket, tool, write_har
from tests.support.rollouts import LABELS, Rollout, message, uuid7
from tests.support.shared import SHARED, needs_shared

SAMPLE = int(os.environ.get("PROMPTKIT_EDITS", "60"))
BLOCK = r"(/system/\d+|/tools/\d+|/messages/\d+(/content/\d+)*)"
MARKERS = [
    {"type": "ephemeral"},
    {"type": "ephemeral", "ttl": "1h"},
    {"type": "ephemeral", "ttl": "1h", "scope": "global"},
]


def at(pattern, edit):
    return bool(re.fullmatch(pattern, edit.pointer))


def is_text(edit):
    return isinstance(edit.after, str) and bool(edit.after.strip())


def comes_or_goes(edit, fits):
    value = edit.after if edit.kind == "insertion" else edit.before
    return edit.kind in ("insertion", "deletion") and fits(value)


def is_header(text):
    return bool(re.fullmatch(r"x-anthropic-billing-header:( c\w+=[\w.-]*(;|$))+", text))


def inside(pattern, edit):
    """Whether one character changed, within the group of a pattern."""
    if edit.kind != "edit" or not isinstance(edit.before, str):
        return False
    spans = [found.span(1) for found in re.finditer(pattern, edit.before)]
    return len(edit.after) == len(edit.before) and any(a <= edit.offset < b for a, b in spans)


RULES = {
    "client-metadata": lambda edit, api: (
        at(r"/client_metadata(/[^/]+)?", edit) and (edit.after is MISSING or isinstance(edit.after, str))
        if api == "responses"
        else api == "messages"
        and (
            (at("/metadata/user_id", edit) and isinstance(edit.after, str))
            or (at("/metadata", edit) and comes_or_goes(edit, lambda value: list(value) == ["user_id"]))
        )
    ),
    "transport": lambda edit, api: (
        at("/stream", edit) and (edit.after is MISSING or edit.after in (True, False))
    ),
    "billing-block": lambda edit, api: (
        (
            at("/system/0/text", edit)
            and is_header(edit.before)
            and is_header(edit.after if is_text(edit) else "")
        )
        or (at("/system/0", edit) and edit.kind == "deletion" and is_header(edit.before["text"]))
    ),
    "cache-markers": lambda edit, api: (
        (at(f"{BLOCK}?/cache_control", edit) and comes_or_goes(edit, lambda value: value in MARKERS))
        or (at(f"{BLOCK}/cache_control/(ttl|scope)", edit) and edit.kind == "deletion")
    ),
}
"""These hold in both checks."""

MASKS = {
    "item-ids": lambda edit, api: (
        at(r"/input/\d+/id", edit) and (edit.after is MISSING or isinstance(edit.after, str))
    ),
    "item-labels": lambda edit, api: at(rf"/input/\d+/{LABELS}(/.*)?", edit),
    "encrypted-content": lambda edit, api: (
        at(r"/input/\d+/encrypted_content|/messages/\d+/content/\d+/signature", edit)
        and edit.before is not MISSING
        and is_text(edit)
    ),
    "response-ids": lambda edit, api: (
        at("/diagnostics/previous_message_id", edit) and edit.before and is_text(edit)
    ),
    "server-outputs": lambda edit, api: (
        at(r"/input/\d+(/content/\d+)?/\w+", edit)
        and comes_or_goes(edit, lambda value: value in (None, []) or at(r"/input/\d+/status", edit))
    ),
    "wall-time": lambda edit, api: (
        at(r"/input/\d+/output(/\d+/text)?", edit)
        and inside(r'(?:Wall time:? |"wall_time_seconds":)([\d.]+)', edit)
    ),
    "process-ids": lambda edit, api: (
        at(r"/input/\d+/output(/\d+/text)?", edit) and inside(r'(?:Chunk ID: |"chunk_id":")(\w+)', edit)
    ),
}
"""These hold only in parity. A cache key, call id, date or folder never changes in one request alone."""


def entry(body, api, response_id):
    path = {"responses": "responses", "messages": "messages", "chat": "chat/completions"}[api]
    reply = {"id": response_id, "status": "completed", "output": [], "content": [], "choices": []}
    return {
        "request": {
            "method": "POST",
            "url": f"http://127.0.0.1/v1/{path}",
            "postData": {"text": json.dumps(body)},
        },
        "response": {"status": 200, "content": {"text": json.dumps(reply)}},
    }


def sent(home, dress=lambda body: body):
    """The HAR entries of a faithful run: each request as it is rebuilt, with what history never saves."""
    thread = pk.read(home).thread()
    requests = [thread.rebuild(request.index) for request in thread.requests()]
    return [entry(dress(each.body), each.api, each.response_id) for each in requests]


def codex(home):
    facts = "<cwd>/srv/orchard</cwd>\n<current_date>2026-01-01</current_date>"
    context = f"<environment_context>\n{facts}\n</environment_context>"
    rollout = Rollout(version="0.169.0", model="gpt-6-luna")
    rollout.item({"type": "additional_tools", "role": "developer", "tools": [tool("run"), tool("plan")]})
    rollout.start().item(message("user", context, "environments.environment_context"))
    rollout.user(f'In /srv/orchard, set {{"duration_seconds": 5}} for {uuid7(7)}. Wall time: 3 seconds')
    for number in (1, 2):
        rollout.item({"type": "reasoning", "summary": [], "encrypted_content": f"c2VhbGVk{number}"})
        header = f"Chunk ID: a{number}f\nWall time: 0.{number} seconds\nProcess exited with code 0\nOutput:\n"
        rollout.call(f"call_{number}", header + "Wall time of the harvest: 5 hours")
    rollout.reply("Picked 12 rows.").end().save(home)
    return sent(home, lambda body: body | {"client_metadata": {"turn": "1"}})


def claude_code(home):
    script, said = claude.current(), [claude.user(claude.OPENING, "Pick row 1.")]
    script.say("Pick row 1.")
    for number in (1, 2):
        blocks = claude.thinking(f"Row {number}."), claude.call(f"toolu_{number}", command="pick")
        script.log(*said)
        script.reply(*blocks, stop="tool_use")
        script.result(f"toolu_{number}", "12 apples")
        said += [claude.assistant(*blocks), claude.user(claude.result(f"toolu_{number}", "12 apples"))]
    script.log(*said)
    script.reply("Done.")
    script.save(home)

    def dress(body):
        system = [claude.text(HEADER), body["system"][0] | {"cache_control": MARKERS[1]}]
        return body | {"system": system, "metadata": {"user_id": "someone"}}

    return sent(home, dress)


def pi(by):
    def record(home):
        session = pi_sessions.PiSession()
        session.system()
        session.user("Count the teapots.")
        for id in ("call_1", "call_2"):
            session.reply(pi_sessions.call(id), by=by, stopReason="toolUse")
            session.result(pi_sessions.text("12 teapots"), id=id)
        session.reply("Twelve.", by=by)
        session.write(home)
        return sent(home)

    return record


def runtime(framing, declared, **parameters):
    def record(home):
        home.mkdir()
        items = []
        with pk.Recorder(home / "run.jsonl") as recorder:
            for number in (1, 2, 3):
                items.append({"role": "user", "content": f"Pick row {number}."})
                request = pk.Request(
                    model="m",
                    instructions="Be brief.",
                    input=items,
                    tools=[declared],
                    parameters=parameters,
                    framing=framing,
                )
                recorder.record(request, sent=pk.frame(request).body, received={"id": f"r{number}"})
                items.append({"role": "assistant", "content": f"Picked row {number}."})
        return sent(home)

    return record


SCHEMA = {"type": "object", "properties": {"row": {"type": "integer"}}, "required": ["row"]}
RUNS = {
    "codex": codex,
    "claude": claude_code,
    "pi-messages": pi(pi_sessions.CLAUDE),
    "pi-responses": pi(pi_sessions.GPT),
    "responses": runtime("responses/1", tool("pick") | {"parameters": SCHEMA}, prompt_cache_key="one"),
    "messages": runtime("messages/1", {"name": "pick", "input_schema": SCHEMA}, max_tokens=9),
    "chat": runtime("chat/1", {"type": "function", "function": {"name": "pick", "parameters": SCHEMA}}),
}


def check_edits(folder, entries, history, count, seed):
    native = write_har(folder / "native.har", entries)
    report = pk.replay(native, history=history)
    assert report.matched
    assert pk.parity(native, native).matched
    random, cases = Random(seed), []
    for place, verdict in enumerate(report.requests):
        rebuilt = history.thread(verdict.thread).rebuild(verdict.index)
        cases += [(place, rebuilt, edit) for edit in edits_of(verdict.recorded(), random)]
    wrong = []
    for place, rebuilt, edit in random.sample(cases, min(count, len(cases))):
        request = entries[place]["request"]
        text = json.dumps(edit.applied_to(json.loads(request["postData"]["text"])))
        edited = entries[place] | {"request": request | {"postData": {"text": text}}}
        mine = write_har(folder / "mine.har", [*entries[:place], edited, *entries[place + 1 :]])
        is_ruled = any(covers(edit, rebuilt.api) for covers in RULES.values())
        replayed, gated = pk.replay(mine, history=history), pk.parity(mine, native)
        if replayed.matched != is_ruled:
            wrong.append(f"replay exits {replayed.exit_status} for request {place + 1}: {edit}")
        if gated.matched != is_ruled and not any(covers(edit, rebuilt.api) for covers in MASKS.values()):
            wrong.append(f"parity gives matched={gated.matched} for request {place + 1}: {edit}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("name", RUNS)
def test_one_change_to_a_body_fails_both_checks_or_falls_under_a_rule(tmp_path, name):
    entries = RUNS[name](tmp_path / "home")
    check_edits(tmp_path, entries, pk.read(tmp_path / "home"), SAMPLE, seed=name)


def test_so_does_one_change_to_a_frame_on_a_socket(tmp_path):
    bodies = [json.loads(each["request"]["postData"]["text"]) for each in codex(tmp_path / "home")]
    history, random = pk.read(tmp_path / "home"), Random("socket")
    ids = [request.response_id for request in history.thread().requests()]
    frames, outputs = bodies[:1], []
    for id, (before, after) in zip(ids, pairwise(bodies), strict=False):
        *output, result = after["input"][len(before["input"]) :]
        frames.append(after | {"previous_response_id": id, "input": [result]})
        outputs.append(output)

    def capture(name, sent):
        return write_har(tmp_path / name, [socket(*zip(sent, ids, [*outputs, []], strict=True))])

    native = capture("native.har", frames)
    assert pk.replay(native, history=history).matched
    cases = [(place, edit) for place, frame in enumerate(frames) for edit in edits_of(frame, random)]
    for place, edit in random.sample(cases, min(SAMPLE, len(cases))):
        mine = capture("mine.har", [*frames[:place], edit.applied_to(frames[place]), *frames[place + 1 :]])
        is_ruled = any(covers(edit, "responses") for covers in RULES.values())
        assert pk.replay(mine, history=history).matched == is_ruled, edit
        is_masked = any(covers(edit, "responses") for covers in MASKS.values())
        # A socket carries the context once, so one edit gives the whole run another date or workspace.
        is_masked = is_masked or inside(r"<(?:cwd>/|current_date>)([^<]+)", edit)
        assert pk.parity(mine, native).matched == is_ruled or is_masked, edit


@needs_shared
@pytest.mark.parametrize(
    "run", ["recordings/codex/0.177.3/tools", "recordings/claude/2.1.358/tools", "everyday/pi/1.11.0/tools"]
)
def test_so_does_one_change_to_a_real_agent_s_run(tmp_path, run):
    entries = json.loads((SHARED / run / "wire.har").read_text())["log"]["entries"]
    posted = [each for each in entries if each["request"]["method"] == "POST"]
    history = pk.read(SHARED / run / "home", pk.Sources(provider_name="OpenAI"))
    check_edits(tmp_path, posted, history, SAMPLE // 8, seed=run)


@pytest.mark.parametrize("name", RUNS)
def test_a_repeated_or_cut_request_and_a_cut_file_fail_both_checks(tmp_path, name):
    entries, random = RUNS[name](tmp_path / "home"), Random(name)
    native, history = write_har(tmp_path / "native.har", entries), pk.read(tmp_path / "home")
    whole = native.read_text()
    second = whole.index('{"request"', whole.index('"response"'))
    texts = [whole[: random.randrange(second, len(whole) - 4)] for _ in range(5)]
    for place, each in enumerate(entries):
        text = each["request"]["postData"]["text"]
        cut = each | {
            "request": each["request"] | {"postData": {"text": text[: random.randrange(len(text))]}}
        }
        for changed in ([*entries, each], [*entries[:place], cut, *entries[place + 1 :]]):
            texts.append(json.dumps({"log": {"entries": changed}}))
    for text in texts:
        (tmp_path / "mine.har").write_text(text)
        assert not pk.replay(tmp_path / "mine.har", history=history).matched
        assert not pk.parity(tmp_path / "mine.har", native).matched


@pytest.mark.parametrize("name", RUNS)
def test_a_dropped_or_swapped_request_fails_parity_and_replay_judges_those_that_are_there(tmp_path, name):
    first, second, third = entries = RUNS[name](tmp_path / "home")
    native, history = write_har(tmp_path / "native.har", entries), pk.read(tmp_path / "home")
    for changed, lacking in (([first, third], [2]), ([first, second], [3]), ([first, third, second], [])):
        mine = write_har(tmp_path / "mine.har", changed)
        assert pk.parity(mine, native).differs
        assert [index for _, index in pk.replay(mine, history=history).uncaptured] == lacking
