import json
import struct
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener
from zlib import crc32

import anthropic
import httpx2
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

import promptkit as pk
from promptkit.apis.registry import APIS
from promptkit.apis.replies import Reply, streamed_reply
from promptkit.compare.parity.live import LiveGate
from promptkit.records.usage import Usage
from promptkit.serving.player import Player
from promptkit.serving.recording import new_journal_in
from tests.capture.traffic import CODEX, create, post, read, socket, sse, write_har
from tests.recorder.servers import (
    CALL,
    RESULT,
    completed,
    completion,
    created,
    cut_by_steer,
    message,
    response,
    says,
    steer_event,
    user,
)
from tests.serving.clients import KEY, anthropic_client, openai_client


def asked(items, id, *output, headers=None, **fields):
    return post({"model": "m", "input": items, **fields}, json.dumps(response(id, *output)), headers=headers)


def ask(player, *items, **fields):
    return openai_client(player).responses.create(model="m", input=list(items), **fields)


LOOP = asked([user("Go.")], "r1", CALL), asked([user("Go."), CALL, RESULT], "r2", says("Done."))


def test_a_faithful_program_gets_each_reply_and_passes(tmp_path):
    with Player(write_har(tmp_path, *LOOP), journal=tmp_path / "new") as player:
        (call,) = ask(player, user("Go.")).output
        last = ask(player, user("Go."), call, RESULT)
    assert (last.output_text, last.usage.input_tokens, player.result().matched) == ("Done.", 9, True)
    assert [wire.output for wire in read(tmp_path / "new")[0]] == [(CALL,), (says("Done."),)]
    assert KEY not in (tmp_path / "new").read_text()


def test_of_two_runs_kept_in_one_folder_the_latest_is_played(tmp_path):
    (tmp_path / "kept").mkdir()
    for word in ("First.", "Second."):
        with Player(write_har(tmp_path, LOOP[0]), journal=new_journal_in(tmp_path / "kept")) as player:
            ask(player, user(word))
    with Player(tmp_path / "kept") as player:
        ask(player, user("Second."))
    assert player.result().matched
    assert "only the latest is played" in next(iter(player.problems)).cause


def test_of_two_recordings_in_one_folder_the_latest_is_played(tmp_path):
    for day, entry in enumerate(LOOP, 1):
        header = {"promptkit_relay": 1, "time": f"2026-03-0{day}T10:00:00+00:00", "command": ["agent"]}
        (tmp_path / f"relay-{day}.jsonl").write_text(json.dumps(header) + "\n")
        timed = entry | {"startedDateTime": f"2026-03-0{day}T10:00:01Z"}
        write_har(tmp_path, timed).rename(tmp_path / f"{day}.har")
    with Player(tmp_path) as player:
        ask(player, user("Go."), CALL, RESULT)
    assert player.result().matched


def test_a_program_that_drifts_is_still_answered_and_the_difference_has_its_origin(tmp_path):
    with Player(write_har(tmp_path, *LOOP)) as player:
        ask(player, user("Stop."))
        assert ask(player, user("Stop."), CALL, RESULT).output_text == "Done."
    first = player.result().changes[0]
    assert (first.before, first.after, first.origin.kind) == ("Go.", "Stop.", "user")


@pytest.mark.parametrize("recorded", ["/responses", "/responses/compact"])
def test_a_compaction_and_a_turn_differ_though_their_bodies_are_equal(tmp_path, recorded):
    (tmp_path / "ok.toml").write_text('[[accept]]\ntool = "*"\nreason = "Ours differ."\n')
    run = write_har(tmp_path, post({"model": "m", "input": "Go."}, '{"id": "r1"}', path=f"/v1{recorded}"))
    with Player(run, journal=tmp_path / "new", accept=tmp_path / "ok.toml") as player:
        openai_client(player).responses.compact(model="m", input="Go.")
    expected = [("/responses", "/responses/compact")] if recorded == "/responses" else []
    for result in (player.result(), pk.parity(tmp_path / "new", run)):
        assert [(change.before, change.after) for change in result.changes] == expected
        assert result.matched == (not expected)


