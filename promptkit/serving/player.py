"""Answer a program's requests from a recorded run, and judge each under the parity gate."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Self

from aiohttp import WSMsgType, web

from promptkit.agents.agent import Sender
from promptkit.apis.content import parsed_object
from promptkit.apis.model_api import CUT_SHORT, Reply
from promptkit.apis.outline import outline_of
from promptkit.apis.registry import APIS, address_of
from promptkit.apis.responses import input_items
from promptkit.apis.websocket import calls_client
from promptkit.capture.exchange import Exchange, posted_to
from promptkit.capture.reader import Traffic
from promptkit.compare.diff.result import Diff, RequestDiff
from promptkit.compare.parity.live import LiveGate
from promptkit.files.compression import MAX_BODY_BYTES, body_text
from promptkit.records.errors import Problems, StrPath
from promptkit.records.sources import Sources
from promptkit.records.values import JsonObject, as_object, compact
from promptkit.records.wire import Wire
from promptkit.serving.compactions import RebuiltWire
from promptkit.serving.recording import RecordedCall, RecordedFrames, Recording
from promptkit.serving.runs import read_run
from promptkit.serving.script import Cue, Script, answered
from promptkit.serving.server import LoopbackServer, error_body, is_websocket, json_response, refusal

_NO_RETRY = {"x-should-retry": "false"}
_RETRY_AT_ONCE = {"x-should-retry": "true", "retry-after-ms": "1"}

# An SDK refuses to start without the first of its variables, unless another is set.
_KEY_VARIABLES = (
    ("OPENAI_API_KEY",),
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
)
_KEY_KIND = re.compile(r"sk-(ant-[a-z]{3}\d\d-)?")
"""Some agents shape their requests by the kind of key, so that much of it stays."""


@dataclass(frozen=True, slots=True)
class _Answer:
    """A response or an error, before it is put into the form that the client asked for."""

    body: JsonObject
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    ends: bool = True
    """False for a response that was cut short when it was recorded."""


class Player(LoopbackServer):
    """Plays a run back while it is open as a context manager. It never forwards anything.

    `run` is a capture, or a folder that holds some. `accept` is a TOML file of accepted differences, and
    `journal` a file in which to keep the new run. `on_judged` is called on the server's thread.
    """

    def __init__(
        self,
        run: StrPath,
        *,
        accept: StrPath | None = None,
        journal: StrPath | None = None,
        port: int = 0,
        sources: Sources | None = None,
        problems: Problems | None = None,
        on_judged: Callable[[RequestDiff], None] | None = None,
    ) -> None:
        super().__init__(port, problems)
        sources = sources or Sources()
        self._gate = LiveGate(run, accept=accept, sources=sources, problems=self.problems)
        self._script = Script(
            read_run(run, sources, self.problems),
            lambda recorded, arriving: self._gate.distance(*_comparable(recorded, arriving)),
        )
        self._traffic = Traffic(self.problems)
        self._journal, self._on_judged = journal, on_judged
        self._recording: Recording | None = None
        self._extra: list[Wire] = []
        self._made_up_ids = (f"resp_promptkit_{number}" for number in count(1))
        self.requests = 0
        """How many model requests have arrived, warm-ups apart."""

    def environment(self) -> dict[str, str]:
        """The base URLs, and made-up keys, so that a program that goes elsewhere cannot spend real ones."""
        keys = {}
        for names in _KEY_VARIABLES:
            for name in [name for name in names if os.environ.get(name)] or names[:1]:
                kind = _KEY_KIND.match(os.environ.get(name, ""))
                keys[name] = f"{kind[0] if kind else ''}not-a-key"
        return super().environment() | keys

    def result(self) -> Diff:
        """How the requests so far differ from the run's, and which of either have no counterpart."""
        return self._gate.result(missing=self._script.missing(), extra=self._extra)

    def __enter__(self) -> Self:
        self._recording = Recording(self._journal, self.problems) if self._journal else None
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self._recording:
            self._recording.close()

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        exchange = posted_to(request.raw_path, "", dict(request.headers))
        if exchange and exchange.api == "responses" and is_websocket(request):
            return await self._answer_socket(request, exchange)
        if exchange is None or request.method != "POST":
            if request.method == "POST":
                self.problems.add(f"refused a POST to {request.path}, since only model requests are played")
            return refusal(404, f"play has no reply to {request.method} {request.path}")
        data = await request.read()
        try:
            exchange.text = body_text(data, request.headers.get("Content-Encoding", ""))
        except ValueError as error:
            exchange.unreadable = f"its body cannot be decoded: {error}"
        source = self._next_source()
        try:
            response = _http_response(*self._take(exchange))
        except Exception as error:
            response = json_response(400, self._failed(source, error), _NO_RETRY)
        if self._recording and (address := address_of(exchange.url)):
            call = RecordedCall(self._recording, address, exchange.url, request.headers, data)
            call.end(
                response.status, response.headers, response.body if isinstance(response.body, bytes) else b""
            )
        return response

    async def _answer_socket(self, request: web.Request, handshake: Exchange) -> web.StreamResponse:
        socket = web.WebSocketResponse(max_msg_size=MAX_BODY_BYTES, compress=False)
        await socket.prepare(request)
        frames = self._recording and RecordedFrames(self._recording, handshake.url, request.headers)
        connection = _Connection(handshake, self._take)
        try:
            async for message in socket:
                if message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                    continue
                text = (
                    message.data if isinstance(message.data, str) else message.data.decode("utf-8", "replace")
                )
                source = self._next_source()
                try:
                    events, goes_on = connection.answer(text)
                except Exception as error:
                    events, goes_on = [self._failed(source, error) | {"status": 400}], False
                if frames:
                    frames.sent(text)
                for event in (compact(event).decode() for event in events):
                    if frames:
                        frames.received(event)
                    await socket.send_str(event)
                if not goes_on:
                    await socket.close(code=1011)
        finally:
            if frames:
                frames.close("its recorded response was cut short")
        return socket

    def _next_source(self) -> str:
        return f"request {self.requests + 1}"

    def _failed(self, source: str, error: Exception) -> JsonObject:
        """The error for the client. Whatever the cause, the run must not pass for want of a verdict."""
        cause = f"{source} could not be judged and answered: {type(error).__name__}: {error}"
        self.problems.add(cause)
        self._extra.append(Wire(api="responses", text="{}", source=source))
        return error_body(f"promptkit: {cause}")

    def _take(self, exchange: Exchange) -> tuple[Wire, _Answer]:
        """Judge an arriving request, and find its answer."""
        exchange.source = self._next_source()
        sender, wire = self._traffic.wire_of(exchange)
        self.requests += wire.purpose != "warmup"
        cue = self._judged_cue(sender, wire)
        if cue is None:
            if wire.purpose == "side":
                self.problems.add(
                    f"the run has no reply to {wire.source}, a side request, which is not judged"
                )
            else:
                self._extra.append(wire)
            cause = wire.unreadable or "it has no request left that this one could stand for"
            message = f"promptkit: the run has no reply to {wire.source}: {cause}"
            return wire, _Answer(error_body(message), 400, _NO_RETRY)
        recorded = cue.recorded
        recorded = recorded.model_copy(
            update={"response_id": recorded.response_id or next(self._made_up_ids)}
        )
        self._traffic.answered(answered(wire, recorded))
        return wire, _answer_of(cue, recorded.response_id, wire)

    def _judged_cue(self, sender: Sender, wire: Wire) -> Cue | None:
        if wire.purpose == "warmup":  # it has no output, and clients send one or not as timing has it
            return Cue(Wire(api=wire.api, text="{}"), is_judged=False, was_retried=False)
        cue = None if wire.unreadable else self._script.take(sender, wire)
        if cue and cue.is_judged:
            judged = self._gate.judge(*_comparable(cue.recorded, wire))
            if self._on_judged:
                self._on_judged(judged)
        return cue


