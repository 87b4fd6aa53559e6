import base64
import contextlib
import gzip
import json
import zlib

import pytest
import zstandard
from hypothesis import given

import promptkit
from promptkit.files import compression
from promptkit.records.errors import InputError
from tests.capture.mutations import mutations
from tests.capture.traffic import (
    CLAUDE,
    CODEX,
    create,
    events,
    post,
    read,
    said,
    socket,
    sse,
    user,
    write_har,
)

BODY = {"model": "m", "input": [user("hi")]}


def inputs(path):
    return [wire.body()["input"] for wire in read(path)[0]]


def test_a_wire_keeps_the_exact_text_and_other_traffic_is_skipped(tmp_path):
    entry = post(BODY, sse(events("r1", said("hello"))), path="/v1/responses?x=1", headers=CODEX)
    path = write_har(tmp_path, post({}, path="/telemetry"), post({}, path="/threads/1/messages"), entry)
    (wire,), problems = read(path)
    assert wire.text == entry["request"]["postData"]["text"]
    assert (wire.thread, wire.response_id, wire.source, problems) == ("t1", "r1", f"{path} entry 3", [])


def test_a_failed_attempt_is_a_wire_and_its_retry_is_numbered(tmp_path):
    other = {"model": "m", "input": [user("ho")]}
    path = write_har(tmp_path, post(BODY, status=500), post(BODY, status=500), post(other), post(other))
    assert [(wire.attempt, wire.error) for wire in read(path)[0]] == [
        (1, "HTTP status 500"),
        (2, "HTTP status 500"),
        (1, None),
        (1, None),
    ]


def test_deltas_are_joined_to_the_warm_up_and_to_earlier_output(tmp_path):
    first = socket(
        *[create(user("prefix"), generate=False), *events("r0")],
        *[create(user("a"), previous_response_id="r0"), *events("r1", said("b"))],
    )
    second = socket(create(user("c"), previous_response_id="r1"), *events("r2"))
    wires, _ = read(write_har(tmp_path, first, second))
    assert [wire.purpose for wire in wires] == ["warmup", "turn", "turn"]
    assert wires[2].body()["input"] == [user("prefix"), user("a"), said("b"), user("c")]
    assert wires[2].transport == "websocket"


def test_a_chain_whose_start_is_missing_says_so_to_its_end(tmp_path):
    frames = [create(previous_response_id="gone"), *events("r1"), create(previous_response_id="r1")]
    wires, problems = read(write_har(tmp_path, socket(*frames)))
    assert [wire.carried for wire in wires] == [None, None]
    assert "entry 1 frame 1: continues gone, which the capture lacks" in problems[0]


def test_stored_responses_are_continued_over_http(tmp_path):
    first = post({"input": "a"}, json.dumps({"id": "r1", "output": [said("b")]}))
    path = write_har(tmp_path, first, post({"input": [user("c")], "previous_response_id": "r1"}))
    assert inputs(path)[1] == [{"role": "user", "content": "a"}, said("b"), user("c")]


def test_a_messages_thread_is_joined_to_what_the_server_holds(tmp_path):
    def ask(id, text, **fields):
        body = {"messages": [{"role": "user", "content": text}], **fields}
        return post(
            body, json.dumps({"id": id, "content": [{"type": "text", "text": id}]}), path="/v1/messages"
        )

    entries = [ask("m1", "a", system="Be brief.", thread={"type": "create"})]
    entries += [
        ask(f"m{n + 1}", "b", thread={"type": "continue", "previous_message_id": f"m{n}"}) for n in (1, 2)
    ]
    last = read(write_har(tmp_path, *entries))[0][-1].body()
    assert [message["role"] for message in last["messages"]] == ["user", "assistant"] * 2 + ["user"]
    assert last["system"] == "Be brief."


def test_lanes_of_one_socket_are_kept_apart(tmp_path):
    left, right = events("r1", said("l"), stream_id="a"), events("r2", said("r"), stream_id="b")
    mixed = [event for pair in zip(right, left, strict=True) for event in pair]
    wires, _ = read(write_har(tmp_path, socket(create(stream_id="a"), create(stream_id="b"), *mixed)))
    assert [wire.output for wire in wires] == [(said("l"),), (said("r"),)]


def test_a_refused_frame_takes_its_own_error(tmp_path):
    refusal = {"type": "error", "error": {"message": "no"}}
    wires, _ = read(write_har(tmp_path, socket(create(), refusal, create(), *events("r1"))))
    assert [(wire.error, wire.response_id) for wire in wires] == [("no", None), (None, "r1")]


STEER = {"type": "response.steer", "previous_response_id": "r1", "input": [user("steer")]}
STEER_FAILED = {"type": "response.steer.failed", "steer": STEER}
RESULT = create(user("result"), previous_response_id="r1")