@pytest.mark.parametrize("was_streamed", [True, False])
def test_chat_usage_is_streamed_unasked_only_if_the_server_did_so(tmp_path, was_streamed):
    sent = {"model": "m", "messages": [user("Go.")]}
    choice = {"index": 0, "delta" if was_streamed else "message": {"content": "Hi."}, "finish_reason": "stop"}
    reply = {"id": "c1", "choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}
    text = f"data: {json.dumps(reply)}\n\n" if was_streamed else json.dumps(reply)
    run = write_har(tmp_path, post(sent | {"stream": was_streamed}, text, path="/v1/chat/completions"))
    with Player(run) as player:
        chunks = list(openai_client(player).chat.completions.create(**sent, stream=True))
    assert [chunk.usage.prompt_tokens for chunk in chunks if chunk.usage] == [7] * was_streamed


def test_missing_and_extra_requests_fail_and_an_extra_one_is_not_retried(tmp_path):
    with Player(write_har(tmp_path, *LOOP)) as player:
        ask(player, user("Go."))
        assert [name[-7:] for name in player.result().only_first] == ["entry 2"]
        ask(player, user("Go."), CALL, RESULT)
        with pytest.raises(openai.BadRequestError, match="the run has no reply to request 3"):
            ask(player, user("Go."), CALL, RESULT)
    assert (player.result().only_second, player.result().matched) == (("request 3",), False)


def test_a_request_over_http_is_never_a_warm_up(tmp_path):
    with Player(write_har(tmp_path, LOOP[0]), journal=tmp_path / "new") as player:
        ask(player, user("Go."))
        with pytest.raises(openai.BadRequestError):
            ask(player, user("More."), extra_body={"generate": False})
    assert not player.result().matched
    assert not pk.parity(tmp_path / "new", write_har(tmp_path, LOOP[0])).matched


def test_concurrent_threads_each_get_their_own_replies(tmp_path):
    def turns(name):
        return [user(name)], [user(name), says("On it."), user("And?")]

    names = [f"pear {number}" for number in range(12)]
    first = [asked(turns(name)[0], f"a{name}", says("On it.")) for name in names]
    second = [asked(turns(name)[1], f"b{name}", says(name)) for name in names]
    with Player(write_har(tmp_path, *first, *second)) as player, ThreadPoolExecutor(12) as pool:
        said = pool.map(lambda name: [ask(player, *turn).output_text for turn in turns(name)], names[::-1])
        assert list(said) == [["On it.", name] for name in names[::-1]]
    assert player.result().matched


@pytest.mark.parametrize("is_held_by_server", [False, True])
def test_branches_of_one_conversation_may_arrive_in_any_order(tmp_path, is_held_by_server):
    def branch(name, *later):
        if is_held_by_server:
            return [*later[1:]] or [user(name)], {"previous_response_id": f"{name}1" if later else "r0"}
        return [user("Plan."), says("A plan."), user(name), *later], {}

    def turns(name):
        return branch(name), branch(name, says(f"{name}1"), user("And?"))

    items, fields = branch("b")
    entries = [asked([user("Plan.")], "r0", says("A plan."))]
    for turn in (0, 1):
        for name in "abc":
            id, (own, link) = f"{name}{turn + 1}", turns(name)[turn]
            entries.append(asked(own, id, says(id), **link))
    entries.insert(1, post({"model": "m", "input": items, **fields}, '{"error": "Busy."}', status=429))
    with Player(write_har(tmp_path, *entries)) as player:
        ask(player, user("Plan."))
        said = [ask(player, *own, **link).output_text for name in "cab" for own, link in turns(name)]
    assert (said, player.result().matched) == (["c1", "c2", "a1", "a2", "b1", "b2"], True)


def test_a_thread_that_drifts_keeps_to_its_own_replies(tmp_path):
    entries = [
        asked([user("Left.")], "l1", says("L1")),
        asked([user("Right.")], "r1", says("R1")),
        asked([user("Left."), says("L1"), user("More.")], "l2", says("L2")),
        asked([user("Right."), says("R1"), user("More.")], "r2", says("R2")),
    ]
    with Player(write_har(tmp_path, *entries)) as player:
        ask(player, user("Left."))
        ask(player, user("Right."))
        assert ask(player, user("Right."), says("R1"), user("Less.")).output_text == "R2"


def test_the_sdks_stream_helpers_give_the_recorded_output(tmp_path):
    thought = {"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": "Hm."}]}
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "t", "name": "look", "input": {"at": "pears"}},
    ]
    chat = completion("c1", "Looking.")
    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    chat["choices"][0]["message"]["tool_calls"] = [call]
    question = {"model": "m", "messages": [user("a")], "stream": True}
    counted = {"stream_options": {"include_usage": True}}
    path = write_har(
        tmp_path,
        asked([user("a")], "r1", thought, says("Looking."), CALL, stream=True),
        post(
            question | {"max_tokens": 9},
            json.dumps(message("m1", "") | {"content": blocks}),
            path="/v1/messages",
        ),
        post(question | counted, json.dumps(chat), path="/v1/chat/completions"),
    )
    with Player(path) as player:
        client = openai_client(player)
        with client.responses.stream(model="m", input=[user("a")]) as stream:
            deltas = [event.delta for event in stream if event.type.endswith(".delta")]
            assert (deltas, stream.get_final_response().output_text) == (
                ["Hm.", "Looking.", "{}"],
                "Looking.",
            )
        with anthropic_client(player).messages.stream(
            model="m", max_tokens=9, messages=[user("a")]
        ) as stream:
            assert list(stream.text_stream) == ["Looking."]
            final = stream.get_final_message()
        assert (final.stop_reason, final.content[0].signature, final.content[2].input) == (
            "tool_use",
            "s",
            {"at": "pears"},
        )
        with client.chat.completions.stream(model="m", messages=[user("a")], **counted) as stream:
            final = stream.get_final_completion()
        assert (final.choices[0].message.tool_calls[0].function.name, final.usage.prompt_tokens) == (
            "look",
            9,
        )
    assert player.result().matched


