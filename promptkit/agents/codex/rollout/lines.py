"""Rollout lines: a light pass that skips their bulk, and whole records read again on demand."""

import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from msgspec import Struct, field

from promptkit.apis.content import LABELS
from promptkit.files.lines import read_at, scan
from promptkit.files.streams import open_decoded
from promptkit.records.errors import Problems
from promptkit.records.values import JsonObject

ITEM_TYPES = frozenset(
    {
        "additional_tools",
        "agent_message",
        "compaction",
        "compaction_summary",
        "configuration_update",
        "context_compaction",
        "custom_tool_call",
        "custom_tool_call_output",
        "function_call",
        "function_call_output",
        "ghost_snapshot",
        "image_generation_call",
        "local_shell_call",
        "message",
        "reasoning",
        "tool_search_call",
        "tool_search_output",
        "web_search_call",
    }
)
IGNORED_LINES = frozenset(
    {
        "",
        "session_meta",
        "world_state",
        "inter_agent_communication",
        "inter_agent_communication_metadata",
        "realtime_item",
        "retained_context",
        "security_risk_score",
    }
)


class Labels(Struct, gc=False):
    content_item_kinds: list[str] | None = None


class EventItem(Struct, gc=False):
    type: str = ""
    id: str | None = None
    agent_thread_id: str | None = None


class Metadata(Struct, gc=False):
    sampled_through_sequence: int | None = None


class Payload(Struct, gc=False):
    """The fields of every kind of payload that decide what a request held."""

    type: str = ""
    role: str | None = None
    call_id: str | None = None
    labels: Labels | None = field(default=None, name=LABELS)
    id: Any = None
    name: Any = None
    model_context_window: int | None = None
    turn_id: str | None = None
    item: EventItem | None = None
    event_id: str | None = None
    agent_thread_id: str | None = None
    new_thread_id: str | None = None
    num_turns: int = 0
    model: str | None = None
    effort: str | None = None
    summary: Any = None
    multi_agent_version: str | None = None
    sandbox_policy: Any = None
    approval_policy: Any = None
    thread_settings: JsonObject | None = None
    response_id: str | None = None
    compaction_response_id: str | None = None
    usage: JsonObject | None = None
    info: JsonObject | None = None
    message: Any = None


class Line(Struct, gc=False):
    type: str = ""
    timestamp: Any = None
    ordinal: int | None = None
    payload: Payload | None = None
    metadata: Metadata | None = None
    # Before the envelope, an item stood bare on its line.
    role: str | None = None
    call_id: str | None = None


class Place(Struct, frozen=True, gc=False):
    path: Path
    line: int
    offset: int
    length: int


class Rollouts:
    """Reads the files of one thread."""

    def __init__(self, problems: Problems) -> None:
        self.problems = problems
        self._streams: dict[Path, BinaryIO] = {}
        weakref.finalize(self, _close, self._streams)

    def lines(self, path: Path) -> Iterator[tuple[Place, Line, Payload]]:
        with open_decoded(path, self.problems) as stream:
            for number, offset, length, line in scan(stream, path, self.problems, Line):
                payload = line.payload
                if payload is None:
                    payload = Payload(type=line.type, role=line.role, call_id=line.call_id)
                    line.type = "response_item" if line.type in ITEM_TYPES else line.type
                yield Place(path, number, offset, length), line, payload

    def record(self, place: Place) -> JsonObject:
        if place.path not in self._streams:
            self._streams[place.path] = open_decoded(place.path, self.problems)
        record = read_at(self._streams[place.path], place.offset, place.length)
        if not record:
            self.problems.add(
                "skipped a record that is nested too deep or has changed", place.path, place.line
            )
        return record if isinstance(record.get("payload"), dict) else {"payload": record}

    def payload(self, place: Place) -> JsonObject:
        payload: JsonObject = self.record(place)["payload"]
        return payload

    def release(self) -> None:
        """Close plain files, so that many threads can be open at once. Decoded copies are dear, and stay."""
        for path, stream in list(self._streams.items()):
            if stream.name == str(path) or stream.name == path:
                self._streams.pop(path).close()


def _close(streams: dict[Path, BinaryIO]) -> None:
    for stream in streams.values():
        stream.close()
