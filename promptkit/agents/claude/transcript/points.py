"""List the model requests that a transcript shows: answered, failed, and those that compacted it."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from promptkit.agents.claude.transcript.index import Index
from promptkit.agents.claude.transcript.nodes import Kind, Node, Place, Reply
from promptkit.files.lines import scan
from promptkit.files.streams import open_decoded
from promptkit.records.errors import Problems
from promptkit.records.usage import Usage, anthropic_usage
from promptkit.records.values import JsonObject, as_object, as_objects, as_text


@dataclass(slots=True)
class SummaryCall:
    """A request for a summary, as the session's `model-calls` file records it."""

    place: Place
    sent: JsonObject
    prompts: list[Node] = field(default_factory=list)
    usage: Usage | None = None

    @property
    def runs(self) -> list[JsonObject]:
        """The stretches of the conversation that it carried, each by its first and last uuid."""
        runs = as_objects(as_object(self.sent.get("from")).get("runs"))
        return [run for run in runs if run.get("agentId") != "model-calls"]


@dataclass(slots=True, eq=False, kw_only=True)
class RequestPoint:
    """One request."""

    purpose: Literal["turn", "compaction"] = "turn"
    offset: int
    """Its position in the transcript."""
    time: str
    leaf: Node | None
    """The newest line that it carried."""
    reply: Reply | None = None
    logged: Place | None = None
    boundary: Node | None = None
    """The line that starts the context which this request's summary opened."""
    summary_call: SummaryCall | None = None

    @property
    def usage(self) -> Usage | None:
        answer = self.reply or self.summary_call
        return answer.usage if answer else None


def read_summary_calls(path: str, problems: Problems) -> list[SummaryCall]:
    by_uuid: dict[str, SummaryCall | None] = {}
    calls = []
    with open_decoded(path, problems) as stream:
        for line, offset, length, record in scan(stream, path, problems, dict):
            place = Place(path, line, offset, length, as_text(record.get("timestamp")))
            attachment = as_object(record.get("attachment"))
            call = by_uuid.get(as_text(record.get("parentUuid")))
            if "sent" in attachment:
                call = None
                if attachment.get("source") == "compact":
                    calls.append(call := SummaryCall(place, as_object(attachment["sent"])))
            elif call and record.get("type") == "user":
                call.prompts.append(
                    Node(path, line, offset, length, place.time, Kind.META, "", "", None, None, True)
                )
            elif call and (reported := as_object(as_object(attachment.get("came")).get("usage"))):
                call.usage = anthropic_usage(reported)
            by_uuid[as_text(record.get("uuid"))] = call
    return calls


def list_points(index: Index, summary_calls: Sequence[SummaryCall]) -> list[RequestPoint]:
    """Every request in the order sent, inherited ones included."""
    calls = list(_answered(index))
    calls += _unanswered(index, {call.logged for call in calls})
    calls += _compactions(index, summary_calls)
    return sorted(calls, key=lambda call: (call.offset, call.reply is not None, call.time))


def rewrites_before(calls: Sequence[RequestPoint]) -> Iterator[tuple[Literal["compaction", "rollback"], ...]]:
    """For each request, what rewrote the context since the one before."""
    newest: dict[bool, Node] = {}
    for call in calls:
        found: dict[Literal["compaction", "rollback"], None] = {}
        line = call.leaf
        previous = newest.get(line.sidechain) if line else None
        while line and previous and line is not previous:
            if line.offset < previous.offset:
                if not (line.reply and line.reply is previous.reply):  # else a parallel result
                    found["rollback"] = None
                break
            if line.kind is Kind.BOUNDARY or (line.kind is Kind.SUMMARY and not line.parent):
                found["compaction"] = None
            line = line.parent or line.before
        if call.leaf:
            newest[call.leaf.sidechain] = _last_spoken(call.leaf)
        yield tuple(found)


def _last_spoken(line: Node) -> Node:
    while line.parent and line.kind in (Kind.NOTE, Kind.ATTACHMENT):
        line = line.parent
    return line


def _answered(index: Index) -> Iterator[RequestPoint]:
    log = list(index.logged.values())
    since = -1
    for reply in index.replies:
        if reply.is_synthetic:
            continue
        first, logged = reply.first, index.logged.get(reply.request_ref or "")
        if not reply.request_ref:
            at = bisect_left(log, first.offset, key=lambda place: place.offset)
            logged = log[at - 1] if at and log[at - 1].offset > since else None
        since = first.offset
        time = (logged and logged.time) or first.time
        yield RequestPoint(offset=first.offset, time=time, leaf=first.parent, reply=reply, logged=logged)


def _unanswered(index: Index, answered: set[Place | None]) -> Iterator[RequestPoint]:
    """The log has every attempt. Without it, an attempt shows only if it left an error line."""
    log = list(index.logged.values())
    for place in log:
        if place not in answered and (leaf := _newest_at(index, place)):
            yield RequestPoint(offset=leaf.offset + 1, time=place.time, leaf=leaf, logged=place)
    for node in index.nodes:
        if log and node.offset > log[0].offset:
            break
        if node.subtype == "api_error" and node.parent:
            yield RequestPoint(offset=node.offset, time=node.time, leaf=node.parent)


def _newest_at(index: Index, place: Place) -> Node | None:
    """The log is written at once and the conversation in batches, so a request may precede its lines."""
    at = bisect_left(index.nodes, place.offset, key=lambda node: node.offset)
    nodes = index.nodes
    while at < len(nodes) and nodes[at].time <= place.time and nodes[at].kind is not Kind.REPLY:
        at += 1
    return nodes[at - 1] if at else None


def _compactions(index: Index, summary_calls: Sequence[SummaryCall]) -> Iterator[RequestPoint]:
    """A boundary belongs to the last call before it. Earlier calls failed, as did any after the last."""
    pending = [call for call in summary_calls if call.runs and _last_line(index, call)]
    for boundary in index.compactions:
        made = [call for call in pending if call.place.time <= boundary.time]
        pending = pending[len(made) :]
        if not boundary.before:
            continue
        attempts: Sequence[SummaryCall | None] = made or (None,)
        for call in attempts:
            yield RequestPoint(
                purpose="compaction",
                offset=boundary.offset,
                time=call.place.time if call else boundary.time,
                leaf=boundary.before,
                boundary=boundary if call is attempts[-1] else None,
                summary_call=call,
            )
    for call in pending:
        if leaf := _last_line(index, call):
            time = call.place.time
            yield RequestPoint(
                purpose="compaction", offset=leaf.offset + 1, time=time, leaf=leaf, summary_call=call
            )


def _last_line(index: Index, call: SummaryCall) -> Node | None:
    return index.by_uuid.get(as_text(call.runs[-1].get("last")))
