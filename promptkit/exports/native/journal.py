"""Rewrite a promptkit journal, whose hashes and offsets must follow its text."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from promptkit.capture.bodies import BodyParser
from promptkit.exports.native.pieces import PieceTrees
from promptkit.files.lines import read_objects
from promptkit.journal.pieces import PieceStore
from promptkit.journal.reading import typed
from promptkit.journal.records import WireSent
from promptkit.records.errors import InputError, Problems
from promptkit.records.pointers import resolve
from promptkit.records.values import (
    Json,
    JsonObject,
    as_object,
    as_objects,
    as_text,
    compact,
    loads,
    value_hash,
)
from promptkit.secrets.masking import Masker, may_hold_credentials
from promptkit.secrets.replacing import Edit, Secrets

_BODY_FIELDS = ("text", "body", "pieces", "sha256")
_NUMBER = re.compile(r"[~@]\d+$")


def masked_record(record: JsonObject, masker: Masker) -> JsonObject:
    """The recorder masks as it writes, but a journal may come from an earlier one or another language."""
    if record.get("type") not in ("wire", "reply"):
        return as_object(masker.traffic(record))
    headers = {name: as_text(value) for name, value in as_object(record.get("headers")).items()}
    masked = {
        "headers": masker.headers(headers),
        "url": masker.request_url(as_text(record.get("url"))),
        "text": masker.traffic_text(as_text(record.get("text"))),
        "output": masker.traffic(record.get("output")),
        "error": masker.error(record.get("error")),
    }
    return _with_fields(record, {key: value for key, value in masked.items() if record.get(key)})


class MaskedBodies:
    """Masks the bodies that a journal stores as pieces.

    From the first that holds a credential on, each is cut anew, since it may share pieces with that one.
    """

    def __init__(self, path: Path, masker: Masker) -> None:
        self._fields: dict[bytes, JsonObject] = {}
        stored, written, parser = PieceStore(), PieceStore(), BodyParser(masker)
        for wire in _wires(_records(path)):
            stored.define(wire.pieces)
            text = masked = None
            new = "".join(piece for piece in wire.pieces.values() if isinstance(piece, str))
            if self._fields or may_hold_credentials(new):  # to join every body would take quadratic time
                with suppress(ValueError):
                    text = stored.join(wire.body or "")
                    masked = _masked_body(text, parser, masker)
            if masked == text and not self._fields:
                written.define(wire.pieces)
                continue
            fields: JsonObject = {"pieces": {}}
            if masked is not None:
                fields["body"], fields["pieces"] = written.split(masked)
            written.define(fields["pieces"])
            self._fields.setdefault(compact([wire.wire, wire.body]), fields)

    def record(self, record: JsonObject) -> JsonObject:
        if record.get("type") != "wire":
            return record
        return _with_fields(record, self._fields.get(compact([record.get("wire"), record.get("body")]), {}))


def learn_journal(path: Path, secrets: Secrets) -> None:
    trees, masker = PieceTrees(secrets), Masker()
    for record in _records(path):
        _search_bodies([record], trees)
        masked_record(record, masker)
        secrets.learn(compact({key: record[key] for key in record if key != "pieces"}).decode())
    secrets.add(masker.header_keys)


class ThreadFilter:
    """Keeps the records of some threads. They must be given in order.

    A part or a piece that another thread's record defined moves into the first kept record that needs it.
    """

    def __init__(self, path: Path, is_chosen: Mapping[str, bool]) -> None:
        """`is_chosen` has each thread of the journal by its id, which may be its name with a number."""
        names = {as_text(record.get("thread")) for record in _records(path)} - {""}
        name_of = {id: id if id in names else _NUMBER.sub("", id) for id in is_chosen}
        self._names = {name_of[id] for id in is_chosen if is_chosen[id]}
        # Requests that were made with hooks alone, outside any scope, name no thread.
        if not self._names <= names - {name_of[id] for id in is_chosen if not is_chosen[id]}:
            raise InputError("its threads have no names by which to part them; choose another format", path)
        self._wires: set[str] = set()
        self._parts: dict[str, JsonObject] = {}
        self._pieces: JsonObject = {}

    def record(self, record: JsonObject) -> JsonObject | None:
        if "promptkit_journal" in record:
            return record
        if record.get("type") == "reply":
            return record if str(record.get("wire")) in self._wires else None
        is_kept = as_text(record.get("thread")) in self._names
        if record.get("type") == "wire":
            self._pieces |= as_object(record.get("pieces"))
            if not is_kept:
                return None
            self._wires.add(str(record.get("wire")))
            return record | {"pieces": self._pieces_of(record["body"])} if record.get("body") else record
        whole = {name: self._with_parts(value, is_kept) for name, value in record.items()}
        return whole if is_kept else None

    def _with_parts(self, value: Json, is_kept: bool) -> Json:
        if isinstance(value, list):
            return [self._with_parts(inner, is_kept) for inner in value]
        name = as_text(as_object(value).get("hash"))
        if name and is_kept:
            waiting = self._parts.pop(name, value)
            return value if "value" in value else waiting
        if name and "value" in value:
            self._parts[name] = value
        return value

    def _pieces_of(self, body: Json) -> JsonObject:
        """Those of a body's pieces that no kept wire has defined."""
        pieces, pending = {}, [body]
        while pending:
            if (name := as_text(pending.pop())) in self._pieces:
                pieces[name] = self._pieces.pop(name)
                pending += pieces[name] if isinstance(pieces[name], list) else ()
        return dict(reversed(pieces.items()))


