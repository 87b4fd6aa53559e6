"""Read what a journal says was sent, without regard to its events."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from promptkit.journal.pieces import PieceStore
from promptkit.journal.reading import of_side, read_untyped
from promptkit.journal.records import Captured, WireReply, WireSent
from promptkit.records.errors import Problems, StrPath
from promptkit.records.values import JsonObject, loads, text_hash


class Envelope(msgspec.Struct):
    """The fields that tie one wire to another. The rest of a body is checked, and not built."""

    type: Any = None
    previous_response_id: Any = None


@dataclass(slots=True)
class Sent:
    """A wire with its last reply. Its text is joined on demand, since all together may not fit in memory."""

    record: WireSent
    line: int
    pieces: PieceStore
    reply: WireReply | None = None

    def text(self) -> str:
        if self.record.text is not None:
            return self.record.text
        if self.record.body is None:
            raise ValueError("it has neither text nor body")
        return self.pieces.join(self.record.body)

    def body(self) -> JsonObject:
        return _parsed(self.text())


def index_wires(path: StrPath, problems: Problems, pieces: PieceStore | None = None) -> dict[int, Sent]:
    """Every wire by its number, in the order sent. Their pieces go into `pieces`."""
    wires: dict[int, Sent] = {}
    pieces = pieces or PieceStore()
    for line, record in of_side(read_untyped(path, problems), Captured, path, problems):
        if isinstance(record, WireSent):
            pieces.define(record.pieces)
            if wires.setdefault(record.wire, Sent(record, line, pieces)).record is not record:
                problems.add(f"skipped a second wire {record.wire}", path, line)
        elif isinstance(record, WireReply) and record.wire in wires:
            wires[record.wire].reply = record
        else:
            problems.add(f"skipped a reply to wire {record.wire}, which no earlier line holds", path, line)
    return wires


def readable(
    wires: Mapping[int, Sent], path: StrPath, problems: Problems
) -> Iterator[tuple[Sent, str, Envelope]]:
    """Each wire that holds a JSON object, with its text and envelope."""
    for number, sent in wires.items():
        try:
            text = sent.text()
            envelope = _envelope(text)
        except ValueError as error:
            problems.add(f"skipped wire {number}: {error}", path, sent.line)
            continue
        if sent.record.sha256 not in (None, text_hash(text)):
            problems.add(f"wire {number} no longer has the hash it was sent with", path, sent.line)
        yield sent, text, envelope


def _envelope(text: str) -> Envelope:
    try:
        return msgspec.json.decode(text, type=Envelope)
    except (msgspec.DecodeError, UnicodeError, RecursionError):  # msgspec also refuses lone surrogates
        body = _parsed(text)
        return Envelope(body.get("type"), body.get("previous_response_id"))


def _parsed(text: str) -> JsonObject:
    with suppress(ValueError, RecursionError):
        if isinstance(body := loads(text), dict):
            return body
    raise ValueError("its text is not a JSON object")
