"""A session file: its header, its tree of entries, and the model requests that they show."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, to_builtins

from promptkit.files.lines import read_objects, scan
from promptkit.files.streams import open_forward
from promptkit.records.errors import InputError, Problems
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.transcript import parse_time, unix_time
from promptkit.records.usage import Usage, count_of, service_of
from promptkit.records.values import JsonObject, as_object, as_text

_KNOWN_TYPES = frozenset(
    {"message", "compaction", "branch_summary", "custom_message", "context_edit", "usage"}
    | {"session", "model_change", "thinking_level_change", "custom", "label", "session_info"}
)
_REFUSAL = re.compile(r"(?:[\w -]{0,30}\()?[45]\d\d\b")
"""An error that begins with an HTTP status."""


@dataclass(eq=False, slots=True)
class Node:
    """One entry of the tree."""

    record: JsonObject
    line: int
    parent: "Node | None" = field(repr=False)
    inherited: bool
    model: str | None
    provider: str | None
    thinking: str | None
    """With `model` and `provider`, what was selected at this point of its branch."""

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
        """What tells it in any copy of its file. pi gives new ids to those of the first format."""
        return self.type, self.role, self.time

    def branch(self) -> "list[Node]":
        """From the root to this entry."""
        nodes = [self]
        while nodes[-1].parent:
            nodes.append(nodes[-1].parent)
        return nodes[::-1]


class Session:
    def __init__(self, path: Path, header: JsonObject, lines: range, problems: Problems) -> None:
        self.lines = lines
        self._by_id: dict[str, Node] = {}
        self.path, self.header, self.problems = path, header, problems
        self.id = as_text(header.get("id")) or _id_in(path.name)
        self.started = parse_time(header.get("timestamp"))
        self.parent = _id_in(as_text(header.get("parentSession"))) or None

    @property
    def branched_from(self) -> str:
        """The first format's parent. pi no longer reads it, so it counts only if that file is here."""
        return _id_in(as_text(self.header.get("branchedFrom")))

    def related(self) -> set[str]:
        return {self.id, self.branched_from} - {""}

    @cached_property
    def nodes(self) -> list[Node]:
        nodes: list[Node] = []
        by_id = self._by_id
        unknown, copying = Counter[str](), self.parent is not None
        for line, record in read_objects(self.path, self.problems):
            if line not in self.lines:
                continue
            kind, id = as_text(record.get("type")), as_text(record.get("id"))
            if kind not in _KNOWN_TYPES:
                unknown[kind] += 1
            if kind == "session" or (id in by_id and by_id[id].record == record):
                continue
            # A fork begins with copies, which keep the times at which its parent wrote them.
            time = parse_time(record.get("timestamp"))
            copying = copying and not (time and self.started and time >= self.started)
            nodes.append(self._node(record, line, self._parent_of(record, line, nodes, by_id), copying))
            by_id[id or f"#{len(nodes)}"] = nodes[-1]
        self.problems.count_unknown(self.path, unknown)
        return nodes

    def _parent_of(
        self, record: JsonObject, line: int, nodes: list[Node], by_id: dict[str, Node]
    ) -> Node | None:
        if "parentId" not in record:  # the first format is a plain sequence
            return nodes[-1] if nodes else None
        wanted = as_text(record["parentId"])
        if wanted and wanted not in by_id and nodes:
            self.problems.add(f"entry {wanted}, which this one follows, is missing", self.path, line)
            return nodes[-1]
        return by_id.get(wanted)

    def _node(self, record: JsonObject, line: int, parent: Node | None, inherited: bool) -> Node:
        reply = as_object(record.get("message"))
        told = reply if reply.get("role") == "assistant" else record if record.get("type") != "usage" else {}
        node = Node(record, line, parent, inherited, None, None, None)
        earlier = parent or node
        node.model = as_text(told.get("model") or told.get("modelId")) or earlier.model
        node.provider = as_text(told.get("provider")) or earlier.provider
        node.thinking = as_text(told.get("thinkingLevel")) or earlier.thinking
        node.thinking = node.thinking or as_text(self.header.get("thinkingLevel")) or None
        return node

    def first_kept(self, compaction: Node) -> Node | None:
        """The first entry that a compaction leaves in context. The first format counts lines instead."""
        record = compaction.record
        wanted = as_text(record.get("firstKeptEntryId")) or f"#{record.get('firstKeptEntryIndex')}"
        return self._by_id.get(wanted) if self.nodes else None

    @cached_property
    def requests(self) -> dict[Node, RequestInfo]:
        """The session's own, on every branch, in the order in which they were answered."""
        found: dict[Node, RequestInfo] = {}
        previous: Node | None = None
        for node in self.nodes:
            purpose = _purpose_of(node)
            if purpose and not node.inherited:
                after = _rewritten_since(previous, node) if purpose != "side" else ()
                found[node] = _request_of(node, len(found) + 1, purpose, after)
            if purpose in ("turn", "compaction"):
                previous = node
        return found


