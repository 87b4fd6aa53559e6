import asyncio
import gzip
import threading
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

import anthropic
import httpx2
import openai
import pytest

import promptkit as pk
from tests.recorder import servers
from tests.recorder.servers import (
    CALL,
    RESULT,
    Answer,
    response,
    response_stream,
    says,
    streamed,
    user,
    whole,
)
from tests.support.journals import faults, records, transcript, verdicts, wires

APIS = {
    "responses/1": (openai, "OpenAI", "/v1", "responses", lambda id, text: response(id, says(text))),
    "chat/1": (openai, "OpenAI", "/v1", "chat.completions", servers.completion),
    "messages/1": (anthropic, "Anthropic", "", "messages", servers.message),
}
STREAMS = {
    "responses/1": response_stream,
    "chat/1": servers.completion_stream,
    "messages/1": servers.message_stream,
}
HELLO = pk.Request(model="m", input=[user("hello")])


def make_client(framing, recorder, server, prefix=""):
    sdk, name, base, resource, _ = APIS[framing]
    http_client = getattr(sdk, f"Default{prefix}HttpxClient")(event_hooks=recorder.hooks(), verify=False)
    client = getattr(sdk, prefix + name)(base_url=server.url + base, api_key="dummy", http_client=http_client)
    return client, attrgetter(resource)(client).create


@pytest.mark.parametrize("framing", APIS)
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("prefix", ["", "Async"], ids=["sync", "async"])
def test_a_conversation_with_a_retry_is_kept_exactly_and_replays(
    framing, stream, prefix, recorder, server, path
):
    replies = [("r1", "Grüß Gott"), ("r2", "bye")]
    answers = [
        streamed(STREAMS[framing](*one)) if stream else whole(APIS[framing][4](*one)) for one in replies
    ]
    server.answers = [whole({"error": {"message": "slow down"}}, 429), *answers]
    thread = recorder.thread()
    parameters = {"stream": stream, **({"max_tokens": 9} if framing == "messages/1" else {})}

    async def converse():
        client, create = make_client(framing, recorder, server, prefix)
        for text in ("héllo \u2028 ☃", "again"):
            thread.add(text)
            settings = {"instructions": "Be brief.", "parameters": parameters, "framing": framing}
            with recorder.sending(pk.Request(model="m", input=thread.context(), **settings)) as body:
                result = await create(**body) if prefix else create(**body)
            if stream:
                assert [event async for event in result] if prefix else list(result)
        await client.close() if prefix else client.close()

    asyncio.run(converse())

    recorded = wires(path)
    assert [wire.text.encode() for wire in recorded] == server.bodies
    assert [(wire.request, wire.attempt, wire.status, wire.error) for wire in recorded] == [
        (1, 1, 429, "HTTP status 429" if stream else "slow down"),  # a refused stream is closed unread
        (1, 2, 200, None),
        (2, 1, 200, None),
    ]
    assert set(verdicts(path)) == {"matched"}
    assert "Grüß Gott" in server.bodies[2].decode()
    assert [text for kind, text in transcript(path) if kind == "assistant"] == ["Grüß Gott", "bye"]
    usage = pk.Usage(input=9, cached_input=4, output=2)
    assert [(one.response_id, one.usage) for one in pk.read(path).thread().requests()] == [
        ("r1", usage),
        ("r2", usage),
    ]
    assert (recorder.problems, faults(path)) == ((), [])


def test_hooks_alone_keep_exact_wires_that_replay_cannot_verify(client, server, path):
    server.answers = [whole({}, 500)]
    client.responses.create(model="m", input="hello")

    assert [(wire.text.encode(), wire.attempt) for wire in wires(path)] == [
        (server.bodies[0], n) for n in (1, 2)
    ]
    assert set(verdicts(path)) == {"unverifiable"}
    assert ("assistant", "ok") in transcript(path)


def test_a_loop_with_its_own_list_of_sdk_objects_adds_only_what_is_new(client, recorder, server, path):
    server.answers = [whole(response("r1", CALL))]
    items = [user("look")]
    for follow_up in (RESULT, user("thanks"), None):
        with recorder.sending(pk.Request(model="m", input=items)) as body:
            items += [*client.responses.create(**body).output, follow_up]

    assert verdicts(path) == ["matched"] * 3
    assert [line["type"] for line in records(path)[1:] if line["type"] in ("item", "edit")] == ["item"] * 3


def test_a_body_changed_after_it_was_meant_differs(client, recorder, path):
    with recorder.sending(HELLO) as body:
        body["input"][0]["content"] = "goodbye"
        client.responses.create(**body)

    (difference,) = pk.replay(path).differences
    assert (difference.pointer, difference.rebuilt, difference.recorded) == (
        "/input/0/content",
        "hello",
        "goodbye",
    )


def test_a_stream_reaches_the_caller_before_it_ends(client, recorder, server, path):
    answer, go_on = streamed(response_stream("r1", "done")), threading.Event()
    answer.chunks.insert(1, go_on)
    server.answers = [answer]
    with recorder.sending(HELLO) as body, client.responses.create(**body, stream=True) as stream:
        assert next(stream).type == "response.created"
        go_on.set()
        list(stream)

    assert wires(path)[0].output == (says("done"),)


