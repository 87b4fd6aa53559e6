import codecs
import gzip
import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import promptkit as pk
from promptkit.fixtures import EXAMPLE
from tests.support.journals import differing, faults, records, transcript, verdicts, write

STORED = Path(__file__).with_name("stored")
HEADER = {"promptkit_journal": 1}
START = [HEADER, {"type": "thread", "thread": "t"}, {"type": "settings", "thread": "t", "model": "m"}]


def event(type, **fields):
    return {"type": type, "thread": "t", **fields}


def said(text):
    return event("item", item={"value": {"role": "user", "content": text}})


def marked(value, **span):
    return {"value": value, "origins": [{"start": 0, "end": 1, "kind": "file", **span}]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.mark.parametrize(
    ("name", "requests", "last_words"),
    [
        ("1-http.jsonl", 5, "as `AGENTS.md` asks."),
        ("1-websocket.jsonl", 5, "as `AGENTS.md` asks."),
        ("1-checkpoint.jsonl", 4, "[334, 333, 333]\n```"),
        ("1-edits.jsonl", 4, "Shorter."),
    ],
)
def test_journals_of_version_1_still_open_replay_and_continue(name, requests, last_words, path):
    """These files are promises. Add to them; never write them again."""
    shutil.copy(STORED / name, path)
    assert (verdicts(path), faults(path)) == (["matched"] * requests, [])
    assert [text for kind, text in transcript(path) if kind == "assistant"][-1].endswith(last_words)

    with pk.Recorder(path, resume=True) as recorder:
        recorder.thread().add("one more")
    assert (transcript(path)[-1], recorder.problems) == (("user", "one more"), ())


@pytest.mark.parametrize(
    "save",
    [
        lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n\r\n"),
        lambda data: data.decode().encode("utf-16"),
        gzip.compress,
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: re.sub(rb'("(?:promptkit_journal|request|wire)":\d+)', rb"\1.0", data),
    ],
    ids=["windows", "utf-16", "gzip", "carriage returns", "whole numbers with a point"],
)
def test_a_journal_saved_another_way_replays(save, path):
    path.write_bytes(save(EXAMPLE.read_bytes()))
    assert verdicts(path) == ["matched"] * 5


def test_an_unknown_version_is_refused_and_does_not_hide_its_neighbours(path):
    write(path, [{"promptkit_journal": 2}])
    with pytest.raises(pk.InputError, match=r"run.jsonl:1: is a journal of version 2"):
        pk.read(path)

    shutil.copy(EXAMPLE, path.parent)
    history = pk.read(path.parent)
    assert (len(history.threads), len(history.problems)) == (3, 1)


def test_an_unknown_framing_is_refused(path):
    write(path, [*START, event("settings", framing="responses/9"), event("request", request=1)])
    with pytest.raises(pk.InputError, match=r"run.jsonl:5: unknown framing 'responses/9'"):
        pk.read(path).thread().rebuild()
    assert [line for line, _ in faults(path)] == [5]


def test_unknown_fields_are_passed_over_and_unknown_records_counted(path):
    history = pk.read(write(path, [*START, said("hi") | {"colour": "red"}, event("weather")]))
    assert [entry.text for entry in history.thread().entries()] == ["hi"]
    assert [problem.cause for problem in history.problems] == ["skipped records of unknown type: weather (1)"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (event("item", item=3), "invalid item record at /item"),
        (event("item", item={}), "invalid item record at /item"),
        (event("item", item={"value": "text"}), "an item must be a JSON object"),
        (event("item", item={"hash": "f00"}), "no earlier part has the hash 'f00'"),
        (said("hi") | {"thread": "other"}, "no thread 'other' has started"),
        (event("thread"), "has already started"),
        (event("settings", tools={"value": ["a"]}), "tools has the wrong type"),
        (event("request", request=10**12), "follows request 0"),
        (event("response", request=7), "has made no request 7"),
        (event("steer", steer=1, state="lost"), "invalid steer record at /state"),
        (event("edit", context=[[0, 1], [0, 1]]), "keep more items than the context holds"),
        (event("edit", context=[[0, 2]]), "the range [0, 2] is not within the context's 1 items"),
        (event("turn_end", Status="stopped"), "'Status' not known"),
        (event("turn_end", time="yesterday"), "not an RFC 3339 time"),
        (event("thread", thread="f", relation="fork", parent=None), "at /parent"),
        (event("settings", instructions=marked("😀", end=2)), "of 1 code points, not UTF-16 units"),
        (event("settings", instructions=marked("a", pointer="/text")), "where its value has no string"),
        (event("wire", wire=1, api="chat", text="{}", request=2), "which no event makes"),
        ({"type": "reply", "wire": 4}, "wire 4, which no earlier line holds"),
        ({"type": "wire", "wire": 1, "api": "chat", "text": "[]"}, "not a JSON object"),
        ({"type": "wire", "wire": 1, "api": "chat", "text": "{}", "sha256": "0"}, "no longer has the hash"),
        (
            {"type": "wire", "wire": 1, "api": "chat", "body": "a", "pieces": {"a": ["a"]}},
            "piece 'a' is missing",
        ),
    ],
)
def test_a_bad_record_is_named_with_its_line_and_costs_only_itself(line, cause, path):
    write(path, [*START, said("before"), line, said("after"), event("request", request=1)])

    ((number, found),) = faults(path)
    assert number == 5 and cause in found
    assert [item["content"] for item in pk.read(path).thread("t").rebuild().body["input"]] == [
        "before",
        "after",
    ]


