"""What the two ends of a transcript say about it. What lies between is decoded only if sessions share it."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from msgspec import Struct

from promptkit.agents.claude.transcript.lines import LineFields
from promptkit.files.lines import scan
from promptkit.files.streams import open_decoded, read_start
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.values import JsonObject, as_object, as_text, loads

AnyLine = TypeVar("AnyLine", bound=LineFields[Any])

_MAX_OPENING_RECORDS = 200
_TAIL_BYTES = 16 << 10
_CHUNK_BYTES = 64 << 10
_MAX_SEARCHED_BYTES = 64 << 20
"""A larger file must open at once, and goes by its ends."""
_MODEL_CALLS = "model-calls"
# A line's own fields end with these. A tool result may hold a `sessionId` too, but not before a version.
_LAST_SESSION = re.compile(rb'.*"sessionId":\s*"([\w.-]+)",\s*"version"', re.DOTALL)
_LAST_TIME = re.compile(rb'.*"timestamp":\s*"(\d[\w:.+-]+)"', re.DOTALL)


@dataclass(frozen=True, slots=True, kw_only=True)
class FileHeader:
    """Small facts about one thread's lines in one file. Times are ISO 8601 texts, or empty."""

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
    has_root: bool = True
    """False if its first line's parent lies in another file."""
    created: str = ""
    updated: str = ""
    project: str | None = None
    version: str | None = None
    shares_file: bool = False
    """Whether the file also holds lines of other sessions, which are no part of this thread."""
    suffix: str = ""
    """Tells it from an earlier conversation that was given the same id."""
    session_suffix: str = ""
    """The suffix of its session's thread."""

    @property
    def id(self) -> str:
        return (self.agent or self.session) + self.suffix

    @property
    def session_thread(self) -> str:
        return self.session + self.session_suffix

    @property
    def is_thread(self) -> bool:
        """False for a file of compaction calls, which belong to the threads of its session."""
        return self.agent != _MODEL_CALLS


class _OpeningRecord(Struct, rename="camel", gc=False):
    type: Any = None
    subtype: Any = None
    uuid: Any = None
    parent_uuid: Any = ...
    timestamp: Any = None
    session_id: Any = None
    request_session_id: Any = None
    forked_from: Any = None
    agent_id: Any = None
    is_sidechain: Any = None
    is_meta: Any = None
    cwd: Any = None
    version: Any = None

    @property
    def is_in_tree(self) -> bool:
        return self.parent_uuid is not ... or self.uuid is not None


def read_headers(paths: Iterable[StrPath], problems: Problems) -> Iterator[FileHeader]:
    """A file that cannot be read is a problem, and costs no other."""
    for path in paths:
        try:
            with open_decoded(path, problems) as stream:
                yield from headers_in(stream, str(path))
        except InputError as error:
            problems.add(error.cause, path)


def headers_in(stream: BinaryIO, path: str, *, is_mixed: bool | None = None) -> list[FileHeader]:
    """One header for most files, and none for one that holds bookkeeping and no conversation.

    `is_mixed` says whether its lines name several sessions, if the caller has seen them all.
    """
    opening = _opening(_records(stream, path))
    stream.seek(max(0, stream.seek(0, io.SEEK_END) - _TAIL_BYTES))
    tail = stream.read()
    lines = [record for record in opening if record.is_in_tree]
    if not lines:
        return []
    opening_session = _first(record.session_id for record in lines + opening) or Path(path).stem
    session = _last_value(_LAST_SESSION, tail) or opening_session
    if not lines[0].is_sidechain:
        if is_mixed is None:
            is_mixed = session != opening_session or _names_another(stream, session)
        if is_mixed and (shared := _shared(stream, path)):
            return shared
    updated = _last_value(_LAST_TIME, tail)
    return [_header(path, session, opening, updated, shares_file=False)]


def lines_of(
    header: FileHeader, shape: type[AnyLine], problems: Problems
) -> Iterator[tuple[int, int, int, AnyLine]]:
    """The number, offset, length and fields of each line that a header speaks of."""
    session = header.session
    with open_decoded(header.path, problems) as stream:
        for line, offset, length, fields in scan(stream, header.path, problems, shape):
            session = fields.session_id or session
            if session == header.session or not header.shares_file:
                yield line, offset, length, fields


def agent_notes(path: str, agent: str) -> JsonObject:
    """What Claude Code noted about a sub-agent, beside its transcript."""
    try:
        return as_object(loads(read_start(Path(path).with_name(f"agent-{agent}.meta.json"), 64 << 10)))
    except (InputError, ValueError, RecursionError):
        return {}


