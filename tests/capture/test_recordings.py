"""Captures of real agents, against what their scripted server knows."""

import json

import promptkit
from promptkit.agents.discovery import detect
from promptkit.files.formats import CAPTURES
from tests.capture.traffic import read
from tests.support.shared import shared_cases


def judged(path):
    wires, problems = read(path)
    assert problems == []
    return [wire for wire in wires if wire.purpose in ("turn", "compaction")]


@shared_cases("recordings/**/wire.har")
def test_a_har_holds_the_requests_that_the_server_saw(case):
    truth, wires = json.loads(case.with_name("truth.json").read_bytes()), judged(case)
    assert len(wires) == truth["model_requests"]
    assert sum(wire.usage.output for wire in wires if wire.usage) == truth["usage_total"]["output"]
    if "entry_kinds" in truth:
        kinds = [kind for kind in truth["entry_kinds"] if kind != "other"]
        assert [wire.purpose for wire in read(case)[0]] == kinds
    elif truth["responses"] and "kind" in truth["responses"][0]:
        expected = [response["kind"].rpartition("_")[2] for response in truth["responses"]]
        assert sorted(wire.purpose for wire in wires) == sorted(expected)
    if truth["agent"] in ("codex", "claude"):
        named = {wire.thread for wire in wires if wire.thread or wire.purpose == "turn"}
        assert named <= {thread["id"] for thread in truth["threads"]}


@shared_cases("recordings/**/trace.*json*")
def test_a_trace_agrees_with_the_har_of_the_same_run(case):
    har = next(folder / "wire.har" for folder in case.parents if (folder / "wire.har").exists())
    sent = [(wire.thread, wire.purpose, wire.body()) for wire in judged(har)]
    wires = judged(case)
    assert wires
    assert all((wire.thread, wire.purpose, wire.body()) in sent for wire in wires)


@shared_cases("public/**/*.[yh]a*")
def test_published_cassettes_and_hars_open(case):
    assert detect(case) in CAPTURES
    wires, _ = read(case)
    assert bool(wires) == ("mitmproxy" not in str(case))  # those hold no model traffic
    if wires:
        kinds = {entry.kind for thread in promptkit.read(case).threads for entry in thread.entries()}
        assert "user" in kinds
        assert kinds & {"assistant", "tool_call", "error"}
