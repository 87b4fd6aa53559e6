"""Feed a timeline from the right files: a base it refers to, lines it copied, and reverts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Protocol

from promptkit.agents.codex.rollout.files import Rollouts, TimelineLine, TimelinePayload
from promptkit.agents.codex.rollout.header import Base, RolloutHeader, turn_predates
from promptkit.agents.codex.rollout.requests import TURN_STARTS
from promptkit.agents.codex.rollout.timeline import Cursor, Timeline
from promptkit.files.places import Place
from promptkit.records.values import value_hash

_IsOwn = Callable[[Place, TimelineLine, TimelinePayload], bool]


class Relatives(Protocol):
    def rollout(self, id: str, near: Path) -> RolloutHeader | None:
        """The file that other files call by this id."""

    def older_siblings(self, file: RolloutHeader) -> list[RolloutHeader]:
        """The earlier copies of the thread that this file copied."""


def read_timeline(
    files: list[RolloutHeader], relatives: Relatives, rollouts: Rollouts, *, line_limit: int | None = None
) -> Timeline:
    """The timeline of the thread that wrote these files; with `line_limit`, only of each file's start."""
    feeder = _Feeder(files, relatives, rollouts, line_limit)
    for number, file in enumerate(files):
        feeder.go_to_start(file, is_revert=number > 0)
        feeder.feed(file, end=None, is_own=feeder.own_part(file))
        if line_limit is None:
            rollouts.problems.count_unknown(file.path, feeder.timeline.unknown_types)
        feeder.timeline.unknown_types.clear()
    feeder.timeline.mark_end()
    rollouts.release()
    return feeder.timeline


class _Feeder:
    def __init__(
        self, files: list[RolloutHeader], relatives: Relatives, rollouts: Rollouts, limit: int | None
    ) -> None:
        self.timeline = Timeline(rollouts)
        self._relatives, self._rollouts, self._limit = relatives, rollouts, limit
        self._revert_targets = {file.base for file in files[1:] if file.base}
        self._marks: dict[Base, tuple[Cursor, int]] = {}

    def go_to_start(self, file: RolloutHeader, *, is_revert: bool) -> None:
        if file.base in self._marks:
            self.timeline.revert(*self._marks[file.base])
            return
        if is_revert:
            self.timeline.revert(Cursor(), 0)
        bases: list[tuple[RolloutHeader, int]] = []
        while file.base:
            base = self._relatives.rollout(file.base.rollout, file.path)
            if base is None or any(base == earlier for earlier, _ in bases):
                cause = (
                    f"continues rollout {file.base.rollout}, which is missing; what it inherits is unknown"
                )
                self._rollouts.problems.add(cause, file.path, 1)
                self.timeline.lose_base(Place(file.path, 1, 0, 0))
                break
            bases.append((base, file.base.end_ordinal))
            file = base
        for base, end in reversed(bases):
            self.feed(base, end, is_own=lambda *_: False)

    def feed(self, file: RolloutHeader, end: int | None, is_own: _IsOwn | None) -> None:
        """Feed a file up to ordinal `end`. Its lines are inherited until `is_own` first accepts one."""
        timeline = self.timeline
        timeline.start_file(file.version)
        timeline.cursor.inherited, timeline.cursor.opening = is_own is not None, None
        targets = sorted(base.end_ordinal for base in self._revert_targets if base.rollout == file.rollout)
        for place, line, payload in islice(self._rollouts.lines(file.path), self._limit):
            ordinal = line.ordinal or 0
            while targets and ordinal >= targets[0]:
                self._mark(file, targets.pop(0))
            if end is not None and ordinal >= end:
                return
            if is_own and is_own(place, line, payload):
                timeline.cursor.inherited, timeline.cursor.opening, is_own = False, None, None
            timeline.feed(place, line, payload)
        for target in targets:
            self._mark(file, target)

    def own_part(self, file: RolloutHeader) -> _IsOwn | None:
        """A test for the first line that a file did not copy, or None if it copied none."""
        start = file.own_from_ordinal
        if start is not None and any(line.ordinal for _, line, _ in self._rollouts.lines(file.path)):
            return lambda _, line, __: (line.ordinal or 0) >= start
        if not file.copied_from:
            return None
        turns = _turn_ids(self._rollouts.lines(file.path))
        if any(turn_predates(turn, file.id) is not None for turn in turns):
            return lambda _, __, payload: (
                payload.type in TURN_STARTS and turn_predates(payload.turn_id or "", file.id) is False
            )
        parent = self._relatives.rollout(file.copied_from, file.path)
        if parent:
            return self._beyond_copy_of([parent])
        cause = f"copies thread {file.copied_from}, which is missing; what it copied may count as its own"
        self._rollouts.problems.add(cause, file.path, 1)
        siblings = self._relatives.older_siblings(file)
        return self._beyond_copy_of(siblings) if siblings else None

    def _beyond_copy_of(self, elders: list[RolloutHeader]) -> _IsOwn:
        """Without ordered ids, the first turn, item or total that its elders lack is a file's own."""
        turns, contents = set[str](), set[object]([None])
        for place, line, payload in chain.from_iterable(self._rollouts.lines(one.path) for one in elders):
            if payload.type in TURN_STARTS and payload.turn_id:
                turns.add(payload.turn_id)
            elif not turns:
                contents.add(self._content(place, line, payload))

        def is_own(place: Place, line: TimelineLine, payload: TimelinePayload) -> bool:
            if turns:
                return payload.type in TURN_STARTS and payload.turn_id not in turns
            return self._content(place, line, payload) not in contents

        return is_own

    def _content(self, place: Place, line: TimelineLine, payload: TimelinePayload) -> object:
        """What is equal in an item or a token count and its copy. None for any other line."""
        if line.type == "response_item":
            return value_hash(self._rollouts.payload(place))
        total = payload.info and payload.info.total_token_usage
        return total.tokens() if total else None

    def _mark(self, file: RolloutHeader, ordinal: int) -> None:
        self._marks[Base(file.rollout, ordinal)] = (replace(self.timeline.cursor), len(self.timeline.steps))


def _turn_ids(lines: Iterator[tuple[Place, TimelineLine, TimelinePayload]]) -> Iterator[str]:
    return (payload.turn_id for _, _, payload in lines if payload.type in TURN_STARTS and payload.turn_id)