def test_output_is_in_the_context_at_the_last_event_and_ahead_of_early_tool_results(client, recorder, server):
    done = {"type": "response.output_item.done", "item": CALL}
    answer = streamed([done, {"type": "response.completed", "response": response("r1", CALL)}])
    go_on, hang_up = threading.Event(), threading.Event()
    answer.chunks[1:] = [go_on, answer.chunks[1], hang_up]
    server.answers, thread = [answer], recorder.thread()
    with recorder.sending(HELLO) as body, client.responses.create(**body, stream=True) as stream:
        next(stream)
        thread.add(RESULT)
        go_on.set()
        next(stream)
        assert thread.context() == [user("hello"), CALL, RESULT]
        hang_up.set()


def test_a_broken_stream_keeps_finished_items_in_the_transcript_only(client, recorder, server, path):
    server.answers = [streamed(response_stream("r1", "half")[:-1])]
    with recorder.sending(HELLO) as body:
        list(client.responses.create(**body, stream=True))

    assert recorder.thread().context() == [user("hello")]
    assert transcript(path)[1:] == [
        ("assistant", "half"),
        ("error", "the stream ended before the response did"),
    ]


def test_a_compressed_stream_is_read(client, recorder, server, path):
    plain = streamed(response_stream("r1", "done"))
    headers = plain.headers | {"content-encoding": "gzip"}
    server.answers = [Answer([gzip.compress(b"".join(plain.chunks))], headers=headers)]
    list(client.responses.create(model="m", input="hello", stream=True))

    assert wires(path)[0].output == (says("done"),)


def test_the_anthropic_stream_helper_is_recorded(recorder, server, path):
    server.answers = [streamed(servers.message_stream("r1", "hi"))]
    client, _ = make_client("messages/1", recorder, server)
    request = pk.Request(model="m", input=[user("hello")], parameters={"max_tokens": 9}, framing="messages/1")
    with client, recorder.sending(request) as body, client.messages.stream(**body) as stream:
        assert stream.get_final_text() == "hi"

    assert (verdicts(path), transcript(path)[-1]) == (["matched"], ("assistant", "hi"))


def test_a_dropped_connection_is_the_callers_error_and_a_failed_request(client, recorder, server, path):
    server.answers = [None]
    with pytest.raises(openai.APIConnectionError), recorder.sending(HELLO) as body:
        client.with_options(max_retries=0).responses.create(**body)

    assert [wire.error for wire in wires(path)] == ["no response was recorded"]
    assert transcript(path)[-1] == ("error", "APIConnectionError")


def test_a_transport_that_has_read_its_response_is_recorded(recorder, path):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=response("r1", says("ok"))))
    with httpx2.Client(transport=transport, event_hooks=recorder.hooks()) as client:
        client.post("http://127.0.0.1/v1/responses", json={"model": "m"})

    assert wires(path)[0].response_id == "r1"


def test_only_the_meant_request_is_tied_to_a_sending_block(client, recorder, server, path):
    with recorder.sending(HELLO) as body:
        client.responses.input_tokens.count(model="m", input="hello")
        client.post("/moderations", body={"input": "private"}, cast_to=object)
        client.responses.create(**body)
        client.responses.create(model="m", input="a title, please")

    assert [(wire.purpose, wire.request) for wire in wires(path)] == [
        ("side", None),
        ("turn", 1),
        ("turn", None),
    ]
    assert b"private" not in path.read_bytes()


def test_previous_response_id_over_http_rebuilds_the_whole_context(client, recorder, path):
    previous = {}
    for text in ("one", "two", "three"):
        with recorder.sending(pk.Request(model="m", input=[user(text)], parameters=previous)) as body:
            previous = {"previous_response_id": client.responses.create(**body).id}

    assert verdicts(path) == ["matched"] * 3
    thread = pk.read(path).thread()
    assert thread.rebuild(3).body["input"] == [
        user("one"),
        says("ok"),
        user("two"),
        says("ok"),
        user("three"),
    ]
    assert not thread.checkpoints()


def test_a_client_without_hooks_is_reported(recorder, caplog):
    with recorder.sending(HELLO):
        pass

    assert "does the client have `hooks()`" in caplog.text


def test_a_fault_in_recording_is_reported_and_the_request_goes_on(client, recorder, monkeypatch, caplog):
    monkeypatch.setattr("promptkit.recorder.log.OpenJournal.write", lambda *_: 1 / 0)
    with recorder.sending(HELLO) as body:
        assert client.responses.create(**body).output_text == "ok"

    assert [problem.cause for problem in recorder.problems] == [
        "could not record a request: division by zero"
    ]
    assert "division by zero" in caplog.text


def echo(body):
    text = body["input"][-1]["content"]
    return whole(response(f"r-{text}", says(text)))


