"""Read JSON Lines so that a damaged line costs only itself.

Lines end at LF alone, since U+2028 and U+0085 occur raw inside records.
"""

import io
import json
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, islice
from typing import Any, BinaryIO, TypeVar

import msgspec

from promptkit.files.streams import open_forward
from promptkit.files.text import TOO_DEEP, is_too_deep
from promptkit.records.errors import Problems, StrPath
from promptkit.records.values import Json, JsonObject, json_fault, loads
from promptkit.wording.phrases import counted

MAX_LINE_BYTES = 512 << 20

Shape = TypeVar("Shape")

_BATCH_BYTES = 512 << 10
_NEWLINE, _COMMA = b"\n,"
_BLANK = b" \t\r\n"
_RECORD_START = re.compile(r'\{\s*"')
_MAX_RECOVERY_ATTEMPTS = 10_000
_DECODE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)


def read_objects(path: StrPath, problems: Problems) -> Iterator[tuple[int, JsonObject]]:
    """Each sound record of a file with its line number."""
    with open_forward(path, problems) as stream:
        for line, _, _, record in scan(stream, path, problems, dict):
            yield line, record


def scan(
    stream: BinaryIO, path: StrPath, problems: Problems, shape: type[Shape], *, first_line: int = 1
) -> Iterator[tuple[int, int, int, Shape]]:
    """Line number, offset, length and value of each sound record from the stream's position on.

    `shape` is `dict`, or a msgspec struct that names only the fields wanted, which is far faster.
    """
    return _scan(enumerate(_raw_lines(stream), first_line), stream, path, problems, shape)


def scan_batches(
    stream: BinaryIO, path: StrPath, problems: Problems, shape: type[Shape], *, first_line: int = 1
) -> Iterator[tuple[int, list[Shape]]]:
    """What `scan` finds, sooner and without offsets: lists of structs, each with its last line's number.

    Sound lines are decoded many at a time, as one array.
    """
    decoder = msgspec.json.Decoder(list[shape])  # type: ignore[valid-type]
    last_line, start = first_line - 1, stream.tell()
    batch = bytearray(1 + min(_BATCH_BYTES, MAX_LINE_BYTES, stream.seek(0, io.SEEK_END)))
    view = memoryview(batch)
    stream.seek(start)
    while size := stream.readinto(view[1:]):  # type: ignore[attr-defined]
        lines, end = _make_array(batch, 1 + size)
        try:
            records = decoder.decode(view[:end])
        except _DECODE_ERRORS:
            records = []
        if lines and len(records) == lines:
            stream.seek(start + end - 1)
        else:  # damage, or a line that is unfinished or longer than a batch
            stream.seek(start)
            lines = lines or 1
            again = enumerate(islice(_raw_lines(stream), lines), last_line + 1)
            records = [record for _, _, _, record in _scan(again, stream, path, problems, shape)]
        start, last_line = stream.tell(), last_line + lines
        yield last_line, records


def line_starts(stream: BinaryIO) -> Sequence[int]:
    """The offset of each line of a stream, then that of its end."""
    return array("q", accumulate(map(len, _raw_lines(stream)), initial=0))


def read_at(stream: BinaryIO, offset: int, length: int) -> JsonObject:
    """The record that `scan` found there, or an empty one if it cannot be read whole."""
    stream.seek(offset)
    raw = stream.read(length)
    try:
        return _as_record(loads(raw))
    except _DECODE_ERRORS:
        return {}


def first_objects(start: bytes) -> Iterator[JsonObject]:
    """The whole records in the first bytes of a file, quietly."""
    for raw in io.BytesIO(start):
        is_cut = not raw.endswith(b"\n") and not raw.rstrip(_BLANK).endswith(b"}")
        if not is_cut and raw.lstrip(_BLANK + b"\0").startswith(b"{"):
            for _, _, record in _repair(raw, dict, lambda _: None):
                yield record


