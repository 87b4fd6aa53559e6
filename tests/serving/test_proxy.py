import errno
import gzip
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, IncompleteRead

import openai
import pytest
import zstandard
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

import promptkit as pk
from promptkit.journal.file import JournalFile
from promptkit.serving.proxy import Proxy
from tests.capture.traffic import read
from tests.recorder.servers import (
    Answer,
    completed,
    completion,
    created,
    message_stream,
    response,
    response_stream,
    says,
    socket_server,
    streamed,
    user,
    whole,
)
from tests.serving.clients import KEY, anthropic_client, leading_to, openai_client, scripted_upstream

BODY = json.dumps({"model": "m", "input": "Count the pears.", "stream": True}).encode()


@pytest.fixture
def upstream():
    with scripted_upstream() as server:
        yield server


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal.jsonl"


@pytest.fixture
def proxy(upstream, path):
    return Proxy(path, leading_to(upstream.url))


def post(proxy, body=BODY, path="/openai/v1/responses", **headers):
    connection = HTTPConnection("127.0.0.1", proxy.port, timeout=20)
    connection.request("POST", path, body, {"Connection": "close", **headers})
    return connection.getresponse()


def causes(proxy):
    return [problem.cause for problem in proxy.problems]


def test_each_api_is_forwarded_with_its_key_and_recorded_without(proxy, upstream, path):
    upstream.answers += [
        streamed(response_stream("r1", "one")),
        whole(completion("c1", "two")),
        streamed(message_stream("m1", "three")),
    ]
    with proxy:
        client = openai_client(proxy, default_query={"sig": KEY}, default_headers={"x-gateway": KEY})
        list(client.responses.create(model="m", input="a", stream=True))
        client.chat.completions.create(model="m", messages=[user("b")])
        list(
            anthropic_client(proxy).messages.create(
                model="m", max_tokens=9, messages=[user("c")], stream=True
            )
        )

    paths, headers = zip(*upstream.heard, strict=True)
    assert paths == (f"/v1/responses?sig={KEY}", f"/v1/chat/completions?sig={KEY}", "/v1/messages")
    assert all(KEY in (sent["Authorization"] or sent["x-api-key"]) for sent in headers)
    assert [wire.text.encode() for wire in read(path)[0]] == upstream.bodies
    said = [entry.text for thread in pk.read(path).threads for entry in thread.entries()]
    assert said == ["a", "one", "b", "two", "c", "three"]
    assert (KEY in path.read_text(), causes(proxy), proxy.requests) == (False, [], 3)


def test_a_key_in_the_base_url_is_used_and_not_recorded(upstream, path):
    base_url = upstream.url.replace("//", f"//me:{KEY}@") + f"/{KEY}/v1/?code={KEY}"
    with Proxy(path, leading_to(upstream.url) | {"OPENAI_BASE_URL": base_url}) as proxy:
        openai_client(proxy).responses.create(model="m", input="a")
    ((asked, headers),) = upstream.heard
    assert (asked, headers["Authorization"][:5]) == (f"/{KEY}/v1/responses?code={KEY}", "Basic")
    assert (KEY in path.read_text(), read(path)[0][0].response_id) == (False, "r1")


def test_a_stream_passes_unchanged_and_each_piece_as_it_comes(proxy, upstream):
    held, answer = threading.Event(), streamed(response_stream("r1", "one"))
    first, rest = answer.chunks[0], b"".join(answer.chunks[1:])
    upstream.answers.append(Answer([first, held, rest], headers=answer.headers | {"x-own": "1"}))
    with proxy, closing(post(proxy)) as reply:
        assert (reply.read(len(first)), reply.headers["x-own"]) == (first, "1")
        held.set()
        assert reply.read() == rest


