"""The folder that Claude Code writes under OTEL_LOG_RAW_API_BODIES=file:DIR.

It has a file for each request and each response, and `index.jsonl` ties the two together. A request
that failed or was interrupted has its file alone. The bodies are what Claude Code gave its SDK: they
hold `betas`, which travels as a header, and the text of thinking is left out.
"""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from promptkit.apis.content import parsed_object
from promptkit.apis.parts import as_read, items_of
from promptkit.apis.registry import item_entries
from promptkit.apis.replies import CUT_SHORT, Reply, read_reply
from promptkit.capture.exchange import Exchange
from promptkit.capture.grouping import entry_key
from promptkit.files.lines import read_objects
from promptkit.files.streams import read_whole
from promptkit.files.writing import write_file
from promptkit.records.errors import InputError, Problems
from promptkit.records.transcript import parse_time
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, compact, value_hash

_WITHHELD = "<REDACTED>"
_HIDDEN_FIELDS = {"thinking": "thinking", "redacted_thinking": "data"}
_CLASSES = {"sdk": "main", "repl_main_thread": "main", "agent": "subagent", "compact": "compaction"}
"""The request class that each `query_source` stands for."""


class _Shape(NamedTuple):
    """A request's conversation, and how far into it the request is."""

    opening: str | None
    """The hash of its first message."""
    length: int

    @classmethod
    def of(cls, messages: list[Json]) -> "_Shape":
        return cls(value_hash(as_read(messages[0])) if messages else None, len(messages))

    def leads_to(self, later: "_Shape") -> bool:
        return self.opening == later.opening and self.length <= later.length


class _DumpedRequest(NamedTuple):
    exchange: Exchange
    shape: _Shape


def read_exchanges(path: Path, problems: Problems) -> Iterator[Exchange]:
    """In the order of the index. Each request that it lacks goes before the first that repeats it."""
    records = [record for _, record in read_objects(path, problems)]
    indexed = {record.get("request_file") for record in records if as_text(record.get("request_file"))}
    files = sorted(path.parent.glob("*.request.json"), key=lambda file: (file.stat().st_size, file))
    unanswered = [_request(file, {}, problems) for file in files if file.name not in indexed]
    for record in records:
        request = _request(_beside(path, record.get("request_file")), record, problems)
        for earlier in [one for one in unanswered if one.shape.leads_to(request.shape)]:
            unanswered.remove(earlier)
            yield replace(earlier.exchange, time=request.exchange.time)
        if "response_file" in record:
            request.exchange.reply = _reply(path, record, problems)
        yield request.exchange
    yield from (request.exchange for request in unanswered)


def write_missing_index(folder: Path) -> None:
    """Index the dump of an older Claude Code, which writes none, while its files still have their times."""
    files = sorted(folder.glob("*.re*.json"), key=lambda file: (file.stat().st_mtime_ns, file))
    if not files or (folder / "index.jsonl").exists():
        return
    lines = []
    for request, response in _paired_files(files).items():
        time = datetime.fromtimestamp(request.stat().st_mtime, UTC).isoformat()
        record = {"timestamp": time, "session_id": None, "request_file": request.name}
        if response:
            record["response_file"] = response.name
        lines.append(compact(record) + b"\n")
    write_file(folder / "index.jsonl", b"".join(lines))


def _paired_files(files: list[Path]) -> dict[Path, Path | None]:
    """Each request's file with that of its response. `files` are in the order they were written.

    A response goes to the request that a later one repeats with that response. Failing that, it goes to
    the one request that was waiting for its model, and to none if several were.
    """
    shapes: dict[Path, _Shape] = {}
    models: dict[Path, Json] = {}
    answered: dict[Hashable, _Shape] = {}
    for file in (file for file in files if file.name.endswith(".request.json")):
        body = _object_in(file)
        messages = as_objects(items_of(body))
        shapes[file], models[file] = _Shape.of(messages), body.get("model")
        for place, message in enumerate(messages):
            if message.get("role") == "assistant":
                answered[_reply_key(message)] = _Shape(shapes[file].opening, place)
    responses: dict[Path, Path | None] = dict.fromkeys(shapes)
    waiting: list[Path] = []
    for file in files:
        if file in shapes:  # a conversation has one request under way at a time
            waiting = [other for other in waiting if shapes[other].opening != shapes[file].opening] + [file]
            continue
        reply = _object_in(file)
        repeated = [one for one in waiting if shapes[one] == answered.get(_reply_key(reply))]
        fitting = repeated or [one for one in waiting if models[one] == reply.get("model")] or waiting
        if len(fitting) == 1:
            responses[fitting[0]] = file
            waiting.remove(fitting[0])
    return responses


def _object_in(file: Path) -> JsonObject:
    return parsed_object(read_whole(file, Problems()).decode("utf-8", "replace"))


def _reply_key(message: JsonObject) -> Hashable:
    entries = item_entries("messages", message, from_agent=False)
    return tuple(entry_key(entry) for entry in entries if entry.kind != "reasoning")


def _beside(index: Path, name: Json) -> Path:
    """Only the name counts, so that an index cannot lead out of its folder."""
    return index.parent / (as_text(name).replace("\\", "/").replace("\0", "").rpartition("/")[2] or "unnamed")


def _request(file: Path, record: JsonObject, problems: Problems) -> _DumpedRequest:
    """The exchange gets the headers that a proxy would have seen, by which its sender is told."""
    headers = {"user-agent": "claude-cli/", "x-claude-code-session-id": as_text(record.get("session_id"))}
    if source := as_text(record.get("query_source")):
        headers["x-claude-code-request-class"] = _CLASSES.get(source.partition(":")[0], "auxiliary")
    time = parse_time(record.get("timestamp"))
    exchange = Exchange(
        api="messages", source=str(file), headers=headers, time=time, reply=Reply(error=CUT_SHORT)
    )
    try:
        exchange.text = read_whole(file, problems).decode("utf-8", "replace")
    except InputError as error:
        exchange.unreadable = f"its file {error.cause}"
    body = parsed_object(exchange.text)
    if isinstance(body.get("betas"), list):
        headers["anthropic-beta"] = ",".join(map(as_text, body.pop("betas")))
        exchange.text = compact(body).decode()
    messages = items_of(body)
    exchange.withheld = tuple(_withheld(messages))
    return _DumpedRequest(exchange, _Shape.of(messages))


def _reply(index: Path, record: JsonObject, problems: Problems) -> Reply:
    try:
        return read_reply("messages", read_whole(_beside(index, record["response_file"]), problems))
    except InputError as error:
        problems.add(f"a response is missing: {error}", index)
        return Reply(response_id=as_text(record.get("message_id")) or None)


def _withheld(messages: list[Json]) -> Iterator[str]:
    for place, message in enumerate(messages):
        content = as_object(message).get("content")
        for index, block in enumerate(map(as_object, content if isinstance(content, list) else ())):
            field = _HIDDEN_FIELDS.get(as_text(block.get("type")))
            if field and block.get(field) == _WITHHELD:
                yield f"/messages/{place}/content/{index}/{field}"
