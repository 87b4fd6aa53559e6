"""Codex traces, claude-tap traces and vcrpy cassettes."""

import gzip
import json
import os
import struct

import pytest
import yaml
import zstandard

import promptkit
from promptkit.capture.dump import write_missing_index
from promptkit.records.errors import InputError
from promptkit.records.usage import Usage
from tests.capture.traffic import create, events, read, said, sse, user

BODY = {"model": "m", "input": [user("hi")], "store": False}
ANSWER = {"output_items": [said("b")], "token_usage": {"input_tokens": 9, "output_tokens": 2}}


def write_trace(folder, sharded, *trace):
    """Each event's `…_payload` values are saved apart and referred to."""
    (folder / "payloads").mkdir()
    shard, lines = b"", []
    for seq, event in enumerate(trace):
        for key in [key for key in event if key.endswith("_payload")]:
            id, body = f"{seq}-{key}", json.dumps(event[key]).encode()
            if sharded:
                shard += struct.pack("<HQ", len(id), len(body)) + id.encode() + body
            else:
                (folder / "payloads" / id).write_bytes(body)
            place = {"shard": 1} if sharded else {"path": f"payloads/{id}"}
            event = event | {key: {"raw_payload_id": id, **place}}
        lines.append(json.dumps({"seq": seq, "rollout_id": "t1", "payload": event}) + "\n")
    if sharded:
        (folder / "payloads/000001.zst").write_bytes(zstandard.compress(shard))
    (folder / "trace.jsonl").write_text("".join(lines))
    return folder / "trace.jsonl"


def started(call, body, **more):
    return {
        "type": "inference_started",
        "inference_call_id": call,
        "thread_id": "t1",
        "request_payload": body,
        **more,
    }


def completed(call):
    return {
        "type": "inference_completed",
        "inference_call_id": call,
        "response_id": f"r{call}",
        "response_payload": ANSWER,
    }


@pytest.mark.parametrize("sharded", [False, True])
def test_a_trace_joins_deltas_in_both_payload_layouts(tmp_path, sharded):
    delta = create(user("c"), previous_response_id="r1")
    failed = {"type": "inference_failed", "inference_call_id": "2", "error": "reset"}
    (first, second), problems = read(
        write_trace(tmp_path, sharded, started("1", BODY), completed("1"), started("2", delta), failed)
    )
    assert (first.body(), first.thread, first.usage) == (BODY, "t1", Usage(input=9, output=2))
    assert (second.body()["input"], second.error) == ([user("hi"), said("b"), user("c")], "reset")
    assert problems == []


def test_a_payload_is_joined_with_the_values_that_are_stored_apart(tmp_path):
    around = json.dumps(BODY).split('"hi"')
    path = write_trace(tmp_path, True, started("1", around, image_payload="hi"))
    line = json.loads(path.read_text())
    line["payload"]["request_payload"]["parts"] = [line["payload"]["image_payload"]]
    path.write_text(json.dumps(line))
    assert read(path)[0][0].body() == BODY


def test_an_untraced_warm_up_is_supplied_by_its_context(tmp_path):
    whole = {"input": [user("prefix"), user("a")]}
    event = started("1", create(user("a"), previous_response_id="warm"), warmup_context_payload=whole)
    assert read(write_trace(tmp_path, True, event))[0][0].carried == (user("prefix"),)


def test_the_outline_of_a_compaction_is_not_taken_for_its_request(tmp_path):
    sealed, call = {"type": "compaction", "encrypted_content": "sealed"}, {"compaction_request_id": "c"}
    start = {"type": "compaction_request_started", "request_payload": BODY, **call}
    end = {"type": "compaction_request_completed", "response_payload": {"output_items": [sealed]}, **call}
    (wire,), problems = read(write_trace(tmp_path, False, start, end))
    assert (wire.purpose, wire.body(), bool(wire.unreadable)) == ("compaction", {}, True)
    assert (wire.output, wire.error, problems) == ((sealed,), None, [])