def _make_array(batch: bytearray, size: int) -> tuple[int, int]:
    """Make a JSON array of the whole lines after a spare first byte. Returns their number and its end."""
    lines, end, find = 0, 1, batch.find
    while (line_end := find(_NEWLINE, end, size)) > 0:
        batch[line_end] = _COMMA
        lines, end = lines + 1, line_end + 1
    batch[end - 1], batch[0] = b"]["
    return lines, end


def _raw_lines(stream: BinaryIO) -> Iterator[bytes]:
    return iter(partial(stream.readline, MAX_LINE_BYTES), b"")


def _scan(
    lines: Iterator[tuple[int, bytes]],
    stream: BinaryIO,
    path: StrPath,
    problems: Problems,
    shape: type[Shape],
) -> Iterator[tuple[int, int, int, Shape]]:
    decode, offset = _decoder(shape), stream.tell()
    for line, raw in lines:
        length = len(raw)
        if length == MAX_LINE_BYTES and not raw.endswith(b"\n"):
            problems.add(f"skipped a line over the limit of {MAX_LINE_BYTES >> 20} MiB", path, line)
            length += _skip_line(stream)
        else:
            try:
                record = decode(raw)
            except _DECODE_ERRORS:
                for start, size, record in _repair(raw, shape, partial(problems.add, path=path, line=line)):
                    yield line, offset + start, size, record
            else:
                yield line, offset, length, record
        offset += length


def _decoder(shape: type) -> Callable[[bytes], Any]:
    return _decode_object if shape is dict else msgspec.json.Decoder(shape).decode


def _decode_object(raw: bytes) -> JsonObject:
    return _as_record(msgspec.json.decode(raw))


def _as_record(value: Json) -> JsonObject:
    if not isinstance(value, dict):
        raise ValueError("a record must be a JSON object")
    if is_too_deep(value):
        raise RecursionError
    return value


def _skip_line(stream: BinaryIO) -> int:
    skipped = 0
    while chunk := stream.readline(1 << 20):
        skipped += len(chunk)
        if chunk.endswith(b"\n"):
            break
    return skipped


def _repair(raw: bytes, shape: type[Shape], warn: Callable[[str], None]) -> Iterator[tuple[int, int, Shape]]:
    """What a line that the fast decoder refused still holds."""
    if not raw.strip(_BLANK):
        return
    try:
        for offset, length, value in _pieces(raw, warn):
            try:
                yield offset, length, msgspec.convert(_as_record(value), shape, strict=False)
            except (msgspec.ValidationError, ValueError) as error:
                warn(f"skipped a record of unexpected shape: {error}")
    except RecursionError:
        warn(f"skipped a record {TOO_DEEP}")


def _pieces(raw: bytes, warn: Callable[[str], None]) -> list[tuple[int, int, Json]]:
    text = raw.decode(errors="replace")
    if text.count("\ufffd") > raw.count("\ufffd".encode()) and raw.endswith(b"\n"):
        warn("replaced bytes that are not UTF-8")
    try:
        return [(0, len(raw), loads(text))]
    except ValueError as error:
        cause = json_fault(error)
    found = [(left, right - left, loads(raw[left:right])) for left, right in _whole_records(raw)]
    damage = "NUL bytes" if b"\0" in raw else f"invalid JSON ({cause})"
    if found:
        warn(f"{damage}; recovered {counted(len(found), 'whole record')} from the line")
    else:
        warn(f"skipped a line with {damage}" if raw.endswith(b"\n") else "skipped an unfinished last line")
    return found


def _whole_records(raw: bytes) -> Iterator[tuple[int, int]]:
    """The byte ranges of top-level records among broken ones."""
    text = raw.decode("latin-1")  # one character a byte, so that positions are offsets
    decoder, position = json.JSONDecoder(), 0
    for _ in range(_MAX_RECOVERY_ATTEMPTS):
        found = _RECORD_START.search(text, position)
        if not found:
            return
        try:
            value, position = decoder.raw_decode(text, found.start())
        except ValueError:
            position = found.end()
            continue
        # An object after one of these marks is most likely a piece of the broken record.
        nested = text[max(0, found.start() - 8) : found.start()].rstrip().endswith((":", "[", ","))
        if not nested or ("timestamp" in value and "type" in value):
            yield found.start(), position
