"""HAR files from browsers and proxies: JSON and streamed responses, and WebSocket frames."""

import base64
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from promptkit.apis.content import parsed_object
from promptkit.apis.responses import is_text_delta
from promptkit.capture.damage import lost_at
from promptkit.capture.exchange import Exchange, HttpCall, header_map, http_exchange, posted_to, status_of
from promptkit.capture.sockets import Frame, socket_exchanges
from promptkit.files.compression import body_text
from promptkit.files.json_list import BrokenJsonError, items_at
from promptkit.files.streams import open_forward
from promptkit.records.errors import InputError, Problems, location
from promptkit.records.transcript import parse_time, unix_time
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, loads


def read_exchanges(path: Path, problems: Problems) -> Iterator[Exchange]:
    number = 0
    with open_forward(path, problems) as stream:
        try:
            for number, entry in enumerate(items_at(stream, ("log", "entries")), 1):
                yield from _exchanges(as_object(entry), f"{path} entry {number}", problems)
        except LookupError:
            raise InputError("a HAR file needs a list at log.entries", path) from None
        except BrokenJsonError as error:
            damage = f"invalid JSON ({error.cause})"
            if not number:
                raise InputError(f"{damage} before the first entry ends", path, error.line) from None
            cause = f"{damage}; nothing after entry {number} was read"
            problems.add(cause, path, error.line)
            yield lost_at(location(path, error.line), cause)


def _exchanges(entry: JsonObject, source: str, problems: Problems) -> Iterator[Exchange]:
    request, response = as_object(entry.get("request")), as_object(entry.get("response"))
    url = as_text(request.get("url"))
    if not url:
        yield Exchange(source=source, unreadable="the entry has no request URL")
    frames, headers = entry.get("_webSocketMessages"), request.get("headers")
    if frames or (response.get("status") == 101 and "_webSocketMessages" not in entry):
        exchange = posted_to(url, source, headers)
    else:
        call = HttpCall(
            method=as_text(request.get("method")),
            url=url,
            headers=headers,
            sent=lambda: content_text(as_object(request.get("postData")), header_map(headers)),
            received=lambda: content_text(
                as_object(response.get("content")), header_map(response.get("headers"))
            ),
            source=source,
        )
        exchange = http_exchange(call, problems)
    if exchange is None:
        return
    exchange.time = parse_time(entry.get("startedDateTime"))
    if frames:
        yield from socket_exchanges(_frames(frames, source, problems), exchange)
    elif response.get("status") == 101:
        yield replace(exchange, unreadable="it is a WebSocket whose frames were not captured")
    else:
        yield replace(exchange, status=status_of(response.get("status")))


def content_text(content: JsonObject, headers: Mapping[str, str]) -> str:
    text = as_text(content.get("text"))
    if "base64" not in (content.get("encoding"), content.get("_encoding")):
        return text
    # Polly.js saves a binary body as a JSON list of chunks.
    chunks = map(as_text, loads(text)) if text.startswith("[") else [text]
    return body_text(b"".join(map(base64.b64decode, chunks)), headers.get("content-encoding", ""))


def _frames(messages: Json, source: str, problems: Problems) -> Iterator[Frame]:
    for number, message in enumerate(as_objects(messages), 1):
        text, place = as_text(message.get("data")), f"{source} frame {number}"
        sent = message.get("type") == "send"
        if message.get("opcode", 1) not in (1, 2) or is_text_delta(text):
            continue
        if message.get("opcode") == 2:  # a binary frame, which is saved in base64
            with suppress(ValueError):
                text = body_text(base64.b64decode(text))
        event = parsed_object(text) or None
        if event is None and not sent:
            problems.add("skipped a frame that is not JSON", place)
        yield Frame(sent, text, event, unix_time(message.get("time")), place)
