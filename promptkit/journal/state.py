"""Fold a journal's events into threads. The recorder and the reader share these rules."""

import os
from collections.abc import Iterable
from dataclasses import replace

from msgspec import UNSET

from promptkit.files.tail import Tail
from promptkit.journal.reading import of_side, read_untyped
from promptkit.journal.records import (
    ContextEdit,
    Event,
    ItemAdded,
    Part,
    RequestMade,
    ResponseEnded,
    SettingsChange,
    SteerChange,
    ThreadStart,
    TurnEnd,
)
from promptkit.journal.threads import Held, JournalStep, RequestState, Settings, SteerState, ThreadState
from promptkit.records.errors import Problem, Problems, StrPath
from promptkit.records.values import Json, JsonObject

_SETTING_TYPES = {"instructions": (str, type(None)), "tools": (list,), "parameters": (dict,)}


class JournalState:
    """Every thread of one journal, as of the last event applied."""

    def __init__(self) -> None:
        self.threads: dict[str, ThreadState] = {}
        self.responses: dict[str, RequestState] = {}
        self.parts: dict[str, Held] = {}

    def apply(self, event: Event, line: int) -> None:
        """Raises ValueError, and changes no thread, if the event makes no sense here."""
        if isinstance(event, ThreadStart):
            self._start(event, line)
            return
        thread = self._thread(event.thread)
        step = JournalStep(event, line)
        match event:
            case SettingsChange():
                thread.settings = self._changed(thread.settings, event, line)
            case ItemAdded():
                step = JournalStep(event, line, [self._item(event.item, line)])
                thread.context += step.items
            case ContextEdit():
                step = self._edit(thread, event, line)
            case RequestMade():
                _request(thread, event, line)
            case ResponseEnded():
                step = self._response(thread, event, line)
            case SteerChange():
                step = self._steer(thread, event, line)
            case TurnEnd():
                thread.turns.append((thread.snapshot(), len(thread.steps) + 1))
        thread.steps.append(step)

    def _thread(self, id: str | None) -> ThreadState:
        if id not in self.threads:
            raise ValueError(f"no thread {id!r} has started")
        return self.threads[id]

    def _start(self, event: ThreadStart, line: int) -> None:
        if event.thread in self.threads:
            raise ValueError(f"thread {event.thread!r} has already started")
        thread = ThreadState(event)
        if event.relation != "root":
            parent = self._thread(event.parent)
            if event.relation == "fork":
                _inherit(thread, parent)
            parent.steps.append(JournalStep(event, line))
        self.threads[event.thread] = thread

    def _held(self, part: Part, line: int) -> Held:
        if part.value is UNSET:
            if part.hash not in self.parts:
                raise ValueError(f"a part has no value, and no earlier part has the hash {part.hash!r}")
            return replace(self.parts[part.hash])  # a new object, as each use is an item of its own
        held = Held(part.value, part.origins, line)
        if part.hash:
            self.parts[part.hash] = held
        return held

    def _item(self, part: Part, line: int) -> Held:
        held = self._held(part, line)
        if not isinstance(held.value, dict):
            raise ValueError("an item must be a JSON object")
        return held

    def _changed(self, settings: Settings, event: SettingsChange, line: int) -> Settings:
        changes: dict[str, Json] = {"model": event.model, "framing": event.framing}
        for name, types in _SETTING_TYPES.items():
            if part := getattr(event, name):
                changes[name] = held = self._held(part, line)
                is_list_of_others = isinstance(held.value, list) and set(map(type, held.value)) - {dict}
                if not isinstance(held.value, types) or is_list_of_others:
                    raise ValueError(f"the value of {name} has the wrong type")
        return replace(settings, **{name: value for name, value in changes.items() if value is not None})

    def _edit(self, thread: ThreadState, event: ContextEdit, line: int) -> JournalStep:
        context: list[Held] = []
        new = []
        for element in event.context:
            if isinstance(element, Part):
                new.append(self._item(element, line))
                context.append(new[-1])
            else:
                context += thread.context[slice(*element)]
        if len(context) > len(thread.context) + len(new):
            raise ValueError("its ranges keep more items than the context holds")
        before, thread.context = thread.snapshot(), context
        return JournalStep(event, line, new, (before, thread.snapshot()))

    def _response(self, thread: ThreadState, event: ResponseEnded, line: int) -> JournalStep:
        if event.request == len(thread.requests) + 1:
            thread.add_lost_request(line)
        request = thread.request(event.request)
        output = [Held(item, line=line) for item in event.output]
        last = request.response
        if last and not (last.response_id and last.response_id == event.response_id):
            request.earlier.append(last)
        request.response = event
        if event.status != "failed":
            request.output = output
            if event.response_id:
                self.responses[event.response_id] = request
            if request is thread.requests[-1]:
                thread.insert_after(request.carried.items(), output)
        return JournalStep(event, line, output)

    def _steer(self, thread: ThreadState, event: SteerChange, line: int) -> JournalStep:
        steer = thread.steers.get(event.steer)
        if steer is None:
            if not event.input:
                raise ValueError(f"there is no steer {event.steer} yet, and this one has no input")
            steer = SteerState(event, [self._item(part, line) for part in event.input], "sent")
        elif steer.state in ("committed", "failed"):
            raise ValueError(f"steer {event.steer} is already {steer.state}")
        if event.state == "committed":
            _commit(thread, event, steer.items)
        steer.state = event.state
        thread.steers[event.steer] = steer
        return JournalStep(event, line, steer.items)


