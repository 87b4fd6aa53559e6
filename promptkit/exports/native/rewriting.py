"""Rewrite an agent's own files without their secrets, so that they still open as what they are."""

from collections.abc import Iterator
from pathlib import Path

from promptkit.agents.discovery import Found
from promptkit.agents.registry import agents
from promptkit.capture.bodies import body_text
from promptkit.capture.exchange import header_map
from promptkit.capture.har import content_text
from promptkit.capture.payloads import RECORD_HEAD, index_shard
from promptkit.capture.reader import read_wires
from promptkit.exports.native.deltas import hide_in_stream
from promptkit.exports.native.journal import redacted_journal
from promptkit.files.formats import CAPTURES, PROTOCOLS, Format
from promptkit.files.streams import open_decoded, read_whole
from promptkit.reading import open_files
from promptkit.records.errors import InputError, Problems
from promptkit.records.sources import Sources
from promptkit.records.values import Json, JsonObject, as_object, as_objects, compact, loads, pretty
from promptkit.secrets.replacing import Secrets

_BLOCK_BYTES = 8 << 20


def learn_file(path: Path, format: str | None, secrets: Secrets, problems: Problems) -> None:
    """Learn a file's secrets, also those that only its reader can expand or join from deltas."""
    try:
        for block in _blocks(path, problems):
            secrets.learn(block)
        if format in PROTOCOLS:
            for thread in open_files(Found([path], {format: [path]}), PROTOCOLS, Sources(), Problems()):
                for entry in thread.entries():
                    secrets.learn(entry.text)
        elif format in CAPTURES or format == Format.JOURNAL:
            for wire in read_wires(format, path, Problems()):
                secrets.learn(wire.text)
                secrets.learn(compact(wire.output).decode())
    except InputError as error:
        problems.add(error.cause, path, error.line)


def redacted_file(path: Path, format: str | None, secrets: Secrets, problems: Problems) -> Iterator[bytes]:
    """A file's decoded bytes, changed only where they must be. `format` is None for a companion file."""
    if format == Format.JOURNAL:
        yield from redacted_journal(path, secrets, problems)
    elif format == Format.HAR:
        yield _encoded(hide_in_stream(_readable_har(path, problems), secrets))
    elif format == Format.VCR:
        yield _redacted_cassette(path, secrets, problems)
    elif format is None and path.parent.name == "payloads" and path.suffix == ".zst":
        yield from _redacted_shard(path, secrets, problems)
    else:
        has_deltas = format not in agents()
        for block in _blocks(path, problems):
            yield _encoded(hide_in_stream(block, secrets) if has_deltas else secrets.hide(block))


def _blocks(path: Path, problems: Problems) -> Iterator[str]:
    with open_decoded(path, problems) as stream:
        while lines := stream.readlines(_BLOCK_BYTES):
            yield _decoded(b"".join(lines))


def _decoded(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")  # damaged bytes survive the round trip


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _redacted_shard(path: Path, secrets: Secrets, problems: Problems) -> Iterator[bytes]:
    with open_decoded(path, problems) as stream:
        for id, (offset, length) in index_shard(stream).items():
            stream.seek(offset)
            name, body = id.encode(), _encoded(secrets.hide(_decoded(stream.read(length))))
            yield RECORD_HEAD.pack(len(name), len(body)) + name + body


def _readable_har(path: Path, problems: Problems) -> str:
    """The HAR with its encoded bodies written out as text, and without its parsed cookies."""
    data = read_whole(path, problems)
    try:
        har = loads(data)
    except (ValueError, RecursionError):
        if b'"base64"' in data:
            raise InputError(
                "is damaged, so its encoded bodies cannot be searched for secrets", path
            ) from None
        return _decoded(data)
    changed = False
    for number, entry in enumerate(as_objects(as_object(as_object(har).get("log")).get("entries")), 1):
        for side, key in (("request", "postData"), ("response", "content")):
            message = as_object(entry.get(side))
            body = as_object(message.get(key))
            if message.get("cookies"):
                message["cookies"], changed = [], True
            if "base64" in (body.get("encoding"), body.get("_encoding")):
                try:
                    text = content_text(body, header_map(message.get("headers")))
                except ValueError as error:
                    problems.add(f"left out the {side} body of entry {number}: {error}", path)
                    text = ""
                kept = {name: value for name, value in body.items() if not name.endswith("encoding")}
                message[key], changed = kept | {"text": text}, True
    return pretty(har) if changed else _decoded(data)


def _redacted_cassette(path: Path, secrets: Secrets, problems: Problems) -> bytes:
    """By way of JSON, since YAML folds long lines and gives a leading `[` a meaning."""
    import yaml

    from promptkit.capture.cassette import load_cassette

    cassette = load_cassette(path, problems)
    for number, interaction in enumerate(as_objects(as_object(cassette).get("interactions")), 1):
        for side in ("request", "response"):
            try:
                _expand_body(as_object(interaction.get(side)))
            except ValueError as error:
                problems.add(f"left out the {side} body of interaction {number}: {error}", path)
    text = hide_in_stream(pretty(_as_json(cassette)), secrets)
    if path.suffix == ".json":
        return _encoded(text)
    return yaml.safe_dump(loads(text), allow_unicode=True, sort_keys=False).encode()


def _expand_body(message: JsonObject) -> None:
    holder = message["body"] if isinstance(message.get("body"), dict) else message
    encoding = header_map(message.get("headers")).get("content-encoding", "")
    for key in ("string", "body", "content"):
        if isinstance(data := holder.get(key), bytes):
            holder[key] = ""  # which stays if the bytes cannot be expanded
            headers = as_object(message.get("headers")).items()
            message["headers"] = {
                name: value for name, value in headers if str(name).lower() != "content-encoding"
            }
            holder[key] = body_text(data, encoding)


def _as_json(value: Json) -> Json:
    """YAML also has bytes, sets and keys that are not strings."""
    if isinstance(value, dict):
        return {str(key): _as_json(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | set):
        return [_as_json(inner) for inner in value]
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value
