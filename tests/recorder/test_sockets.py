import asyncio
import json
from contextlib import contextmanager

import openai
import pytest
from websockets.exceptions import ConnectionClosedError

import promptkit as pk
from tests.recorder.servers import (
    CALL,
    RESULT,
    completed,
    created,
    cut_by_steer,
    says,
    socket_server,
    steer_event,
    user,
)
from tests.support.journals import differing, faults, records, transcript, verdicts, wires, write


def until(socket, kind):
    return next(event for event in socket if event.type == kind)


def ask(socket, thread, *items, **fields):
    thread.add(*items)
    socket.create(
        pk.Request(model="m", instructions="Be brief.", input=thread.context(), **fields), thread=thread
    )


def steer_states(path):
    return [(line["steer"], line["state"]) for line in records(path) if line.get("type") == "steer"]


@pytest.fixture
def connect(recorder):
    @contextmanager
    def connected(*replies):
        with (
            socket_server(*replies) as (url, frames),
            client_for(openai.OpenAI, url).responses.connect() as raw,
        ):
            yield recorder.websocket(raw), frames

    return connected


def client_for(client, url):
    http_client = (
        openai.DefaultAsyncHttpxClient if client is openai.AsyncOpenAI else openai.DefaultHttpxClient
    )
    return client(base_url=url, api_key="dummy", http_client=http_client(verify=False))


@pytest.mark.parametrize("framing", ["responses/1", "codex-lite/1"])
def test_later_requests_send_only_what_the_server_lacks(framing, connect, recorder, path):
    thread = recorder.thread()
    with connect(*([created(id), completed(id, says(id))] for id in ("r1", "r2", "r3"))) as (socket, frames):
        for text in ("one", "two", "three"):
            if text == "three":
                thread.checkpoint([])
            ask(socket, thread, text, framing=framing)
            until(socket, "response.completed")

    assert [wire.text for wire in wires(path)] == frames
    assert [json.loads(frame).get("previous_response_id") for frame in frames] == [None, "r1", None]
    assert json.loads(frames[1])["input"] == [user("two")]
    assert (verdicts(path), faults(path)) == (["matched"] * 3, [])


def test_steers_pending_on_a_tool_result_go_ahead_of_it_in_order(connect, recorder, path):
    thread = recorder.thread()
    pending = [steer_event("pending", id, reason="waiting_for_required_input") for id in ("s1", "s2")]
    with connect(
        [created("r1")],
        [steer_event("accepted", "s1")],
        [steer_event("accepted", "s2"), completed("r1", CALL), *pending],
        [created("r2"), completed("r2", says("done"))],
    ) as (socket, frames):
        ask(socket, thread, "go")
        socket.recv()
        socket.steer("first")
        socket.steer("second")
        until(socket, "response.completed")
        assert thread.commit_steers() == []
        with pytest.raises(pk.UnsupportedError, match="the server decides"):
            thread.mark_steer(1, "committed")
        ask(socket, thread, RESULT)
        until(socket, "response.completed")

    assert json.loads(frames[3])["input"] == [RESULT]
    assert thread.context() == [user("go"), CALL, user("first"), user("second"), RESULT, says("done")]
    assert [state for steer, state in steer_states(path) if steer == 2] == [
        "sent",
        "accepted",
        "pending",
        "committed",
    ]
    assert [(steer.text, steer.request) for steer in pk.read(path).thread().steers()] == [
        ("first", 2),
        ("second", 2),
    ]
    assert verdicts(path) == ["matched"] * 2


def test_an_incomplete_steered_response_is_linked_to_its_successor(connect, recorder, path):
    thread = recorder.thread("main")
    with connect(
        [created("r1")],
        [steer_event("accepted", "s1"), cut_by_steer("r1", says("half")), created("r2")],
        [steer_event("accepted", "s2", "r2"), completed("r2", says("whole")), created("r3"), completed("r3")],
        [created("r4"), completed("r4")],
    ) as (socket, frames):
        ask(socket, thread, "go")
        for steer in ("shorter", "louder"):
            until(socket, "response.created")
            socket.steer(steer)
        until(socket, "response.completed")
        until(socket, "response.completed")
        ask(socket, thread, "thanks")
        until(socket, "response.completed")

    assert json.loads(frames[-1])["input"] == [user("thanks")]
    assert (verdicts(path), faults(path)) == (["matched"] * 4, [])
    assert pk.read(path).thread().rebuild(2).body["input"] == [user("go"), says("half"), user("shorter")]
    lines = records(path)[1:]
    assert [line.get("continues") for line in lines if line["type"] == "request"] == [None, 1, 2, None]
    assert next(line["status"] for line in lines if line["type"] == "response") == "steered"
    assert ("notice", "Request 1 was steered, and the server went on with request 2.") in transcript(path)

    uncommitted = [
        line for line in records(path) if (line.get("steer"), line.get("state")) != (2, "committed")
    ]
    assert differing(write(path.with_name("edited.jsonl"), uncommitted)) == {("main", 3), ("main", 4)}


