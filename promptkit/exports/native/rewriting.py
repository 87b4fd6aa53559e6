"""Rewrite a file without its credentials and, on request, its secrets. It still opens as what it is."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, starmap
from pathlib import Path

from promptkit.agents.discovery import Found
from promptkit.agents.saving import masked_lines
from promptkit.capture.payloads import RECORD_HEAD, index_shard
from promptkit.capture.reader import read_wires
from promptkit.exports.native.captures import CaptureMasker
from promptkit.exports.native.deltas import hide_in_stream
from promptkit.exports.native.journal import (
    JournalRedactor,
    MaskedBodies,
    ThreadFilter,
    learn_journal,
    masked_record,
)
from promptkit.files.formats import CAPTURES, PROTOCOLS, Format
from promptkit.files.lines import first_objects
from promptkit.files.streams import open_decoded, open_forward, read_start, read_whole
from promptkit.files.text import is_too_deep
from promptkit.reading import open_files
from promptkit.records.errors import InputError, Problems
from promptkit.records.sources import Sources
from promptkit.records.values import Json, JsonObject, compact, loads, pretty
from promptkit.relay.masks import ProtocolMasker
from promptkit.secrets.history import masked_history_text
from promptkit.secrets.masking import Masker
from promptkit.secrets.replacing import Secrets

_BLOCK_BYTES = 8 << 20
_CARRY_TRANSPORT = (Format.HAR, Format.VCR, Format.CLAUDE_TAP)
_DUMPED_BODIES = (".request.json", ".response.json")
_STORED_APART = '"\\u0000stored apart"'
_DAMAGE = '{"damaged": a line that could not be searched for credentials stood here'
"""It is no JSON either, so that a reader of the copy learns that something is missing."""


def learn_file(path: Path, format: str | None, secrets: Secrets, problems: Problems) -> None:
    """Learn a file's secrets, also those that only its reader can expand or join from deltas."""
    if format == Format.JOURNAL:
        learn_journal(path, secrets)
        return
    for text in chain(_blocks(path, problems), _joined_texts(path, format)):
        secrets.learn(text)
    if format in _CARRY_TRANSPORT:
        masker = Masker()
        for _ in rewritten_file(path, format, None, Problems(), masker) or ():
            pass  # only what the masker finds is wanted
        secrets.add(masker.header_keys)


def _joined_texts(path: Path, format: str | None) -> Iterator[str]:
    """The texts of a protocol log or a capture, as its reader gives them."""
    if format in PROTOCOLS:
        for thread in open_files(Found([path], {format: [path]}), PROTOCOLS, Sources(), Problems()):
            yield from (entry.text for entry in thread.entries())
    elif format in CAPTURES:
        for wire in read_wires(format, path, Problems()):
            yield wire.text
            yield compact(wire.output).decode()


def rewritten_journal(
    path: Path, is_chosen: Mapping[str, bool], secrets: Secrets | None, problems: Problems
) -> Iterator[bytes]:
    """A journal's decoded bytes, without the records of the threads that are not chosen."""
    masker = Masker()
    chosen = None if all(is_chosen.values()) else ThreadFilter(path, is_chosen)
    bodies = MaskedBodies(path, masker)
    redactor = JournalRedactor(path, bodies, secrets) if secrets else None

    def rewrite(record: JsonObject) -> Json:
        record = bodies.record(record)
        kept = chosen.record(record) if chosen else record
        if kept is None:
            return None
        masked = masked_record(kept, masker)
        return redactor.record(masked) if redactor else masked

    return map(_encoded, _lines(path, rewrite, problems))


def rewritten_file(
    path: Path, format: str | None, secrets: Secrets | None, problems: Problems, masker: Masker
) -> Iterator[bytes] | None:
    """A file's decoded bytes, changed only where they must be, or None if it is copied as it stands.

    `format` is None for a side file.
    """
    if format in _CARRY_TRANSPORT:
        capture = CaptureMasker(path, masker, problems, expand=secrets is not None)
        if format == Format.VCR:
            return iter([_cassette(path, capture, secrets, problems)])
        texts = _masked_capture(path, format, capture, problems)
    elif format in PROTOCOLS:
        masks = ProtocolMasker((), {}, searches_text=False)
        texts = _in_blocks(_lines(path, masks.logged, problems, other=masks.text))
    elif format is None and (path.parent.name == "payloads" or path.name.endswith(_DUMPED_BODIES)):
        return _bodies(path, secrets, problems, masker)
    elif format is None:
        if secrets is None:
            return None
        texts = _blocks(path, problems)
    else:  # history, or the index of a trace, and neither holds deltas
        lines = masked_lines(path, problems)
        if secrets is None:
            return lines
        texts = _in_blocks(map(_decoded, lines)) if lines else _blocks(path, problems)
        return (_encoded(secrets.hide(block)) for block in texts)
    return (_encoded(hide_in_stream(text, secrets) if secrets else text) for text in texts)


