"""What enters the context from a reply that was cut off, or that compacted the conversation."""

import pytest

import promptkit as pk
from tests.recorder.servers import CALL, message_stream, response, says, streamed, user, whole
from tests.support.journals import exchange, faults, transcript, verdicts

SEALED = {"type": "compaction", "id": "cmp_1", "encrypted_content": "c2VhbGVk"}
SUMMARIZE = {"compaction": {"type": "summarize"}}
TEXT = {"type": "text", "text": "Writing it."}
USE = {"type": "tool_use", "id": "t1", "name": "write", "input": {"path": "a", "text": "b"}}
WRITE = {"name": "write", "input_schema": {"type": "object", "required": ["path", "text"]}}


def answered(recorder, received, framing="responses/1", items=(), **parameters):
    request = pk.Request(
        model="m", input=[user("go"), *items], tools=[WRITE], framing=framing, parameters=parameters
    )
    recorder.record(request, sent=pk.frame(request).body, received=received)
    assert not recorder.problems
    return recorder.thread().context()


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def chat_call(id, arguments):
    return {"id": id, "type": "function", "function": {"name": "write", "arguments": arguments}}


def test_a_cut_call_and_the_reasoning_before_it_stay_in_the_transcript_only(recorder, path):
    output = [says("Writing it."), {"type": "reasoning", "id": "rs_1"}, CALL | {"status": "incomplete"}]
    cut = response("r1", *output, incomplete_details={"reason": "max_output_tokens"})
    assert answered(recorder, cut) == [user("go"), says("Writing it.")]
    assert [kind for kind, _ in transcript(path)] == [
        "user",
        "assistant",
        "reasoning",
        "tool_call",
        "warning",
    ]


def test_a_chat_call_with_half_its_arguments_stays_out(recorder):
    message = {
        "role": "assistant",
        "content": None,
        "tool_calls": [chat_call("a", "{}"), chat_call("b", '{"pa')],
    }
    cut = {"id": "r1", "choices": [{"message": message, "finish_reason": "length"}]}
    assert answered(recorder, cut, "chat/1")[1]["tool_calls"] == [chat_call("a", "{}")]


@pytest.mark.parametrize("cut", [{}, {"function_call": {"name": "write", "arguments": '{"pa'}}])
def test_a_chat_reply_with_nothing_whole_stays_out(cut, recorder):
    choice = {"message": {"role": "assistant", "content": None} | cut, "finish_reason": "length"}
    assert answered(recorder, {"id": "r1", "choices": [choice]}, "chat/1") == [user("go")]


@pytest.mark.parametrize("status", ["incomplete", "cancelled"])
def test_a_cut_call_stays_out_where_only_the_responses_status_tells(status, recorder):
    call = {"type": "function_call", "call_id": "c", "name": "write", "arguments": '{"pa'}
    assert answered(recorder, response("r1", call, status=status)) == [user("go")]


@pytest.mark.parametrize(
    ("blocks", "kept"),
    [
        ([{"type": "thinking", "thinking": "Let me", "signature": ""}], []),
        ([TEXT], [assistant(TEXT)]),
        ([TEXT, USE | {"input": {"path": "a"}}], [assistant(TEXT)]),
        ([TEXT, USE | {"name": "undeclared", "input": {}}], [assistant(TEXT)]),
        ([TEXT | {"text": ""}], []),
        ([USE], [assistant(USE)]),
    ],
)
@pytest.mark.parametrize("stop", ["max_tokens", "refusal"])
def test_a_block_that_was_cut_stays_out_unless_it_is_text(blocks, kept, stop, recorder):
    cut = {"id": "r1", "content": blocks, "stop_reason": stop}
    assert answered(recorder, cut, "messages/1")[1:] == kept


def test_the_output_of_the_compact_endpoint_replaces_the_context(client, recorder, server, path):
    thread = recorder.thread()
    exchange(recorder, [user("one")], says("ONE"))
    server.answers = [whole(response("r2", user("one"), SEALED))]
    with recorder.sending(pk.Request(model="m", input=thread.context()), purpose="compaction") as body:
        thread.add("meanwhile")
        client.responses.compact(**body)
    assert thread.context() == [user("one"), SEALED, user("meanwhile")]

    thread.checkpoint(thread.context())  # which a runtime may well do itself
    exchange(recorder, thread.context())
    (checkpoint,) = pk.read(path).thread().checkpoints()
    assert (checkpoint.request, checkpoint.next_request, checkpoint.encrypted) == (2, 3, True)
    assert [text for kind, text in transcript(path) if kind == "user"] == ["one", "meanwhile"]
    assert (verdicts(path), faults(path)) == (["matched"] * 3, [])


def test_the_answer_to_a_compaction_trigger_replaces_the_context(recorder):
    assert answered(recorder, response("r1", SEALED), items=[{"type": "compaction_trigger"}]) == [SEALED]


@pytest.mark.parametrize("asked", [SUMMARIZE, {"extra_body": SUMMARIZE}])
def test_a_summary_that_messages_was_asked_for_replaces_the_context(asked, recorder):
    block = {"type": "compaction", "content": "So far.", "signature": "s"}
    context = answered(recorder, {"content": [block]}, "messages/1", **asked)
    assert context == [assistant(block)]


def test_a_compaction_in_the_course_of_a_reply_is_appended(recorder):
    assert answered(recorder, response("r1", SEALED, says("ok"))) == [user("go"), SEALED, says("ok")]


@pytest.mark.parametrize("line_end", [b"\n", b"\r"])
def test_a_block_that_the_stream_marks_incomplete_stays_out(line_end, recorder, path):
    *start, _, stop = message_stream("r1", "Writing it.")
    cut = [
        {"type": "content_block_start", "index": 1, "content_block": USE},
        {"type": "content_block_stop", "index": 1, "incomplete": True},
        {"type": "message_delta", "delta": {"stop_reason": "server_timeout"}},
    ]
    received = b"".join(streamed([*start, *cut, stop]).chunks).replace(b"\n", line_end)
    assert answered(recorder, received, "messages/1")[1:] == [assistant(TEXT)]
    assert transcript(path)[-1][0] == "warning"


def test_an_address_that_a_gateway_quotes_in_an_error_loses_its_query(recorder, path):
    answered(recorder, {"error": {"message": "POST https://up.example/run?code=letmein failed"}})
    assert "up.example/run?code=" in path.read_text()
    assert "letmein" not in path.read_text()
