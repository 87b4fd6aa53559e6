"""claude-tap's traces: one exchange a line, or its compact export with repeated values stored once.

claude-tap keeps bodies parsed, so a wire's text is equal to what was sent as JSON, not as bytes.
"""

from collections.abc import Iterator
from pathlib import Path

from promptkit.apis.replies import Reply, parse_reply, streamed_reply, whole_reply
from promptkit.capture.exchange import Exchange, api_of, endpoint_of, header_map, status_of
from promptkit.files.lines import read_objects
from promptkit.files.streams import read_start, read_whole
from promptkit.records import pointers
from promptkit.records.errors import InputError, Problems, location
from promptkit.records.rebuilt import Api
from promptkit.records.transcript import parse_time
from promptkit.records.values import JsonObject, as_object, as_objects, as_text, compact, loads

_TRACE_MARKER, _RECORD_MARKER = "__claude_tap_compact_trace__", "__claude_tap_compact_record__"
_VERSION = 1


def read_exchanges(path: Path, problems: Problems) -> Iterator[Exchange]:
    for source, record in _records(path, problems):
        request, response = as_object(record.get("request")), as_object(record.get("response"))
        endpoint, method = endpoint_of(request.get("path")), request.get("method")
        api, body = api_of(endpoint), request.get("body")
        if not endpoint:
            problems.add("skipped a record that names no request path", source)
        elif api and method in ("POST", "WEBSOCKET"):
            yield Exchange(
                api=api,
                text=compact(body).decode() if isinstance(body, dict) else as_text(body),
                source=source,
                endpoint=endpoint,
                headers=header_map(request.get("headers")),
                transport="websocket" if method == "WEBSOCKET" else "http",
                time=parse_time(record.get("timestamp")),
                status=status_of(response.get("status")) if method == "POST" else None,
                reply=_reply(api, response),
            )


def _reply(api: Api, response: JsonObject) -> Reply:
    streamed = [event.get("data") for event in as_objects(response.get("sse_events"))]
    if events := as_objects(streamed or response.get("ws_events")):
        return streamed_reply(api, events)
    body = response.get("body")
    return whole_reply(api, body) if isinstance(body, dict) else parse_reply(api, as_text(body))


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
