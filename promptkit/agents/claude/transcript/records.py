"""Read whole records at the places that an index found."""

import io
import weakref
from typing import BinaryIO

from promptkit.agents.claude.transcript.nodes import Place
from promptkit.files.lines import read_at
from promptkit.files.streams import open_decoded
from promptkit.records.errors import Problems
from promptkit.records.values import Json, JsonObject, as_object, as_objects


class Records:
    """Opens files as they are needed. Not for two threads at once."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._streams: dict[str, BinaryIO] = {}
        weakref.finalize(self, _close_all, self._streams)

    def at(self, place: Place) -> JsonObject:
        if not place.length:
            return {}
        if place.path not in self._streams:
            self._streams[place.path] = open_decoded(place.path, self._problems)
        record = read_at(self._streams[place.path], place.offset, place.length)
        if not record:
            self._problems.add(
                "skipped a record that is nested too deeply or has changed", place.path, place.line
            )
        return record

    def attachment(self, place: Place) -> JsonObject:
        return as_object(self.at(place).get("attachment"))

    def release(self) -> None:
        """Close the files. One that had to be decoded is kept, since opening it again is slow."""
        for path, stream in list(self._streams.items()):
            if isinstance(stream, io.BufferedReader):
                self._streams.pop(path).close()


def blocks_of(content: Json) -> list[JsonObject]:
    """Content as blocks: a string stands for one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)


def message_blocks(record: JsonObject) -> list[JsonObject]:
    """The content of a line. A slash command may be a system line, which has no message."""
    holder = record if record.get("subtype") == "local_command" else as_object(record.get("message"))
    return blocks_of(holder.get("content"))


def _close_all(streams: dict[str, BinaryIO]) -> None:
    while streams:
        streams.popitem()[1].close()
