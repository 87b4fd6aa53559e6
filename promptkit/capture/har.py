"""HAR files from browsers and proxies: JSON and streamed responses, and WebSocket frames."""

import base64
from collections.abc import Iterator
from pathlib import Path

from promptkit.apis.replies import Reply, is_text_delta, parse_reply
from promptkit.capture.bodies import body_text
from promptkit.capture.exchange import Exchange, api_of, endpoint_of, header_map, status_of
from promptkit.capture.sockets import Frame, socket_exchanges
from promptkit.files.json_list import BrokenJsonError, items_at
from promptkit.files.streams import open_forward
from promptkit.records.errors import InputError, Problems
from promptkit.records.transcript import parse_time, unix_time
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, loads


def read_exchanges(path: Path, problems: Problems) -> Iterator[Exchange]:
    for number, entry in enumerate(_entries(path, problems), 1):
        request = as_object(as_object(entry).get("request"))
        endpoint = endpoint_of(request.get("url"))
        api, headers = api_of(endpoint), header_map(request.get("headers"))
        source = f"{path} entry {number}"
        if not endpoint:
            problems.add(f"skipped entry {number}, which has no request URL", path)
        elif api == "responses" and entry.get("_webSocketMessages"):
            yield from socket_exchanges(_frames(entry["_webSocketMessages"], source, problems), headers)
        elif api and as_text(request.get("method")).upper() == "POST":
            response = as_object(entry.get("response"))
            try:
                text = content_text(as_object(request.get("postData")), headers)
            except ValueError as error:
                problems.add(f"skipped entry {number}, whose request body is unreadable: {error}", path)
                continue
            try:
                answer = content_text(as_object(response.get("content")), header_map(response.get("headers")))
                reply = parse_reply(api, answer)
            except ValueError as error:
                problems.add(f"the response body of entry {number} is unreadable: {error}", path)
                reply = Reply()
            yield Exchange(
                api=api,
                text=text,
                source=source,
                endpoint=endpoint,
                headers=headers,
                time=parse_time(entry.get("startedDateTime")),
                status=status_of(response.get("status")),
                reply=reply,
            )


def _entries(path: Path, problems: Problems) -> Iterator[Json]:
    count = 0
    with open_forward(path, problems) as stream:
        try:
            for entry in items_at(stream, ("log", "entries")):
                count += 1
                yield entry
        except LookupError:
            raise InputError("a HAR file needs a list at log.entries", path) from None
        except BrokenJsonError as error:
            damage = f"invalid JSON ({error.cause})"
            if not count:
                raise InputError(f"{damage} before the first entry ends", path, error.line) from None
            problems.add(f"{damage}; nothing after entry {count} was read", path, error.line)


def content_text(content: JsonObject, headers: dict[str, str]) -> str:
    text = as_text(content.get("text"))
    if "base64" not in (content.get("encoding"), content.get("_encoding")):
        return text
    # Polly.js saves a binary body as a JSON list of chunks.
    chunks = map(as_text, loads(text)) if text.startswith("[") else [text]
    return body_text(b"".join(map(base64.b64decode, chunks)), headers.get("content-encoding", ""))


def _frames(messages: Json, source: str, problems: Problems) -> Iterator[Frame]:
    for number, message in enumerate(as_objects(messages), 1):
        text, place = as_text(message.get("data")), f"{source} frame {number}"
        if message.get("opcode", 1) != 1 or is_text_delta(text):
            continue
        try:
            event = as_object(loads(text))
        except (ValueError, RecursionError):
            problems.add("skipped a frame that is not JSON", place)
        else:
            yield Frame(message.get("type") == "send", text, event, unix_time(message.get("time")), place)