@pytest.mark.parametrize(
    ("after", "added"),
    [([], ["steer"]), ([RESULT], ["steer", "result"]), ([STEER_FAILED, RESULT], ["result"])],
    ids=["automatic successor", "pending until the next request", "failed"],
)
def test_only_committed_steering_enters_the_context(tmp_path, after, added):
    frames = [create(user("a")), STEER, *events("r1", said("b")), *after, *events("r2")]
    assert inputs(write_har(tmp_path, socket(*frames)))[1] == [user("a"), said("b"), *map(user, added)]


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [("gzip", gzip.compress), ("zstd", zstandard.compress), ("deflate", zlib.compress), ("gzip", bytes)],
)
def test_base64_and_compressed_bodies_are_read(tmp_path, encoding, compress):
    entry = post({}, headers={"Content-Encoding": encoding})
    packed = base64.b64encode(compress(json.dumps(BODY).encode())).decode()
    entry["request"]["postData"] = {"text": packed, "encoding": "base64"}
    assert inputs(write_har(tmp_path, entry)) == [[user("hi")]]


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_a_body_that_expands_past_the_limit_is_refused(monkeypatch, compress):
    monkeypatch.setattr(compression, "MAX_BODY_BYTES", 1 << 20)
    with pytest.raises(ValueError, match="over the limit of 1 MiB"):
        compression.body_text(compress(bytes(4 << 20)))


def test_one_bad_entry_costs_only_itself(tmp_path):
    broken, empty = post({}), post({})
    broken["request"]["postData"]["text"], empty["request"]["postData"] = '{"input": [', None
    wires, problems = read(write_har(tmp_path, broken, 7, empty, post(BODY)))
    assert [bool(wire.unreadable) for wire in wires] == [True, True, True, False]
    assert "entry 1: a request cannot be read: its body is damaged" in problems[0]
    assert "entry 2: a request cannot be read: the entry has no request URL" in problems[1]
    assert "entry 3: a request cannot be read: its body was not captured" in problems[2]


def test_a_file_cut_short_gives_its_whole_entries_and_names_the_line(tmp_path):
    path = write_har(tmp_path, post(BODY), post(BODY))
    text = path.read_text()[:-60]
    path.write_text(text)
    (whole, lost), _ = read(path)
    assert (whole.body(), lost.source) == (BODY, f"{path}:{text.count(chr(10)) + 1}")
    assert "invalid JSON" in lost.unreadable


def test_an_unreadable_request_keeps_its_reply_and_is_no_side_request(tmp_path):
    entry = post(
        {}, json.dumps({"id": "m1", "usage": {"input_tokens": 7}}), path="/v1/messages", headers=CLAUDE
    )
    del entry["request"]["postData"]
    (wire,), _ = read(write_har(tmp_path, entry))
    assert (wire.purpose, wire.thread, wire.response_id, wire.usage.input) == ("turn", "s1", "m1", 7)


def test_a_body_with_a_field_of_the_wrong_shape_is_still_read(tmp_path):
    (wire,), problems = read(write_har(tmp_path, post(BODY | {"tools": {"a": 1}})))
    assert (wire.body()["tools"], problems) == ({"a": 1}, [])


def test_a_socket_accounts_for_cut_and_missing_frames(tmp_path):
    entry = socket(*events("r0"), create(user("a")), *events("r1"), create(user("b")), *events("r2"))
    cut = next(frame for frame in entry["_webSocketMessages"] if frame["type"] == "send")
    cut["data"] = cut["data"][:20]
    assert [(wire.response_id, wire.unreadable) for wire in read(write_har(tmp_path, entry))[0]] == [
        ("r0", "its frame was not captured"),
        ("r1", "its frame is not JSON"),
        ("r2", None),
    ]


@pytest.mark.parametrize("path", ["/model/amazon.nova/converse", "/v1beta/models/g:generateContent"])
def test_a_request_to_an_api_that_is_not_read_is_accounted_for(tmp_path, path):
    (wire,), _ = read(write_har(tmp_path, post({}, path=path)))
    assert "which promptkit does not read" in wire.unreadable


ASKED = {"max_tokens": 9, "messages": []}


@pytest.mark.parametrize(
    ("path", "added", "headers", "lifted"),
    [
        ("/v1/messages?beta=true", {}, {"anthropic-beta": "a, b"}, {"betas": ["a", "b"]}),
        (
            "/v1/projects/p/locations/eu/publishers/anthropic/models/claude-x%4020260101:streamRawPredict",
            {"anthropic_version": "vertex-2023-10-16"},
            {},
            {"model": "claude-x@20260101"},
        ),
        (
            "/model/arn:aws:bedrock:us:1:application-inference-profile%2Fabc/invoke-with-response-stream",
            {"anthropic_version": "2026-10-21", "anthropic_beta": ["a"]},
            {},
            {
                "model": "arn:aws:bedrock:us:1:application-inference-profile/abc",
                "stream": True,
                "betas": ["a"],
            },
        ),
    ],
    ids=["direct", "vertex", "bedrock"],
)
def test_what_an_sdk_moves_out_of_the_body_is_read_back(tmp_path, path, added, headers, lifted):
    (wire,), _ = read(write_har(tmp_path, post(ASKED | added, path=path, headers=headers)))
    assert (wire.body(), wire.lifted) == (ASKED | added, lifted)
    assert wire.as_meant() == ASKED | {name: value for name, value in lifted.items() if name != "betas"}