def test_the_logprobs_of_a_chat_stream_are_kept_and_played(tmp_path):
    tokens = [{"token": text, "logprob": -0.5, "bytes": [ord(text)], "top_logprobs": []} for text in "ab"]
    choices = [{"delta": {"content": each["token"]}, "logprobs": {"content": [each]}} for each in tokens]
    chunks = [{"id": "c1", "choices": [choice]} for choice in (*choices, {"finish_reason": "stop"})]
    question = {"model": "m", "messages": [user("a")], "logprobs": True}
    reply = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    run = write_har(tmp_path, post(question, reply, path="/v1/chat/completions"))
    with Player(run) as player, openai_client(player).chat.completions.stream(**question) as stream:
        (choice,) = stream.get_final_completion().choices
    assert [token.model_dump() for token in choice.logprobs.content] == tokens


def test_a_response_names_the_conversation_and_metadata_that_were_sent(tmp_path):
    fields = {"conversation": "conv_1", "metadata": {"job": "7"}}
    with Player(write_har(tmp_path, asked([user("Go.")], "r1", CALL, **fields))) as player:
        answer = ask(player, user("Go."), **fields)
    assert (answer.conversation.id, answer.metadata) == ("conv_1", {"job": "7"})


TEXT = st.text(min_size=1, max_size=8)
OUTPUTS = {
    "responses": TEXT.map(says) | TEXT.map(lambda text: CALL | {"arguments": text}),
    "messages": st.fixed_dictionaries({"type": st.just("text"), "text": TEXT})
    | st.fixed_dictionaries({"type": st.just("tool_use"), "input": st.dictionaries(TEXT, TEXT)}),
    "chat": TEXT.map(lambda text: completion("c", text)["choices"][0]),
}


