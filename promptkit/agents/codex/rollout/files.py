"""Read rollouts for a timeline: a light pass that skips their bulk, and whole records again on demand."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from promptkit.agents.codex.rollout import lines
from promptkit.files.lines import scan
from promptkit.files.places import Place, RecordReader
from promptkit.files.streams import open_decoded
from promptkit.records.values import JsonObject


class EventItem(lines.Typed, gc=False):
    id: Any = None
    agent_thread_id: Any = None


class TimelinePayload(lines.RolloutPayload, gc=False):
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


class TimelineLine(lines.RolloutLine, gc=False):
    payload: TimelinePayload | None = None


class Rollouts(RecordReader):
    """Reads the files of one thread."""

    def lines(self, path: Path) -> Iterator[tuple[Place, TimelineLine, TimelinePayload]]:
        with open_decoded(path, self.problems) as stream:
            yield from placed(path, scan(stream, path, self.problems, TimelineLine))

    def record(self, place: Place) -> JsonObject:
        record = self.at(place)
        return record if isinstance(record.get("payload"), dict) else {"payload": record}

    def payload(self, place: Place) -> JsonObject:
        payload: JsonObject = self.record(place)["payload"]
        return payload


def placed(
    path: Path, scanned: Iterable[tuple[int, int, int, TimelineLine]]
) -> Iterator[tuple[Place, TimelineLine, TimelinePayload]]:
    """Each line with its place and its payload, which for a bare item is the line's own fields."""
    for number, offset, length, line in scanned:
        payload = line.payload
        if payload is None:
            if line.type in ("event_msg", "response_item"):
                continue
            payload = TimelinePayload(type=line.type, role=line.role, call_id=line.call_id)
            line.type = "response_item" if line.type in lines.ITEM_TYPES else line.type
        yield Place(path, number, offset, length), line, payload