class JournalRedactor:
    """Redacts a journal's records, which must be given in order."""

    def __init__(self, path: Path, bodies: MaskedBodies, secrets: Secrets) -> None:
        self._secrets, self._trees = secrets, PieceTrees(secrets)
        self._hashes: dict[str, str] = {}
        # A later body may show that an earlier piece holds a secret.
        _search_bodies(map(bodies.record, _records(path)), self._trees)

    def record(self, record: JsonObject) -> Json:
        """Raises ValueError for a wire that is malformed."""
        if record.get("type") == "wire":
            return self._wire(record)
        followed = {key: self._followed(field) for key, field in record.items()}
        return self._hidden(followed)

    def _hidden(self, value: Json) -> Json:
        text = compact(value).decode()
        hidden = self._secrets.hide(text)
        return value if hidden == text else loads(hidden)

    def _wire(self, record: JsonObject) -> JsonObject:
        wire = typed(record, WireSent)
        body, pieces = self._trees.redacted(wire.body, wire.pieces)
        hidden = self._hidden({key: record[key] for key in record if key not in _BODY_FIELDS})
        hidden |= {"text": wire.text and self._secrets.hide(wire.text), "body": body, "pieces": pieces}
        return _with_fields(record, {key: value for key, value in hidden.items() if key in record})

    def _followed(self, part: Json) -> Json:
        """Move a part's origins to where its text will be, and rename it if its hash told of a secret."""
        if isinstance(part, list):
            return [self._followed(inner) if isinstance(inner, dict) else inner for inner in part]
        if not isinstance(part, dict):
            return part
        name, value = as_text(part.get("hash")), part.get("value")
        if (name or part.get("origins")) and (hidden := self._hidden(value)) is not value:
            if name:
                self._hashes[name] = value_hash([len(self._hashes), hidden])[: len(name)]
            if part.get("origins"):
                part = part | {"origins": self._moved_spans(as_objects(part["origins"]), value)}
        return part | {"hash": self._hashes[name]} if name in self._hashes else part

    def _moved_spans(self, spans: list[JsonObject], value: Json) -> list[JsonObject]:
        edits: dict[str, list[Edit]] = {}
        for pointer in {as_text(span.get("pointer")) for span in spans}:
            with suppress(LookupError):
                edits[pointer] = self._secrets.edits(as_text(resolve(value, pointer)))
        return [
            span
            | {
                end: _moved(span[end], edits.get(as_text(span.get("pointer")), []))
                for end in ("start", "end")
                if isinstance(span.get(end), int)
            }
            for span in spans
        ]


def _masked_body(text: str, parser: BodyParser, masker: Masker) -> str:
    try:
        return parser.parse(text).text()
    except ValueError:
        return masker.traffic_text(text)


def _records(path: Path) -> Iterator[JsonObject]:
    return (record for _, record in read_objects(path, Problems()))


def _wires(records: Iterable[JsonObject]) -> Iterator[WireSent]:
    for record in records:
        if record.get("type") == "wire":
            with suppress(ValueError):
                yield typed(record, WireSent)


def _search_bodies(records: Iterable[JsonObject], trees: PieceTrees) -> None:
    for wire in _wires(records):
        with suppress(ValueError):
            trees.search(wire.body, wire.pieces)


def _with_fields(record: JsonObject, fields: JsonObject) -> JsonObject:
    """A body that has changed loses its hash, against which a reader could try out guesses."""
    changed = record | fields
    if any(changed.get(key) != record.get(key) for key in ("text", "body")):
        changed.pop("sha256", None)
    return changed


def _moved(offset: int, edits: list[Edit]) -> int:
    """An offset inside a secret moves to the end of its placeholder."""
    growth = (
        len(edit.replacement) - (min(edit.end, offset) - edit.start) for edit in edits if edit.start < offset
    )
    return offset + sum(growth)
