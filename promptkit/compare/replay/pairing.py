"""Find the rebuilt request that each recorded request stands for.

Ids and exact content pair a request at once. One that differs and has no id waits until its
neighbours are placed, and may then take only a request that lies free between them. A request of
history accounts for any number of failed attempts, and then for one answer.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from typing import TYPE_CHECKING

from promptkit.apis.parts import items_of
from promptkit.compare.alignment import fingerprint
from promptkit.compare.origins import ThreadOrigins
from promptkit.compare.replay.judge import Finding, Judge
from promptkit.compare.replay.report import PairedBy
from promptkit.compare.sides import Side
from promptkit.records.thread import Thread
from promptkit.records.values import JsonObject

if TYPE_CHECKING:
    from promptkit.records.wire import Wire

UNJUDGED = ("warmup", "side")
"""The purposes of requests that history does not keep."""

_MIN_LIKENESS = 0.5  # the share of items in common
_MAX_CANDIDATES = 8


class SavedThread:
    """The requests of one thread, looked up in the ways that pairing needs."""

    def __init__(self, thread: Thread) -> None:
        self.thread, self.origins = thread, ThreadOrigins(thread)

    @cached_property
    def response_ids(self) -> list[str | None]:
        return [request.response_id for request in self.thread.requests()]

    @cached_property
    def purposes(self) -> list[str]:
        return [request.purpose for request in self.thread.requests()]

    @cached_property
    def by_response_id(self) -> dict[str | None, list[int]]:
        """Some gateways give several responses one id."""
        found = defaultdict(list)
        for index, id in enumerate(self.response_ids, 1):
            found[id].append(index)
        return dict(found)

    @cached_property
    def sizes(self) -> list[int]:
        """The number of items in each request."""
        return [
            len(items_of(self.thread.rebuild(index).body)) for index in range(1, len(self.response_ids) + 1)
        ]


class SavedThreads:
    """The threads that can serve as evidence."""

    def __init__(self, threads: Sequence[Thread], *, search_all: bool) -> None:
        self.by_id = {thread.info.id: SavedThread(thread) for thread in threads if thread.basis == "history"}
        # Journals may share a thread name, in which case the later threads are called NAME@2 and so on.
        self._by_file: dict[tuple[str, str | None], SavedThread] = {
            (saved.thread.info.paths[0], id.rpartition("@")[0]): saved
            for id, saved in self.by_id.items()
            if "@" in id
        }
        self._search_all = search_all
        self._children: dict[str | None, list[SavedThread]] = defaultdict(list)
        for saved in self.by_id.values():
            self._children[saved.thread.info.parent].append(saved)

    def named(self, wire: "Wire") -> SavedThread | None:
        file = wire.source.rpartition(":")[0]
        return self._by_file.get((file, wire.thread)) or self.by_id.get(wire.thread or "")

    def possible(self, wire: "Wire") -> Iterator[SavedThread]:
        """The likeliest first. Some agents name only the session in a child's requests."""
        named = self.named(wire)
        family = [named] if named else []
        for saved in family:
            yield saved
            family += [child for child in self._children[saved.thread.info.id] if child not in family]
        if self._search_all or wire.thread is None:
            yield from (saved for saved in self.by_id.values() if saved not in family)


@dataclass(frozen=True, slots=True)
class Paired:
    saved: SavedThread
    index: int
    by: PairedBy
    finding: Finding | None
    """None for a wire that cannot be read."""


@dataclass(frozen=True, slots=True)
class _Offer:
    """A request that the wire at a position could stand for."""

    position: int
    failed: bool
    saved: SavedThread
    index: int
    likeness: float


@dataclass
class _Progress:
    """How far one capture has got through one thread."""

    placed: dict[int, int] = field(default_factory=dict)
    """The request that the wire at each position was paired with."""
    answered: dict[int, int] = field(default_factory=dict)
    """The position of the wire that got each request its answer."""
    latest: int = 0
    has_reply: bool = False
    """Whether the capture shows the latest answer. If not, the same request again may be a retry."""


