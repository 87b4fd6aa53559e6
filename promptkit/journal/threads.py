"""What a journal's events amount to for one thread.

A context list is only ever appended to, and replaced for any other change, so a request
remembers what it carried as a list and a length.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from promptkit.journal.records import Event, PartSpan, RequestMade, ResponseEnded, SteerChange, ThreadStart
from promptkit.records.transcript import SteeringState
from promptkit.records.values import Json


@dataclass(frozen=True, slots=True, eq=False)
class Held:
    """A value as the journal holds it, with the line that gave it."""

    value: Json
    origins: Sequence[PartSpan] = ()
    line: int = 0


@dataclass(frozen=True, slots=True)
class Settings:
    model: str | None = None
    framing: str = "responses/1"
    instructions: Held = Held(None)
    tools: Held = Held([])
    parameters: Held = Held({})


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A thread's settings and context at one moment."""

    settings: Settings
    context: list[Held]
    length: int

    def items(self) -> list[Held]:
        return self.context[: self.length]

    def holding(self, items: list[Held]) -> "Snapshot":
        return Snapshot(self.settings, items, len(items))


@dataclass(slots=True)
class RequestState:
    record: RequestMade
    line: int
    carried: Snapshot
    lost: bool = False
    """Only later records show that it was made, so what it carried is not known."""
    response: ResponseEnded | None = None
    output: Sequence[Held] = ()
    earlier: list[ResponseEnded] = field(default_factory=list)
    """How the attempts before the last one ended."""

    def answered(self) -> list[Held]:
        """Its items and then its output: what a server holds after it."""
        return [*self.carried.items(), *self.output]


@dataclass(slots=True)
class SteerState:
    first: SteerChange
    items: list[Held]
    state: SteeringState


@dataclass(frozen=True, slots=True)
class JournalStep:
    """An event with the items that it brought. An edit also keeps the context on either side of it."""

    event: Event
    line: int
    items: Sequence[Held] = ()
    around: tuple[Snapshot, Snapshot] | None = None


@dataclass
class ThreadState:
    start: ThreadStart
    settings: Settings = Settings()
    context: list[Held] = field(default_factory=list)
    requests: list[RequestState] = field(default_factory=list)
    steers: dict[int, SteerState] = field(default_factory=dict)
    steps: list[JournalStep] = field(default_factory=list)
    inherited: int = 0
    """How many of the steps came from the parent."""
    turns: list[tuple[Snapshot, int]] = field(default_factory=list)
    """The state and the number of steps at the end of each turn."""

    def snapshot(self) -> Snapshot:
        return Snapshot(self.settings, self.context, len(self.context))

    def request(self, number: int) -> RequestState:
        if number > len(self.requests):
            raise ValueError(f"thread {self.start.thread!r} has made no request {number}")
        return self.requests[number - 1]

    def add_lost_request(self, line: int) -> None:
        record = RequestMade(thread=self.start.thread, request=len(self.requests) + 1)
        self.requests.append(RequestState(record, line, self.snapshot(), lost=True))

    def insert_after(self, before: list[Held], items: Sequence[Held]) -> None:
        """Put items into the context after `before`, unless the context no longer begins that way."""
        if self.context == before:
            self.context += items
        elif self.context[: len(before)] == before:
            self.context = [*before, *items, *self.context[len(before) :]]