@pytest.mark.parametrize("api", OUTPUTS)
@given(data=st.data())
def test_a_reply_survives_being_written_and_read_again(api, data):
    output = tuple(data.draw(st.lists(OUTPUTS[api], min_size=1, max_size=1 if api == "chat" else 3)))
    reply = Reply(response_id="r", output=output, usage=Usage(input=9, cached_input=4, output=2))
    request = {"model": "m", "stream_options": {"include_usage": True}}
    whole = APIS[api].response(reply, request)
    for again in (APIS[api].reply(whole), streamed_reply(api, APIS[api].events(whole, request, ends=True))):
        assert (again.response_id, again.output, again.usage, again.error) == ("r", output, reply.usage, None)


@pytest.mark.parametrize(("end", "said"), [("data: [DONE]\n\n", ["Pears."]), ("", [])])
def test_a_chat_stream_that_is_done_is_whole_without_a_finish_reason(tmp_path, end, said):
    question = {"model": "m", "messages": [user("a")], "stream": True}
    reply = 'data: {"id": "c1", "choices": [{"delta": {"content": "Pears."}}]}\n\n' + end
    with Player(write_har(tmp_path, post(question, reply, path="/v1/chat/completions"))) as player:
        chunks = list(openai_client(player).chat.completions.create(**question))
    assert [text for chunk in chunks if (text := chunk.choices[0].delta.content)] == said


def test_a_recorded_failure_is_played_and_retried_only_if_it_was(tmp_path):
    def refused(text, status, **error):
        return post({"model": "m", "input": [user(text)]}, json.dumps({"error": error}), status=status)

    too_long = refused("b", 500, message="Too long.", code="context_length_exceeded")
    path = write_har(
        tmp_path, refused("a", 429, message="Wait."), asked([user("a")], "r1", says("A")), too_long
    )
    with Player(path) as player:
        assert ask(player, user("a")).output_text == "A"
        with pytest.raises(openai.InternalServerError, match="Too long") as raised:
            ask(player, user("b"))
    assert (raised.value.code, player.requests, player.result().matched) == (
        "context_length_exceeded",
        3,
        True,
    )


