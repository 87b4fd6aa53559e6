"""Find the rebuilt request that each recorded request stands for.

Ids and exact content pair a request at once. One that differs and has no id waits until its
neighbours are placed, and may then take only a request that lies free between them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from typing import TYPE_CHECKING

from promptkit.apis.parts import items_of
from promptkit.compare.alignment import fingerprint
from promptkit.compare.replay.judge import Finding, Judge
from promptkit.compare.replay.report import PairedBy
from promptkit.records.thread import Thread
from promptkit.records.values import JsonObject

if TYPE_CHECKING:
    from promptkit.records.wire import Wire

_MIN_LIKENESS = 0.5  # the share of items in common
_MAX_CANDIDATES = 8


class Course:
    """The requests of one thread, looked up in the ways that pairing needs."""

    def __init__(self, thread: Thread) -> None:
        self.thread = thread

    @cached_property
    def response_ids(self) -> list[str | None]:
        return [request.response_id for request in self.thread.requests()]

    @cached_property
    def by_response_id(self) -> dict[str, int]:
        return {id: index for index, id in enumerate(self.response_ids, 1) if id}

    @cached_property
    def sizes(self) -> list[int]:
        """The number of items in each request."""
        return [
            len(items_of(self.thread.rebuild(index).body)) for index in range(1, len(self.response_ids) + 1)
        ]


class Courses:
    """The threads that can serve as evidence."""

    def __init__(self, threads: Sequence[Thread], *, search_all: bool) -> None:
        self.by_id = {thread.info.id: Course(thread) for thread in threads if thread.basis == "history"}
        # Journals may share a thread name, in which case the later threads are called NAME@2 and so on.
        self._by_file: dict[tuple[str, str | None], Course] = {
            (course.thread.info.paths[0], id.rpartition("@")[0]): course
            for id, course in self.by_id.items()
            if "@" in id
        }
        self._search_all = search_all
        self._children: dict[str | None, list[Course]] = defaultdict(list)
        for course in self.by_id.values():
            self._children[course.thread.info.parent].append(course)

    def named(self, wire: "Wire") -> Course | None:
        file = wire.source.rpartition(":")[0]
        return self._by_file.get((file, wire.thread)) or self.by_id.get(wire.thread or "")

    def possible(self, wire: "Wire") -> Iterator[Course]:
        """The likeliest first. Some agents name only the session in a child's requests."""
        named = self.named(wire)
        family = [named] if named else []
        for course in family:
            yield course
            family += [child for child in self._children[course.thread.info.id] if child not in family]
        if self._search_all or wire.thread is None:
            yield from (course for course in self.by_id.values() if course not in family)


@dataclass(frozen=True, slots=True)
class Paired:
    thread: Thread
    index: int
    by: PairedBy
    finding: Finding


@dataclass(frozen=True, slots=True)
class _Offer:
    """A request that the wire at a position could stand for."""

    position: int
    refused: bool
    course: Course
    index: int
    likeness: float


@dataclass
class _Progress:
    """How far one capture has got through one thread."""

    placed: dict[int, int] = field(default_factory=dict)
    """The request that the wire at each position was paired with."""
    answered: set[int] = field(default_factory=set)
    latest: int = 0