class Pairing:
    """Pairs the wires of one capture, which are told apart by their position in it."""

    def __init__(self, evidence: SavedThreads) -> None:
        self._evidence = evidence
        self._judge = Judge()
        self._progress: dict[SavedThread, _Progress] = defaultdict(_Progress)

    def pair(self, position: int, wire: "Wire") -> Paired | None:
        """Pair a wire by an id, or with a request that it equals."""
        if known := self._by_id(wire):
            saved, index, by = known
            return self._place(position, wire, self._judged(saved, index, by, wire))
        if wire.unreadable or wire.purpose in UNJUDGED:
            return None
        sent = Side.of_wire(wire)
        for saved in self._evidence.possible(wire):
            for index in self._worth_trying(saved, len(items_of(sent.body))):
                if self._is_open(saved, index, wire):
                    finding = self._judge.judge(saved.thread, index, wire, sent, quick=True)
                    if not finding.changes and not _only_resembles_compaction(saved, index, wire, finding):
                        paired = Paired(saved, index, "content", finding)
                        return self._place(position, wire, paired)
        return None

    def by_order(self, unpaired: Mapping[int, "Wire"]) -> Iterator[tuple[int, Paired]]:
        """Pair the wires that equal no request, by their positions. The likeliest pairs go first."""
        offers = [offer for position, wire in unpaired.items() for offer in self._offers(position, wire)]
        chosen: dict[int, _Offer] = {}
        for offer in sorted(offers, key=lambda offer: -offer.likeness):
            answered = self._progress[offer.saved].answered
            if offer.position not in chosen and (offer.failed or offer.index not in answered):
                chosen[offer.position] = offer
                if not offer.failed:
                    answered[offer.index] = offer.position
        for position, offer in sorted(chosen.items()):
            yield position, self._judged(offer.saved, offer.index, "order", unpaired[position])

    def _judged(self, saved: SavedThread, index: int, by: PairedBy, wire: "Wire") -> Paired:
        finding = (
            None if wire.unreadable else self._judge.judge(saved.thread, index, wire, Side.of_wire(wire))
        )
        return Paired(saved, index, by, finding)

    def _offers(self, position: int, wire: "Wire") -> Iterator[_Offer]:
        named, body = self._evidence.named(wire), wire.body()
        size = len(items_of(body))
        if wire.unreadable or (named is None and wire.thread):  # it names a thread that history lacks
            return
        for saved in [named] if named else self._evidence.possible(wire):
            for index in self._between_neighbours(saved, position, wire, size):
                likeness = _likeness(saved.thread.rebuild(index).body, body)
                is_alike, is_as_long = likeness >= _MIN_LIKENESS, saved.sizes[index - 1] == size
                if wire.purpose in UNJUDGED:
                    # A true side request may carry the conversation too, so it yields to any other wire.
                    if is_alike and is_as_long:
                        yield _Offer(position, False, saved, index, likeness - 2)
                elif is_alike or (named and is_as_long):
                    yield _Offer(position, has_failed(wire), saved, index, likeness)

    def _by_id(self, wire: "Wire") -> tuple[SavedThread, int, PairedBy] | None:
        named = self._evidence.named(wire)
        if named and wire.request and wire.request <= len(named.response_ids):
            return named, wire.request, "record"
        for saved in self._evidence.possible(wire) if wire.response_id else ():
            for index in saved.by_response_id.get(wire.response_id, ()):
                if index not in self._progress[saved].answered:
                    return saved, index, "response id"
        return None

    def _is_open(self, saved: SavedThread, index: int, wire: "Wire") -> bool:
        """Whether a wire that equals a request is an attempt at it, and no later copy that history lacks."""
        progress = self._progress[saved]
        if index in progress.answered:
            return index == progress.latest and not progress.has_reply
        is_other_response = wire.response_id and saved.response_ids[index - 1]
        return index >= progress.latest or not (is_other_response or has_failed(wire))

    def _worth_trying(self, saved: SavedThread, size: int) -> Iterator[int]:
        """The next request in order, the one before it again, then any other of the right size."""
        progress = self._progress[saved]
        expected = [progress.latest + 1, progress.latest]
        if progress.latest not in progress.answered:
            expected.reverse()
        yield from (index for index in expected if 1 <= index <= len(saved.response_ids))
        others = [index for index, its in enumerate(saved.sizes, 1) if its == size and index not in expected]
        yield from sorted(others, key=progress.answered.__contains__)

    def _between_neighbours(self, saved: SavedThread, position: int, wire: "Wire", size: int) -> list[int]:
        progress = self._progress[saved]
        placed = progress.placed
        earlier = max((other for other in placed if other < position), default=-1)
        later = min((other for other in placed if other > position), default=-1)
        window = range(placed.get(earlier, 1), placed.get(later, len(saved.response_ids)) + 1)
        free = [
            index
            for index in window
            if (index not in progress.answered or (has_failed(wire) and progress.answered[index] > position))
            and (has_failed(wire) or not (wire.response_id and saved.response_ids[index - 1]))
            and not (has_failed(wire) and saved.sizes[index - 1] != size)
        ]
        return sorted(free, key=lambda index: abs(saved.sizes[index - 1] - size))[:_MAX_CANDIDATES]

    def _place(self, position: int, wire: "Wire", paired: Paired) -> Paired:
        progress = self._progress[paired.saved]
        progress.placed[position] = progress.latest = paired.index
        if not has_failed(wire):
            progress.answered[paired.index] = position
            progress.has_reply = bool(wire.response_id or wire.output)
        return paired


def _only_resembles_compaction(saved: SavedThread, index: int, wire: "Wire", finding: Finding) -> bool:
    """A compaction whose prompt is unknown equals any turn at its place, so it waits for its own wire."""
    is_turn = wire.thread is not None and wire.purpose == "turn"
    return is_turn and bool(finding.unknown) and saved.purposes[index - 1] == "compaction"


def has_failed(wire: "Wire") -> bool:
    """An attempt that got no whole response leaves its request open for the next one."""
    return wire.error is not None or (wire.status or 0) >= 400


def _likeness(first: JsonObject, second: JsonObject) -> float:
    ours, theirs = ([fingerprint(item) for item in items_of(body)] for body in (first, second))
    return SequenceMatcher(None, ours, theirs, autojunk=False).quick_ratio()