def _masked_capture(path: Path, format: str, capture: CaptureMasker, problems: Problems) -> Iterator[str]:
    if format == Format.HAR:
        yield capture.har()
    elif next(first_objects(read_start(path, _BLOCK_BYTES).partition(b"\n")[0]), None):
        yield from _in_blocks(_lines(path, capture.document, problems))
    else:  # one document over many lines, or a very long first line
        try:
            yield pretty(capture.document(loads(read_whole(path, problems))))
        except (ValueError, RecursionError):
            yield from _in_blocks(_lines(path, capture.document, problems))


def _cassette(path: Path, capture: CaptureMasker, secrets: Secrets | None, problems: Problems) -> bytes:
    """It is redacted by way of JSON, since YAML folds long lines and gives a leading `[` a meaning."""
    import yaml

    from promptkit.capture.cassette import load_cassette

    cassette = capture.document(_plain(load_cassette(path, problems)))
    if secrets:
        cassette = loads(hide_in_stream(pretty(cassette), secrets))
    if read_start(path, 4096).lstrip().startswith(b"{"):
        return pretty(cassette).encode()
    return yaml.safe_dump(cassette, allow_unicode=True, sort_keys=False).encode()


def _plain(value: Json) -> Json:
    """YAML also has sets, pairs and keys that are not strings."""
    if isinstance(value, dict):
        return {str(key): _plain(inner) for key, inner in value.items()}
    return [_plain(inner) for inner in value] if isinstance(value, list | tuple | set) else value


def _lines(
    path: Path,
    rewrite: Callable[[JsonObject], Json],
    problems: Problems,
    other: Callable[[str], str] | None = None,
) -> Iterator[str]:
    """JSON Lines with each record rewritten, or dropped for None. Only `other` lets plain text through."""
    with open_forward(path, problems) as stream:
        for number, raw in enumerate(stream, 1):
            try:
                record = loads(raw)
                if not isinstance(record, dict) or is_too_deep(record):
                    raise ValueError("it is no record")
                if (rewritten := rewrite(record)) is not None:
                    yield _decoded(raw if rewritten == record else compact(rewritten) + b"\n")
            except (ValueError, RecursionError, InputError) as error:
                if not raw.strip() or (other and b"{" not in raw):
                    yield other(_decoded(raw)) if other else _decoded(raw)
                    continue
                problems.add(
                    f"left out a line that cannot be searched for credentials: {error}", path, number
                )
                for whole in first_objects(raw.rstrip() + b"\n"):
                    with suppress(ValueError, InputError):
                        if (rewritten := rewrite(whole)) is not None:
                            yield _decoded(compact(rewritten) + b"\n")
                yield _DAMAGE + "\n" * raw.endswith(b"\n")


def _in_blocks(lines: Iterator[str]) -> Iterator[str]:
    """Large blocks of whole lines, since a secret may span the deltas of several."""
    block, size = list[str](), 0
    for line in lines:
        block.append(line)
        size += len(line)
        if size >= _BLOCK_BYTES:
            yield "".join(block)
            block, size = [], 0
    yield "".join(block)


def _blocks(path: Path, problems: Problems) -> Iterator[str]:
    with open_forward(path, problems) as stream:
        yield from _in_blocks(map(_decoded, stream))


def _decoded(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")  # damaged bytes survive the round trip


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _bodies(
    path: Path, secrets: Secrets | None, problems: Problems, masker: Masker
) -> Iterator[bytes] | None:
    """A request or reply that an agent traced, or a shard of them. None if nothing in it changes."""
    if path.suffix != ".zst":
        text = _decoded(read_whole(path, problems))
        masked = _masked_body(text, masker)
        if secrets:
            return iter([_encoded(hide_in_stream(masked, secrets))])
        return None if masked == text else iter([_encoded(masked)])
    if not secrets and all(_masked_body(text, masker) == text for _, text in _shard(path, Problems())):
        return None

    def record(name: bytes, text: str) -> bytes:
        masked = _masked_body(text, masker)
        body = _encoded(secrets.hide(masked) if secrets else masked)
        return RECORD_HEAD.pack(len(name), len(body)) + name + body

    return starmap(record, _shard(path, problems))


def _masked_body(text: str, masker: Masker) -> str:
    if text.startswith('["'):  # Codex lists the texts around the large values that it stores apart
        with suppress(ValueError, TypeError, RecursionError):
            whole = _STORED_APART.join(loads(text))
            masked = masker.traffic_text(whole)
            return text if masked == whole else compact(masked.split(_STORED_APART)).decode()
    return masked_history_text(masker.traffic_text(text))


def _shard(path: Path, problems: Problems) -> Iterator[tuple[bytes, str]]:
    with open_decoded(path, problems) as stream:
        for id, (offset, length) in index_shard(stream).items():
            stream.seek(offset)
            yield id.encode(), _decoded(stream.read(length))