def test_other_makers_models_on_bedrock_are_not_taken_for_claude(tmp_path):
    assert read(write_har(tmp_path, post({}, path="/model/amazon.titan-embed-text-v2:0/invoke"))) == ([], [])


def test_no_credential_is_copied_out_of_a_capture(tmp_path):
    keys = [f"planted-value-{number}a7" for number in range(4)]
    server = {"type": "mcp", "server_label": "ledger", "authorization": keys[0]}
    found = {"type": "tool_search_output", "tools": [server]}
    refused = post(
        BODY,
        json.dumps({"error": {"message": f"Wrong key {keys[1]} or {keys[2]}"}}),
        path=f"/v1/responses?key={keys[2]}",
        headers={"x-gateway-key": keys[1]},
        status=401,
    )
    refused["request"]["url"] = refused["request"]["url"].replace("//", f"//me:{keys[3]}@")
    answered = post(BODY | {"tools": [server]}, json.dumps({"id": "r", "output": [found], "tools": [server]}))
    wires, problems = read(write_har(tmp_path, refused, answered, answered))
    copied = repr((wires, problems))
    assert [key for key in keys if key in copied] == []
    assert copied.count("ledger") == 4


@pytest.mark.parametrize("escaped", [True, False])
def test_lone_surrogates_survive(tmp_path, escaped):
    entry = post({}, headers=CODEX)
    entry["request"]["postData"]["text"] = json.dumps({"input": [user("\ud83d")]}, ensure_ascii=escaped)
    assert inputs(write_har(tmp_path, entry)) == [[user("\ud83d")]]


@given(
    mutations([post(BODY, sse(events("r1")), headers=CODEX), socket(create(), *events("r2"))])
    | mutations(BODY | {"previous_response_id": "r", "text": {"format": {}}}).map(lambda body: [post(body)])
)
def test_stray_values_give_problems_and_never_a_crash(tmp_path_factory, entries):
    path = write_har(tmp_path_factory.mktemp("har"), *entries)
    with contextlib.suppress(InputError):
        for thread in promptkit.read(path).threads:
            assert all(isinstance(entry.text, str) for entry in thread.entries())


@pytest.mark.parametrize(
    ("path", "body", "count"),
    [
        ("/api/chat", {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}, 1),
        ("/maker/invoke", {"max_tokens": 9, "messages": [{"role": "user"}]}, 1),
        ("/gateway/run", {"model": "m", "input": [user("Hello.")]}, 1),
        ("/v1/embeddings", {"model": "m", "input": ["Hello."]}, 0),
        ("/v1/threads", {"messages": [{"role": "user", "content": "Hello."}]}, 0),
    ],
)
def test_a_conversation_sent_to_an_unknown_address_is_accounted_for(tmp_path, path, body, count):
    wires, _ = read(write_har(tmp_path, post(body, path=path)))
    assert [wire.unreadable for wire in wires] == [
        "it went to an address that promptkit does not know"
    ] * count


@pytest.mark.parametrize(
    ("model", "count"), [("us.amazon.nova-pro-v1%3A0", 1), ("amazon.titan-embed-text-v2", 0)]
)
def test_a_call_to_another_maker_s_model_on_bedrock_is_accounted_for(tmp_path, model, count):
    wires, _ = read(write_har(tmp_path, post({"prompt": "Hello."}, path=f"/model/{model}/invoke")))
    assert ["Bedrock" in wire.unreadable for wire in wires] == [True] * count


def test_a_background_response_gets_the_reply_that_was_fetched_later(tmp_path):
    def fetched(**response):
        entry = post({}, json.dumps({"id": "r1", **response}), path="/v1/responses/r1?stream=false")
        return entry | {"request": entry["request"] | {"method": "GET"}}

    started = post({"input": [user("a")], "background": True}, json.dumps({"id": "r1", "status": "queued"}))
    done = fetched(output=[said("A")], usage={"input_tokens": 7})
    delta = post({"input": [user("b")], "previous_response_id": "r1"})
    (first, second), _ = read(write_har(tmp_path, started, fetched(status="in_progress"), done, done, delta))
    assert (first.usage.input, second.body()["input"]) == (7, [user("a"), said("A"), user("b")])


@pytest.mark.parametrize(
    "around", ['{{"output": {{"usage": 1}}, "usage": {}}}', '\0\0:event-type{{"usage":{}}}\7']
)
def test_the_usage_of_a_converse_call_is_counted_though_its_request_is_not_read(tmp_path, around):
    counts = {"inputTokens": 1, "outputTokens": 2, "cacheReadInputTokens": 4, "cacheWriteInputTokens": 8}
    reply = around.format(json.dumps(counts | {"cacheDetails": [{"ttl": "1h", "inputTokens": 8}]}))
    (wire,), _ = read(write_har(tmp_path, post({}, reply, path="/model/us.maker.m-v1%3A0/converse")))
    assert (wire.usage.tokens(), wire.details["model"]) == ((13, 4, 8, 8, 2, 0), "us.maker.m-v1:0")
    assert "Converse" in wire.unreadable