def test_a_missing_payload_costs_only_its_request(tmp_path):
    path = write_trace(tmp_path, False, started("1", BODY), started("2", BODY))
    (tmp_path / "payloads/0-request_payload").unlink()
    wires, (problem,) = read(path)
    assert [wire.body() for wire in wires] == [{}, BODY]
    assert problem.startswith(f"{path}:1: a request cannot be read: its payload is missing")


@pytest.mark.parametrize(
    ("line", "length", "lost"), [(0, 20, 1), (0, 80, 1), (1, 80, 0), (2, 80, 1), (2, 9, 1)]
)
def test_a_damaged_line_of_a_trace_stands_for_a_request_unless_it_shows_otherwise(
    tmp_path, line, length, lost
):
    path = write_trace(tmp_path, False, started("1", BODY), completed("1"), started("2", BODY))
    lines = path.read_text().splitlines()
    lines[line] = lines[line][:length]
    path.write_text("\n".join(lines) + "\n")
    wires, _ = read(path)
    assert (len(wires), sum(bool(wire.unreadable) for wire in wires)) == (2, lost)


def test_a_payload_outside_the_trace_folder_is_not_read(tmp_path):
    (tmp_path / "trace").mkdir()
    (tmp_path / "private.json").write_text(json.dumps(BODY))
    path = write_trace(tmp_path / "trace", False, started("1", BODY))
    path.write_text(path.read_text().replace("payloads/0-request_payload", "../private.json"))
    wires, (problem,) = read(path)
    assert [wire.body() for wire in wires] == [{}]
    assert "leads out of the trace folder" in problem


def tap_record(body, method="POST"):
    stream = [{"event": event["type"], "data": event} for event in events("r1", said("b"))]
    request = {"method": method, "path": "/v1/responses", "headers": {}, "body": body}
    return {"request_id": "q", "request": request, "response": {"status": 200, "sse_events": stream}}


def write_export(path, blobs, version=1, **layout):
    references = {"refs": [{"path": "/request/body/input/0", "hash": "sha256:1"}]}
    stored = {"__claude_tap_compact_record__": references, "record": tap_record(BODY | {"input": [None]})}
    export = {
        "__claude_tap_compact_trace__": {"version": version},
        "records": [stored, tap_record(BODY)],
        "blobs": blobs,
    }
    path.write_text(json.dumps(export, **layout))
    return path


def test_claude_taps_two_forms_give_the_same_wires(tmp_path):
    lines = tmp_path / "lines"
    lines.write_text(
        "".join(json.dumps(tap_record(BODY, method)) + "\n" for method in ("POST", "GET", "POST"))
    )
    export = write_export(tmp_path / "export", {"sha256:1": {"payload": user("hi")}}, indent=2)
    for path in (lines, export):
        assert [(wire.body(), wire.output) for wire in read(path)[0]] == [(BODY, (said("b"),))] * 2


def test_a_missing_blob_costs_only_its_record(tmp_path):
    (whole, lost), _ = read(write_export(tmp_path / "export", {}))
    assert whole.body() == BODY
    assert "record 1, which has a broken reference" in lost.unreadable