def test_an_error_within_a_stream_and_a_stop_reason_are_played(tmp_path):
    question = {"model": "m", "max_tokens": 9, "messages": [user("a")]}
    events = [
        {"type": "message_start", "message": message("m2", "") | {"content": []}},
        {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    ]
    path = write_har(
        tmp_path,
        post(
            question, json.dumps(message("m1", "Half") | {"stop_reason": "max_tokens"}), path="/v1/messages"
        ),
        post(question | {"stream": True}, sse(events), path="/v1/messages"),
    )
    with Player(path) as player:
        client = anthropic_client(player)
        assert client.messages.create(**question).stop_reason == "max_tokens"
        with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
            list(client.messages.create(**question, stream=True))


def test_side_requests_are_answered_if_they_can_be_and_never_judged(tmp_path):
    counted = post({"model": "m", "input": "a"}, '{"input_tokens": 7}', path="/v1/responses/input_tokens")
    title = asked(
        [user("Title?")],
        "t",
        says("Pears"),
        headers=CODEX | {"x-codex-turn-metadata": '{"request_kind": "memory"}'},
    )
    with Player(write_har(tmp_path, counted, title, LOOP[0])) as player:
        client = openai_client(player)
        assert client.responses.input_tokens.count(model="m", input="b").input_tokens == 7
        with pytest.raises(openai.BadRequestError):
            client.responses.input_tokens.count(model="m", input="b")
        ask(player, user("Go."))
    assert (len(player.result().requests), player.result().matched) == (1, True)


@pytest.mark.parametrize(("said", "matched"), [("Go.", True), ("Stop.", False)])
def test_a_turn_that_history_knows_is_judged_though_it_resembles_a_side_request(tmp_path, said, matched):
    session, content = "11111111-1111-4111-8111-111111111111", [{"type": "text", "text": "Done."}]
    headers, fields = {"x-claude-code-session-id": session}, {"model": "m", "max_tokens": 9}
    usage = {"input_tokens": 9, "output_tokens": 2}
    reply = {"id": "m1", "role": "assistant", "model": "m", "content": content, "usage": usage}
    common = {"sessionId": session, "version": "2.1.358", "timestamp": "2026-03-01T10:00:00Z", "cwd": "/w"}
    lines = [
        common | {"type": "user", "uuid": "a", "parentUuid": None, "message": user("Go.")},
        common | {"type": "assistant", "uuid": "b", "parentUuid": "a", "message": reply},
    ]
    (tmp_path / f"{session}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    asking = fields | {"messages": [user("Go.")]}
    write_har(tmp_path, post(asking, json.dumps(reply), path="/v1/messages", headers=headers))
    with Player(tmp_path) as player, suppress(anthropic.BadRequestError):
        anthropic_client(player, default_headers=headers).messages.create(messages=[user(said)], **fields)
    assert player.result().matched == matched


def until(connection, kind):
    return next(event for event in connection if event.type == kind)


def test_a_websocket_is_played_with_its_deltas_and_steers(tmp_path):
    steer = {"type": "response.steer", "previous_response_id": "r2", "input": [user("Shorter.")]}
    first, second = create(user("Go.")), create(RESULT, previous_response_id="r1")
    entry = socket(
        *(first, created("r1"), completed("r1", CALL)),
        *(second, created("r2"), steer, steer_event("accepted", "s", "r2"), cut_by_steer("r2", says("Lo"))),
        *(created("r3"), completed("r3", says("Short."))),
    )
    with (
        Player(write_har(tmp_path, entry), journal=tmp_path / "new") as player,
        openai_client(player).responses.connect() as connection,
    ):
        connection.send(create(generate=False))
        warm_up = until(connection, "response.completed").response
        connection.send(first | {"previous_response_id": warm_up.id})
        until(connection, "response.completed")
        connection.send(second)
        until(connection, "response.created")
        connection.send(steer)
        assert until(connection, "response.completed").response.output_text == "Short."
        assert (len(player.result().requests), player.result().matched) == (3, True)
        connection.send(create(user("More.")))
        assert until(connection, "error").status == 400
    assert read(tmp_path / "new")[0][3].body()["input"][-2:] == [says("Lo"), user("Shorter.")]


@pytest.mark.parametrize(("previous", "matched"), [("r0", True), ("other", False)])
def test_a_run_may_begin_by_continuing_an_older_response(tmp_path, previous, matched):
    with Player(write_har(tmp_path, asked([user("Go.")], "r1", previous_response_id="r0"))) as player:
        ask(player, user("Go."), previous_response_id=previous)
    assert player.result().matched == matched


def test_a_run_with_an_unreadable_request_never_passes(tmp_path):
    lost = asked([user("Go.")], "r1", says("A"))
    del lost["request"]["postData"]
    with Player(write_har(tmp_path, lost)) as player:
        ask(player, user("Go."))
    assert not player.result().matched


def test_a_request_that_cannot_be_compared_never_passes(tmp_path, monkeypatch):
    def refuse(*_):
        raise pk.InputError("nested too deeply")

    monkeypatch.setattr(LiveGate, "judge", refuse)
    with Player(write_har(tmp_path, LOOP[0])) as player, pytest.raises(openai.BadRequestError):
        ask(player, user("Go."))
    assert not player.result().matched


@pytest.mark.parametrize("step", ["Traffic.wire_of", "LiveGate.judge", "recorded_answer"])
def test_a_fault_at_any_step_tells_the_client_and_fails_the_run(tmp_path, monkeypatch, step):
    over_http, over_socket = (Player(write_har(tmp_path, LOOP[0])) for _ in range(2))
    monkeypatch.setattr(f"promptkit.serving.player.{step}", lambda *_, **__: 1 / 0)
    with over_http, pytest.raises(openai.BadRequestError, match="request 1 could not be judged"):
        ask(over_http, user("Go."))
    with over_socket, openai_client(over_socket).responses.connect() as connection:
        connection.send(create(user("Go.")))
        assert "ZeroDivisionError" in connection.recv().error.message
    assert (over_http.result().matched, over_socket.result().matched) == (False, False)


def test_a_run_without_requests_is_refused(tmp_path):
    with pytest.raises(pk.InputError, match="no model request to play"):
        Player(write_har(tmp_path, post({}, path="/telemetry")))


@pytest.mark.parametrize("altered", [{"call_id": "call_other"}, {"encrypted_content": "other"}, {}])
def test_what_a_reply_issued_must_come_back_unchanged(tmp_path, altered):
    items = [{"type": "reasoning", "summary": [], "encrypted_content": "sealed"}, CALL, RESULT]
    run = asked([user("Go.")], "r1", *items[:2]), asked([user("Go."), *items], "r2", says("Done."))
    with Player(write_har(tmp_path, *run)) as player:
        ask(player, user("Go."))
        ask(player, user("Go."), *({key: altered.get(key, item[key]) for key in item} for item in items))
    assert player.result().matched == (not altered)


def test_a_played_program_never_gets_a_real_key(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-real")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-real")
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with Player(write_har(tmp_path, *LOOP)) as player:
        keys = {name: value for name, value in player.environment().items() if "URL" not in name.upper()}
    assert (keys["OPENAI_API_KEY"], keys["CLAUDE_CODE_OAUTH_TOKEN"]) == (
        "sk-not-a-key",
        "sk-ant-oat01-not-a-key",
    )
    assert "ANTHROPIC_API_KEY" not in keys


def test_a_call_that_was_cut_in_its_arguments_is_played_as_far_as_it_came(tmp_path):
    cut, sent = (
        '{"path": "a.md", "text": "Once up',
        {"model": "m", "max_tokens": 9, "messages": [user("Go.")]},
    )
    call = {"type": "tool_use", "id": "t1", "name": "write", "input": {}}
    events = [
        {"type": "message_start", "message": {"id": "m1", "usage": {"input_tokens": 1, "output_tokens": 9}}},
        {"type": "content_block_start", "index": 0, "content_block": call},
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "input_json_delta", "partial_json": cut},
        },
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}},
        {"type": "message_stop"},
    ]
    first = write_har(tmp_path, post(sent | {"stream": True}, sse(events), path="/v1/messages"))
    for run, journal in ((first, tmp_path / "kept"), (tmp_path / "kept", None)):
        with (
            Player(run, journal=journal) as player,
            anthropic_client(player).messages.stream(**sent) as stream,
        ):
            assert [event.partial_json for event in stream if event.type == "input_json"] == [cut]
            assert stream.get_final_message().content[0].input == {"path": "a.md"}


