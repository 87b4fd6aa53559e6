"""One transcript file among its relatives, read once and only when asked."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from promptkit.agents.claude.transcript.header import Header
from promptkit.agents.claude.transcript.index import Index
from promptkit.agents.claude.transcript.lineage import may_repeat_parent
from promptkit.agents.claude.transcript.nodes import Kind, Node
from promptkit.agents.claude.transcript.points import RequestPoint, list_points, read_summary_calls
from promptkit.records.errors import Problems


class Transcript:
    def __init__(self, header: Header, problems: Problems) -> None:
        self.header = header
        self.problems = problems
        self.parent: Transcript | None = None
        self.summary_files: list[str] = []

    @cached_property
    def index(self) -> Index:
        return Index(self.header.path, self.header.session, self.problems)

    @cached_property
    def own_from(self) -> int:
        """The offset at which the lines copied from a parent end."""
        copied = self.index.copied_until if self.header.copied_from else -1
        if self.parent and may_repeat_parent(self.header, self.parent.header):
            uuids = self.parent.index.by_uuid
            # A side question repeats its parent's replies under new uuids.
            replies = {(reply.id, reply.usage) for reply in self.parent.index.replies}
            for node in reversed(self.index.nodes):
                reply = node.reply if node.kind is Kind.REPLY else None
                if node.uuid in uuids or (reply and (reply.id, reply.usage) in replies):
                    return max(copied, node.offset) + 1
        return copied + 1

    @cached_property
    def all_points(self) -> list[RequestPoint]:
        made = [call for path in self.summary_files for call in read_summary_calls(path, self.problems)]
        return list_points(self.index, made)

    @cached_property
    def points(self) -> list[RequestPoint]:
        """The thread's own requests."""
        return self.all_points[bisect_left(self.all_points, self.own_from, key=lambda call: call.offset) :]

    def lines_after(self, line: Node) -> Iterator[Node]:
        nodes = self.index.nodes
        return islice(nodes, bisect_left(nodes, line.offset, key=lambda node: node.offset) + 1, None)

    def trail(self) -> list[tuple[str, str]]:
        """What `lineage.Trail` asks for."""
        marks = [(reply.first, reply.id or "") for reply in self.index.replies]
        marks += [(boundary, boundary.uuid) for boundary in self.index.compactions]
        return [(name, node.time) for node, name in sorted(marks, key=lambda mark: mark[0].offset)]
