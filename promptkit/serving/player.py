"""Answer a program's requests from a recorded run, and judge each under the parity gate."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from aiohttp import WSMsgType, web

from promptkit.agents.registry import agents
from promptkit.apis.parts import link_in
from promptkit.apis.registry import address_of
from promptkit.apis.responses import polled_response
from promptkit.capture.exchange import Exchange, posted_to
from promptkit.capture.reader import Traffic
from promptkit.compare.diff.result import Diff, RequestDiff
from promptkit.compare.parity.live import LiveGate
from promptkit.files.compression import MAX_BODY_BYTES, body_text
from promptkit.recorder.attempts import Received
from promptkit.records.errors import Problems, StrPath
from promptkit.records.sources import Sources
from promptkit.records.values import JsonObject, compact
from promptkit.records.wire import Wire
from promptkit.serving.answers import (
    Answer,
    SocketAnswers,
    error_answer,
    has_no_response,
    http_response,
    recorded_answer,
)
from promptkit.serving.compactions import RebuiltWire
from promptkit.serving.recording import RecordedCall, RecordedFrames, Recording
from promptkit.serving.redacted import secrets_sent, with_secrets
from promptkit.serving.runs import read_run
from promptkit.serving.script import Cue, Script, answered
from promptkit.serving.server import HOST, LoopbackServer, is_websocket, json_response, refusal

_KEY_VARIABLES = (
    ("OPENAI_API_KEY",),
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
)
"""An SDK refuses to start without the first of its variables, unless another is set."""
_KEY_KIND = re.compile(r"sk-(ant-[a-z]{3}\d\d-)?")
"""Some agents shape their requests by the kind of key, so that much of it stays."""
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "ws_proxy", "wss_proxy")
_NODE_VARIABLES = {"NODE_USE_ENV_PROXY": "1", "NODE_NO_WARNINGS": "1"}
"""Node heeds a proxy only if it is told to. Version 22 then warns, which would change a tool's output."""