@pytest.mark.parametrize(
    ("first", "again", "matched"),
    [
        ("Use k1 now.", "Use k1 now.", True),
        ("Use k1 now.", "Use k2 now.", False),
        ("Use k1 or k2 now.",) * 2 + (False,),
    ],
)
def test_a_placeholder_stands_for_one_word_throughout(tmp_path, first, again, matched):
    hidden = user("Use [REDACTED:secret:0a1b2c3d] now.")
    with Player(
        write_har(tmp_path, asked([hidden], "r1", CALL), asked([hidden, CALL, RESULT], "r2"))
    ) as player:
        ask(player, user(first))
        ask(player, user(again), CALL, RESULT)
    assert player.result().matched == matched


def test_a_response_can_be_fetched_again_as_one_in_the_background_is(tmp_path):
    with Player(write_har(tmp_path, asked([user("Go.")], "r1", says("Done."), background=True))) as player:
        id, responses = ask(player, user("Go."), background=True).id, openai_client(player).responses
        assert responses.retrieve(id).output_text == "Done."
        assert list(responses.retrieve(id, stream=True))[-1].response.output_text == "Done."
    assert player.result().matched


def test_bedrocks_own_stream_is_played(tmp_path):
    sent = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 9, "messages": [user("Go.")]}
    path = "/model/anthropic.claude-x/invoke"
    with Player(write_har(tmp_path, post(sent, json.dumps(message("m1", "Hi.")), path=path))) as player:
        url = f"{player.environment()['ANTHROPIC_BEDROCK_BASE_URL']}{path}-with-response-stream"
        stream = build_opener(ProxyHandler({})).open(url, json.dumps(sent).encode()).read()
    events = []
    while stream:
        size, headers, checksum = struct.unpack(">III", stream[:12])
        assert (checksum, int.from_bytes(stream[size - 4 : size])) == (
            crc32(stream[:8]),
            crc32(stream[: size - 4]),
        )
        events.append(json.loads(b64decode(json.loads(stream[12 + headers : size - 4])["bytes"])))
        stream = stream[size:]
    assert streamed_reply("messages", events).output == ({"type": "text", "text": "Hi."},)
    assert player.result().matched


