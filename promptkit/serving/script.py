"""The requests and replies of a recorded run, and which of them an arriving request stands for."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from promptkit.agents.agent import Sender
from promptkit.apis.registry import item_entries, output_items
from promptkit.capture.grouping import Grouping, entry_key, items_in
from promptkit.records.values import JsonObject
from promptkit.records.wire import Wire

Distance = Callable[[Wire, Wire], int]
"""How far an arriving request is from a recorded one; 0 if they agree."""


@dataclass(frozen=True, slots=True, eq=False)
class _ScriptedRequest:
    position: int
    """Its place among all of the run's requests."""
    wire: Wire
    length: int
    """How many items it holds."""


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
        self._warm_ups: dict[str, deque[str | None]] = defaultdict(deque)
        for position, (name, wire) in enumerate(recorded):
            if wire.purpose == "warmup":
                self._warm_ups[wire.text].append(wire.response_id)
            else:
                is_judged = wire.purpose != "side"
                thread = threads.setdefault(name if is_judged else position, _ScriptedThread(is_judged))
                thread.left.append(_ScriptedRequest(position, wire, len(_items(wire))))
        self._threads = list(threads.values())
        self._seen: set[str] = set()
        """The arriving threads that have taken a request."""
        self._given = Counter[Hashable]()
        """The messages and calls of the replies so far."""

    def warm_up(self, arriving: Wire) -> Cue:
        """It has no output, and clients send one or not as timing has it. One that is resent keeps its id."""
        ids = self._warm_ups.get(arriving.text)
        recorded = Wire(api=arriving.api, text="{}", response_id=ids.popleft() if ids else None)
        return Cue(recorded, is_judged=False, was_retried=False)

    def take(self, sender: Sender, arriving: Wire) -> Cue | None:
        """The recorded request that an arriving one stands for, or None if none is left for it.

        One that agrees comes first, so that concurrent threads may arrive in any order. Failing that, a
        thread gets the next request of the recorded thread that it has followed so far, and a new thread
        gets the nearest.
        """
        is_side = arriving.purpose == "side"
        name = "" if is_side else sender.thread or self._grouping.continued_by(arriving) or ""
        fitting = [thread for thread in self._threads if thread.left and _fits(thread.next, arriving)]
        later = [] if sender.thread else list(self._out_of_turn(arriving))
        if not later and [thread.played_by for thread in fitting] == [name]:
            return self._advance(fitting[0], name, arriving)
        fitting.sort(
            key=lambda one: (one.played_by != name, one.next.text != arriving.text, one.left[0].position)
        )
        unlikeness: dict[_ScriptedThread, tuple[bool, int]] = {}
        for thread in fitting:
            distance = self._distance(thread.next, arriving)
            if not distance:
                return self._advance(thread, name, arriving)
            if thread.is_judged != is_side and self._may_follow(thread, name, is_named=bool(sender.thread)):
                is_its_own = thread.played_by == name or _task(thread.next) == _task(arriving)
                unlikeness[thread] = name in self._seen and not is_its_own, distance
        for thread, request in later:
            if not self._distance(request.wire, arriving):
                return self._advance(thread, name, arriving, request)
        if not unlikeness:
            return None
        return self._advance(min(unlikeness, key=unlikeness.__getitem__), name, arriving)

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

    def _out_of_turn(self, arriving: Wire) -> Iterator[tuple[_ScriptedThread, _ScriptedRequest]]:
        """The requests of its length that need not wait for those before them in their threads.

        Conversations that were recorded as one thread, as in a scope, may take turns in another order.
        But no request comes before one whose reply it carries.
        """
        items = _items(arriving)
        for thread in self._threads:
            for place, request in enumerate(thread.left):
                if place and request.length == len(items) and _fits(request.wire, arriving):
                    awaited = _said_in(arriving, items) - self._given
                    if not any(awaited & _reply_of(one.wire) for one in islice(thread.left, place)):
                        yield thread, request

    def _advance(
        self, thread: _ScriptedThread, name: str, arriving: Wire, request: _ScriptedRequest | None = None
    ) -> Cue:
        request = request or thread.left[0]
        thread.left.remove(request)
        recorded = request.wire
        self._given.update(_reply_of(recorded))
        if thread.is_judged:
            grouped = self._grouping.thread_of(answered(arriving, recorded))
            thread.played_by = name or grouped
            self._seen.add(thread.played_by)
        return Cue(recorded, thread.is_judged, bool(recorded.error) and self._was_retried(thread, request))

    def _was_retried(self, thread: _ScriptedThread, failed: _ScriptedRequest) -> bool:
        """Among conversations that open alike, the retry may have been taken for another thread's."""
        following = next((one for one in thread.left if one.position > failed.position), None)
        return any(
            one.wire.attempt > 1 and (one is following or one.wire.text == failed.wire.text)
            for each in self._threads
            for one in each.left
            if one.position > failed.position
        )


def _items(wire: Wire) -> list[JsonObject]:
    return items_in(wire, wire.body())


def _task(wire: Wire) -> JsonObject | None:
    return next((item for item in _items(wire) if item.get("role") == "user"), None)


def _said_in(wire: Wire, items: list[JsonObject]) -> Counter[Hashable]:
    """The model's messages and calls among some items."""
    entries = (entry for item in items for entry in item_entries(wire.api, item, from_agent=False))
    return Counter(entry_key(entry) for entry in entries if entry.kind in ("assistant", "tool_call"))


def _reply_of(wire: Wire) -> Counter[Hashable]:
    return _said_in(wire, output_items(wire.api, wire.output))


def answered(arriving: Wire, recorded: Wire) -> Wire:
    """An arriving request with the reply that it is given."""
    return arriving.model_copy(update={"response_id": recorded.response_id, "output": recorded.output})


def _fits(recorded: Wire, arriving: Wire) -> bool:
    """Whether the recorded reply is of a kind that the client could read."""
    return (recorded.api, recorded.counts_tokens) == (arriving.api, arriving.counts_tokens)
