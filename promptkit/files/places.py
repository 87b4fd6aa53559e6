"""Remember where a record lies, and read it again when it is wanted, so that its bulk is never held."""

import io
import weakref
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from promptkit.files.lines import read_at
from promptkit.files.streams import open_decoded
from promptkit.records.errors import Problems
from promptkit.records.values import JsonObject


class Place(Struct, eq=False):
    """Where `scan` found a record. Places are compared and hashed by identity."""

    path: Path
    line: int
    offset: int
    length: int


class RecordReader:
    """Reads records by their places, opening files as they are needed. It is not safe across threads."""

    def __init__(self, problems: Problems) -> None:
        self.problems = problems
        self._streams: dict[Path, BinaryIO] = {}
        weakref.finalize(self, _close_all, self._streams)

    def at(self, place: Place) -> JsonObject:
        """The record, or an empty one with a problem. A place of no length stands for no record."""
        if not place.length:
            return {}
        if not (stream := self._streams.get(place.path)):
            stream = self._streams[place.path] = open_decoded(place.path, self.problems)
        record = read_at(stream, place.offset, place.length)
        if not record:
            cause = "skipped a record that is nested too deeply or has changed"
            self.problems.add(cause, place.path, place.line)
        return record

    def release(self) -> None:
        """Close plain files, so that many threads can be open at once. Costly decoded copies stay."""
        for path, stream in list(self._streams.items()):
            if isinstance(stream, io.BufferedReader):
                self._streams.pop(path).close()


def _close_all(streams: dict[Path, BinaryIO]) -> None:
    while streams:
        streams.popitem()[1].close()