def test_null_may_stand_for_any_field_that_is_left_out(path):
    item = {"role": "user", "content": "hi", "name": None}
    lines = [
        {"agent": None, "promptkit_journal": 1, "x_build": 7},
        event("thread", relation=None, time="2026-03-01T10:00:00.123456789+09:00", x_trace="abc"),
        event("settings", model="m", instructions={"value": None, "origins": None}),
        event("item", item=marked(item, pointer="/content", label=None)),
        event("request", request=1, purpose=None),
        event("wire", wire=1, api="responses", request=1, pieces=None, headers=None)
        | {"text": json.dumps({"model": "m", "input": [item]})},
        event("response", request=1, output=None, usage={"input": 3, "output": 1, "reasoning": None}),
    ]
    write(path, lines)

    assert (verdicts(path), faults(path)) == (["matched"], [])
    assert pk.read(path).thread().requests()[0].usage == pk.Usage(input=3, output=1)


def test_usage_in_a_providers_own_words_is_unknown_and_not_zero(path):
    usage = {"input_tokens": 14, "output_tokens": 2}
    write(path, [*START, event("request", request=1), event("response", request=1, usage=usage)])

    assert pk.read(path).thread().requests()[0].usage is None
    assert [line for line, cause in faults(path) if "at /usage: 'input' is a required" in cause] == [5]


def test_a_request_after_damage_says_so_and_a_lost_one_is_unknown(path):
    lines = EXAMPLE.read_bytes().split(b"\n")
    lost = next(number for number, line in enumerate(lines) if line.startswith(b'{"type":"request"'))
    lines[lost] = lines[lost][:30]
    path.write_bytes(b"\n".join(lines))

    parent = pk.read(path).thread()
    assert set(parent.rebuild(1).body.values()) == {None} and "/input" in parent.rebuild(1).unknown
    assert f"Line {lost + 1} of the journal is damaged" in parent.rebuild(2).notes[0]
    assert verdicts(path) == ["partial"] + ["matched"] * 4


def test_a_request_with_no_model_has_it_unknown(path):
    rebuilt = pk.read(write(path, [*START[:2], event("request", request=1)])).thread().rebuild()
    assert (rebuilt.body["model"], rebuilt.unknown) == (None, ("/model",))


def test_journals_joined_into_one_file_are_not_mixed(path):
    path.write_bytes(EXAMPLE.read_bytes() * 2)
    report = pk.replay(path)
    assert [request.verdict for request in report.requests] == ["matched"] * 5 + ["unverifiable"]
    assert "a second journal begins here" in report.problems[0].cause


def test_two_journals_may_name_their_threads_alike(tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "a.jsonl")
    other = EXAMPLE.read_text("utf-8").replace("resp_", "other_").replace("Write the first one", "Stop", 1)
    (tmp_path / "b.jsonl").write_text(other, "utf-8")

    parents = {thread.info.id: thread.info.parent for thread in pk.read(tmp_path).threads}
    assert (parents["fork"], parents["fork@2"], len(parents)) == ("parent", "parent@2", 6)
    assert differing(tmp_path) == {("child@2", 2)}


def test_origins_are_cut_to_fit_text_that_was_edited(path):
    origins = [
        {"pointer": "/content", "start": start, "end": start + 4, "kind": "file"} for start in (1, 3, 9)
    ]
    item = event("item", item={"value": {"role": "user", "content": "12345678"}, "origins": origins})
    spans = pk.blame(pk.read(write(path, [*START, item, event("request", request=1)])).thread()).spans

    assert [(span.start, span.end, span.origin.kind) for span in spans] == [
        (0, 1, "user"),
        (1, 5, "file"),
        (5, 7, "file"),
        (7, 8, "user"),
    ]


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


STRAYS = st.sampled_from(
    [None, True, -1, 0, 1, 2, 99, 1.5, "", "parent", "resp_1", "\ud800", [], [[]], {}, [{}]]
)


@settings(max_examples=150)
@given(st.sampled_from(sorted(STORED.iterdir())), st.randoms(use_true_random=False), STRAYS)
def test_no_stray_value_anywhere_gives_a_traceback(tmp_path_factory, stored, chance, stray):
    header, *lines = records(stored)
    for line in chance.sample(lines, 6):
        holder, key = chance.choice(list(places(line)))
        holder[key] = json.loads(json.dumps(stray))
    path = write(tmp_path_factory.getbasetemp() / "stray.jsonl", [header, *lines])

    assert all(line > 1 for line, _ in faults(path))
    with suppress(pk.InputError):
        for thread in pk.read(path).threads:
            assert all(isinstance(entry.text, str) for entry in thread.entries())
            thread.steers(), list(map(thread.context_around, thread.checkpoints()))
            for request in thread.requests():
                pk.blame(thread, request.index)
        pk.replay(path)
