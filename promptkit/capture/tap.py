"""claude-tap's traces: one exchange a line, or its compact export with repeated values stored once.

claude-tap keeps bodies parsed, so a wire's text is equal to what was sent as JSON, not as bytes.
"""

from collections.abc import Iterator
from pathlib import Path

from promptkit.apis.content import as_shown
from promptkit.apis.registry import APIS
from promptkit.apis.replies import CUT_SHORT, Reply, parse_reply, streamed_reply
from promptkit.capture.damage import Damage, lost_at
from promptkit.capture.exchange import Exchange, at_unknown_address, posted_to, reply_in, status_of
from promptkit.capture.sockets import Frame, socket_exchanges
from promptkit.files.lines import read_objects
from promptkit.files.streams import read_start, read_whole
from promptkit.records import pointers
from promptkit.records.errors import InputError, Problems, location
from promptkit.records.transcript import parse_time
from promptkit.records.values import JsonObject, as_object, as_objects, as_text, compact, loads

_TRACE_MARKER, _RECORD_MARKER = "__claude_tap_compact_trace__", "__claude_tap_compact_record__"
_VERSION = 1


def read_exchanges(path: Path, problems: Problems) -> Iterator[Exchange]:
    damage = Damage(problems)
    for source, record in _records(path, damage):
        yield from _exchanges(record, source)
    for loss in damage.lost_requests(path):
        yield lost_at(location(path, loss.line), loss.cause)


def _exchanges(record: JsonObject, source: str) -> Iterator[Exchange]:
    request, response = as_object(record.get("request")), as_object(record.get("response"))
    path, method, body = as_text(request.get("path")), request.get("method"), request.get("body")
    if not path:
        yield Exchange(source=source, unreadable="the record names no request path")
    url = as_text(record.get("upstream_base_url")).rstrip("/") + path
    text = compact(body).decode() if isinstance(body, dict) else as_text(body)
    exchange = posted_to(url, source, request.get("headers")) or at_unknown_address(lambda: text, source)
    if exchange is None or method not in ("POST", "WEBSOCKET"):
        return
    exchange.time = parse_time(record.get("timestamp"))
    sent, received = as_objects(request.get("ws_events")), as_objects(response.get("ws_events"))
    if len(sent) > 1 or (sent and not body):  # a whole connection, whose `body` is only its last request
        yield from socket_exchanges(
            [*_frames(sent, exchange, sent=True), *_frames(received, exchange)], exchange
        )
        return
    exchange.text = text
    if method == "WEBSOCKET":
        exchange.transport = "websocket"
    else:
        exchange.status = status_of(response.get("status"))
    was_streamed = method == "WEBSOCKET" or bool(as_object(body).get("stream")) or "stream" in path.lower()
    exchange.reply = _reply(exchange, response, was_streamed=was_streamed)
    yield exchange


def _frames(events: list[JsonObject], handshake: Exchange, *, sent: bool = False) -> Iterator[Frame]:
    for number, event in enumerate(events, 1):
        text = compact(event).decode() if sent else ""
        yield Frame(sent, text, event, handshake.time, f"{handshake.source} frame {number}")


def _reply(exchange: Exchange, response: JsonObject, *, was_streamed: bool) -> Reply:
    api, body = exchange.api, response.get("body")
    if exchange.unreadable:
        return reply_in(exchange, as_shown(body))
    streamed = [event.get("data") for event in as_objects(response.get("sse_events"))]
    if events := as_objects(streamed or response.get("ws_events")):
        return streamed_reply(api, events)
    if not isinstance(body, dict):
        return parse_reply(api, as_text(body))
    # claude-tap joins a stream into a body, as far as the stream came.
    return APIS[api].reply(body, CUT_SHORT if was_streamed and not APIS[api].has_ended(body) else None)


def _records(path: Path, problems: Problems) -> Iterator[tuple[str, JsonObject]]:
    start = read_start(path, 4096)
    if not any(f'"{key}"'.encode() in start for key in (_TRACE_MARKER, _RECORD_MARKER, "blobs")):
        yield from ((location(path, line), record) for line, record in read_objects(path, problems))
        return
    try:
        trace = as_object(loads(read_whole(path, problems)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"invalid JSON: {error}", path) from error
    version = as_object(trace.get(_TRACE_MARKER)).get("version")
    if version != _VERSION:
        raise InputError(f"claude-tap export version {version!r} is not known; {_VERSION} is", path)
    for number, stored in enumerate(as_objects(trace.get("records")), 1):
        try:
            yield f"{path} record {number}", _expanded(stored, as_object(trace.get("blobs")))
        except (LookupError, TypeError, ValueError) as error:
            problems.add(f"skipped record {number}, which has a broken reference: {error}", path)


def _expanded(stored: JsonObject, blobs: JsonObject) -> JsonObject:
    if _RECORD_MARKER not in stored:
        return stored
    record = as_object(stored.get("record"))
    for reference in as_objects(as_object(stored[_RECORD_MARKER]).get("refs")):
        *parents, last = pointers.split(as_text(reference["path"]))
        holder = pointers.resolve(record, pointers.join(*parents))
        holder[int(last) if isinstance(holder, list) else last] = blobs[reference["hash"]]["payload"]
    return record
