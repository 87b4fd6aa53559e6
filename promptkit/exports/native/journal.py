"""Redact a promptkit journal, whose hashes and offsets must follow its text."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from promptkit.files.lines import read_objects
from promptkit.journal.pieces import PieceStore
from promptkit.journal.reading import typed
from promptkit.journal.records import WireSent
from promptkit.records.errors import Problems
from promptkit.records.pointers import resolve
from promptkit.records.values import (
    Json,
    JsonObject,
    as_objects,
    as_text,
    compact,
    loads,
    text_hash,
    value_hash,
)
from promptkit.secrets.replacing import Edit, Secrets


def redacted_journal(path: Path, secrets: Secrets, problems: Problems) -> Iterator[bytes]:
    rewriter = _Rewriter(secrets)
    for line, record in read_objects(path, problems):
        try:
            yield compact(rewriter.record(record)) + b"\n"
        except (ValueError, msgspec.ValidationError) as error:
            problems.add(f"left out a wire that cannot be searched for secrets: {error}", path, line)


class _Rewriter:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._old_pieces, self._new_pieces = PieceStore(), PieceStore()
        self._hashes: dict[str, str] = {}

    def record(self, record: JsonObject) -> Json:
        if record.get("type") == "wire":
            return self._wire(record)
        for field in record.values():
            for part in as_objects(field if isinstance(field, list) else [field]):
                self._follow_edits(part)
        return self._hidden(record)

    def _hidden(self, value: Json) -> Json:
        return loads(self._secrets.hide(compact(value).decode()))

    def _wire(self, record: JsonObject) -> JsonObject:
        """A body is joined, redacted and cut anew: a cut may part a secret from its name."""
        wire = typed(record, WireSent)
        self._old_pieces.define(wire.pieces)
        original = wire.text if wire.text is not None else self._old_pieces.join(wire.body or "")
        text = self._secrets.hide(original)
        hidden: JsonObject = self._hidden(
            {key: record[key] for key in record if key not in ("text", "pieces")}
        )
        if wire.sha256 == text_hash(original):
            hidden["sha256"] = text_hash(text)
        if wire.text is not None:
            return hidden | {"text": text}
        name, pieces = self._new_pieces.split(text)
        self._new_pieces.define(pieces)
        return hidden | {"body": name, "pieces": pieces}

    def _follow_edits(self, part: JsonObject) -> None:
        """Move a part's origins to where its text will be, and rename it if its hash told of a secret."""
        for span in as_objects(part.get("origins")):
            try:
                edits = self._secrets.edits(as_text(resolve(part.get("value"), as_text(span.get("pointer")))))
            except LookupError:
                continue
            span |= {
                end: _moved(span[end], edits) for end in ("start", "end") if isinstance(span.get(end), int)
            }
        name = as_text(part.get("hash"))
        if name and "value" in part and self._hidden(part["value"]) != part["value"]:
            self._hashes[name] = value_hash([len(self._hashes), self._hidden(part["value"])])[: len(name)]
        if name in self._hashes:
            part["hash"] = self._hashes[name]


def _moved(offset: int, edits: list[Edit]) -> int:
    """An offset inside a secret moves to the end of its placeholder."""
    growth = (
        len(edit.replacement) - (min(edit.end, offset) - edit.start) for edit in edits if edit.start < offset
    )
    return offset + sum(growth)
