"""One pass over a thread's files: its tree of lines, its replies and its request log, as places."""

from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from sys import intern
from typing import NamedTuple

from promptkit.agents.claude.transcript.header import FileHeader, lines_of
from promptkit.agents.claude.transcript.lines import (
    KNOWN_TYPES,
    TREE_TYPES,
    Block,
    Outcome,
    SavedMessage,
    TreeLine,
)
from promptkit.agents.claude.transcript.nodes import Kind, Node, OrderedPlace, Reply
from promptkit.agents.claude.transcript.requests import FoundRequest, RequestFinder
from promptkit.files.tail import Tail
from promptkit.records.errors import Problems
from promptkit.records.values import JsonObject, as_object, as_text

_NO_MESSAGE: SavedMessage[Block] = SavedMessage()
_STOP_HOOKS = ("Stop", "SubagentStop")
_LOOK_AHEAD = 500
"""How many records after a line its parent is looked for."""


class _ScannedLine(NamedTuple):
    place: tuple[Path, int, int, int]
    row: TreeLine
    request: FoundRequest | None


class Index:
    """The shape of one thread. With `limit`, only of that many records."""

    def __init__(self, parts: Sequence[FileHeader], problems: Problems, *, limit: int | None = None) -> None:
        self.nodes: list[Node] = []
        self.by_uuid: dict[str, Node] = {}
        self.replies: dict[FoundRequest, Reply] = {}
        self.without_reply: dict[FoundRequest, Node] = {}
        """The line that shows a request which has no reply: an error, or the start of a compacted context."""
        self.compactions: dict[Node, JsonObject] = {}
        """Each line that starts a compacted context, with its metadata."""
        self.results: dict[str, Node] = {}
        self.children: dict[str, str] = {}
        """The sub-agent that a tool call started, by call id."""
        self.logged: dict[str, OrderedPlace] = {}
        """The log's turn requests by id."""
        self.stored: dict[str, OrderedPlace] = {}
        """The log's shapes and messages by hash."""
        self.queue: list[OrderedPlace] = []
        self.replacements: list[OrderedPlace] = []
        """The records that say what was sent in the place of some tool results."""
        self.rendering_versions: set[str | None] = set()
        """The versions here that save the wording of their attachments."""
        self.agent_setting = ""
        """The custom agent that the session ran as."""
        self.copied_until = -1
        """The order of the last line that says it was copied from another session."""
        self._session = parts[0].session
        self._calls: dict[str, Reply] = {}
        self._newest: dict[bool, Node] = {}
        self._boundary: Node | None = None
        self._before_boundary: Node | None = None
        self._summary: Node | None = None
        self._awaits_reply = False
        """Whether no reply has followed the last compaction yet."""
        self._problems = problems if limit is None else Problems()
        self._missing_parents: set[str] = set()
        self._overtaken = ""
        """The time of the last reply that was saved before the rest of a compaction."""
        self._finder = RequestFinder()
        self.requests = self._finder.progress.requests
        self._count = 0
        self._tail = Tail(parts[0].path) if len(parts) == 1 and not parts[0].shares_file else None
        for part in parts:
            lines = self._scanned(part.path, lines_of(part, TreeLine, problems), problems)
            self._take_all(islice(self._in_tree_order(lines), limit))

    def read_on(self) -> bool:
        """Take in the lines that were added. False if they, or the file, need a fresh reading."""
        added = self._tail.added(TreeLine, self._problems) if self._tail else None
        if not self._tail or added is None or any(self._unsettles(row) for _, _, _, row in added):
            return False
        self._take_all(self._in_tree_order(self._scanned(self._tail.path, added, self._problems)))
        return True

    def lines_after(self, line: Node) -> Iterator[Node]:
        return islice(self.nodes, bisect_right(self.nodes, line.order, key=lambda node: node.order), None)

    def _unsettles(self, row: TreeLine) -> bool:
        """Whether a line belongs before some that were taken already, or to another session."""
        is_overdue = row.uuid and "" < (row.timestamp or "") <= self._overtaken
        is_foreign = row.session_id and row.session_id != self._session
        return bool(is_overdue or is_foreign or row.uuid in self._missing_parents)

    def _scanned(
        self, file: str, lines: Iterable[tuple[int, int, int, TreeLine]], problems: Problems
    ) -> Iterator[_ScannedLine]:
        path = Path(file)
        unknown: Counter[str] = Counter()
        line = offset = length = 0
        for line, offset, length, row in lines:
            if row.type not in KNOWN_TYPES:
                unknown[row.type or "(none)"] += 1
            yield _ScannedLine((path, line, offset, length), row, self._finder.take(row))
        problems.count_unknown(path, unknown)
        if self._tail and length:
            self._tail.mark(line, offset + length)

    def _take_all(self, lines: Iterable[_ScannedLine]) -> None:
        for found in lines:
            self._take(found, self._count)
            self._count += 1

    def _in_tree_order(self, lines: Iterator[_ScannedLine]) -> Iterator[_ScannedLine]:
        """The lines with each parent before its children. A quick reply can be saved before its prompt."""
        ahead: deque[_ScannedLine] = deque()
        while found := ahead.popleft() if ahead else next(lines, None):
            row = found.row
            is_early = row.parent_uuid and row.parent_uuid not in self.by_uuid
            if is_early or self._passes_over_compaction(row):
                ahead.extend(islice(lines, _LOOK_AHEAD - len(ahead)))
                overdue = self._ancestors(row, ahead) if is_early else self._rest_of_compaction(row, ahead)
                for other in overdue:
                    ahead.remove(other)
                    yield other
            yield found

    def _ancestors(self, row: TreeLine, ahead: deque[_ScannedLine]) -> list[_ScannedLine]:
        later = {found.row.uuid: found for found in reversed(ahead) if found.row.uuid}
        chain: list[_ScannedLine] = []
        parent = row.parent_uuid
        while parent not in self.by_uuid and (found := later.pop(parent or "", None)):
            chain.append(found)
            parent = found.row.parent_uuid
        return [] if parent and parent == row.uuid else chain[::-1]

    def _passes_over_compaction(self, row: TreeLine) -> bool:
        """Whether this is the first reply after a compaction, saved with the parent it had before."""
        before = self._boundary.before if self._boundary and self._awaits_reply else None
        return before is not None and row.type == "assistant" and row.parent_uuid == before.uuid

    def _rest_of_compaction(self, reply: TreeLine, ahead: deque[_ScannedLine]) -> list[_ScannedLine]:
        rest = []
        newest: str | None = self.nodes[-1].uuid
        for found in ahead:
            row = found.row
            if row.parent_uuid == newest and (row.timestamp or "") <= (reply.timestamp or ""):
                rest.append(found)
                newest = row.uuid
        return rest

    def _take(self, found: _ScannedLine, order: int) -> None:
        place, row, request = found
        kind, time = row.type, row.timestamp or ""
        if kind in TREE_TYPES or (row.uuid and kind not in KNOWN_TYPES):
            self._add(found, order)
        elif kind == "api-request-blob":
            self.stored[as_text(row.hash)] = OrderedPlace(*place, time, order)
        elif kind == "api-request-shape":
            self.stored[row.shape_hash or ""] = OrderedPlace(*place, time, order)
        elif request and request.logged_as:
            self.logged.setdefault(request.logged_as, OrderedPlace(*place, time, order))
        elif kind == "queue-operation":
            self.queue.append(OrderedPlace(*place, time, order))
        elif kind == "content-replacement":
            self.replacements.append(OrderedPlace(*place, time, order))
        elif kind == "agent-setting":
            self.agent_setting = as_text(row.agent_setting)

    def _add(self, found: _ScannedLine, order: int) -> None:
        place, row, request = found
        message = row.message if isinstance(row.message, SavedMessage) else _NO_MESSAGE
        blocks = message.content if isinstance(message.content, list) else []
        subtype = intern((row.attachment.type if row.attachment else row.subtype) or row.type or "")
        kind, time, uuid = _kind(row, blocks), row.timestamp or "", row.uuid or ""
        version = intern(row.version) if row.version else None
        node = Node(
            *place, time, order, kind, subtype, uuid, row.parent_uuid, version, bool(row.is_sidechain)
        )
        if (twin := self.by_uuid.get(uuid)) and _repeats(node, twin, request):
            return
        self._link(node, row)
        if kind is Kind.REPLY:
            self._join_reply(node, row, request, message)
        elif kind is Kind.RESULT:
            self._join_result(node, row, blocks)
        elif request:
            self.without_reply.setdefault(request, node)
        if not node.reply and kind is not Kind.PROMPT:
            self._join_call(node, row)
        self._hold_back(node, row)
        if node.reply:
            node.reply.members.append(node)
        if row.forked_from or (row.written_in() or self._session) != self._session:
            self.copied_until = order
        if row.rendered:
            self.rendering_versions.add(row.version)
        self.nodes.append(node)
        if uuid:
            self.by_uuid[uuid] = node
        if row.type != "progress":
            self._newest[node.sidechain] = node

    def _link(self, node: Node, row: TreeLine) -> None:
        """A parent is the latest earlier line with that uuid, so that no walk can loop."""
        previous = self._newest.get(node.sidechain)
        if node.kind is Kind.BOUNDARY or (node.kind is Kind.SUMMARY and not node.parent_uuid):
            node.before = self.by_uuid.get(row.logical_parent_uuid or "", previous)
            self.compactions[node] = as_object(row.compact_metadata)
            self._boundary, self._summary, self._awaits_reply = node, None, True
            self._before_boundary = previous
        elif self._passes_over_compaction(row):
            node.parent, self._overtaken = previous, node.time
        elif node.parent_uuid:
            node.parent = self._standing_for(self.by_uuid.get(node.parent_uuid, previous), previous)
            if node.parent_uuid not in self.by_uuid:
                node.bridged = True
                self._missing_parents.add(node.parent_uuid)
                remedy = "joined it to the line before" if node.parent else "the conversation starts here"
                cause = f"the parent {node.parent_uuid} is missing; {remedy}"
                self._problems.add(cause, node.path, node.line)
        elif not node.uuid:
            node.parent = previous
        elif not node.sidechain:
            node.before = previous
        if node.kind is Kind.SUMMARY:
            self._summary = node
            if self._boundary and as_object(row.summarize_metadata).get("direction") == "from":
                self._boundary.before = self._before_boundary  # it names the last line that was kept

    def _standing_for(self, parent: Node | None, previous: Node | None) -> Node | None:
        """The line that a saved parent stands for, where Claude Code links one it does not mean."""
        if parent and parent.subtype == "progress":
            # Progress branches off and is then taken for the newest line, which drops the turn's end.
            anchor, above = parent.parent, previous
            while anchor and above and above.order > anchor.order and above.kind is not Kind.PROMPT:
                above = above.parent
            return previous if anchor and above and above.order <= anchor.order else anchor
        if parent and self._boundary and self._summary and parent.order < self._boundary.order:
            # What follows a compaction may hang off the last line it kept, which precedes the summary.
            kept = as_object(self.compactions[self._boundary].get("preservedSegment"))
            return self._summary if parent.uuid == kept.get("tailUuid") else parent
        return parent

    def _join_reply(
        self, node: Node, row: TreeLine, request: FoundRequest | None, message: SavedMessage[Block]
    ) -> None:
        if not (reply := self.replies.get(request) if request else None):
            reply = Reply(request, node, node)
            reply.effort = as_text(row.per_turn_effort) or None
            reply.asked_model = row.requested_model or message.model
            reply.agent_type = as_text(row.attribution_agent)
            if request:
                self.replies[request] = reply
        node.reply, reply.last, self._awaits_reply = reply, node, False
        reply.stop_reason = message.stop_reason or reply.stop_reason
        if not isinstance(message.content, list):
            reply.says_something |= message.content is not None
            return
        for block in message.content:
            reply.says_something |= block.type not in ("thinking", "redacted_thinking")
            if block.id and block.type == "tool_use":
                reply.tool_calls.append(block.id)
                self._calls[block.id] = reply

    def _join_result(self, node: Node, row: TreeLine, blocks: list[Block]) -> None:
        for block in blocks:
            if block.tool_use_id:
                self.results[block.tool_use_id] = node
                node.reply, node.answers = self._calls.get(block.tool_use_id), block.tool_use_id
        outcome = row.tool_use_result
        if node.answers and isinstance(outcome, Outcome) and as_text(outcome.agent_id):
            self.children[node.answers] = outcome.agent_id

    def _join_call(self, node: Node, row: TreeLine) -> None:
        """A hook's line names its tool call. Any other line belongs with the result that it trails."""
        call = as_text(row.attachment.tool_use_id) if row.attachment else ""
        if call in self._calls:
            node.reply, node.answers = self._calls[call], call
        elif node.parent and node.parent.answers and node.kind is not Kind.RESULT:
            node.reply, node.answers = node.parent.reply, node.parent.answers

    def _hold_back(self, node: Node, row: TreeLine) -> None:
        """A slash command run in mid-turn, and an older `Stop` hook's line, await the next prompt."""
        above = node.parent
        if node.kind is Kind.ATTACHMENT and row.attachment:
            stops = node.subtype == "hook_blocking_error" and row.attachment.hook_event in _STOP_HOOKS
            node.held_back = stops and not row.rendered
        elif node.kind is Kind.META and above and (reply := above.reply):
            goes_on = reply.request and reply.stop_reason in (None, "tool_use")
            is_command = node.subtype == "local_command" or (above.held_back and above.kind is Kind.META)
            if goes_on and (is_command or (above.kind is Kind.REPLY and reply.tool_calls)):
                node.reply, node.held_back = reply, True


def _kind(row: TreeLine, blocks: list[Block]) -> Kind:
    if row.type == "assistant":
        return Kind.NOTE if row.is_api_error_message else Kind.REPLY
    if row.type == "attachment":
        return Kind.ATTACHMENT
    if row.is_display_only:
        return Kind.NOTE
    if row.subtype == "local_command":
        return Kind.META
    if row.type != "user":
        return Kind.BOUNDARY if row.subtype == "compact_boundary" else Kind.NOTE
    for block in blocks:
        if block.tool_use_id:
            return Kind.RESULT
    if row.is_compact_summary:
        return Kind.SUMMARY
    return Kind.META if row.is_meta else Kind.PROMPT


def _repeats(node: Node, twin: Node, request: FoundRequest | None) -> bool:
    """Whether a line is an earlier one written again, and not a new one that reuses its uuid."""
    if node.kind is Kind.REPLY and twin.reply and twin.reply.request is not request:
        return False
    return node.kind is twin.kind and (node.parent_uuid == twin.parent_uuid or node.time == twin.time)