class _Connection:
    """Answers the frames of one WebSocket. Each response is whole before the next frame is read."""

    def __init__(self, handshake: Exchange, take: Callable[[Exchange], tuple[Wire, _Answer]]) -> None:
        self._handshake, self._take = handshake, take
        self._answered: dict[str, tuple[JsonObject, JsonObject]] = {}
        """The latest request and response of each lane."""
        self._pending: dict[str, list[JsonObject]] = {}
        """Steering input, by the response after which it waits for the client's next request."""
        self._steers = count(1)

    def answer(self, text: str) -> tuple[list[JsonObject], bool]:
        """The events that answer a frame, and whether the connection stays open."""
        event = parsed_object(text)
        if event.get("type") == "response.steer":
            return self._steer(event)
        if event and event.get("type") != "response.create":
            return [], True
        return self._respond(text, event, self._pending.pop(str(event.get("previous_response_id")), []))

    def _respond(
        self, text: str, request: JsonObject, steered: list[JsonObject]
    ) -> tuple[list[JsonObject], bool]:
        handshake = self._handshake
        exchange = Exchange(
            text=text,
            source="",
            url=handshake.url,
            headers=handshake.headers,
            transport="websocket",
            steered=tuple(steered),
        )
        _, answer = self._take(exchange)
        lane = {"stream_id": request["stream_id"]} if "stream_id" in request else {}
        if answer.status != 200:
            return [answer.body | {"status": answer.status} | lane], True
        self._answered[str(lane)] = request, answer.body
        events = APIS["responses"].events(answer.body, request, ends=answer.ends)
        return [event | lane for event in events], answer.ends

    def _steer(self, steer: JsonObject) -> tuple[list[JsonObject], bool]:
        target, items = steer.get("previous_response_id"), input_items(steer.get("input"))
        named = {"steer": {"id": f"steer_{next(self._steers)}", "previous_response_id": target}}
        for request, response in self._answered.values():
            if response["id"] != target:
                continue
            accepted = {"type": "response.steer.accepted", **named}
            if calls_client(tuple(response["output"])):
                self._pending.setdefault(response["id"], []).extend(items)
                pending = {"type": "response.steer.pending", "reason": "waiting_for_required_input", **named}
                return [accepted, pending], True
            successor = request | {"previous_response_id": target, "input": items}
            events, goes_on = self._respond(compact(successor).decode(), successor, [])
            return [accepted, *events], goes_on
        error = error_body("promptkit: that is not the latest response of this connection")["error"]
        return [{"type": "response.steer.failed", "error": error, **named}], True


