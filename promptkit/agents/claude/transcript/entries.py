"""The transcript a person reads: one entry for each block, in file order."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field

from promptkit.agents.claude.transcript.attachments import messages_for
from promptkit.agents.claude.transcript.index import Index
from promptkit.agents.claude.transcript.nodes import Kind, Node, Reply
from promptkit.agents.claude.transcript.wording import (
    attached_files,
    attachment_text,
    injected_as,
    is_steer,
    message_blocks,
)
from promptkit.apis.content import text_of
from promptkit.apis.entries import block_entries
from promptkit.files.places import RecordReader
from promptkit.records.transcript import Entry, EntryKind, parse_time
from promptkit.records.values import JsonObject, as_object, as_text, pretty

_QUIET_NOTES = ("turn_duration", "stop_hook_summary")
_LEVELS: Mapping[str, EntryKind] = {"error": "error", "warning": "warning"}
_FINAL_STOPS = ("end_turn", "stop_sequence", "refusal")


@dataclass(frozen=True, slots=True)
class EntryMarks:
    """What only the whole tree tells about its lines."""

    own_from: int = 0
    """The order of the first line that is not inherited."""
    requests: Mapping[Reply | Node, int] = field(default_factory=dict)
    """The number of the request behind each reply and each compaction."""
    abandoned: Set[Node] = frozenset()


class Narrator:
    """Turns the lines of an index into entries, and can go on with the lines that are added to it."""

    def __init__(self, index: Index, records: RecordReader, marks: EntryMarks) -> None:
        self.index, self.records, self.marks = index, records, marks
        self._has_main_line = not all(node.sidechain for node in index.nodes)
        self._told = 0
        self._turn: str | None = None
        self._tools: dict[str, str] = {}
        self._open_calls: dict[str, Entry] = {}
        self._ended: set[Reply] = set()
        self._system_prompt = ""

    def entries(self) -> Iterator[Entry]:
        """The entries of the lines that it has not told yet."""
        for node in self.index.nodes[self._told :]:
            # Version 1 saves a sub-agent's lines among those of its parent.
            inline = self._has_main_line and node.sidechain
            for entry in self._tell(node, self.records.at(node)):
                if entry.kind == "user" and node.kind is Kind.PROMPT and not inline:
                    self._turn = node.uuid
                if inline and entry.kind == "turn_end":
                    continue
                if inline and entry.kind in ("user", "assistant"):
                    entry.label = "sub-agent"
                entry.turn, entry.time = self._turn, parse_time(node.time)
                entry.path, entry.line = str(node.path), node.line
                entry.inherited = node.order < self.marks.own_from
                entry.rolled_back = node in self.marks.abandoned
                yield entry
            self._told += 1
        self.records.release()

    def go_on(self, marks: EntryMarks) -> list[Entry] | None:
        """The entries of new lines, or None if these change what was told. Open calls learn of results."""
        new = self.index.nodes[self._told :]
        if (
            marks.own_from != self.marks.own_from
            or marks.abandoned - set(new) != self.marks.abandoned
            or not self.marks.requests.items() <= marks.requests.items()
            or any(node.kind is Kind.REPLY and node.reply in self._ended for node in new)
            or (not self._has_main_line and not all(node.sidechain for node in new))
        ):
            return None
        self.marks = marks
        for call_id in self._open_calls.keys() & self.index.results.keys():
            call = self._open_calls.pop(call_id)
            call.status, call.child = None, self.index.children.get(call_id)
        return list(self.entries())

    def _tell(self, node: Node, record: JsonObject) -> Iterator[Entry]:
        if node.kind is Kind.REPLY and node.reply:
            yield from self._reply(node, node.reply, record)
        elif node.kind is Kind.ATTACHMENT:
            yield from self._attachment(node, record)
        elif node.kind is Kind.NOTE:
            yield from _note(node, record)
        else:
            if node in self.index.compactions:
                yield self._checkpoint(node, record)
            yield from self._user_line(node, record)

    def _checkpoint(self, node: Node, record: JsonObject) -> Entry:
        trigger = as_text(self.index.compactions[node].get("trigger"))
        text = f"Conversation compacted ({trigger})" if trigger else "Conversation compacted"
        request = self.marks.requests.get(node)
        return Entry(kind="checkpoint", text=text, label="compaction", request=request, item=record)

    def _reply(self, node: Node, reply: Reply, record: JsonObject) -> Iterator[Entry]:
        for block in message_blocks(record):
            for entry in self._block_entries("assistant", block):
                if not reply.request and entry.kind == "assistant":
                    entry.kind, entry.label = "context", "stand-in reply"
                elif reply.request:
                    entry.request, entry.model = self.marks.requests.get(reply), reply.request.model
                    entry.response_id = reply.request.response_id
                yield entry
        if node is reply.last and reply.stop_reason in _FINAL_STOPS and reply.request:
            self._ended.add(reply)
            yield Entry(kind="turn_end", text="", status="completed")

    def _block_entries(self, role: str, block: JsonObject) -> Iterator[Entry]:
        for entry in block_entries(role, block):
            call_id = entry.call_id or ""
            if entry.kind == "tool_call":
                self._tools[call_id] = entry.label
                if block["type"] == "tool_use" and call_id not in self.index.results:
                    entry.status, self._open_calls[call_id] = "open", entry
            elif entry.kind == "tool_result":
                entry.label = self._tools.get(call_id, "")
            entry.child, entry.item = self.index.children.get(call_id), block
            yield entry

    def _user_line(self, node: Node, record: JsonObject) -> Iterator[Entry]:
        typed: list[JsonObject] = []
        for block in message_blocks(record):
            if block.get("type") == "tool_result":
                (entry,) = self._block_entries("user", block)
                if record.get("toolDenialKind"):
                    entry.status = "cancelled"
                yield entry
                continue
            text = text_of(block)
            label = "summary" if node.kind is Kind.SUMMARY else injected_as(record, text)
            if label == "interruption":
                yield Entry(kind="turn_end", text=text, status="stopped", item=block)
            elif label:
                yield Entry(kind="context", text=text, label=label, item=block)
            else:
                typed.append(block)
        if typed:
            yield Entry(kind="user", text=text_of(typed), item=record.get("message"))

    def _attachment(self, node: Node, record: JsonObject) -> Iterator[Entry]:
        attachment = as_object(record.get("attachment"))
        if is_steer(attachment):
            text = text_of(attachment.get("prompt"))
            yield Entry(kind="user", text=text, steering="committed", item=attachment)
            return
        text, label = attachment_text(record), node.subtype.replace("_", " ")
        kind: EntryKind = "context"
        if node.subtype == "prompt_snapshot":
            if text == self._system_prompt:
                return
            self._system_prompt, label = text, "system prompt"
        elif node.subtype.endswith("_error"):
            kind = "warning"
        elif node.subtype == "hook_success" and not attachment.get("content"):
            return
        elif "rendered" not in record and messages_for(attachment) == []:
            kind = "notice"  # the model never saw it
        yield Entry(kind=kind, text=text, label=label, files=attached_files(attachment), item=attachment)


def _note(node: Node, record: JsonObject) -> Iterator[Entry]:
    label = node.subtype.replace("_", " ")
    if record.get("type") == "assistant":
        yield Entry(kind="error", text=text_of(message_blocks(record)), label="api error", item=record)
    elif record.get("type") == "user":  # shown to the user alone
        yield Entry(kind="notice", text=text_of(message_blocks(record)), label="display only", item=record)
    elif record.get("type") != "system" or (node.subtype in _QUIET_NOTES and not record.get("hookErrors")):
        return
    elif text := as_text(record.get("content")):
        kind = _LEVELS.get(as_text(record.get("level")), "notice")
        yield Entry(kind=kind, text=text, label=label, item=record)
    elif fault := record.get("error") or record.get("hookErrors"):
        if isinstance(fault, dict):  # the reply's headers tell a reader little, and may hold credentials
            fault = as_text(fault.get("message")) or {key: fault[key] for key in fault if key != "headers"}
        text = as_text(fault) or pretty(fault)
        yield Entry(kind="error", text=text, label=label, item=record)
