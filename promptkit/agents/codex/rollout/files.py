"""Read rollouts for a timeline: a light pass that skips their bulk, and whole records again on demand."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from promptkit.agents.codex.rollout import lines
from promptkit.files.lines import read_at, scan
from promptkit.files.places import Place, RecordReader
from promptkit.files.streams import open_decoded
from promptkit.records.values import JsonObject


class EventItem(lines.Typed, gc=False):
    id: Any = None
    agent_thread_id: Any = None


class Payload(lines.Payload, gc=False):
    item: EventItem | None = None
    id: Any = None
    name: Any = None
    namespace: Any = None
    model_context_window: int | None = None
    event_id: Any = None
    agent_thread_id: Any = None
    new_thread_id: Any = None
    num_turns: int = 0
    multi_agent_version: Any = None
    sandbox_policy: Any = None
    approval_policy: Any = None


class Line(lines.Line, gc=False):
    payload: Payload | None = None


class Rollouts(RecordReader):
    """Reads the files of one thread."""

    def lines(self, path: Path) -> Iterator[tuple[Place, Line, Payload]]:
        with open_decoded(path, self.problems) as stream:
            yield from self._lines(stream, path, first_line=1, start=0)

    def lines_after(self, last: Place, record: JsonObject) -> list[tuple[Place, Line, Payload]] | None:
        """The whole lines that follow the `record` read at a place. None unless the file has simply grown."""
        try:
            with open(last.path, "rb") as stream:
                if read_at(stream, last.offset, last.length) != record:
                    return None
                stream.seek(last.offset + last.length - 1)
                rest = stream.read()
        except OSError:
            return None
        added = io.BytesIO(rest[1 : rest.rfind(b"\n") + 1])
        return list(
            self._lines(added, last.path, last.line + rest.startswith(b"\n"), last.offset + last.length)
        )

    def _lines(
        self, stream: BinaryIO, path: Path, first_line: int, start: int
    ) -> Iterator[tuple[Place, Line, Payload]]:
        for number, offset, length, line in scan(stream, path, self.problems, Line, first_line=first_line):
            payload = line.payload
            if payload is None:
                if line.type in ("event_msg", "response_item"):
                    continue
                payload = Payload(type=line.type, role=line.role, call_id=line.call_id)
                line.type = "response_item" if line.type in lines.ITEM_TYPES else line.type
            yield Place(path, number, start + offset, length), line, payload

    def record(self, place: Place) -> JsonObject:
        record = self.at(place)
        return record if isinstance(record.get("payload"), dict) else {"payload": record}

    def payload(self, place: Place) -> JsonObject:
        payload: JsonObject = self.record(place)["payload"]
        return payload
