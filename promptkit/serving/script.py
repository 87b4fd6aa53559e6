"""The requests and replies of a recorded run, and which of them an arriving request stands for."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from promptkit.agents.agent import Sender
from promptkit.capture.grouping import Grouping
from promptkit.records.wire import Wire

Distance = Callable[[Wire, Wire], int]
"""How far an arriving request is from a recorded one; 0 if they agree."""


@dataclass(eq=False)
class _ScriptedThread:
    """What is left of one recorded thread, in order. Each side request is a part of its own."""

    is_judged: bool
    wires: deque[tuple[int, Wire]] = field(default_factory=deque)
    player: str | None = None
    """The arriving thread that last took one of its requests."""


@dataclass(frozen=True, slots=True)
class Cue:
    recorded: Wire
    is_judged: bool
    was_retried: bool


class Script:
    def __init__(self, recorded: Iterable[tuple[str, Wire]], distance: Distance) -> None:
        """`recorded` has each request with its thread, in the order sent."""
        self._distance, self._grouping = distance, Grouping()
        parts: dict[object, _ScriptedThread] = {}
        for position, (thread, wire) in enumerate(recorded):
            if wire.purpose != "warmup":
                is_judged = wire.purpose != "side"
                part = parts.setdefault(thread if is_judged else position, _ScriptedThread(is_judged))
                part.wires.append((position, wire))
        self._parts = list(parts.values())
        self._players: set[str] = set()

    def take(self, sender: Sender, arriving: Wire) -> Cue | None:
        """The recorded request that an arriving one stands for, or None if none is left for it.

        One that agrees comes first, so that concurrent threads may arrive in any order. Failing that, a
        thread gets the next request of the recorded thread that it has followed so far, and a new thread
        gets the nearest.
        """
        is_side = arriving.purpose == "side"
        player = "" if is_side else sender.thread or self._grouping.continued_by(arriving) or ""
        fitting = [part for part in self._parts if part.wires and _fits(part.wires[0][1], arriving)]
        fitting.sort(
            key=lambda part: (part.player != player, part.wires[0][1].text != arriving.text, part.wires[0][0])
        )
        if len(fitting) == 1 and fitting[0].player == player:
            return self._advance(fitting[0], player, arriving)
        distances: dict[_ScriptedThread, int] = {}
        for part in fitting:
            distances[part] = self._distance(part.wires[0][1], arriving)
            if not distances[part]:
                return self._advance(part, player, arriving)
        is_known = player in self._players
        eligible = [
            part
            for part in distances
            if part.is_judged != is_side
            # Without a name, a new thread may be an old one after a compaction, and an old one may be a fork.
            if (part.player == player if is_known else part.player is None)
            or (not sender.thread and (part.player is None or not is_known))
        ]
        if not eligible:
            return None
        return self._advance(min(eligible, key=distances.__getitem__), player, arriving)

    def missing(self) -> list[Wire]:
        """The recorded requests that nothing has stood for, in their order."""
        left = (placed for part in self._parts if part.is_judged for placed in part.wires)
        return [wire for _, wire in sorted(left, key=lambda placed: placed[0])]

    def _advance(self, part: _ScriptedThread, player: str, arriving: Wire) -> Cue:
        _, recorded = part.wires.popleft()
        if part.is_judged:
            thread = self._grouping.thread_of(answered(arriving, recorded))
            part.player = player or thread
            self._players.add(part.player)
        return Cue(recorded, part.is_judged, was_retried=bool(part.wires) and part.wires[0][1].attempt > 1)


def answered(arriving: Wire, recorded: Wire) -> Wire:
    """An arriving request with the reply that it is given."""
    return arriving.model_copy(update={"response_id": recorded.response_id, "output": recorded.output})


def _fits(recorded: Wire, arriving: Wire) -> bool:
    """Whether the recorded reply is of a kind that the client could read."""
    return (recorded.api, recorded.counts_tokens) == (arriving.api, arriving.counts_tokens)