def _comparable(recorded: Wire, arriving: Wire) -> tuple[Wire, Wire]:
    if isinstance(recorded, RebuiltWire):
        return recorded.completed_by(arriving), arriving
    lack_start = recorded.carried is None and arriving.carried is None
    if lack_start and outline_of(recorded.text).continues() == outline_of(arriving.text).continues():
        # Both continue one response from before the recording, so they agree up to there.
        return recorded.model_copy(update={"carried": ()}), arriving.model_copy(update={"carried": ()})
    return recorded, arriving


def _answer_of(cue: Cue, response_id: str | None, arriving: Wire) -> _Answer:
    """A recorded failure is played too, so that the program has to deal with it as the recorded one did."""
    recorded = cue.recorded
    error = {"type": "api_error", **as_object(recorded.details.get("error")), "message": recorded.error}
    is_cut = recorded.error is not None and not recorded.refused and "error" not in recorded.details
    if recorded.refused or (recorded.error not in (None, CUT_SHORT) and not recorded.response_id):
        status = recorded.status if (recorded.status or 0) >= 400 else 502 if cue.was_retried else 400
        headers = _RETRY_AT_ONCE if cue.was_retried else _NO_RETRY
        return _Answer({"type": "error", "error": error}, status or 502, headers)
    if recorded.counts_tokens:
        return _Answer(
            {"object": "response.input_tokens", "input_tokens": recorded.details.get("input_tokens", 0)}
        )
    details = recorded.details | ({"error": error} if "error" in recorded.details else {})
    reply = Reply(response_id=response_id, output=recorded.output, usage=recorded.usage, details=details)
    request = arriving.as_meant()
    response = APIS[arriving.api].response(reply, request)
    is_newly_streamed = arriving.api == "chat" and request.get("stream") and not recorded.body().get("stream")
    if is_newly_streamed and not as_object(request.get("stream_options")).get("include_usage"):
        response["usage"] = None  # nothing shows that this server would stream it unasked
    return _Answer(response, ends=not is_cut)


def _http_response(wire: Wire, answer: _Answer) -> web.Response:
    request = wire.as_meant()
    if answer.status != 200 or wire.counts_tokens:
        return json_response(answer.status, answer.body, answer.headers)
    if not request.get("stream"):
        if not answer.ends:
            return json_response(502, error_body(f"promptkit: as recorded, {CUT_SHORT}", "api_error"))
        return json_response(200, answer.body)
    stream = b"".join(
        (b"event: %s\n" % event["type"].encode() if "type" in event else b"")
        + b"data: %s\n\n" % compact(event)
        for event in APIS[wire.api].events(answer.body, request, ends=answer.ends)
    )
    if wire.api == "chat" and answer.ends:
        stream += b"data: [DONE]\n\n"
    return web.Response(body=stream, content_type="text/event-stream")