def open_sessions(paths: Sequence[Path], problems: Problems) -> list[Session]:
    """A backup adds nothing to a longer file with its id. One with entries of its own is numbered."""
    sessions: dict[str, Session] = {}
    namesakes: dict[str, list[Session]] = {}
    for session in sorted(_sessions(paths, problems), key=lambda one: (-len(one.lines), one.path)):
        longer = namesakes.setdefault(session.id, [])
        if longer:
            held = {node.identity for other in longer for node in other.nodes}
            copies = [node for node in session.nodes if node.identity in held]
            if len(copies) == len(session.nodes):
                continue
            for node in copies:
                node.inherited = True
            session.parent = session.id if copies else session.parent
            session.id = f"{session.id}-{len(longer) + 1}"
        longer.append(session)
        sessions[session.id] = session
    for session in sessions.values():
        if session.branched_from in sessions:
            session.parent = session.branched_from
    return list(sessions.values())


class _Header(Struct, rename="camel"):
    type: Any = None
    id: Any = None
    timestamp: Any = None
    cwd: Any = None
    thinking_level: Any = None
    parent_session: Any = None
    branched_from: Any = None


def _sessions(paths: Sequence[Path], problems: Problems) -> Iterator[Session]:
    """Files that were joined hold several."""
    for path in paths:
        try:
            with open_forward(path, problems) as stream:
                lines = [(line, one) for line, _, _, one in scan(stream, path, problems, _Header)]
        except InputError as error:
            problems.add(error.cause, path, error.line)
            continue
        headers = {line: to_builtins(one) for line, one in lines if one.type == "session"}
        if lines and lines[0][0] not in headers:
            problems.add("has lost its header, so its project and parent are unknown", path, 1)
            headers = {0: {}} | headers
        for start, end in pairwise([*headers, lines[-1][0] + 1] if lines else []):
            yield Session(path, headers[start], range(start, end), problems)


def _id_in(path: str) -> str:
    """A session file is named TIME_ID.jsonl, on any system."""
    return re.split(r"[/\\]", path)[-1].partition(".jsonl")[0].split("_", 1)[-1]


def _purpose_of(node: Node) -> Literal["turn", "compaction", "side"] | None:
    if node.role == "assistant":
        return None if _was_never_sent(node) else "turn"
    asked_a_model = "usage" in node.record or not node.record.get("fromHook")
    if node.type == "compaction" and asked_a_model:
        return "compaction"
    if node.type == "usage" or (node.type == "branch_summary" and asked_a_model):
        return "side"
    return "side" if node.role == "toolResult" and node.message.get("usage") else None


def _was_never_sent(node: Node) -> bool:
    """When the user stops a tool, pi saves an empty reply to a request that it then does not make."""
    reply, before = node.message, node.parent.message if node.parent else {}
    is_empty = not reply.get("content") and not reply.get("responseId") and not usage_of(reply).input
    stopped = reply.get("stopReason") == "aborted" or "aborted" in as_text(reply.get("errorMessage"))
    return is_empty and stopped and before.get("role") == "toolResult" and bool(before.get("isError"))


def _rewritten_since(previous: Node | None, node: Node) -> tuple[Literal["compaction", "rollback"], ...]:
    compacted, step = False, node.parent
    while step and previous and step.line >= previous.line:
        compacted = compacted or step.type == "compaction"
        if step is previous:
            return ("compaction",) if compacted else ()
        step = step.parent
    if previous is None:
        return ()
    return ("rollback", "compaction") if compacted else ("rollback",)


def _request_of(
    node: Node,
    index: int,
    purpose: Literal["turn", "compaction", "side"],
    after: tuple[Literal["compaction", "rollback"], ...],
) -> RequestInfo:
    reply = node.message or node.record
    usage, failed = usage_of(reply), reply.get("stopReason") in ("error", "aborted")
    provider = as_text(reply.get("provider")) or node.provider
    return RequestInfo(
        index=index,
        purpose=purpose,
        model=as_text(reply.get("responseModel") or reply.get("model")) or node.model,
        response_id=as_text(reply.get("responseId")) or None,
        time=unix_time(node.message.get("timestamp"), 1000) or node.time,
        usage=usage,
        after=after,
        service=service_of(provider=None if provider == "openai-codex" else provider),
        partial=failed and usage.input > 0,
        refused=failed and not usage.input and bool(_REFUSAL.match(as_text(reply.get("errorMessage")))),
    )


def usage_of(reply: JsonObject) -> Usage:
    """pi's `input` leaves out cache reads and writes, whatever the provider."""
    counts = as_object(reply.get("usage"))
    read, written = count_of(counts.get("cacheRead")), count_of(counts.get("cacheWrite"))
    return Usage(
        input=count_of(counts.get("input")) + read + written,
        cached_input=read,
        cache_write=written,
        cache_write_1h=count_of(counts.get("cacheWrite1h")),
        output=count_of(counts.get("output")),
        reasoning=count_of(counts.get("reasoning")),
    )