def _header(
    path: str, session: str, opening: list[_OpeningRecord], updated: str, *, shares_file: bool
) -> FileHeader:
    # Version 1 opens unrelated sessions of one process with the same injected line, uuid and time included.
    records = [record for record in opening if not record.is_meta]
    said = [record for record in records if record.is_in_tree]
    lines = said or [record for record in opening if record.is_in_tree]
    first = _root(lines)
    agent = _first([first.agent_id]) if first.is_sidechain else None
    named = [as_object(first.forked_from).get("sessionId"), *(line.request_session_id for line in lines)]
    source = _first([*named, *(line.session_id for line in lines)])
    timed = next((record for record in records + opening if as_text(record.timestamp)), first)
    # Bookkeeping before the conversation shows when the file was opened, which a fork's copies do not.
    opened = first if timed is lines[0] else timed
    return FileHeader(
        path=path,
        session=session,
        agent=agent,
        parent_agent=_first([agent_notes(path, agent).get("parentAgentId")]) if agent else None,
        copied_from=source if source != session and not agent else None,
        first=_first([first.uuid]) if said else None,
        first_time=as_text(first.timestamp) or as_text(timed.timestamp),
        opens_midway=first.type == "assistant" or first.subtype == "compact_boundary",
        has_root=any(record.is_in_tree and not as_text(record.parent_uuid) for record in opening),
        created=as_text(opened.timestamp),
        updated=updated,
        project=_first(line.cwd for line in lines),
        version=_first(line.version for line in lines),
        shares_file=shares_file,
    )


def _names_another(stream: BinaryIO, session: str) -> bool:
    if stream.seek(0, io.SEEK_END) > _MAX_SEARCHED_BYTES:
        return False
    # A search is quickest if it starts with a rare letter.
    other = re.compile(rb'Id"(?<="sessionId"):\s*"(?!%b")' % re.escape(session.encode(errors="replace")))
    stream.seek(0)
    return any(map(other.search, iter(lambda: stream.read(_CHUNK_BYTES) + stream.readline(_TAIL_BYTES), b"")))


def _shared(stream: BinaryIO, path: str) -> list[FileHeader]:
    """A header for each session in a file, unless the later ones go on from copies of the earlier.

    Before 2.0, a resumed session is a new file whose copied lines keep the old session's id. Since then,
    `/resume` can leave one session's new lines in another's file.
    """
    lines: dict[str, list[_OpeningRecord]] = {}
    uuids: set[str] = set()
    is_copy = True
    for record in _records(stream, path):
        if record.is_in_tree and (session := as_text(record.session_id)):
            if lines and session not in lines:
                is_copy &= as_text(record.parent_uuid) in uuids
            lines.setdefault(session, []).append(record)
            uuids.add(as_text(record.uuid))
    if len(lines) < 2 or (is_copy and not Path(path).name.startswith(next(iter(lines)) + ".")):
        return []
    return [
        _header(path, session, _opening(iter(own)), as_text(own[-1].timestamp), shares_file=True)
        for session, own in lines.items()
    ]


def _records(stream: BinaryIO, path: str) -> Iterator[_OpeningRecord]:
    """Damage is reported when the file is read in full."""
    stream.seek(0)
    return (record for _, _, _, record in scan(stream, path, Problems(), _OpeningRecord))


def _opening(records: Iterator[_OpeningRecord]) -> list[_OpeningRecord]:
    """The records up to the first reply, and on to any of their parents that were written late."""
    opening = []
    seen, awaited = {""}, set()
    has_reply = False
    for record in islice(records, _MAX_OPENING_RECORDS):
        opening.append(record)
        has_reply |= record.type == "assistant"
        seen.add(as_text(record.uuid))
        awaited.add(as_text(record.parent_uuid))
        if has_reply and awaited <= seen:
            break
    return opening


def _root(lines: list[_OpeningRecord]) -> _OpeningRecord:
    later = {as_text(line.uuid): line for line in lines[1:] if line.uuid}
    first = lines[0]
    while parent := later.pop(as_text(first.parent_uuid), None):
        first = parent
    return first


def _last_value(pattern: re.Pattern[bytes], tail: bytes) -> str:
    found = pattern.match(tail)
    return found[1].decode() if found else ""


def _first(values: Iterable[object]) -> str | None:
    return next(filter(None, map(as_text, values)), None)
