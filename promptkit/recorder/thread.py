"""One conversation of a runtime, as it is being recorded."""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from promptkit.framing.layouts import lay_out, tidied
from promptkit.journal.origins import to_part, with_texts
from promptkit.journal.records import (
    ContextCheckpoint,
    ContextEdit,
    ItemAdded,
    Note,
    NoteKind,
    Part,
    Purpose,
    RequestMade,
    SteerChange,
    ThreadStart,
    TurnEnd,
    TurnStatus,
)
from promptkit.journal.threads import ThreadState
from promptkit.recorder.changes import (
    Range,
    context_change,
    drops_history,
    expanded,
    settings_change,
    without_call_options,
)
from promptkit.recorder.log import OpenJournal
from promptkit.records.errors import InputError, UnsupportedError
from promptkit.records.request import Request
from promptkit.records.text import Text
from promptkit.records.values import Json, JsonObject


class RecordedThread:
    """A thread in an open journal, from `Recorder.thread`, `fork` or `spawn`.

    An item is the provider's own JSON, in which a `Text` may stand for any string. A bare string
    or `Text` is a user message, in the form of the thread's last one.
    """

    id: str

    def __init__(self, log: OpenJournal, id: str) -> None:
        self.id = id
        self._log = log

    def context(self) -> list[dict[str, Any]]:
        """A copy of what the next request should carry, the model's own output included."""
        with self._log.lock:
            return [with_texts(held) for held in self._state.context]

    def add(self, *items: object) -> None:
        """Append input, such as a user message or a tool's result."""
        parts = self._parts(items)
        with self._log.lock:
            for part in parts:
                self._log.write(ItemAdded(thread=self.id, item=self._log.shared(part)))

    def note(self, text: str | Text, *, kind: NoteKind = "notice") -> None:
        """Put something in the transcript that the model never sees."""
        self._log.write(Note(thread=self.id, text=str(text), kind=kind))

    def end_turn(self, status: TurnStatus = "completed") -> None:
        self._log.write(TurnEnd(thread=self.id, status=status))

    def checkpoint(self, items: Iterable[object], *, summary: str | Text | None = None) -> None:
        """Replace the context, leaving the transcript whole. Give `summary` only if a model wrote one."""
        if isinstance(items, str | Text | Mapping):
            raise InputError("a checkpoint takes a list of items; put a single one in a list")
        replacement = self._items(items)
        summary = str(summary) if isinstance(summary, Text) else summary
        with self._log.lock:
            change = context_change(self._log, self._state.context, replacement)
            last = self._state.steps[-1].event if self._state.steps else None
            # A compaction's output has replaced the context already.
            repeats = isinstance(last, ContextCheckpoint) and change == [(0, len(self._state.context))]
            if summary or not repeats:
                self._log.write(ContextCheckpoint(thread=self.id, context=change, summary=summary))

    def fork(self, id: str | None = None, *, after_turn: int | None = None) -> "RecordedThread":
        """A new thread with a copy of this one's context: as it is now, or as it was after that turn."""
        return start_thread(self._log, id, relation="fork", parent=self.id, after_turn=after_turn)

    def spawn(self, id: str | None = None) -> "RecordedThread":
        """A child thread that starts with an empty context."""
        return start_thread(self._log, id, relation="spawn", parent=self.id)

    def steer(self, *items: object) -> int:
        """Record input that arrived mid-turn, and return its number. It waits until it is committed."""
        parts = self._parts(items)
        with self._log.lock:
            number = max(self._state.steers, default=0) + 1
            shared = tuple(map(self._log.shared, parts))
            self._log.write(SteerChange(thread=self.id, steer=number, state="sent", input=shared))
        return number

    def mark_steer(
        self,
        steer: int,
        state: Literal["accepted", "pending", "committed", "failed"],
        *,
        reason: str | None = None,
    ) -> None:
        """Move a steer on. `committed` appends its input to the context; it and `failed` are final."""
        with self._log.lock:
            if (self.id, steer) in self._log.server_steers:
                raise UnsupportedError(
                    f"steer {steer} went over a WebSocket, so the server decides its state"
                )
            self._log.write(SteerChange(thread=self.id, steer=steer, state=state, reason=reason))

    def commit_steers(self) -> list[dict[str, Any]]:
        """Append each waiting steer that no server holds to the context, and return their items."""
        committed: list[dict[str, Any]] = []
        with self._log.lock:
            for number, steer in self._state.steers.items():
                if steer.state in ("committed", "failed") or (self.id, number) in self._log.server_steers:
                    continue
                self.mark_steer(number, "committed")
                committed += map(with_texts, steer.items)
        return committed

    @property
    def _state(self) -> ThreadState:
        return self._log.state.threads[self.id]

    def _items(self, given: Iterable[object]) -> list[Json]:
        with self._log.lock:
            latest_first = (held.value for held in reversed(self._state.context))
            return as_items(given, latest_first)

    def _parts(self, given: Iterable[object]) -> list[Part]:
        parts = list(map(to_part, self._items(given)))
        for part in parts:
            if not isinstance(part.value, dict):
                found = type(part.value).__name__
                raise InputError(f"an item must be an object, a string or a Text, not {found}")
        return parts

    def _request(self, request: Request, purpose: Purpose) -> int:
        """Bring the thread in line with a request, record that it is made, and return its number."""
        log, state = self._log, self._state
        request = expanded(log, without_call_options(tidied(request)))
        change = context_change(log, state.context, request.input)
        # A request that its framing cannot lay out could never be rebuilt. Its old items have passed before.
        is_same_framing = request.framing == state.settings.framing and bool(state.requests)
        seen = state.requests[-1].carried.length if is_same_framing else 0
        lay_out(request.model_copy(update={"input": request.input[_unchanged(change, seen) :]}))
        self._amend(change)
        if settings := settings_change(log, state, request):
            log.write(settings)
        log.write(RequestMade(thread=self.id, request=len(state.requests) + 1, purpose=purpose))
        return len(state.requests)

    def _amend(self, change: list[Part | Range]) -> None:
        length = len(self._state.context)
        ranges = [element for element in change if not isinstance(element, Part)]
        if not length or ranges == change[:1] == [(0, length)]:
            for part in change:
                if isinstance(part, Part):
                    self._log.write(ItemAdded(thread=self.id, item=part))
        else:
            record = ContextCheckpoint if drops_history(self._state, change) else ContextEdit
            self._log.write(record(thread=self.id, context=change))


