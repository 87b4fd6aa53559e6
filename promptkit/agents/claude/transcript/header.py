"""What the two ends of a transcript say about it, without reading what lies between."""

import io
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from promptkit.files.lines import scan
from promptkit.files.streams import open_decoded, read_start
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.values import JsonObject, as_object, as_text, loads

_MAX_OPENING_RECORDS = 200
_TAIL_BYTES = 16 << 10
_MODEL_CALLS = "model-calls"
# A line's own fields end with these. A tool result may hold a `sessionId` too, but not before a version.
_LAST_SESSION = re.compile(rb'.*"sessionId":\s*"([\w.-]+)",\s*"version"', re.DOTALL)
_LAST_TIME = re.compile(rb'.*"timestamp":\s*"(\d[\w:.+-]+)"', re.DOTALL)


@dataclass(frozen=True, slots=True, kw_only=True)
class Header:
    """Small facts about one file. Times are ISO 8601 texts, empty if the file has none."""

    path: str
    session: str
    agent: str | None = None
    """Set in a sub-agent's file, and in the file of a session's compaction calls."""
    parent_agent: str | None = None
    copied_from: str | None = None
    """The session that the opening lines name as their source."""
    first: str | None = None
    """The uuid of the first conversation line, which a fork shares with its parent."""
    first_time: str = ""
    opens_midway: bool = False
    """Whether the conversation starts with a compaction or a reply, and so began elsewhere."""
    created: str = ""
    updated: str = ""
    project: str | None = None
    version: str | None = None

    @property
    def id(self) -> str:
        return self.agent or self.session

    @property
    def is_thread(self) -> bool:
        """False for a file of compaction calls, which belong to the threads of its session."""
        return self.agent != _MODEL_CALLS


def read_header(path: StrPath, problems: Problems) -> Header | None:
    """The facts of a file, or None if it holds bookkeeping and no conversation."""
    with open_decoded(path, problems) as stream:
        return header_in(stream, path)


def header_in(stream: BinaryIO, path: StrPath) -> Header | None:
    """`read_header` for a file that is open already."""
    stream.seek(0)
    opening = _opening(stream, path)
    stream.seek(max(0, stream.seek(0, io.SEEK_END) - _TAIL_BYTES))
    tail = stream.read()
    # Version 1 opens unrelated sessions of one process with the same injected line, uuid and time included.
    records = [record for record in opening if not record.get("isMeta")]
    lines = _tree_lines(records) or _tree_lines(opening)
    if not lines:
        return None
    first = lines[0]
    opening_session = _first(lines, "sessionId") or _first(records, "sessionId") or Path(path).stem
    # Before 2.0, a resumed session is a new file whose copied lines may keep the old session's id.
    session = found[1].decode() if (found := _LAST_SESSION.match(tail)) else opening_session
    agent = _first([first], "agentId") if first.get("isSidechain") else None
    forked_from = as_text(as_object(first.get("forkedFrom")).get("sessionId"))
    source = forked_from or _first(lines, "requestSessionId") or opening_session
    return Header(
        path=str(path),
        session=session,
        agent=agent,
        parent_agent=_parent_agent(Path(path), agent) if agent else None,
        copied_from=source if source != session else None,
        first=_first(_tree_lines(records), "uuid"),
        first_time=_first(lines, "timestamp") or "",
        opens_midway=first.get("type") == "assistant" or first.get("subtype") == "compact_boundary",
        created=_first(records + opening, "timestamp") or "",
        updated=found[1].decode() if (found := _LAST_TIME.match(tail)) else "",
        project=_first(lines, "cwd"),
        version=_first(lines, "version"),
    )


def _opening(stream: BinaryIO, path: StrPath) -> list[JsonObject]:
    """The records up to the first reply. Damage is reported when the file is read in full."""
    records: list[JsonObject] = []
    for _, _, _, record in islice(scan(stream, path, Problems(), dict), _MAX_OPENING_RECORDS):
        records.append(record)
        if record.get("type") == "assistant":
            break
    return records


def _tree_lines(records: list[JsonObject]) -> list[JsonObject]:
    return [record for record in records if "parentUuid" in record or "uuid" in record]


def _first(records: list[JsonObject], key: str) -> str | None:
    return next((text for record in records if (text := as_text(record.get(key)))), None)


def _parent_agent(path: Path, agent: str) -> str | None:
    try:
        about = loads(read_start(path.with_name(f"agent-{agent}.meta.json"), 64 << 10))
    except (InputError, ValueError, RecursionError):
        return None
    return as_text(as_object(about).get("parentAgentId")) or None