def test_a_resent_warm_up_gets_the_id_that_the_next_frame_names(tmp_path):
    warm_up, turn = create(generate=False), create(user("Go."), previous_response_id="r0")
    entry = socket(warm_up, created("r0"), completed("r0"), turn, created("r1"), completed("r1", says("Hi.")))
    with (
        Player(write_har(tmp_path, entry)) as player,
        openai_client(player).responses.connect() as connection,
    ):
        for frame in (warm_up, turn):
            connection.send(frame)
            until(connection, "response.completed")
    assert player.result().matched


@pytest.mark.parametrize(
    ("order", "matched"), [((0, 1, 3, 2), True), ((1, 2, 0, 3), True), ((3, 0, 1, 2), False)]
)
def test_conversations_of_one_scope_may_take_turns_in_any_order_but_their_own(tmp_path, order, matched):
    a, b = [user("A?")], [user("B?")]
    requests = [a, b, [*b, says("Reply 1."), user("And?")], [*a, says("Reply 0."), user("And?")]]
    with pk.Recorder(tmp_path / "run.jsonl") as recorder, recorder.scope("helper"):
        replies = iter(response(f"r{number}", says(f"Reply {number}.")) for number in range(4))
        transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=next(replies)))
        with httpx2.Client(transport=transport, event_hooks=recorder.hooks()) as client:
            for items in requests:
                client.post("http://provider.test/v1/responses", json={"model": "m", "input": items})
    with Player(tmp_path / "run.jsonl") as player:
        for number in order:
            with suppress(openai.BadRequestError):
                ask(player, *requests[number])
    assert player.result().matched == matched


def test_a_request_that_drifts_much_does_not_take_the_reply_of_another_task(tmp_path):
    def going_on(word):
        return [user("Go."), says("On it."), *(user(f"{word} {number}") for number in range(4))]

    first, second = asked([user("Go.")], "r1", says("On it.")), asked(going_on("Old"), "r2", says("Done."))
    with Player(write_har(tmp_path, first, second, asked([user("Else.")], "r3", says("No.")))) as player:
        ask(player, user("Go."))
        assert ask(player, *going_on("New")).output_text == "Done."


def test_an_error_event_in_a_responses_stream_is_raised_again(tmp_path):
    error = {"type": "error", "error": {"code": "rate_limit_exceeded", "message": "Wait.", "param": "model"}}
    entry = post({"model": "m", "input": [user("a")], "stream": True}, sse([created("r1"), error]))
    with Player(write_har(tmp_path, entry)) as player, pytest.raises(openai.APIError, match="Wait") as raised:
        list(ask(player, user("a"), stream=True))
    assert (raised.value.code, raised.value.param) == ("rate_limit_exceeded", "model")