@pytest.mark.parametrize("accepted", [False, True])
def test_a_failed_steer_never_enters_the_context(accepted, connect, recorder, path):
    thread = recorder.thread()
    failed = steer_event("failed", "s1" if accepted else None, error={"message": "too late"})
    events = [*[steer_event("accepted", "s1")] * accepted, failed, completed("r1", says("done"))]
    with connect([created("r1")], events, [created("r2"), completed("r2")]) as (socket, _):
        ask(socket, thread, "go")
        socket.recv()
        socket.steer("wait")
        until(socket, "response.completed")
        ask(socket, thread, "next")
        until(socket, "response.completed")

    assert user("wait") not in thread.context()
    assert [(steer.state, steer.request) for steer in pk.read(path).thread().steers()] == [("failed", None)]
    assert verdicts(path) == ["matched"] * 2


def test_a_lost_connection_fails_the_response_and_hands_the_steer_back(connect, recorder, path):
    thread = recorder.thread()
    with connect([created("r1")], [steer_event("accepted", "s1"), None]) as (socket, _):
        ask(socket, thread, "go")
        socket.recv()
        socket.steer("wait")
        with pytest.raises(ConnectionClosedError):
            list(socket)

    assert transcript(path)[-1] == ("error", "the stream ended before the response did")
    assert steer_states(path)[-1] == (1, "accepted")
    assert thread.commit_steers() == [user("wait")]


def test_after_an_error_the_whole_request_is_sent_again(connect, recorder, path):
    thread = recorder.thread()
    error = {"type": "error", "error": {"code": "previous_response_not_found"}}
    with connect([created("r1"), completed("r1")], [error], [created("r2"), completed("r2")]) as (
        socket,
        frames,
    ):
        for items, last in ((["one"], "response.completed"), (["two"], "error"), ([], "response.completed")):
            ask(socket, thread, *items)
            until(socket, last)

    assert json.loads(frames[2])["input"] == [user("one"), user("two")]
    assert [wire.error for wire in wires(path)] == [None, "previous_response_not_found", None]
    assert set(verdicts(path)) == {"matched"}


def test_lanes_keep_interleaved_threads_apart(connect, recorder, path):
    ends = [completed(lane, says(lane), stream_id=lane) for lane in "ba"]
    with connect([created("a", stream_id="a")], [created("b", stream_id="b")], ends) as (socket, frames):
        for lane in "ab":
            ask(socket, recorder.thread(lane), "go", parameters={"stream_id": lane})
            socket.recv()
        with pytest.raises(pk.UnsupportedError, match="name the `thread`"):
            socket.steer("which?")
        socket.steer("you", thread=recorder.thread("a"))
        socket.recv(), socket.recv()

    assert json.loads(frames[2])["previous_response_id"] == "a"
    assert [recorder.thread(lane).context()[-1] for lane in "ab"] == [says("a"), says("b")]
    assert verdicts(path) == ["matched"] * 2


def test_raw_frames_are_kept_as_wires_alone(connect, path):
    with connect([created("r0"), completed("r0")], [created("r1"), completed("r1")]) as (socket, _):
        for extra in ({"generate": False}, {"previous_response_id": "r0"}):
            socket.send({"type": "response.create", "model": "m", "input": "hello", **extra})
            until(socket, "response.completed")

    assert [(wire.purpose, wire.carried) for wire in wires(path)] == [
        ("warmup", ()),
        ("turn", (user("hello"),)),
    ]
    assert verdicts(path) == ["unverifiable"]


def test_another_frame_with_input_is_kept_and_cannot_be_verified(connect, path):
    with connect([]) as (socket, _):
        socket.send({"type": "response.inject", "input": [user("more")]})

    assert verdicts(path) == ["unverifiable"]


def test_what_a_socket_cannot_do_is_refused_by_name(connect, recorder):
    with connect([created("r1")]) as (socket, frames):
        with pytest.raises(pk.UnsupportedError, match="no response to steer"):
            socket.steer("early")
        with pytest.raises(pk.UnsupportedError, match="chat/1 has no WebSocket"):
            socket.create(pk.Request(model="m", framing="chat/1"))
        with pytest.raises(pk.UnsupportedError, match="background"):
            socket.create(pk.Request(model="m", parameters={"background": True}))
        ask(socket, recorder.thread(), "go")
        socket.recv()
        with pytest.raises(pk.UnsupportedError, match="takes user messages"):
            socket.steer(RESULT)
    assert len(frames) == 1
    with pytest.raises(pk.UnsupportedError, match="cannot record a ResponsesConnectionManager"):
        recorder.websocket(client_for(openai.OpenAI, "http://127.0.0.1").responses.connect())


def test_an_async_connection_is_recorded_alike(recorder, path):
    async def converse(url):
        async with client_for(openai.AsyncOpenAI, url).responses.connect() as connection:
            socket = recorder.websocket(connection)
            await socket.create(pk.Request(model="m", input=[user("go")]))
            await socket.recv()
            await socket.steer("shorter")
            async for event in socket:
                if event.type == "response.completed":
                    await connection.close()

    steered = [steer_event("accepted", "s1"), cut_by_steer("r1"), created("r2"), completed("r2", says("ok"))]
    with socket_server([created("r1")], steered) as (url, _):
        asyncio.run(converse(url))

    assert recorder.thread().context() == [user("go"), user("shorter"), says("ok")]
    assert verdicts(path) == ["matched"] * 2