def test_compressed_bodies_pass_as_they_are_and_are_recorded_expanded(proxy, upstream, path):
    sent, packed = zstandard.compress(BODY), gzip.compress(json.dumps(response("r1", says("one"))).encode())
    upstream.answers.append(Answer([packed], headers={"content-encoding": "gzip"}))
    with proxy:
        assert (
            post(proxy, sent, **{"Content-Encoding": "zstd", "Accept-Encoding": "br, gzip"}).read() == packed
        )
    (wire,), _ = read(path)
    assert (upstream.bodies, upstream.heard[0][1]["Accept-Encoding"]) == ([sent], "gzip")
    assert (wire.text.encode(), wire.output) == (BODY, (says("one"),))


def test_twenty_concurrent_streams_arrive_whole(proxy, upstream, path):
    all_arrived = threading.Event()

    def script(body):
        first, *rest = streamed(response_stream(body["input"], body["input"] * 9000)).chunks
        if len(upstream.bodies) == 20:
            all_arrived.set()
        return Answer([first, all_arrived, *rest])

    upstream.script, names = script, [f"pear {number}" for number in range(20)]
    with proxy, ThreadPoolExecutor(20) as pool:
        received = list(pool.map(lambda name: post(proxy, json.dumps({"input": name})).read(), names))
    assert received == [b"".join(streamed(response_stream(name, name * 9000)).chunks) for name in names]
    recorded = {wire.body()["input"]: wire.output for wire in read(path)[0]}
    assert recorded == {name: (says(name * 9000),) for name in names}


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_dropped_client_is_reported_and_what_had_arrived_is_kept(proxy, upstream, path):
    held, chunks = threading.Event(), streamed(response_stream("r1", "one")).chunks
    upstream.answers.append(Answer([*chunks[:3], held]))
    with proxy:
        with closing(post(proxy)) as reply:
            reply.read(len(b"".join(chunks[:3])))
        wait_for(lambda: causes(proxy))
        held.set()
        post(proxy).read()
    cut, after = read(path)[0]
    assert causes(proxy) == ["request 1: the client hung up before the response ended"]
    assert (cut.output, bool(cut.error), after.error) == ((says("one"),), True, None)


def test_a_client_that_leaves_after_the_last_event_is_no_problem(proxy, upstream, path):
    held, chunks = threading.Event(), streamed(response_stream("r1", "one")).chunks
    upstream.answers.append(Answer([*chunks, held]))
    with proxy, closing(post(proxy)) as reply:
        reply.read(len(b"".join(chunks)))
    held.set()
    assert (causes(proxy), read(path)[0][0].error) == ([], None)


def test_an_error_is_kept_whole_though_the_client_leaves_at_its_status(proxy, upstream, path):
    late = threading.Event()
    upstream.answers.append(Answer([late, b'{"error": {"message": "Slow down."}}'], 429))
    with proxy:
        threading.Timer(0.2, late.set).start()
        with closing(post(proxy)) as reply:
            assert reply.status == 429
    assert (causes(proxy), read(path)[0][0].error) == ([], "Slow down.")


def test_a_dead_upstream_gets_a_clear_error(path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # bound, so that no other program can take it, but not listening
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        proxy = Proxy(path, leading_to(f"http://{address}"))
        with proxy, pytest.raises(openai.InternalServerError, match=f"promptkit: no answer from {address}"):
            openai_client(proxy, max_retries=0).responses.create(model="m", input="a")
    assert causes(proxy) == [f"request 1: no answer from {address}: Connection refused"]
    assert read(path)[0][0].body()["input"] == "a"
    assert pk.usage(path).total.missing == 0


def test_a_response_that_the_upstream_cuts_is_cut_for_the_client_too(proxy, upstream):
    first = streamed(response_stream("r1", "one")).chunks[0]
    upstream.answers.append(
        Answer([b"%x\r\n%s\r\n" % (len(first), first)], headers={"transfer-encoding": "chunked"})
    )
    with proxy, pytest.raises(IncompleteRead):
        post(proxy).read()
    assert causes(proxy)[0].endswith("hung up before the response ended")


def test_a_full_disk_breaks_no_request_and_loses_nothing_that_was_written(proxy, path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with proxy:
        post(proxy).read()
        wait_for(lambda: b'"reply"' in path.read_bytes())
        monkeypatch.setattr(JournalFile, "_write_waiting", full)
        monkeypatch.setattr(JournalFile, "save_unwritten", full)
        assert json.loads(post(proxy).read())["id"] == "r2"
    assert [wire.response_id for wire in read(path)[0]] == ["r1"]
    assert proxy.requests == 1
    assert causes(proxy)[-1] == "lost its last 2 records: No space left on device"


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "https://page.test"}, {"Origin": "null"}, {"Sec-Fetch-Site": "none"}, {"Host": "page.test"}],
)
def test_what_a_web_page_could_send_is_refused(proxy, upstream, headers):
    with proxy:
        assert post(proxy, **headers).status == 403
    assert upstream.heard == []


