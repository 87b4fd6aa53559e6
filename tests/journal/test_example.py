import copy

import pytest

import promptkit as pk
from promptkit.fixtures import CHECKPOINT, EXAMPLE
from promptkit.fixtures.runtime import record_checkpoint, record_example
from promptkit.records import pointers
from tests.support.journals import differing, faults, records, transcript, verdicts, wires, write

AFTER_THE_CALL = {("parent", 2), ("fork", 1)}


@pytest.fixture(scope="module", params=["http", "websocket"])
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    record_example(folder / "example.jsonl", request.param)
    record_checkpoint(folder / "checkpoint.jsonl", request.param)
    return folder


def edited(path, phrase, tmp_path):
    """A copy in which the one event that holds a phrase says something else."""
    lines = copy.deepcopy(records(path))
    (number,) = [
        number
        for number, line in enumerate(lines)
        if line.get("type") not in ("wire", "reply") and phrase in str(line)
    ]
    for pointer, text in list(pointers.strings(lines[number])):
        parent, _, key = pointer.rpartition("/")
        if phrase in text:
            pointers.resolve(lines[number], parent)[key] = text.replace(phrase, "something else")
    return write(tmp_path / "edited.jsonl", lines)


def bodies(path):
    threads = pk.read(path).threads
    return [thread.rebuild(one.index).body for thread in threads for one in thread.requests()]


def test_the_example_has_three_threads_five_turns_and_five_matching_requests(run):
    path = run / "example.jsonl"
    threads = pk.read(path).threads
    turns = [entry for thread in threads for entry in thread.entries() if entry.kind == "turn_end"]

    assert [thread.info.relation for thread in threads] == ["root", "spawn", "fork"]
    assert (len(turns), sum(turn.inherited for turn in turns)) == (5, 1)
    assert (verdicts(path), faults(path)) == (["matched"] * 5, [])


def test_the_steer_joins_the_next_request_over_http_and_goes_by_itself_over_websocket(run):
    path = run / "example.jsonl"
    second = wires(path)[1]
    states = [line["state"] for line in records(path) if line.get("type") == "steer"]

    assert "signature as it is" in str(second.body())
    if second.transport == "http":
        assert "signature as it is" in second.text and states == ["sent", "committed"]
    else:
        assert "signature as it is" not in second.text and "response.steer" in path.read_text("utf-8")
        assert states == ["sent", "accepted", "pending", "committed"]


@pytest.mark.parametrize(
    ("phrase", "requests"),
    [
        ("Never use floats", {("parent", 1), ("child", 1), ("child", 2), *AFTER_THE_CALL}),
        ("a coding assistant", {("parent", 1), *AFTER_THE_CALL}),
        ("A path from the project", {("parent", 1), *AFTER_THE_CALL}),
        ("three ways loses", {("parent", 1), *AFTER_THE_CALL}),
        ("points to rounding", AFTER_THE_CALL),
        ('{"path":"split.py"}', AFTER_THE_CALL),
        ("// people] * people", AFTER_THE_CALL),
        ("signature as it is", AFTER_THE_CALL),
        ("Integer division", {("fork", 1)}),
        ("Which cases need", {("child", 1), ("child", 2)}),
        ("Three cases", {("child", 2)}),
        ("Write the first one", {("child", 2)}),
        ("Could the last person", {("fork", 1)}),
        ("Give everyone", set()),
    ],
)
def test_editing_an_item_makes_just_the_requests_that_carried_it_differ(run, phrase, requests, tmp_path):
    report = pk.replay(edited(run / "example.jsonl", phrase, tmp_path))

    assert {(one.thread, one.index) for one in report.requests if one.verdict == "differs"} == requests
    assert not report.problems


@pytest.mark.parametrize("state", ["accepted", "failed", None])
def test_uncommitting_the_steer_makes_the_requests_after_it_differ(run, state, tmp_path):
    lines = records(run / "example.jsonl")
    place = next(place for place, line in enumerate(lines) if line.get("state") == "committed")
    lines[place : place + 1] = [lines[place] | {"state": state}] if state else []

    assert differing(write(tmp_path / "edited.jsonl", lines)) == AFTER_THE_CALL


def test_a_checkpoint_shields_later_requests_and_editing_it_shows_in_them(run, tmp_path):
    path = run / "checkpoint.jsonl"
    lines = records(path)
    assert (verdicts(path), faults(path)) == (["matched"] * 4, [])
    assert differing(edited(path, "three ways loses", tmp_path)) == {
        ("compacted", index) for index in (1, 2, 3)
    }

    checkpoint = next(line for line in lines if line.get("type") == "checkpoint")
    checkpoint["context"][-1]["value"]["content"] += " All done."
    assert differing(write(tmp_path / "edited.jsonl", lines)) == {("compacted", 4)}
    lines.remove(checkpoint)
    assert differing(write(tmp_path / "edited.jsonl", lines)) == {("compacted", 4)}


def test_requests_are_rebuilt_without_the_wires_and_wires_are_read_without_the_events(run, tmp_path):
    path = run / "example.jsonl"
    header, *lines = records(path)
    captured = [line for line in lines if line["type"] in ("wire", "reply")]
    events = write(tmp_path / "events.jsonl", [header, *(line for line in lines if line not in captured)])

    assert bodies(events) == bodies(path)
    alone = wires(write(tmp_path / "wires.jsonl", [header, *captured]))
    assert [wire.body() for wire in alone] == [wire.body() for wire in wires(path)]


@pytest.mark.parametrize(("bundled", "record"), [(EXAMPLE, record_example), (CHECKPOINT, record_checkpoint)])
def test_the_bundled_journals_are_what_the_runtime_makes(bundled, record, tmp_path):
    record(fresh := tmp_path / "fresh.jsonl")

    assert bodies(bundled) == bodies(fresh), "run: python -m promptkit.fixtures.runtime"
    assert transcript(bundled) == transcript(fresh)
    assert pk.replay(bundled).matched


def test_a_sentence_of_the_example_traces_to_its_file():
    blame = pk.blame(pk.read(EXAMPLE).thread("fork"))
    (span,) = blame.find("Never use floats for amounts.")

    assert (span.origin.kind, span.origin.label) == ("file", "AGENTS.md")
    assert "Never use floats" in (EXAMPLE.parent / span.origin.source.rpartition(":")[0]).read_text("utf-8")
    assert {share.kind for share in blame.shares()} == {
        "template",
        "file",
        "runtime",
        "user",
        "model",
        "tool",
    }
