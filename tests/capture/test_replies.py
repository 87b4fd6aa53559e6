import base64
import copy
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptkit.apis.replies import CUT_SHORT, converse_reply, parse_reply, read_reply, streamed_reply
from promptkit.records.usage import Usage, priced_by
from tests.capture.mutations import mutations
from tests.capture.traffic import events, said, sse


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


MESSAGES = [
    {
        "type": "message_start",
        "message": {
            "id": "msg_1",
            "usage": {"input_tokens": 3, "cache_read_input_tokens": 7, "output_tokens": 1},
        },
    },
    *block(0, {"type": "thinking", "thinking": ""}, {"thinking": "h"}, {"thinking": "m"}, {"signature": "s"}),
    *block(1, {"type": "text", "text": ""}, {"citation": {"url": "u"}}, {"type": "text_delta", "text": "Hi"}),
    *block(2, {"type": "tool_use", "input": {}}, {"partial_json": '{"a"'}, {"partial_json": ": 1}"}),
    {
        "type": "message_delta",
        "delta": {"stop_reason": "max_tokens"},
        "usage": {"output_tokens": 9, "input_tokens": None},
    },
    {"type": "message_stop"},
]


def chunk(delta, finish=None):
    return {"id": "c1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


CHAT = [
    chunk({"role": "assistant", "content": "He"}),
    chunk(
        {
            "content": "llo",
            "tool_calls": [{"index": 0, "id": "a", "function": {"name": "f", "arguments": "{"}}],
        }
    ),
    chunk({"tool_calls": [{"index": 0, "id": "a", "function": {"arguments": "}"}}]}),
    chunk({"content": None}, "tool_calls"),
    {"id": "c1", "choices": [], "usage": {"prompt_tokens": 4, "completion_tokens": 2}},
]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_final_items_overrule_deltas(newline):
    reply = parse_reply("responses", sse(events("r1", said("one\u2028two")), newline))
    assert (reply.response_id, reply.output, reply.error) == ("r1", (said("one\u2028two"),), None)
    assert reply.usage == Usage(input=30, cached_input=10, output=5)


def test_a_broken_stream_keeps_finished_items_and_has_no_usage():
    reply = parse_reply("responses", sse(events("r1", said("a"), end=None)) + 'data: {"type": "resp')
    assert (reply.output, reply.usage, reply.error) == ((said("a"),), None, CUT_SHORT)


def test_a_compressed_stream_is_read_as_far_as_it_came():
    packer = zlib.compressobj(wbits=31)
    data = packer.compress(sse(events("r1", said("a"))).encode()) + packer.flush(zlib.Z_SYNC_FLUSH)
    reply = read_reply("responses", data, "gzip")
    assert (reply.output, reply.error) == ((said("a"),), None)
    assert read_reply("responses", data[:12], "gzip").error == CUT_SHORT


def test_a_steered_response_is_incomplete_and_no_error():
    end = {"type": "response.incomplete", "response": {"incomplete_details": {"reason": "steered"}}}
    reply = streamed_reply("responses", [*events("r1", end=None), end])
    assert (reply.incomplete, reply.error) == ("steered", None)


def test_message_blocks_are_joined_from_their_deltas():
    stream = copy.deepcopy(MESSAGES)
    reply = streamed_reply("messages", stream)
    assert reply.output == (
        {"type": "thinking", "thinking": "hm", "signature": "s"},
        {"type": "text", "text": "Hi", "citations": [{"url": "u"}]},
        {"type": "tool_use", "input": {"a": 1}},
    )
    assert (reply.usage, reply.incomplete) == (Usage(input=10, cached_input=7, output=9), "max_tokens")
    assert stream == MESSAGES


def test_an_incomplete_block_is_left_out_and_a_fallback_names_the_model():
    start, *cut = MESSAGES[0], *block(0, {"type": "tool_use", "input": {}}, {"partial_json": '{"a'})
    cut[-1] = cut[-1] | {"incomplete": True}
    fallback = {"type": "fallback", "to": {"model": "second"}}
    end = {"type": "message_delta", "delta": {"stop_reason": "server_timeout"}}
    reply = streamed_reply("messages", [start, *cut, *block(0, fallback), end, MESSAGES[-1]])
    assert (reply.output, reply.details["model"], reply.incomplete) == (
        (fallback,),
        "second",
        "server_timeout",
    )


def bedrock_frame(kind, payload):
    headers = b"\x0d:message-type\x07\x00" + bytes([len(kind)]) + kind
    body = headers + json.dumps(payload).encode()
    return (len(body) + 16).to_bytes(4) + len(headers).to_bytes(4) + b"\xf1\xe2\xd3\xc4" + body + b"\xe9" * 4


def test_bedrocks_event_stream_gives_the_same_reply():
    encoded = (base64.b64encode(json.dumps(event).encode()).decode() for event in MESSAGES)
    frames = [bedrock_frame(b"event", {"bytes": text, "p": "abc"}) for text in encoded]
    assert read_reply("messages", b"".join(frames)) == streamed_reply("messages", MESSAGES)
    throttled = frames[0] + bedrock_frame(b"exception", {"message": "Too many tokens"})
    assert read_reply("messages", throttled).error == "Too many tokens"


def test_a_label_that_each_chat_chunk_repeats_stands_once():
    thought = {"index": 0, "type": "reasoning.text", "format": "claude-v1", "text": "Hm"}
    chunk = {"choices": [{"delta": {"reasoning_details": [thought]}}]}
    (choice,) = parse_reply("chat", sse([chunk, chunk]) + "data: [DONE]\n\n").output
    assert choice["message"]["reasoning_details"] == [thought | {"text": "HmHm"}]


def test_chat_chunks_make_the_choice_that_an_unstreamed_call_returns():
    reply = parse_reply("chat", sse(CHAT) + "data: [DONE]\n\n")
    call = {"id": "a", "function": {"name": "f", "arguments": "{}"}}
    message = {"role": "assistant", "content": "Hello", "tool_calls": [call]}
    assert reply.output == ({"index": 0, "message": message, "finish_reason": "tool_calls"},)
    assert (reply.usage, reply.error) == (Usage(input=4, output=2), None)


@pytest.mark.parametrize(
    ("api", "text"),
    [
        ("responses", json.dumps({"error": {"message": "too busy"}})),
        ("responses", sse([{"type": "response.failed", "response": {"error": {"message": "too busy"}}}])),
        ("messages", sse([{"type": "error", "error": {"message": "too busy"}}])),
        ("chat", sse([{"error": "too busy"}])),
        ("chat", "too\nbusy"),
    ],
)
def test_errors_are_read_in_each_shape(api, text):
    assert parse_reply(api, text).error == "too busy"


@given(
    st.sampled_from(["responses", "messages", "chat"]), mutations([*MESSAGES, *CHAT, *events("r", said("a"))])
)
def test_stray_values_never_raise(api, stream):
    assert all(isinstance(item, dict) for item in parse_reply(api, sse(stream)).output)


def test_a_converse_reply_is_priced_by_the_tier_that_it_states():
    reply = converse_reply("m", '{"serviceTier": {"type": "flex"}, "usage": {"inputTokens": 1}}')
    assert priced_by(reply.details, {})[1].tier == "flex"


def test_chat_calls_that_share_an_index_are_told_apart_by_their_ids():
    calls = [{"id": id, "function": {"name": "f", "arguments": "{}"}} for id in "ab"]
    stream = [*(chunk({"tool_calls": [call | {"index": 0}]}) for call in calls), chunk({}, "tool_calls")]
    assert streamed_reply("chat", stream).output[0]["message"]["tool_calls"] == calls


def test_chat_usage_is_found_where_groq_and_moonshot_stream_it():
    usage, end = {"usage": {"prompt_tokens": 4, "completion_tokens": 2}}, chunk({"content": "Hi"}, "stop")
    for last in (end | {"x_groq": usage}, end | {"choices": [end["choices"][0] | usage]}):
        assert streamed_reply("chat", [last]).usage == Usage(input=4, output=2)
