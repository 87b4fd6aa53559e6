"""The requests and replies of a recorded run, and which of them an arriving request stands for."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from promptkit.agents.agent import Sender
from promptkit.capture.grouping import Grouping
from promptkit.records.wire import Wire

Distance = Callable[[Wire, Wire], int]
"""How far an arriving request is from a recorded one; 0 if they agree."""


class _ScriptedRequest(NamedTuple):
    position: int
    """Its place among all of the run's requests."""
    wire: Wire


@dataclass(eq=False)
class _ScriptedThread:
    """What is left of one recorded thread, in order. Each side request is a thread of its own."""

    is_judged: bool
    left: deque[_ScriptedRequest] = field(default_factory=deque)
    played_by: str | None = None
    """The arriving thread that last took one of its requests."""

    @property
    def next(self) -> Wire:
        return self.left[0].wire


@dataclass(frozen=True, slots=True)
class Cue:
    """The recorded request that an arriving one stands for."""

    recorded: Wire
    is_judged: bool
    was_retried: bool


class Script:
    def __init__(self, recorded: Iterable[tuple[str, Wire]], distance: Distance) -> None:
        """`recorded` has each request with its thread, in the order sent."""
        self._distance, self._grouping = distance, Grouping()
        threads: dict[str | int, _ScriptedThread] = {}
        for position, (name, wire) in enumerate(recorded):
            if wire.purpose != "warmup":
                is_judged = wire.purpose != "side"
                thread = threads.setdefault(name if is_judged else position, _ScriptedThread(is_judged))
                thread.left.append(_ScriptedRequest(position, wire))
        self._threads = list(threads.values())
        self._seen: set[str] = set()
        """The arriving threads that have taken a request."""

    def take(self, sender: Sender, arriving: Wire) -> Cue | None:
        """The recorded request that an arriving one stands for, or None if none is left for it.

        One that agrees comes first, so that concurrent threads may arrive in any order. Failing that, a
        thread gets the next request of the recorded thread that it has followed so far, and a new thread
        gets the nearest.
        """
        is_side = arriving.purpose == "side"
        name = "" if is_side else sender.thread or self._grouping.continued_by(arriving) or ""
        fitting = [thread for thread in self._threads if thread.left and _fits(thread.next, arriving)]
        if [thread.played_by for thread in fitting] == [name]:
            return self._advance(fitting[0], name, arriving)
        fitting.sort(
            key=lambda one: (one.played_by != name, one.next.text != arriving.text, one.left[0].position)
        )
        distances: dict[_ScriptedThread, int] = {}
        for thread in fitting:
            distance = self._distance(thread.next, arriving)
            if not distance:
                return self._advance(thread, name, arriving)
            if thread.is_judged != is_side and self._may_follow(thread, name, is_named=bool(sender.thread)):
                distances[thread] = distance
        if not distances:
            return None
        return self._advance(min(distances, key=distances.__getitem__), name, arriving)

    def missing(self) -> list[Wire]:
        """The recorded requests that nothing has stood for, in their order."""
        left = (request for thread in self._threads if thread.is_judged for request in thread.left)
        return [request.wire for request in sorted(left, key=lambda request: request.position)]

    def _may_follow(self, thread: _ScriptedThread, name: str, *, is_named: bool) -> bool:
        """Whether an arriving thread may take a request of this one, though the two differ."""
        is_new = name not in self._seen
        if is_named:
            return thread.played_by == (None if is_new else name)
        # Without a name, a new thread may be an old one after a compaction, and an old one may be a fork.
        return is_new or thread.played_by in (None, name)

    def _advance(self, thread: _ScriptedThread, name: str, arriving: Wire) -> Cue:
        recorded = thread.left.popleft().wire
        if thread.is_judged:
            grouped = self._grouping.thread_of(answered(arriving, recorded))
            thread.played_by = name or grouped
            self._seen.add(thread.played_by)
        return Cue(recorded, thread.is_judged, was_retried=bool(thread.left) and thread.next.attempt > 1)


def answered(arriving: Wire, recorded: Wire) -> Wire:
    """An arriving request with the reply that it is given."""
    return arriving.model_copy(update={"response_id": recorded.response_id, "output": recorded.output})


def _fits(recorded: Wire, arriving: Wire) -> bool:
    """Whether the recorded reply is of a kind that the client could read."""
    return (recorded.api, recorded.counts_tokens) == (arriving.api, arriving.counts_tokens)
