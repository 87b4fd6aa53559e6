"""Turn a recorded reply into the form that a client asked for: JSON, a stream or WebSocket events."""

import base64
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count
from zlib import crc32

from aiohttp import web

from promptkit.apis.content import parsed_object
from promptkit.apis.model_api import CUT_SHORT, DROPPED, Reply
from promptkit.apis.registry import APIS
from promptkit.apis.responses import input_items
from promptkit.apis.websocket import calls_client
from promptkit.records.values import JsonObject, as_object, compact
from promptkit.records.wire import Wire
from promptkit.serving.server import NO_ANSWER, NO_RETRY, bad_gateway, error_body, json_response

_RETRY_AT_ONCE = {"x-should-retry": "true", "retry-after-ms": "1"}
_BEDROCK_HEADERS = {
    b":event-type": b"chunk",
    b":content-type": b"application/json",
    b":message-type": b"event",
}
_BEDROCK_STRING = 7


@dataclass(frozen=True, slots=True)
class Answer:
    """A response or an error, before it is put into any form."""

    body: JsonObject
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    is_whole: bool = True
    """False for a response that was cut short when it was recorded."""
    drops: bool = False
    """Whether its connection broke then."""


def error_answer(cause: str) -> Answer:
    """An error of promptkit's own, which the SDKs do not retry."""
    return Answer(error_body(f"promptkit: {cause}"), 400, NO_RETRY)


def recorded_answer(recorded: Wire, arriving: Wire, *, was_retried: bool) -> Answer:
    """A recorded failure is played too, so that the program has to deal with it as the recorded one did."""
    error = {"type": "api_error", **as_object(recorded.details.get("error")), "message": recorded.error}
    if has_no_response(recorded):
        status = recorded.status or 0
        if status < 400:
            status = 502 if was_retried or (recorded.error or "").startswith(NO_ANSWER) else 400
        return Answer({"type": "error", "error": error}, status, _RETRY_AT_ONCE if was_retried else NO_RETRY)
    if recorded.counts_tokens:
        tokens = recorded.details.get("input_tokens", 0)
        return Answer({"object": "response.input_tokens", "input_tokens": tokens})
    reports_error = "error" in recorded.details
    details = recorded.details | {"error": error} if reports_error else recorded.details
    details = {name: value for name, value in details.items() if name != DROPPED}
    reply = Reply(
        response_id=recorded.response_id, output=recorded.output, usage=recorded.usage, details=details
    )
    request = arriving.as_meant()
    response = APIS[arriving.api].response(reply, request)
    is_newly_streamed = arriving.api == "chat" and request.get("stream") and not recorded.body().get("stream")
    if is_newly_streamed and not as_object(request.get("stream_options")).get("include_usage"):
        response["usage"] = None  # nothing shows that this server would stream it unasked
    if arriving.compacts:
        response["object"] = "response.compaction"
    if reports_error and arriving.api == "responses":
        response["status"] = "failed"
    is_whole = recorded.error is None or reports_error
    return Answer(response, is_whole=is_whole, drops=DROPPED in recorded.details)


def has_no_response(recorded: Wire) -> bool:
    """Whether the request failed before a response began."""
    return recorded.refused or (recorded.error not in (None, CUT_SHORT) and not recorded.response_id)


def http_response(arriving: Wire, answer: Answer) -> web.Response:
    request = arriving.as_meant()
    if answer.status != 200 or arriving.counts_tokens:
        return json_response(answer.status, answer.body, answer.headers)
    if not request.get("stream"):
        if not answer.is_whole:
            return bad_gateway(f"as recorded, {CUT_SHORT}")
        return json_response(200, answer.body)
    events = APIS[arriving.api].events(answer.body, request, ends=answer.is_whole)
    if arriving.platform == "bedrock":
        frames = b"".join(map(_bedrock_frame, events))
        return web.Response(body=frames, content_type="application/vnd.amazon.eventstream")
    stream = b"".join(map(_server_sent_event, events))
    if arriving.api == "chat" and answer.is_whole:
        stream += b"data: [DONE]\n\n"
    return web.Response(body=stream, content_type="text/event-stream")


def _server_sent_event(event: JsonObject) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return name.encode() + b"data: " + compact(event) + b"\n\n"


def _bedrock_frame(event: JsonObject) -> bytes:
    """A message of AWS's event stream: two lengths, their checksum, headers, payload, and a last checksum."""
    headers = b"".join(
        struct.pack("B", len(name)) + name + struct.pack(">BH", _BEDROCK_STRING, len(value)) + value
        for name, value in _BEDROCK_HEADERS.items()
    )
    payload = compact({"bytes": base64.b64encode(compact(event)).decode()})
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = lengths + struct.pack(">I", crc32(lengths)) + headers + payload
    return message + struct.pack(">I", crc32(message))


class SocketAnswers:
    """Answers the frames of one WebSocket. Each response is whole before the next frame is read.

    `answer_request` takes a request's text, and the steering input that the server adds to it.
    """

    def __init__(self, answer_request: Callable[[str, list[JsonObject]], Answer]) -> None:
        self._answer_request = answer_request
        self._latest: dict[str, tuple[JsonObject, JsonObject]] = {}
        """The latest request and response of each lane."""
        self._pending: dict[str, list[JsonObject]] = {}
        """Steering input, by the response after which it waits for the client's next request."""
        self._steers = count(1)
        self.was_cut = False
        """Whether a response was cut short, after which the connection has to close."""

    def events_for(self, frame: str) -> list[JsonObject]:
        event = parsed_object(frame)
        if event.get("type") == "response.steer":
            return self._steer(event)
        if event and event.get("type") != "response.create" and "input" not in event:
            return []  # no model reads it
        return self._respond(frame, event, self._pending.pop(str(event.get("previous_response_id")), []))

    def _respond(self, text: str, request: JsonObject, steered: list[JsonObject]) -> list[JsonObject]:
        answer = self._answer_request(text, steered)
        lane = {"stream_id": request["stream_id"]} if "stream_id" in request else {}
        if answer.status != 200:
            return [answer.body | {"status": answer.status} | lane]
        self._latest[str(lane)] = request, answer.body
        self.was_cut = not answer.is_whole
        return [
            event | lane for event in APIS["responses"].events(answer.body, request, ends=answer.is_whole)
        ]

    def _steer(self, steer: JsonObject) -> list[JsonObject]:
        target, items = steer.get("previous_response_id"), input_items(steer.get("input"))
        named = {"steer": {"id": f"steer_{next(self._steers)}", "previous_response_id": target}}
        for request, response in self._latest.values():
            if response["id"] != target:
                continue
            accepted = {"type": "response.steer.accepted", **named}
            if calls_client(tuple(response["output"])):
                self._pending.setdefault(response["id"], []).extend(items)
                pending = {"type": "response.steer.pending", "reason": "waiting_for_required_input", **named}
                return [accepted, pending]
            successor = request | {"previous_response_id": target, "input": items}
            return [accepted, *self._respond(compact(successor).decode(), successor, [])]
        error = error_body("promptkit: that is not the latest response of this connection")["error"]
        return [{"type": "response.steer.failed", "error": error, **named}]
