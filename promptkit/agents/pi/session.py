"""A session file: its header and its tree of entries."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from msgspec import Struct, to_builtins

from promptkit.files.lines import scan
from promptkit.files.streams import open_forward
from promptkit.files.tail import Tail
from promptkit.records.errors import InputError, Problems
from promptkit.records.thread import unused_id
from promptkit.records.transcript import parse_time
from promptkit.records.values import JsonObject, as_object, as_text

_KNOWN_TYPES = frozenset(
    {"message", "compaction", "branch_summary", "custom_message", "context_edit", "usage"}
    | {"session", "model_change", "thinking_level_change", "custom", "label", "session_info"}
)


@dataclass(eq=False, slots=True)
class Node:
    """One entry of the tree. `model`, `provider` and `thinking` are those selected at this point."""

    record: JsonObject
    line: int
    parent: "Node | None" = field(repr=False)
    inherited: bool = False
    model: str | None = None
    provider: str | None = None
    thinking: str | None = None

    @property
    def type(self) -> str:
        return as_text(self.record.get("type"))

    @property
    def message(self) -> JsonObject:
        return as_object(self.record.get("message")) if self.type == "message" else {}

    @property
    def role(self) -> str:
        return as_text(self.message.get("role"))

    @property
    def time(self) -> datetime | None:
        return parse_time(self.record.get("timestamp"))

    @property
    def identity(self) -> tuple[str, str, datetime | None]:
        """What is equal in every copy of it. Its id is not, as pi gives new ones to the first format."""
        return self.type, self.role, self.time

    def branch(self) -> "list[Node]":
        """The entries from the root to this one."""
        nodes = [self]
        while nodes[-1].parent:
            nodes.append(nodes[-1].parent)
        return nodes[::-1]


class Session:
    """The entries that follow one header. They are read when they are first wanted."""

    def __init__(self, path: Path, header: JsonObject, lines: range, problems: Problems) -> None:
        self.path, self.header, self.lines, self.problems = path, header, lines, problems
        self.id = as_text(header.get("id")) or _id_in(path.name)
        self.started = parse_time(header.get("timestamp"))
        self.branched_from = _id_in(as_text(header.get("branchedFrom")))
        """The parent of a fork in the first file format."""
        self.parent = _id_in(as_text(header.get("parentSession"))) or self.branched_from or None
        self._by_id: dict[str, Node] = {}
        self._tail = Tail(str(path))

    @cached_property
    def nodes(self) -> list[Node]:
        nodes: list[Node] = []
        with open_forward(self.path, self.problems) as stream:
            self._take(nodes, scan(stream, self.path, self.problems, dict), self.lines)
        return nodes

    def read_on(self) -> list[Node] | None:
        """Take in the entries that were added to the file, or return None if it must be opened anew."""
        known = len(self.nodes)
        added = self._tail.added(dict, self.problems)
        if added is None or any(record.get("type") == "session" for *_, record in added):
            return None
        self._take(self.nodes, added)
        return self.nodes[known:]

    def first_kept(self, compaction: Node) -> Node | None:
        """The first entry that a compaction leaves in context. The first format counts entries instead."""
        record = compaction.record
        wanted = as_text(record.get("firstKeptEntryId")) or f"#{record.get('firstKeptEntryIndex')}"
        return self._by_id.get(wanted)

    def _take(
        self, nodes: list[Node], found: Iterable[tuple[int, int, int, JsonObject]], only: range | None = None
    ) -> None:
        unknown, last_line, end = Counter[str](), 0, 0
        for line, offset, length, record in found:
            if only is not None and line not in only:
                continue
            last_line, end = line, offset + length
            kind, id = as_text(record.get("type")), as_text(record.get("id"))
            if kind not in _KNOWN_TYPES:
                unknown[kind] += 1
            is_repeated = id in self._by_id and self._by_id[id].record == record
            if kind != "session" and not is_repeated:
                nodes.append(self._node(record, line, nodes[-1] if nodes else None))
                self._by_id[id or f"#{len(nodes)}"] = nodes[-1]
        self.problems.count_unknown(self.path, unknown)
        if end:
            self._tail.mark(last_line, end)

    def _node(self, record: JsonObject, line: int, previous: Node | None) -> Node:
        node = Node(record, line, self._parent_of(record, line, previous))
        # A fork begins with copies, which keep the times at which its parent wrote them.
        if self.parent and (previous is None or previous.inherited):
            node.inherited = not (node.time and self.started and node.time >= self.started)
        selected = node.message if node.role == "assistant" else record
        if node.type == "usage":  # its model is not the conversation's
            selected = {}
        earlier = node.parent or node
        node.model = as_text(selected.get("model") or selected.get("modelId")) or earlier.model
        node.provider = as_text(selected.get("provider")) or earlier.provider
        node.thinking = as_text(selected.get("thinkingLevel")) or earlier.thinking
        node.thinking = node.thinking or as_text(self.header.get("thinkingLevel")) or None
        return node

    def _parent_of(self, record: JsonObject, line: int, previous: Node | None) -> Node | None:
        if "parentId" not in record:  # the first format is a plain sequence
            return previous
        wanted = as_text(record["parentId"])
        if wanted and wanted not in self._by_id and previous:
            self.problems.add(f"entry {wanted}, which this one follows, is missing", self.path, line)
            return previous
        return self._by_id.get(wanted)


def open_sessions(paths: Sequence[Path], problems: Problems) -> list[Session]:
    """Each session once. A backup adds nothing to a longer file with its id."""
    sessions: dict[str, Session] = {}
    by_saved_id: dict[str, list[Session]] = {}
    for session in sorted(sessions_in(paths, problems), key=lambda one: (-len(one.lines), one.path)):
        longer = by_saved_id.setdefault(session.id, [])
        if longer:
            copies = _copied_nodes(session, longer)
            if len(copies) == len(session.nodes):
                continue
            for node in copies:
                node.inherited = True
            session.parent = session.id if copies else session.parent
        longer.append(session)
        session.id = unused_id(session.id, sessions)
        sessions[session.id] = session
    _adopt_orphaned_entries(sessions, problems)
    return list(sessions.values())


def _copied_nodes(session: Session, originals: Iterable[Session]) -> list[Node]:
    held = {node.identity for other in originals for node in other.nodes}
    return [node for node in session.nodes if node.identity in held]


def _adopt_orphaned_entries(sessions: dict[str, Session], problems: Problems) -> None:
    """In the first format, what forks copied from a parent that is not here counts for the oldest one."""
    forks: dict[str, list[Session]] = {}
    for session in sorted(sessions.values(), key=lambda one: as_text(one.header.get("timestamp"))):
        if session.branched_from and session.branched_from not in sessions:
            elders = forks.setdefault(session.branched_from, [])
            counted = set(_copied_nodes(session, elders))
            if any(node.inherited and node not in counted for node in session.nodes):
                cause = f"its parent {session.branched_from} is not here, so the copied part counts for it"
                problems.add(cause, session.path)
            for node in session.nodes:
                node.inherited = node in counted
            elders.append(session)


class _SessionFields(Struct, rename="camel"):
    type: Any = None
    id: Any = None
    timestamp: Any = None
    cwd: Any = None
    thinking_level: Any = None
    parent_session: Any = None
    branched_from: Any = None


def sessions_in(paths: Sequence[Path], problems: Problems) -> Iterator[Session]:
    """One session for each header. A file that was joined from several has more than one."""
    for path in paths:
        try:
            with open_forward(path, problems) as stream:
                lines = {line: fields for line, _, _, fields in scan(stream, path, problems, _SessionFields)}
        except InputError as error:
            problems.add(error.cause, path, error.line)
            continue
        if not lines:
            continue
        headers = {line: to_builtins(fields) for line, fields in lines.items() if fields.type == "session"}
        if min(lines) not in headers:
            problems.add("has lost its header, so its project and parent are unknown", path, 1)
            headers = {0: {}} | headers
        for start, end in pairwise([*headers, max(lines) + 1]):
            yield Session(path, headers[start], range(start, end), problems)


def _id_in(path: str) -> str:
    """A session file is named TIME_ID.jsonl, on any system."""
    return re.split(r"[/\\]", path)[-1].partition(".jsonl")[0].split("_", 1)[-1]