class Player(LoopbackServer):
    """Plays a run back while it is open as a context manager. It never forwards anything.

    `run` is a capture, or a folder that holds some. `accept` is a TOML file of accepted differences, and
    `journal` a file in which to keep the new run. `allow_hosts` are those that the program may reach
    beside this machine, with `*` for all. `on_judged` is called on the server's thread.
    """

    def __init__(
        self,
        run: StrPath,
        *,
        accept: StrPath | None = None,
        journal: StrPath | None = None,
        allow_hosts: Sequence[str] = (),
        port: int = 0,
        sources: Sources | None = None,
        problems: Problems | None = None,
        on_judged: Callable[[RequestDiff], None] | None = None,
    ) -> None:
        super().__init__(port, problems)
        sources = sources or Sources()
        self._gate = LiveGate(run, accept=accept, sources=sources, problems=self.problems)
        self._script = Script(read_run(run, sources, self.problems), self._agree)
        self._run_path = Path(run)
        self._traffic = Traffic(self.problems)
        self._journal, self._allow_hosts, self._on_judged = journal, allow_hosts, on_judged
        self._recording: Recording | None = None
        self._extra: list[Wire] = []
        self._responses: dict[str, Answer] = {}
        self.secrets: dict[str, str] = {}
        """What the program has sent in place of each placeholder, if the run was redacted."""
        self.requests = 0
        """How many model requests have arrived, warm-ups apart."""

    def environment(self) -> dict[str, str]:
        """The base URLs, and what keeps a program with an address of its own from reaching its provider."""
        platforms = {
            "ANTHROPIC_BEDROCK_BASE_URL": self.anthropic_base_url,
            "ANTHROPIC_VERTEX_BASE_URL": f"{self.anthropic_base_url}/v1",
        }
        return super().environment() | platforms | _made_up_keys() | self._proxy_variables()

    def result(self) -> Diff:
        """How the requests so far differ from the run's, and which of either have no counterpart."""
        return self._gate.result(missing=self._script.missing(), extra=self._extra)

    def has_drifted(self) -> bool:
        """Whether the requests so far fail the run, whatever may follow them."""
        return bool(self._extra) or not all(request.matched for request in self.result().requests)

    def __enter__(self) -> Self:
        self._recording = Recording(self._journal, self.problems) if self._journal else None
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self._recording:
            self._recording.close()

    def _proxy_variables(self) -> dict[str, str]:
        """A login that is stored in a file cannot be made up, so this server is the proxy, and refuses.

        The user's own exemptions are dropped, since they may name a gateway to the provider.
        """
        if "*" in self._allow_hosts:
            return {}
        variables = dict.fromkeys(_PROXY_VARIABLES, f"http://{HOST}:{self.port}")
        variables["no_proxy"] = ",".join([HOST, "localhost", "::1", *self._allow_hosts])
        return variables | {name.upper(): value for name, value in variables.items()} | _NODE_VARIABLES

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        exchange = posted_to(request.raw_path, "", dict(request.headers))
        if exchange and exchange.api == "responses" and is_websocket(request):
            return await self._answer_socket(request, exchange)
        if exchange and request.method == "POST":
            return await self._answer_post(request, exchange)
        if answer := self._responses.get(polled_response(request.method, request.path) or ""):
            asked = compact({"stream": request.query.get("stream", "").lower() == "true"})
            return http_response(Wire(api="responses", text=asked.decode()), answer)
        for agent in agents().values() if request.method == "GET" else ():
            if reply := agent.service_reply(request.path, request.headers, self._run_path):
                return json_response(200, reply)
        if request.method == "POST":
            self.problems.add(f"refused a POST to {request.path}, since only model requests are played")
        return refusal(404, f"play has no reply to {request.method} {request.path}")

    async def _answer_post(self, request: web.Request, exchange: Exchange) -> web.StreamResponse:
        data = await request.read()
        try:
            exchange.text = body_text(data, request.headers.get("Content-Encoding", ""))
        except ValueError as error:
            exchange.unreadable = f"its body cannot be decoded: {error}"
        source = self._next_source()
        drops = False
        try:
            arriving, answer = self._take(exchange)
            response = http_response(arriving, answer)
            drops = answer.drops and response.status == 200
        except Exception as error:
            failure = self._failure(source, error)
            response = json_response(failure.status, failure.body, failure.headers)
        body = response.body if isinstance(response.body, bytes) else b""
        if self._recording and (address := address_of(exchange.url)):
            call = RecordedCall(self._recording, address, exchange.url, request.headers, data)
            call.end(Received(response.status, response.headers, body, was_dropped=drops))
        return await _dropped(request, response.content_type, body) if drops else response

    async def _answer_socket(self, request: web.Request, handshake: Exchange) -> web.StreamResponse:
        def answer_request(text: str, steered: list[JsonObject]) -> Answer:
            return self._take(replace(handshake, text=text, transport="websocket", steered=tuple(steered)))[1]

        socket = web.WebSocketResponse(max_msg_size=MAX_BODY_BYTES, compress=False)
        await socket.prepare(request)
        frames = RecordedFrames(self._recording, handshake.url, request.headers) if self._recording else None
        answers = SocketAnswers(answer_request)
        try:
            async for message in socket:
                if message.type is WSMsgType.TEXT:
                    await self._answer_frame(message.data, socket, answers, frames)
                elif message.type is WSMsgType.BINARY:
                    await self._answer_frame(message.data.decode(errors="replace"), socket, answers, frames)
        finally:
            if frames:
                frames.close("its recorded response was cut short")
        return socket

    async def _answer_frame(
        self, frame: str, socket: web.WebSocketResponse, answers: SocketAnswers, frames: RecordedFrames | None
    ) -> None:
        source = self._next_source()
        try:
            events, hangs_up = answers.events_for(frame), answers.was_cut
        except Exception as error:
            failure = self._failure(source, error)
            events, hangs_up = [failure.body | {"status": failure.status}], True
        if frames:
            frames.sent(frame)
        for event in events:
            text = compact(event).decode()
            if frames:
                frames.received(text)
            await socket.send_str(text)
        if hangs_up:
            await socket.close(code=1011)

    def _next_source(self) -> str:
        return f"request {self.requests + 1}"

    def _failure(self, source: str, error: Exception) -> Answer:
        """The error for the client. Whatever the cause, the run must not pass for want of a verdict."""
        cause = f"{source} could not be judged and answered: {type(error).__name__}: {error}"
        self.problems.add(cause)
        self._extra.append(Wire(api="responses", text="{}", source=source))
        return error_answer(cause)

    def _take(self, exchange: Exchange) -> tuple[Wire, Answer]:
        """Judge an arriving request, and find its answer."""
        exchange.source = self._next_source()
        sender, arriving = self._traffic.wire_of(exchange)
        if arriving.purpose == "warmup":
            cue: Cue | None = self._script.warm_up(arriving)
        else:
            self.requests += 1
            cue = None if arriving.unreadable else self._script.take(sender, arriving)
        return arriving, self._play(cue, arriving) if cue else self._without_reply(arriving)

    def _play(self, cue: Cue, arriving: Wire) -> Answer:
        self.secrets = secrets_sent(cue.recorded, arriving) | self.secrets
        recorded = with_secrets(cue.recorded, self.secrets)
        if cue.is_judged:
            judged = self._gate.judge(*_comparable(recorded, arriving))
            if self._on_judged:
                self._on_judged(judged)
        response_id = recorded.response_id or f"resp_promptkit_{len(self._responses) + 1}"
        if not has_no_response(recorded):
            recorded = recorded.model_copy(update={"response_id": response_id})
        self._traffic.answered(answered(arriving, recorded))
        self._responses[response_id] = recorded_answer(recorded, arriving, was_retried=cue.was_retried)
        return self._responses[response_id]

    def _without_reply(self, arriving: Wire) -> Answer:
        lack = f"the run has no reply to {arriving.source}"
        if arriving.purpose == "side":
            self.problems.add(f"{lack}, a side request, which is not judged")
        else:
            self._extra.append(arriving)
        cause = arriving.unreadable or "it has no request left that this one could stand for"
        return error_answer(f"{lack}: {cause}")

    def _agree(self, recorded: Wire, arriving: Wire) -> bool:
        recorded = with_secrets(recorded, secrets_sent(recorded, arriving) | self.secrets)
        return self._gate.agree(*_comparable(recorded, arriving))


async def _dropped(request: web.Request, content_type: str, body: bytes) -> web.StreamResponse:
    """The SDKs raise for a broken connection, but not for a stream that merely ends too soon."""
    response = web.StreamResponse(headers={"Content-Type": content_type})
    await response.prepare(request)
    await response.write(body)
    if request.transport:
        request.transport.close()
    return response


def _made_up_keys() -> dict[str, str]:
    keys = {}
    for names in _KEY_VARIABLES:
        for name in [name for name in names if os.environ.get(name)] or names[:1]:
            kind = _KEY_KIND.match(os.environ.get(name, ""))
            keys[name] = f"{kind[0] if kind else ''}not-a-key"
    return keys


def _comparable(recorded: Wire, arriving: Wire) -> tuple[Wire, Wire]:
    if isinstance(recorded, RebuiltWire):
        return recorded.completed_by(arriving), arriving
    lack_start = recorded.carried is None and arriving.carried is None
    if lack_start and link_in(recorded.as_sent()) == link_in(arriving.as_sent()):
        # Both continue one response from before the recording, so they agree up to there.
        return recorded.model_copy(update={"carried": ()}), arriving.model_copy(update={"carried": ()})
    return recorded, arriving
