"""Read a journal's lines as typed records. A record that does not fit costs only itself."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import TypeVar

import msgspec

from promptkit.files.lines import read_objects, scan
from promptkit.files.streams import open_forward
from promptkit.files.tail import Tail
from promptkit.journal.records import SHAPES, VERSION, Captured, Event, Header, Stored
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.values import Json, JsonObject, as_object

Side = TypeVar("Side", bound=Event | Captured)
Shape = TypeVar("Shape", bound=Stored)

_FOREIGN_JSON = ("value", "output", "pieces", "details")


def read_header(path: StrPath) -> Header:
    """Raises InputError unless the file begins as a journal of the version that this release reads."""
    with closing(read_objects(path, Problems())) as records:  # type: ignore[type-var]
        line, first = next(records, (1, {}))
    if "promptkit_journal" not in first:
        raise InputError(
            'is not a promptkit journal: its first record has no "promptkit_journal"', path, line
        )
    if first["promptkit_journal"] != VERSION:
        version = first["promptkit_journal"]
        raise InputError(f"is a journal of version {version!r}; this promptkit reads {VERSION}", path, line)
    try:
        return typed(first | {"promptkit_journal": VERSION}, Header)
    except ValueError as error:
        raise InputError(f"the journal's header is invalid: {error}", path, line) from None


def read_untyped(
    path: StrPath, problems: Problems, tail: Tail | None = None
) -> Iterator[tuple[int, JsonObject]]:
    """Every record after the header, with its line. `tail` is told where they end."""
    read_header(path)
    with open_forward(path, problems) as stream:
        records = scan(stream, path, problems, dict)
        line, offset, length, _ = next(records)
        for line, offset, length, record in records:  # noqa: B007
            if "promptkit_journal" in record:  # its numbers and names would clash with those before it
                problems.add(
                    "a second journal begins here and was not read; give it its own file", path, line
                )
                return
            yield line, record
    if tail:
        tail.mark(line, offset + length)


def of_side(
    records: Iterable[tuple[int, JsonObject]], side: type[Side], path: StrPath, problems: Problems
) -> Iterator[tuple[int, Side]]:
    """The records of one side, `Event` or `Captured`. Those of the other are passed over unexamined."""
    unknown = Counter[str]()
    for line, record in records:
        name = str(record.get("type"))
        shape = SHAPES.get(name)
        if shape is None:
            unknown[name] += 1
        elif issubclass(shape, side):
            try:
                yield line, typed(record, shape)
            except ValueError as error:
                problems.add(f"skipped an invalid {name} record: {error}", path, line)
    problems.count_unknown(path, unknown)


def typed(record: JsonObject, shape: type[Shape]) -> Shape:
    """A record as its class. Raises ValueError if it does not fit."""
    usage = as_object(record.get("usage"))
    if "usage" in record and None in (usage.get("input"), usage.get("output")):
        record = record | {"usage": None}  # a provider's own object, say: unknown, and not zero
    # Not strict, since JSON Schema counts 1.0 as an integer.
    try:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(record, shape, strict=False)
        return msgspec.convert(_without_nulls(record), shape, strict=False)
    except (msgspec.ValidationError, RecursionError) as error:
        raise ValueError(error) from None


def _without_nulls(value: Json) -> Json:
    """Go and Java write null for an empty list or a field that is not set."""
    if isinstance(value, list):
        return list(map(_without_nulls, value))
    if not isinstance(value, dict):
        return value
    return {
        key: inner if key in _FOREIGN_JSON else _without_nulls(inner)
        for key, inner in value.items()
        if inner is not None or key == "value"
    }
