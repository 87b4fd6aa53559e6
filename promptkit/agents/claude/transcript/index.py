"""One pass over a transcript: its tree of lines, its replies and its request log, as offsets."""

from collections import Counter
from itertools import islice
from sys import intern

from promptkit.agents.claude.transcript.lines import (
    BOOKKEEPING_TYPES,
    TREE_TYPES,
    Block,
    Message,
    Outcome,
    Row,
)
from promptkit.agents.claude.transcript.nodes import Kind, Node, Place, Reply
from promptkit.files.lines import scan
from promptkit.files.streams import open_decoded
from promptkit.records.errors import Problems
from promptkit.records.usage import anthropic_usage
from promptkit.records.values import JsonObject, as_object, as_text

_NO_MESSAGE = Message()
_TURN_SOURCES = ("sdk", "repl_main_thread", "agent")


class Index:
    """The shape of one transcript. With `limit`, only of that many records."""

    def __init__(self, path: str, session: str, problems: Problems, *, limit: int | None = None) -> None:
        self.path = path
        self.nodes: list[Node] = []
        self.by_uuid: dict[str, Node] = {}
        self.replies: list[Reply] = []
        self.compactions: dict[Node, JsonObject] = {}
        """Each line that starts a compacted context, with its metadata."""
        self.results: dict[str, Node] = {}
        self.children: dict[str, str] = {}
        """The sub-agent that a tool call started, by call id."""
        self.logged: dict[str, Place] = {}
        """The log's turn requests by id."""
        self.stored: dict[str, Place] = {}
        """The log's shapes and messages by hash."""
        self.queue: list[Place] = []
        self.rendering_versions: set[str | None] = set()
        """The versions here that save the wording of their attachments."""
        self.copied_until = -1
        """The offset of the last line that says it was copied from another session."""
        self._session = session
        self._last_kept: JsonObject = {}
        self._calls: dict[str, Reply] = {}
        self._newest: dict[bool, Node] = {}
        unknown = self._read(problems, limit)
        if limit is None:
            self._settle_missing_parents(problems)
            problems.count_unknown(path, unknown)

    def _read(self, problems: Problems, limit: int | None) -> Counter[str]:
        unknown: Counter[str] = Counter()
        path = self.path
        with open_decoded(path, problems) as stream:
            for line, offset, length, row in islice(scan(stream, path, problems, Row), limit):
                place = (path, line, offset, length, row.timestamp or "")
                if row.type == "api-request-blob":
                    self.stored[as_text(row.hash)] = Place(*place)
                elif row.type == "api-request-shape":
                    self.stored[row.shape_hash or ""] = Place(*place)
                elif row.type == "api-request":
                    if (row.query_source or "sdk").startswith(_TURN_SOURCES):
                        self.logged[as_text(row.id)] = Place(*place)
                elif row.type == "queue-operation":
                    self.queue.append(Place(*place))
                elif row.type not in BOOKKEEPING_TYPES:
                    if row.type not in TREE_TYPES:
                        unknown[row.type or "(none)"] += 1
                    if row.type in TREE_TYPES or row.uuid:
                        self._add(row, place)
        return unknown

    def _add(self, row: Row, place: tuple[str, int, int, int, str]) -> None:
        message = row.message if isinstance(row.message, Message) else _NO_MESSAGE
        blocks = message.content if isinstance(message.content, list) else []
        subtype = (row.attachment.type if row.attachment else row.subtype) or row.type or ""
        kind = _kind(row, blocks)
        version = intern(row.version) if row.version else None
        node = Node(
            *place, kind, intern(subtype), row.uuid or "", row.parent_uuid, version, bool(row.is_sidechain)
        )
        if (twin := self.by_uuid.get(node.uuid)) and _repeats(node, twin):
            if twin.reply and kind is Kind.REPLY:
                _note_progress(twin.reply, message)
            return
        self._link(node, row)
        if kind is Kind.REPLY:
            self._join_reply(node, row, message, blocks)
        elif kind is Kind.RESULT:
            self._join_result(node, row, blocks)
        elif kind is not Kind.PROMPT and node.parent and node.parent.answers:
            node.reply, node.answers = node.parent.reply, node.parent.answers
        if node.reply:
            node.reply.members.append(node)
        if row.forked_from or (row.request_session_id or row.session_id or self._session) != self._session:
            self.copied_until = node.offset
        if row.rendered:
            self.rendering_versions.add(row.version)
        self.nodes.append(node)
        if node.uuid:
            self.by_uuid[node.uuid] = node
        if row.type != "progress":
            self._newest[node.sidechain] = node

    def _link(self, node: Node, row: Row) -> None:
        """A parent is the latest earlier line with that uuid, so that no walk can loop."""
        previous = self._newest.get(node.sidechain)
        if node.kind is Kind.BOUNDARY or (node.kind is Kind.SUMMARY and not node.parent_uuid):
            node.before = self.by_uuid.get(row.logical_parent_uuid or "", previous)
            self.compactions[node] = as_object(row.compact_metadata)
            self._last_kept = as_object(self.compactions[node].get("preservedSegment"))
        elif node.parent_uuid:
            node.bridged = node.parent_uuid not in self.by_uuid
            node.parent = self._standing_for(self.by_uuid.get(node.parent_uuid, previous), previous)
        elif not node.uuid:
            node.parent = previous
        elif not node.sidechain:
            node.before = previous

    def _standing_for(self, parent: Node | None, previous: Node | None) -> Node | None:
        """The line that a saved parent stands for, where Claude Code links one it does not mean."""
        if parent and parent.subtype == "progress":
            # Progress branches off and is then taken for the newest line, which drops the turn's end.
            anchor, above = parent.parent, previous
            while anchor and above and above.offset > anchor.offset and above.kind is not Kind.PROMPT:
                above = above.parent
            return previous if anchor and above and above.offset <= anchor.offset else anchor
        if parent and parent.uuid == self._last_kept.get("tailUuid"):
            # What follows a compaction may hang off the last line it kept, which precedes the summary.
            summary = self.by_uuid.get(as_text(self._last_kept.get("anchorUuid")))
            return summary if summary and summary.offset > parent.offset else parent
        return parent

    def _join_reply(self, node: Node, row: Row, message: Message, blocks: list[Block]) -> None:
        above = node.parent
        while above and not above.reply and above.kind in (Kind.NOTE, Kind.ATTACHMENT):
            above = above.parent
        if above and above.reply and _continues(above.reply, row, message, answered=bool(above.answers)):
            reply = above.reply
            reply.last = node
        else:
            reply = Reply(message.id, message.model, row.request_id, row.request_ref, node, node)
            reply.effort = as_text(row.per_turn_effort) or None
            reply.asked_model = row.requested_model or message.model
            reply.agent_type = as_text(row.attribution_agent)
            self.replies.append(reply)
        node.reply = reply
        _note_progress(reply, message)
        reply.says_something |= isinstance(message.content, str)
        for block in blocks:
            reply.says_something |= block.type not in ("thinking", "redacted_thinking")
            if block.id and block.type == "tool_use":
                reply.tool_calls.append(block.id)
                self._calls[block.id] = reply

    def _join_result(self, node: Node, row: Row, blocks: list[Block]) -> None:
        for block in blocks:
            if block.tool_use_id:
                self.results[block.tool_use_id] = node
                node.reply, node.answers = self._calls.get(block.tool_use_id), block.tool_use_id
        outcome = row.tool_use_result
        if node.answers and isinstance(outcome, Outcome) and as_text(outcome.agent_id):
            self.children[node.answers] = outcome.agent_id

    def _settle_missing_parents(self, problems: Problems) -> None:
        for node in self.nodes:
            if not node.bridged:
                continue
            late = above = self.by_uuid.get(node.parent_uuid or "")
            while above and above is not node:
                above = above.parent or above.before
            if late and not above:  # written after its child, and not descended from it
                node.parent, node.bridged = late, False
            else:
                remedy = "joined it to the line before" if node.parent else "the conversation starts here"
                problems.add(f"the parent {node.parent_uuid} is missing; {remedy}", self.path, node.line)


def _kind(row: Row, blocks: list[Block]) -> Kind:
    if row.type == "assistant":
        return Kind.NOTE if row.is_api_error_message else Kind.REPLY
    if row.type == "attachment":
        return Kind.ATTACHMENT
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


def _repeats(node: Node, twin: Node) -> bool:
    """Whether a line is an earlier one written again, and not a new one that reuses its uuid."""
    return node.kind is twin.kind and (node.parent_uuid == twin.parent_uuid or node.time == twin.time)


def _continues(reply: Reply, row: Row, message: Message, *, answered: bool) -> bool:
    if (message.id, row.request_id) != (reply.id, reply.request_id):
        return False
    # Some gateways send no request id and one message id for all. A finished reply has final usage.
    is_next = answered and not row.request_id and reply.stop_reason and message.usage != reply.reported
    return not is_next


def _note_progress(reply: Reply, message: Message) -> None:
    """Early lines of a reply may hold a placeholder for the output count."""
    reply.stop_reason = message.stop_reason or reply.stop_reason
    if not message.usage or message.usage == reply.reported:
        return
    if not reply.reported or anthropic_usage(message.usage).output >= anthropic_usage(reply.reported).output:
        reply.reported = message.usage