class SavedJournal:
    """The state that a journal's events amount to, which can follow the file as it grows."""

    def __init__(self, path: StrPath, problems: Problems) -> None:
        self.state = JournalState()
        self.first_damage: int | None = None
        """The first line that could not be used."""
        self._problems, self._tail = problems, Tail(os.fspath(path))
        self._apply(read_untyped(path, Problems(self._report), self._tail))

    def read_on(self) -> bool:
        """Take in the lines that were added. False if the file needs a fresh reading."""
        if self.first_damage and self.first_damage > self._tail.line:
            self.first_damage = None  # that line was still being written
        added = self._tail.added(dict, Problems(self._report))
        if added is None or any("promptkit_journal" in record for *_, record in added):
            return False
        self._apply((line, record) for line, _, _, record in added)
        if added:
            line, offset, length, _ = added[-1]
            self._tail.mark(line, offset + length)
        return True

    def _apply(self, records: Iterable[tuple[int, JsonObject]]) -> None:
        found = Problems(self._report)
        for line, event in of_side(records, Event, self._tail.path, found):
            try:
                self.state.apply(event, line)
            except ValueError as error:
                found.add(f"skipped a record: {error}", self._tail.path, line)

    def _report(self, problem: Problem) -> None:
        self.first_damage = self.first_damage or problem.line
        self._problems.add(problem.cause, problem.path, problem.line)


def _inherit(fork: ThreadState, parent: ThreadState) -> None:
    turn = fork.start.after_turn
    if turn and turn > len(parent.turns):
        raise ValueError(f"thread {parent.start.thread!r} has not ended a turn {turn}")
    copied, fork.inherited = parent.turns[turn - 1] if turn else (parent.snapshot(), len(parent.steps))
    fork.settings, fork.context = copied.settings, copied.items()
    fork.steps, fork.turns = parent.steps[: fork.inherited], parent.turns[:turn]


def _request(thread: ThreadState, event: RequestMade, line: int) -> None:
    # Numbers may skip lost records, of which there cannot be more than there are lines.
    if not len(thread.requests) < event.request <= max(line, len(thread.requests) + 1):
        raise ValueError(f"request {event.request} follows request {len(thread.requests)}")
    request = RequestState(event, line, thread.snapshot())
    if event.continues:
        earlier = thread.request(event.continues)
        request.carried, request.lost = earlier.carried.holding(earlier.answered()), earlier.lost
    while len(thread.requests) + 1 < event.request:
        thread.add_lost_request(line)
    thread.requests.append(request)


def _commit(thread: ThreadState, event: SteerChange, items: list[Held]) -> None:
    if event.request is None:
        thread.context += items
        return
    request = thread.request(event.request)
    carried = request.carried.items()
    before = carried[: event.at]
    thread.insert_after(before, items)
    request.carried = request.carried.holding([*before, *items, *carried[len(before) :]])
