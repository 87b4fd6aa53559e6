"""Place each request of a thread in its tree: which line was the newest that it carried."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from promptkit.agents.claude.transcript.header import FileHeader, lines_of
from promptkit.agents.claude.transcript.index import Index
from promptkit.agents.claude.transcript.lines import TreeLine
from promptkit.agents.claude.transcript.nodes import Kind, Node, OrderedPlace, Reply
from promptkit.agents.claude.transcript.ownership import with_calls
from promptkit.agents.claude.transcript.requests import FoundRequest, RequestFinder, carried_runs
from promptkit.records.errors import Problems
from promptkit.records.values import JsonObject, as_object, as_text

Rewrites = tuple[Literal["compaction", "rollback"], ...]


@dataclass(slots=True)
class RecordedCall:
    """A request that leaves no reply in the conversation, as the session's file of calls records it."""

    time: str
    sent: JsonObject
    prompts: list[Node] = field(default_factory=list)


@dataclass(slots=True, eq=False, kw_only=True)
class RequestPoint:
    """One request, and where it stands among the lines."""

    request: FoundRequest
    order: int
    time: str
    leaf: Node | None
    """The newest line that it carried."""
    is_own: bool = True
    reply: Reply | None = None
    logged: OrderedPlace | None = None
    boundary: Node | None = None
    """The line that starts the context which this request's summary opened."""
    call: RecordedCall | None = None


def read_calls(files: Iterable[FileHeader], problems: Problems) -> dict[FoundRequest, RecordedCall]:
    finder = RequestFinder()
    calls: dict[FoundRequest, RecordedCall] = {}
    seen: set[str | None] = set()
    for file in files:
        for line, offset, length, row in lines_of(file, TreeLine, problems):
            request, time = finder.take(row), row.timestamp or ""
            is_copy = row.uuid in seen
            seen.add(row.uuid)
            if request and request not in calls:
                calls[request] = RecordedCall(time, as_object(row.attachment and row.attachment.sent))
            elif request and row.type == "user" and not is_copy:
                place = (Path(file.path), line, offset, length)
                calls[request].prompts.append(
                    Node(*place, time, 0, Kind.META, "", row.uuid or "", None, None, sidechain=True)
                )
    return calls


def list_points(
    index: Index, own: Sequence[FoundRequest], calls: Mapping[FoundRequest, RecordedCall]
) -> list[RequestPoint]:
    """Every request in the order sent: the thread's own, and the replies that it inherited."""
    points = [
        _of_call(index, request, calls[request], outcome) if request in calls else _of_lines(index, request)
        for request, outcome in with_calls(own, list(calls))
    ]
    for request in index.replies.keys() - set(own):
        points.append(inherited := _of_lines(index, request))
        inherited.is_own = False
    return sorted(points, key=lambda point: (point.order, point.reply is not None, point.time))


def _of_lines(index: Index, request: FoundRequest) -> RequestPoint:
    logged, line = index.logged.get(request.logged_as or ""), index.without_reply.get(request)
    point = RequestPoint(request=request, order=0, time="", leaf=None, logged=logged)
    if reply := index.replies.get(request):
        point.order, point.leaf, point.reply = reply.first.order, reply.first.parent, reply
        point.time = (logged and logged.time) or reply.first.time
    elif logged:
        point.leaf, point.time = _newest_at(index, logged), logged.time
        point.order = point.leaf.order + 1 if point.leaf else 0
    elif line:
        point.boundary = line if line in index.compactions else None
        point.order, point.time, point.leaf = line.order, line.time, line.parent or line.before
    elif asked := index.by_uuid.get(request.key):
        point.leaf, point.time = _with_attachments(index, asked), asked.time
        point.order = point.leaf.order + 1
    return point


def _with_attachments(index: Index, line: Node) -> Node:
    """The last of the attachments that were saved for a prompt or a result, or else that line."""
    for node in index.lines_after(line):
        if node.kind is not Kind.ATTACHMENT or node.parent is not line:
            break
        line = node
    return line


def _of_call(
    index: Index, request: FoundRequest, call: RecordedCall, outcome: FoundRequest | None
) -> RequestPoint:
    """After "Summarize from here", the boundary follows the last line kept, not the last line sent."""
    boundary = index.without_reply.get(outcome) if outcome else None
    runs = carried_runs(call.sent)
    leaf = index.by_uuid.get(as_text(runs[-1].get("last"))) if runs else None
    newest = max((node.order for node in index.nodes if node.time <= call.time), default=-1)
    order = boundary.order if boundary else newest + 1
    return RequestPoint(request=request, order=order, time=call.time, leaf=leaf, boundary=boundary, call=call)


def _newest_at(index: Index, logged: OrderedPlace) -> Node | None:
    """The log is written at once and the conversation in batches, so a request may precede its lines."""
    nodes = index.nodes
    at = bisect_left(nodes, logged.order, key=lambda node: node.order)
    while at < len(nodes) and nodes[at].time <= logged.time and nodes[at].kind is not Kind.REPLY:
        at += 1
    return nodes[at - 1] if at else None


def rewrites_before(points: Sequence[RequestPoint]) -> Iterator[Rewrites]:
    """For each request, what rewrote the context since the one before."""
    newest: dict[bool, Node] = {}
    for point in points:
        if point.call:  # it may have carried less than the newest lines
            yield ()
            continue
        found: dict[Literal["compaction", "rollback"], None] = {}
        line = point.leaf
        previous = newest.get(line.sidechain) if line else None
        while line and previous and line is not previous:
            if line.order < previous.order:
                if not (line.reply and line.reply is previous.reply):  # else a parallel result
                    found["rollback"] = None
                break
            if line.kind is Kind.BOUNDARY or (line.kind is Kind.SUMMARY and not line.parent):
                found["compaction"] = None
            line = line.parent or line.before
        if point.leaf:
            newest[point.leaf.sidechain] = _last_spoken(point.leaf)
        yield tuple(found)


def _last_spoken(line: Node) -> Node:
    while line.parent and line.kind in (Kind.NOTE, Kind.ATTACHMENT):
        line = line.parent
    return line