@pytest.mark.parametrize(
    "asked", ["/v1/responses", "/openai/v1/../other", "/anthropic/%2e%2e/x", "/anthropic.test/x"]
)
def test_nothing_outside_the_two_base_urls_is_forwarded(proxy, upstream, asked):
    with proxy:
        assert post(proxy, path=asked).status == 404
    assert upstream.heard == []


def test_a_programs_own_retry_is_known_as_one(proxy, upstream, path):
    upstream.answers.append(whole({"error": {"message": "Wait."}}, 429))
    with proxy:
        assert [post(proxy).status for _ in range(2)] == [429, 200]
    assert [(wire.attempt, wire.refused) for wire in read(path)[0]] == [(1, True), (2, False)]


def test_a_redirect_is_the_clients_to_follow(proxy, upstream):
    upstream.answers.append(Answer([], 307, {"location": f"{upstream.url}/elsewhere"}))
    with proxy:
        assert post(proxy).status == 307
    assert len(upstream.heard) == 1


def test_the_providers_own_addresses_are_the_default(path):
    upstreams = Proxy(path, {"OPENAI_BASE_URL": " "}).upstreams  # never started
    assert list(map(str, upstreams.values())) == ["https://api.openai.com/v1", "https://api.anthropic.com"]
    with pytest.raises(pk.InputError, match="ANTHROPIC_BASE_URL is not an http or https address"):
        Proxy(path, {"ANTHROPIC_BASE_URL": "gateway.test"})


def test_a_websocket_passes_unchanged_and_is_recorded(path):
    replies = [created("r1"), completed("r1", says("one"))], [created("r2"), None]
    sent = [
        json.dumps({"type": "response.create", "input": [user("a")]}),
        json.dumps({"type": "response.create", "input": [user("b")], "previous_response_id": "r1"}),
    ]
    with socket_server(*replies) as (url, frames), Proxy(path, leading_to(url.removesuffix("/v1"))) as proxy:
        address = proxy.openai_base_url.replace("http", "ws") + "/responses"
        with connect(address, additional_headers={"Authorization": f"Bearer {KEY}"}, proxy=None) as client:
            client.send(sent[0])
            assert [json.loads(client.recv()) for _ in range(2)] == replies[0]
            client.send(sent[1])
            client.recv()
            with pytest.raises(ConnectionClosedError, match="1011"):
                client.recv()
    first, second = read(path)[0]
    assert (frames, [first.text, second.text]) == (sent, sent)
    assert second.body()["input"] == [user("a"), says("one"), user("b")]
    assert KEY not in path.read_text()
    assert causes(proxy)[0].startswith("request 2: 127.0.0.1")


def test_an_upstream_without_websockets_answers_the_handshake_itself(proxy):
    with proxy, pytest.raises(InvalidStatus, match="501"):
        connect(proxy.openai_base_url.replace("http", "ws") + "/responses", proxy=None)


def test_a_background_response_is_recorded_from_its_poll(proxy, upstream, path):
    upstream.answers += [whole({"id": "r1", "status": "queued"}), whole(response("r1", says("Done.")))]
    with proxy:
        post(proxy).read()
        post(proxy, path="/openai/v1/responses/r1/cancel").read()
    assert [(wire.output, wire.usage.input) for wire in read(path)[0]] == [((says("Done."),), 9)]
