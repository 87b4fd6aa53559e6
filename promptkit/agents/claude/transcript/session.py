"""One thread's files among their relatives, read once and only when asked."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from promptkit.agents.claude.home import CALLS_FILE
from promptkit.agents.claude.transcript.header import read_headers
from promptkit.agents.claude.transcript.index import Index
from promptkit.agents.claude.transcript.lineage import (
    Link,
    Parts,
    file_beside,
    originals_of,
    relate,
    sessions_at_hand,
    sort_out,
)
from promptkit.agents.claude.transcript.nodes import Kind
from promptkit.agents.claude.transcript.ownership import calls_of, own_requests
from promptkit.agents.claude.transcript.points import RecordedCall, RequestPoint, list_points, read_calls
from promptkit.agents.claude.transcript.requests import FoundRequest
from promptkit.records.errors import Problems


class Family:
    """The transcripts that were given together. Relatives outside them are only consulted."""

    def __init__(self, paths: Sequence[Path], problems: Problems) -> None:
        self.problems = problems
        self.threads, self.call_files = sort_out(read_headers(paths, problems))
        self._indexes: dict[Parts, Index] = {}
        self.links = relate(self.threads, lambda id: self.index(self.threads[id]).requests, problems)

    def index(self, parts: Parts) -> Index:
        if parts not in self._indexes:
            self._indexes[parts] = Index(parts, self.problems)
        return self._indexes[parts]


class ThreadFiles:
    def __init__(self, id: str, family: Family) -> None:
        self.parts = family.threads[id]
        self.header = self.parts[0]
        self.link: Link = family.links[id]
        self.problems = family.problems
        self._family = family

    @cached_property
    def index(self) -> Index:
        return self._family.index(self.parts)

    @cached_property
    def own_from(self) -> int:
        """The order at which the lines copied from a parent end."""
        copied = self.index.copied_until if self.header.copied_from else -1
        if originals := [self._family.index(parts).by_uuid for parts in self._originals]:
            own = set(self._own_requests)
            for node in reversed(self.index.nodes):
                # A side question repeats its parent's replies under new uuids.
                request = node.reply.request if node.kind is Kind.REPLY and node.reply else None
                if (request and request not in own) or any(node.uuid in uuids for uuids in originals):
                    return max(copied, node.order) + 1
        return copied + 1

    @cached_property
    def all_points(self) -> list[RequestPoint]:
        """Every request in the order sent, inherited ones included."""
        summaries = {request: call for request, call in self._calls.items() if request.purpose != "side"}
        return list_points(self.index, self._own_requests, summaries)

    @property
    def side_requests(self) -> list[FoundRequest]:
        return [request for request in self._calls if request.purpose == "side"]

    @cached_property
    def points(self) -> list[RequestPoint]:
        """The thread's own requests."""
        return [point for point in self.all_points if point.is_own]

    def read_on(self) -> bool:
        """Take in what was added to the file. False if it has to be read afresh."""
        if not self.index.read_on():
            return False
        for answer in ("own_from", "all_points", "points", "_calls", "_own_requests"):
            vars(self).pop(answer, None)
        return True

    @cached_property
    def _calls(self) -> dict[FoundRequest, RecordedCall]:
        header = self.header
        files = self._family.call_files.get(header.session_thread)
        if not files and (path := file_beside(header, header.session, f"{header.session}/{CALLS_FILE}")):
            files = tuple(read_headers([path], self.problems))
        calls = read_calls(files or (), self.problems)
        return {request: calls[request] for request in calls_of(header.agent, calls)}

    @cached_property
    def _originals(self) -> list[Parts]:
        return originals_of(self.header.id, self._family.threads, self._family.links, self.problems)

    @cached_property
    def _own_requests(self) -> list[FoundRequest]:
        earlier = [request for parts in self._originals for request in self._family.index(parts).requests]
        return own_requests(self.index.requests, earlier, sessions_at_hand(self.header, self._originals))