def test_a_connection_that_broke_when_it_was_recorded_breaks_again(tmp_path):
    def breaking():
        yield sse([created("r1")]).encode()
        raise httpx2.ReadError("reset")

    headers, body = (
        {"content-type": "text/event-stream"},
        {"model": "m", "input": [user("a")], "stream": True},
    )
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, content=breaking()))
    with pk.Recorder(tmp_path / "run.jsonl") as recorder, pytest.raises(httpx2.ReadError):
        httpx2.Client(transport=transport, event_hooks=recorder.hooks()).post(
            "http://p.test/responses", json=body
        )
    with (
        Player(tmp_path / "run.jsonl") as player,
        pytest.raises((openai.APIConnectionError, httpx2.TransportError)),
    ):
        list(ask(player, user("a"), stream=True))


@pytest.mark.parametrize(
    ("api", "output", "delta"),
    [
        ("messages", {"type": "text", "text": "a", "citations": [{"url": "u"}]}, "citations_delta"),
        ("responses", {"type": "reasoning", "content": [{"text": "a"}]}, "response.reasoning_text.delta"),
        ("responses", {"type": "code_interpreter_call", "code": "1"}, "code_interpreter_call_code.delta"),
    ],
)
def test_what_clients_gather_from_deltas_is_streamed_as_deltas(api, output, delta):
    whole = APIS[api].response(Reply(response_id="r1", output=(output,)), {})
    assert delta in json.dumps(list(APIS[api].events(whole, {}, ends=True)))


def test_input_that_another_kind_of_frame_brings_fails_the_run(tmp_path):
    entry = socket(create(user("Go.")), created("r1"), completed("r1", says("Hi.")))
    with (
        Player(write_har(tmp_path, entry)) as player,
        openai_client(player).responses.connect() as connection,
    ):
        connection.send(create(user("Go.")))
        until(connection, "response.completed")
        connection.send({"type": "response.inject", "input": [user("More.")]})
        assert until(connection, "error").status == 400
    assert not player.result().matched


@pytest.mark.parametrize(("edit", "most"), [("", 1), (" Be brief.", 10)])
@pytest.mark.parametrize("field", ["input", "instructions"])
def test_many_conversations_get_their_own_replies_after_few_comparisons(
    tmp_path, monkeypatch, field, edit, most
):
    def fields(task):
        return {"model": "m", "input": "Go.", field: task}

    tasks, compared, agree = [f"Task {number}." for number in range(30)], [], LiveGate.agree
    monkeypatch.setattr(LiveGate, "agree", lambda *given: compared.append(1) or agree(*given))
    run = write_har(tmp_path, *(post(fields(task), json.dumps(response(task, says(task)))) for task in tasks))
    with Player(run) as player:
        client = openai_client(player).responses
        for task in reversed(tasks):
            assert client.create(**fields(task + edit)).output_text == task
    assert len(compared) <= most * len(tasks)


def test_a_first_request_that_drifts_does_not_take_the_place_of_one_after_a_compaction(tmp_path):
    def said(text):
        return [user("Go."), user(text)]

    compaction = post(
        {"model": "m", "input": said("a b")}, '{"id": "r2"}', path="/v1/responses/compact", headers=CODEX
    )
    first = asked(said("Old rule."), "r1", says("First."), headers=CODEX)
    last = asked(said("New rule, in sum."), "r3", says("Last."), headers=CODEX)
    with Player(write_har(tmp_path, first, compaction, last)) as player:
        assert ask(player, *said("New rule, in sum!")).output_text == "First."


def test_ids_do_not_decide_which_request_is_nearest(tmp_path):
    ids = " ".join(
        f"0199{digit}c2e-{digit}d31-7{digit}42-8{digit}17-5e9a0b2c4d6{digit}" for digit in range(4)
    )
    near, far = (
        asked([user(f"Fix the sums. {ids}")], "r1", says("Near.")),
        asked([user("Else.")], "r2", says("Far.")),
    )
    with Player(write_har(tmp_path, far, near)) as player:
        assert ask(player, user("Fix the totals.")).output_text == "Near."