def write_lines(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize(("stray", "lost"), [("# saved on Monday", 0), ('{"request_id": "q", "requ', 1)])
def test_only_a_damaged_line_that_was_json_stands_for_a_request(tmp_path, stray, lost):
    path = write_lines(tmp_path / "tap", tap_record(BODY))
    path.write_text(f"{path.read_text()}{stray}\n")
    assert [bool(wire.unreadable) for wire in read(path)[0]] == [False] + [True] * lost


def test_one_claude_tap_record_can_hold_a_whole_socket(tmp_path):
    sent = [create(user("a")), create(user("c"), previous_response_id="r1")]
    record = tap_record(sent[-1], "WEBSOCKET")
    record["request"]["ws_events"] = sent
    record["response"] = {"status": 101, "ws_events": [*events("r1", said("b")), *events("r2")]}
    wires, _ = read(write_lines(tmp_path / "tap", record))
    assert [(wire.response_id, len(wire.body()["input"])) for wire in wires] == [("r1", 1), ("r2", 3)]


@pytest.mark.parametrize(("stop_reason", "partial"), [("end_turn", False), (None, True)])
def test_a_stream_that_claude_tap_joined_may_have_been_cut(tmp_path, stop_reason, partial):
    request = {"method": "POST", "path": "/v1/messages", "body": {"messages": [], "stream": True}}
    message = {"id": "m", "stop_reason": stop_reason, "usage": {"input_tokens": 9, "output_tokens": 1}}
    path = write_lines(tmp_path / "tap", {"request": request, "response": {"status": 200, "body": message}})
    assert [request.partial for request in promptkit.read(path).thread().requests()] == [partial]


def test_a_go_vcr_cassette_is_read_and_one_cut_short_says_so(tmp_path):
    request = {"body": json.dumps(BODY), "url": "https://model.test/v1/responses", "method": "POST"}
    interactions = [{"request": request, "response": {"body": "", "code": 429}}, {"request": {"body": "{"}}]
    path = tmp_path / "cassette"
    path.write_text(yaml.safe_dump({"version": 2, "interactions": interactions}))
    (refused, lost), _ = read(path)
    assert (refused.body(), refused.refused, bool(lost.unreadable)) == (BODY, True, True)


def write_dump(folder, *requests):
    """Each request is its messages and its source; one with no source was never answered."""
    records = []
    for number, (messages, source) in enumerate(requests):
        body = {"messages": messages, "betas": ["a", "b"], "tools": [{"input_schema": {}}]}
        body["metadata"] = {"user_id": '{"session_id": "s1"}'}
        (folder / f"{9 - number}.request.json").write_text(json.dumps(body))
        if source:
            reply = {"id": f"m{number}", "content": [{"type": "text", "text": f"Reply {number}."}]}
            (folder / f"{number}.response.json").write_text(json.dumps(reply))
            files = {"request_file": f"{9 - number}.request.json", "response_file": f"{number}.response.json"}
            records.append({"session_id": "s1", "query_source": source, **files})
    return write_lines(folder / "index.jsonl", *records)


def test_claude_codes_request_dump_is_a_capture(tmp_path):
    ask, task = ({"role": "user", "content": text} for text in ("Go.", "Look."))
    thought = {"role": "assistant", "content": [{"type": "thinking", "thinking": "<REDACTED>"}]}
    later = [ask, thought, ask]
    requests = (
        ([ask], "sdk"),
        ([task], "agent:builtin:Explore"),
        (later, None),
        (later, "sdk"),
        (later, "side_question"),
    )
    wires, problems = read(write_dump(tmp_path, *requests))
    assert [wire.response_id for wire in wires] == ["m0", "m1", None, "m3", "m4"]
    assert [wire.purpose for wire in wires] == ["turn"] * 4 + ["side"]
    assert (wires[3].lifted, "betas" in wires[3].body(), problems) == ({"betas": ["a", "b"]}, False, [])
    root, child = promptkit.read(tmp_path).threads
    assert (root.info.id, child.info.parent, len(child.requests())) == ("s1", "s1", 1)
    assert root.rebuild().unknown == wires[3].withheld == ("/messages/1/content/0/thinking",)


def test_a_dump_without_an_index_is_paired_by_what_later_requests_repeat(tmp_path):
    def message(role, text):
        return {"role": role, "content": [{"type": "text", "text": text}]}

    def ask(*texts):
        roles = ("user", "assistant", "user")
        return "request", {"model": "m", "messages": list(map(message, roles, texts))}

    def answer(text):
        return "response", {"id": text, "model": "m", **message("assistant", text)}

    files = [
        ask("a"),
        ask("b"),
        answer("B"),
        answer("A"),
        ask("b", "B", "c"),
        answer("C"),
        ask("d"),
        ask("e"),
        answer("?"),
    ]
    for number, (kind, body) in enumerate(files):
        (tmp_path / f"{9 - number}.{kind}.json").write_text(json.dumps(body))
        os.utime(tmp_path / f"{9 - number}.{kind}.json", (number, number))
    write_missing_index(tmp_path)
    assert [wire.response_id for wire in read(tmp_path / "index.jsonl")[0]] == ["A", "B", "C", None, None]


def test_a_dump_that_lost_a_request_file_still_accounts_for_it(tmp_path):
    index = write_dump(tmp_path, ([], "sdk"))
    (tmp_path / "9.request.json").unlink()
    (wire,), _ = read(index)
    assert (wire.response_id, wire.thread, bool(wire.unreadable)) == ("m0", "s1", True)


def test_an_unknown_export_version_is_refused(tmp_path):
    with pytest.raises(InputError, match="version 2 is not known"):
        read(write_export(tmp_path / "export", {}, version=2))


STREAM = sse(events("r1", said("b")))


@pytest.mark.parametrize(
    ("dump", "sent", "answered"),
    [
        (yaml.safe_dump, {"body": json.dumps(BODY)}, {"body": {"string": STREAM}}),
        (
            yaml.safe_dump,
            {"body": json.dumps(BODY).encode()},
            {"body": {"string": gzip.compress(STREAM.encode())}},
        ),
        (yaml.safe_dump, {"parsed_body": BODY}, {"parsed_body": {"output": [said("b")]}}),
        (json.dumps, {"body": json.dumps(BODY)}, {"content": STREAM}),
    ],
    ids=["text", "binary", "parsed", "json"],
)
def test_cassettes_are_read_however_their_bodies_were_saved(tmp_path, dump, sent, answered):
    request = {"method": "POST", "uri": "https://model.test/v1/responses", **sent}
    response = {"status": {"code": 200}, "headers": {"Date": ["Sun, 01 Mar 2026 10:00:00 GMT"]}, **answered}
    path = tmp_path / "cassette"
    path.write_text(dump({"version": 1, "interactions": [{"request": request, "response": response}]}))
    (wire,), _ = read(path)
    assert (wire.body(), wire.output, wire.status, wire.time.hour) == (BODY, (said("b"),), 200, 10)


ALIASES = "".join(f"- &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("interactions", "cause"),
    [
        ("- !!python/object/apply:builtins.len [[]]\n", "cassette:2: invalid or unsafe YAML"),
        (f"- &a0 text\n{ALIASES}", "aliases expand past"),
        ("- &a [*a]\n", "names no finished value"),
        (f"- {'[' * 5000}{']' * 5000}\n", "nested deeper than|nesting depth"),
        ("  none\n", "needs a list"),
    ],
    ids=["python tag", "aliases", "cycle", "nesting", "no list"],
)
def test_unusable_cassettes_are_refused(tmp_path, interactions, cause):
    path = tmp_path / "cassette"
    path.write_text(f"interactions:\n{interactions}")
    with pytest.raises(InputError, match=cause):
        read(path)


def test_a_cassette_may_hold_a_body_as_a_mapping_and_headers_as_bytes(tmp_path):
    body = {"model": "m", "messages": []}
    headers = {"anthropic-beta": [b"one"]}
    request = {"method": "POST", "uri": "https://model.test/v1/messages", "body": body, "headers": headers}
    (tmp_path / "a.yaml").write_text(
        yaml.safe_dump({"interactions": [{"request": request, "response": {"code": 200}}]})
    )
    (wire,), _ = read(tmp_path / "a.yaml")
    assert (wire.body(), wire.lifted) == (body, {"betas": ["one"]})