def _unchanged(change: list[Part | Range], limit: int) -> int:
    """How many leading items stay as they were, up to `limit`."""
    first = change[0] if change else (0, 0)
    return min(first[1], limit) if isinstance(first, tuple) and first[0] == 0 else 0


def start_thread(log: OpenJournal, name: str | None, **fields: Any) -> RecordedThread:
    """A new thread, which works in its parent's project."""
    with log.lock:
        if parent := log.state.threads.get(fields.get("parent", "")):
            fields["project"] = parent.start.project
        name = name or str(uuid.uuid4())
        if log.names.find(ThreadStart, name):
            raise UnsupportedError(f"thread {name!r} has already started")
        id = log.names.unused(name)
        start = ThreadStart(thread=id, name=None if id == name else name, run=log.names.run, **fields)
        log.write(start)
        log.names.add(id, start)
    return RecordedThread(log, id)


def as_items(given: Iterable[object], latest_first: Iterable[JsonObject]) -> list[Json]:
    """Strings become user messages: in Codex's long form if the latest one has it, so that parity holds."""
    latest = next((item for item in latest_first if item.get("role") == "user"), {})
    is_long = latest.get("type") == "message" and isinstance(latest.get("content"), list)

    def message(text: str | Text) -> JsonObject:
        if is_long:
            return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
        return {"role": "user", "content": text}

    return [message(item) if isinstance(item, str | Text) else item for item in given]
