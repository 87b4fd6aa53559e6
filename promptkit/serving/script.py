"""The requests and replies of a recorded run, and which of them an arriving request stands for."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, pairwise

from promptkit.agents.agent import Sender
from promptkit.apis.registry import item_entries, output_items
from promptkit.capture.grouping import Grouping, entry_key, items_in
from promptkit.records.values import JsonObject, compact
from promptkit.records.wire import Wire

_ID = re.compile(rb"(?<![\w-])(?=[a-zA-Z_-]*\d)[\w-]{16,}")
_TRIED_AFTER_DRIFT = 8
"""Once the run has failed, only this many of the likeliest requests are compared with an arriving one."""


@dataclass(eq=False)
class _ScriptedRequest:
    position: int
    """Its place among all of the run's requests."""
    wire: Wire
    length: int
    """How many items it holds."""
    reply: Counter[Hashable]

    @cached_property
    def words(self) -> set[bytes]:
        return _words(self.wire)


@dataclass(eq=False)
class _ScriptedThread:
    """What is left of one recorded thread, in order. Each side request is a thread of its own."""

    is_judged: bool
    left: deque[_ScriptedRequest] = field(default_factory=deque)
    played_by: str | None = None
    """The arriving thread that last took one of its requests."""


_Choice = tuple[_ScriptedThread, _ScriptedRequest]


@dataclass(frozen=True, slots=True)
class Cue:
    """The recorded request that an arriving one stands for."""

    recorded: Wire
    is_judged: bool
    was_retried: bool


class Script:
    def __init__(self, recorded: Iterable[tuple[str, Wire]], agree: Callable[[Wire, Wire], bool]) -> None:
        """`recorded` has each request with its thread, in the order sent."""
        self._agree, self._grouping = agree, Grouping()
        threads: dict[str | int, _ScriptedThread] = {}
        self._warm_ups: dict[str, deque[str | None]] = defaultdict(deque)
        for position, (name, wire) in enumerate(recorded):
            if wire.purpose == "warmup":
                self._warm_ups[wire.text].append(wire.response_id)
            else:
                is_judged = wire.purpose != "side"
                thread = threads.setdefault(name if is_judged else position, _ScriptedThread(is_judged))
                reply = _said_in(wire, output_items(wire.api, wire.output))
                thread.left.append(_ScriptedRequest(position, wire, len(_items(wire)), reply))
        self._threads = list(threads.values())
        self._seen: set[str] = set()
        """The arriving threads that have taken a request."""
        self._given = Counter[Hashable]()
        """The messages and calls of the replies so far."""
        self._has_drifted = False

    def warm_up(self, arriving: Wire) -> Cue:
        """It has no output, and clients send one or not as timing has it. One that is resent keeps its id."""
        ids = self._warm_ups.get(arriving.text)
        recorded = Wire(api=arriving.api, text="{}", response_id=ids.popleft() if ids else None)
        return Cue(recorded, is_judged=False, was_retried=False)

    def take(self, sender: Sender, arriving: Wire) -> Cue | None:
        """The recorded request that an arriving one stands for, or None if none is left for it.

        One that agrees comes first, so that concurrent threads may arrive in any order. Failing that, it
        is the nearest in its words, and for a thread that has begun, one of its own task if any is left.
        """
        is_side = arriving.purpose == "side"
        name = "" if is_side else sender.thread or self._grouping.continued_by(arriving) or ""
        items = _items(arriving)
        choices = [(thread, thread.left[0]) for thread in self._threads if thread.left]
        choices += () if sender.thread else self._out_of_turn(arriving, items)
        choices = [(thread, request) for thread, request in choices if _fits(request.wire, arriving)]
        own = [(thread, request) for thread, request in choices if thread.played_by == name]
        if len(own) == 1 and (own == choices or self._agree(own[0][1].wire, arriving)):
            return self._advance(*own[0], name, arriving)
        words = _words(arriving)
        choices.sort(key=lambda choice: (len(choice[1].words ^ words), choice[1].position))
        own_first = sorted(choices, key=lambda choice: choice[0].played_by != name)
        for thread, request in own_first[: _TRIED_AFTER_DRIFT if self._has_drifted else None]:
            if self._agree(request.wire, arriving):
                return self._advance(thread, request, name, arriving)
        self._has_drifted |= not is_side
        open_to_it = [
            (thread, request)
            for thread, request in choices
            if thread.is_judged != is_side and self._may_follow(thread, name, is_named=bool(sender.thread))
        ]
        for thread, request in open_to_it:
            if name not in self._seen or thread.played_by == name or _task(request.wire) == _task(arriving):
                return self._advance(thread, request, name, arriving)
        return self._advance(*open_to_it[0], name, arriving) if open_to_it else None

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

    def _out_of_turn(self, arriving: Wire, items: list[JsonObject]) -> Iterator[_Choice]:
        """The requests of its length that need not wait for those before them in their threads.

        Conversations that were recorded as one thread, as in a scope, may take turns in another order.
        But no request comes before one whose reply it carries, or before a compaction that led to it.
        """
        for thread in self._threads:
            if any(request.length == len(items) for request in islice(thread.left, 1, None)):
                awaited = _said_in(arriving, items) - self._given
                for before, request in pairwise(thread.left):
                    if awaited & before.reply or before.wire.purpose == "compaction":
                        break
                    if request.length == len(items):
                        yield thread, request

    def _advance(self, thread: _ScriptedThread, request: _ScriptedRequest, name: str, arriving: Wire) -> Cue:
        thread.left.remove(request)
        recorded = request.wire
        self._given.update(request.reply)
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


def _words(wire: Wire) -> set[bytes]:
    """Without ids, which differ between any two runs and would outweigh an edited sentence."""
    return set(re.findall(rb"[\w\x80-\xff]+", _ID.sub(b" ", compact(wire.as_meant()))))


def _said_in(wire: Wire, items: list[JsonObject]) -> Counter[Hashable]:
    """The model's messages and calls among some items."""
    entries = (entry for item in items for entry in item_entries(wire.api, item, from_agent=False))
    return Counter(entry_key(entry) for entry in entries if entry.kind in ("assistant", "tool_call"))


def answered(arriving: Wire, recorded: Wire) -> Wire:
    """An arriving request with the reply that it is given."""
    return arriving.model_copy(update={"response_id": recorded.response_id, "output": recorded.output})


def _fits(recorded: Wire, arriving: Wire) -> bool:
    """Whether the recorded reply is of a kind that the client could read."""
    return (recorded.api, recorded.counts_tokens) == (arriving.api, arriving.counts_tokens)