class Pairing:
    """Pairs the wires of one capture, which are told apart by their position in it."""

    def __init__(self, courses: Courses) -> None:
        self._courses = courses
        self._judge = Judge()
        self._progress: dict[Course, _Progress] = defaultdict(_Progress)

    def pair(self, position: int, wire: "Wire") -> Paired | None:
        """Pair a wire by an id, or with a request that it equals."""
        self._judge.notice(wire)
        body = wire.body()
        if known := self._by_id(wire):
            course, index, by = known
            finding = self._judge.judge(course.thread.rebuild(index), wire, body)
            return self._place(position, wire, course, Paired(course.thread, index, by, finding))
        for course in self._courses.possible(wire):
            for index in self._worth_trying(course, len(items_of(body))):
                if fitting := self._judge.fit(course.thread.rebuild(index), wire, body):
                    return self._place(
                        position, wire, course, Paired(course.thread, index, "content", fitting)
                    )
        return None

    def by_order(
        self, unpaired: Callable[[], Iterator[tuple[int, "Wire"]]]
    ) -> Iterator[tuple[int, "Wire", Paired]]:
        """Pair the wires that equal no request, the likeliest pairs first. `unpaired` is read twice."""
        offers = [offer for position, wire in unpaired() for offer in self._offers(position, wire)]
        chosen: dict[int, _Offer] = {}
        for offer in sorted(offers, key=lambda offer: -offer.likeness):
            answered = self._progress[offer.course].answered
            if offer.position not in chosen and (offer.refused or offer.index not in answered):
                chosen[offer.position] = offer
                if not offer.refused:
                    answered.add(offer.index)
        for position, wire in unpaired() if chosen else ():
            if taken := chosen.get(position):
                thread = taken.course.thread
                finding = self._judge.judge(thread.rebuild(taken.index), wire, wire.body())
                yield position, wire, Paired(thread, taken.index, "order", finding)

    def _offers(self, position: int, wire: "Wire") -> Iterator[_Offer]:
        named, body = self._courses.named(wire), wire.body()
        size = len(items_of(body))
        if named is None and wire.thread:  # it names a thread that history lacks
            return
        for course in [named] if named else self._courses.possible(wire):
            for index in self._between_neighbours(course, position, wire, size):
                likeness = _likeness(course.thread.rebuild(index).body, body)
                if likeness >= _MIN_LIKENESS or (named and course.sizes[index - 1] == size):
                    yield _Offer(position, _was_refused(wire), course, index, likeness)

    def _by_id(self, wire: "Wire") -> tuple[Course, int, PairedBy] | None:
        named = self._courses.named(wire)
        if named and wire.request and wire.request <= len(named.response_ids):
            return named, wire.request, "record"
        for course in self._courses.possible(wire) if wire.response_id else ():
            if index := course.by_response_id.get(wire.response_id or ""):
                return course, index, "response id"
        return None

    def _worth_trying(self, course: Course, size: int) -> Iterator[int]:
        """The next request in order, the one before it again, then any other of the right size."""
        progress = self._progress[course]
        expected = [progress.latest + 1, progress.latest]
        if progress.latest not in progress.answered:
            expected.reverse()
        yield from (index for index in expected if 1 <= index <= len(course.response_ids))
        others = [index for index, its in enumerate(course.sizes, 1) if its == size and index not in expected]
        yield from sorted(others, key=progress.answered.__contains__)

    def _between_neighbours(self, course: Course, position: int, wire: "Wire", size: int) -> list[int]:
        placed = self._progress[course].placed
        earlier = max((other for other in placed if other < position), default=-1)
        later = min((other for other in placed if other > position), default=-1)
        window = range(placed.get(earlier, 1), placed.get(later, len(course.response_ids)) + 1)
        free = [
            index
            for index in window
            if (_was_refused(wire) or index not in self._progress[course].answered)
            and not (wire.response_id and course.response_ids[index - 1])
            and not (_was_refused(wire) and course.sizes[index - 1] != size)
        ]
        return sorted(free, key=lambda index: abs(course.sizes[index - 1] - size))[:_MAX_CANDIDATES]

    def _place(self, position: int, wire: "Wire", course: Course, paired: Paired) -> Paired:
        progress = self._progress[course]
        progress.placed[position] = progress.latest = paired.index
        if not _was_refused(wire):
            progress.answered.add(paired.index)
        return paired


def _was_refused(wire: "Wire") -> bool:
    """An attempt that got no response leaves its request open for the next one."""
    return wire.response_id is None and (wire.error is not None or (wire.status or 0) >= 400)


def _likeness(first: JsonObject, second: JsonObject) -> float:
    ours, theirs = ([fingerprint(item) for item in items_of(body)] for body in (first, second))
    return SequenceMatcher(None, ours, theirs, autojunk=False).quick_ratio()
