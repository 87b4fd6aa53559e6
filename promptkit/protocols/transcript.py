"""A thread's transcript while it is built from a protocol's events, which revise what came before."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any

from promptkit.protocols.messages import LogMessage
from promptkit.records.thread import ThreadInfo
from promptkit.records.transcript import Entry, EntryKind
from promptkit.records.usage import Service, Usage

UNCOUNTED = "uncounted usage"
"""The label of a notice that a model was asked something whose tokens the log does not report."""

_SPEECH = ("user", "assistant", "reasoning", "tool_call")


@dataclass
class Cursor:
    """The message being read, from which each new entry takes its place and time."""

    message: LogMessage = field(default_factory=lambda: LogMessage({}, "", 0))
    time: datetime | None = None


def grown_by(total: Usage, before: Usage) -> Usage | None:
    """How much a running total has grown, or None if it has fallen, and so began anew."""
    added = {name: count - getattr(before, name) for name, count in asdict(total).items()}
    return Usage(**added) if min(added.values()) >= 0 else None


class LogTranscript:
    def __init__(self, info: ThreadInfo, cursor: Cursor) -> None:
        self.info = info
        self.entries: list[Entry] = []
        self.steers: list[Entry] = []
        self.instruction_files: list[str] = []
        self.model: str | None = None
        self.service: Service | None = None
        """The terms of the running turn, or of the next one."""
        self.services: dict[str, Service | None] = {}
        """Those of each turn that has ended, by its id."""
        self.own_totals: defaultdict[str, Usage] = defaultdict(Usage)
        """The agent's own sum for each model, which also covers sub-agents and side requests."""
        self.turn: str | None = None
        """The running turn's id."""
        self._cursor = cursor
        self._turns = 0
        self._usage: Usage | None = None
        self._undelivered: list[Entry] = []
        self._texts: dict[tuple[EntryKind, str], Entry] = {}
        self._calls: dict[str, Entry] = {}
        self._results: dict[str, Entry] = {}

    def describe(self, **facts: Any) -> None:
        """Set the fields of `info` that have a value."""
        self.info = replace(self.info, **{name: value for name, value in facts.items() if value})

    def add(self, kind: EntryKind, text: str, **details: Any) -> Entry:
        message = self._cursor.message
        entry = Entry(kind=kind, text=text, time=self._cursor.time, turn=self.turn, **details)
        entry.path, entry.line, entry.item = message.path, message.line, message.body
        if kind in ("assistant", "reasoning", "tool_call", "turn_end"):
            entry.model = self.model
        self.entries.append(entry)
        return entry

    def write(self, kind: EntryKind, id: str, text: str, *, append: bool = False) -> None:
        """Extend or replace the text with this id. Chunks with no id join the entry just before them."""
        last = self.entries[-1] if self.entries else None
        entry = self._texts.get((kind, id))
        if entry and (id or (append and entry is last)):
            entry.text, entry.item = entry.text + text if append else text, self._cursor.message.body
        elif text:
            self._texts[kind, id] = self.add(kind, text)

    def plan(self, text: str) -> None:
        """Every update repeats the whole plan, so only a change is a new entry."""
        latest = self._texts.get(("plan", ""))
        if text and not (latest and latest.text == text):
            self._texts["plan", ""] = self.add("plan", text)

    def compaction(self) -> Entry:
        checkpoint = self.add("checkpoint", "", label="compaction")
        self.add("notice", "The compaction's own tokens may be missing from this log.", label=UNCOUNTED)
        return checkpoint

    def begin_turn(self, id: str = "") -> None:
        if self.turn and id in ("", self.turn):
            return
        self.end_turn("unknown")
        self._turns += 1
        self.turn = id or str(self._turns)
        for entry in self._undelivered:
            entry.turn = entry.turn or self.turn

    def spend(self, usage: Usage) -> None:
        if usage.input or usage.output:  # a gateway that knows no counts reports zeros
            self._usage = usage + (self._usage or Usage())

    def end_turn(self, status: str) -> None:
        """A stopped turn loses the steering that it had not delivered; a completed one leaves it waiting."""
        if not self.turn:
            return
        self.add("turn_end", "", status=status, usage=self._usage)
        self.services[self.turn] = self.service
        self.turn, self._usage = None, None
        self._texts.clear()
        self._undelivered = [entry for entry in self._undelivered if entry.steering]
        for entry in self._undelivered:
            if entry.steering in ("accepted", "pending") and status != "unknown":
                entry.steering = "failed" if status == "stopped" else "pending"

    def fail(self, reason: str) -> None:
        """End the turn on an error, which agents often have just reported."""
        if not any(entry.kind == "error" and entry.text == reason for entry in self.entries[-1:]):
            self.add("error", reason)
        self.end_turn("stopped")

    def submit(self, text: str, files: tuple[str, ...] = (), *, steering: bool = False) -> Entry:
        """Input from the client, which is steering if a turn is running."""
        entry = self.add("user", text, files=files)
        if steering or self.turn:
            entry.steering = "sent"
            self.steers.append(entry)
        self._undelivered.append(entry)
        return entry

    def accept(self, entry: Entry) -> None:
        if entry.steering == "sent":
            waits = any(call.status == "open" and call.turn == self.turn for call in self._calls.values())
            entry.steering = "pending" if waits else "accepted"

    def refuse(self, entry: Entry, reason: str) -> None:
        self._undelivered = [other for other in self._undelivered if other is not entry]
        entry.steering = entry.steering and "failed"
        self.add("error", reason)

    def deliver(self, text: str, files: tuple[str, ...] = ()) -> None:
        """The agent's word that input entered the conversation, which is where steering is shown."""
        sent = [entry for entry in self._undelivered if entry.text == text]
        if sent:
            entry = min(sent, key=lambda entry: entry.steering == "failed")
        else:  # only the agent's side was saved
            before = next((entry for entry in reversed(self.entries) if entry.kind in _SPEECH), None)
            opens_turn = not self.turn or before is None or before.turn != self.turn
            entry = self.add("user", text, files=files, steering=None if opens_turn else "sent")
            self.steers += [] if opens_turn else [entry]
        self._undelivered = [other for other in self._undelivered if other is not entry]
        if entry.steering:
            entry.steering, entry.turn = "committed", self.turn
            self.entries = [*(other for other in self.entries if other is not entry), entry]

    def call(self, id: str, label: str, text: str, files: tuple[str, ...] = (), child: str = "") -> Entry:
        """Start a tool call, or fill in more of it."""
        if id not in self._calls:
            self._calls[id] = self.add("tool_call", "", call_id=id, status="open")
        call = self._calls[id]
        call.label, call.text = label or call.label, text or call.text
        call.files, call.child = tuple(dict.fromkeys(call.files + files)), child or call.child
        return call

    def output(self, id: str, text: str, *, append: bool = False) -> Entry:
        if id not in self._results:
            call = self.call(id, "", "")
            self._results[id] = self.add("tool_result", "", call_id=id, label=call.label, status=call.status)
        result = self._results[id]
        result.text = result.text + text if append else text or result.text
        result.item = self._cursor.message.body
        return result

    def finish(self, id: str, status: str, text: str = "") -> None:
        self.output(id, text).status = self._calls[id].status = status

    def forget_ids(self) -> None:
        """A new process may use the ids of an earlier one again."""
        self._calls.clear()
        self._results.clear()