def check_conversations(path, count):
    assert verdicts(path) == ["matched"] * 3 * count
    for number in range(count):
        said = [text for kind, text in transcript(path, f"t{number}") if kind == "assistant"]
        assert said == [f"{number}.{turn}" for turn in range(3)]


def test_threads_share_a_recorder(client, recorder, server, path):
    server.script = echo

    def converse(number):
        thread = recorder.thread(f"t{number}")
        for turn in range(3):
            thread.add(f"{number}.{turn}")
            with recorder.sending(pk.Request(model="m", input=thread.context()), thread=thread) as body:
                client.responses.create(**body)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(converse, range(4)))
    check_conversations(path, 4)


def test_tasks_share_a_recorder(recorder, server, path):
    server.script = echo

    async def converse(create, number):
        thread = recorder.thread(f"t{number}")
        for turn in range(3):
            thread.add(f"{number}.{turn}")
            with recorder.sending(pk.Request(model="m", input=thread.context()), thread=thread) as body:
                await asyncio.sleep(0)
                await create(**body)

    async def main():
        client, create = make_client("responses/1", recorder, server, "Async")
        async with client:
            await asyncio.gather(*(converse(create, number) for number in range(4)))

    asyncio.run(main())
    check_conversations(path, 4)


def test_no_credential_reaches_the_journal(client, recorder, server, path):
    tool = {"type": "mcp", "server_label": "depot", "server_url": "https://mcp.example/?t=SECRET-1"}
    tool |= {"authorization": "SECRET-2é", "headers": {"X-Depot": 'SECRET-"3"'}}
    thread = recorder.thread()
    thread.add(
        {"type": "additional_tools", "role": "developer", "tools": [{**tool, "authorization": "SECRET-4"}]}
    )
    server.answers = [whole({"error": {"message": "bad key SECRET-key"}}, 401, **{"set-cookie": "SECRET-5"})]
    secretive = client.with_options(
        api_key="SECRET-key",
        base_url=server.url.replace("//", "//ann:SECRET-6@") + "/v1",
        default_headers={"X-Session": "SECRET-7", "X-Api-Key": "SECRET-key"},
        default_query={"key": "SECRET-8"},
    )
    request = pk.Request(model="m", tools=[tool], input=thread.context())
    with pytest.raises(openai.AuthenticationError), recorder.sending(request) as body:
        secretive.responses.create(**body)

    assert b"SECRET-2" in server.bodies[0] and b"SECRET-4" in server.bodies[0]
    assert b"SECRET" not in path.read_bytes()
    assert verdicts(path) == ["partial"]
    assert faults(path) == []


def test_output_from_the_sdks_stream_helper_goes_back_without_its_local_fields(
    client, recorder, server, path
):
    tool = {"type": "function", "name": "look", "parameters": {"type": "object"}, "strict": True}
    begun = {"type": "response.created", "response": {"id": "r1", "output": []}}
    server.answers.append(streamed([begun, servers.completed("r1", says("Looking."), CALL)]))
    first = pk.Request(model="m", tools=[tool], input=[user("look")])
    with recorder.sending(first) as body, client.responses.stream(**body) as stream:
        items = [*first.input, *stream.get_final_response().output, RESULT]

    for request in (pk.Request(model="m", input=items), first.model_copy(update={"input": items})):
        with recorder.sending(request) as body:
            client.responses.create(**body)
        assert body["input"] == [user("look"), says("Looking."), CALL, RESULT]
    assert verdicts(path) == ["matched"] * 3


def test_a_key_that_only_a_servers_error_holds_is_masked(client, server, path):
    key = "sk-" + "A1" * 15
    server.answers.append(whole({"error": {"message": f"The gateway's key {key} has expired."}}, 401))
    with pytest.raises(openai.AuthenticationError):
        client.responses.create(model="m", input="hello")

    assert "has expired" in path.read_text() and key not in path.read_text()


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_background_response_is_recorded_when_a_poll_brings_it(tmp_path, is_streamed):
    queued = {"id": "r1", "status": "queued", "output": [], "usage": None}
    done = response("r1", says("Done."), status="completed")
    start = streamed([{"type": "response.created", "response": queued}]) if is_streamed else whole(queued)
    running = whole(response("r1", says("Do"), status="in_progress"))
    answers = iter([start, running, whole({"error": "busy"}, 503), whole(done), whole(done)])

    def answer(_):
        given = next(answers)
        return httpx2.Response(given.status, headers=given.headers, content=b"".join(given.chunks))

    with pk.Recorder(tmp_path / "run.jsonl") as recorder:
        client = httpx2.Client(transport=httpx2.MockTransport(answer), event_hooks=recorder.hooks())
        with recorder.sending(
            pk.Request(model="m", input=[user("Go.")], parameters={"background": True})
        ) as body:
            client.post("http://127.0.0.1/v1/responses", json=body)
        for _ in range(4):
            client.get("http://127.0.0.1/v1/responses/r1")
        assert recorder.thread().context() == [user("Go."), says("Done.")]
    total = pk.usage(tmp_path / "run.jsonl")
    assert (total.total.usage.input, total.total.complete, recorder.problems) == (9, True, ())
