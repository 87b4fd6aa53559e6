"""Account for every model request in some captures, each once, however many files hold it."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit.agents.discovery import Found
from promptkit.capture.reader import read_wires
from promptkit.compare.changes import TOO_DEEP
from promptkit.compare.replay.pairing import UNJUDGED, Courses, Paired, Pairing, has_failed
from promptkit.compare.replay.report import Unjudged, Verdict
from promptkit.files.formats import CAPTURES, Format
from promptkit.records.errors import InputError, Problems
from promptkit.records.values import JsonObject, as_objects, value_hash

if TYPE_CHECKING:
    from promptkit.records.wire import Wire

# When two captures hold one request, a difference in either stands; otherwise the fuller check does.
_WEIGHT = {"unverifiable": 0, "partial": 1, "matched": 2, "differs": 3}
_UNRECORDED_NOTE = "Some requests were sent outside `Recorder.sending`, so nothing says what they should be."
_UNSAVED_NOTE = (
    "History leaves no trace of some requests, such as one that was interrupted or refused, "
    "or sent again after its answer."
)


@dataclass
class Capture:
    """One file of captured traffic. Its wires are read again when needed, since all may not fit in memory."""

    format: str
    path: Path
    problems: Problems
    started: float = math.inf
    _cursor: tuple[int, Iterator["Wire"]] | None = field(default=None, repr=False)

    def wires(self) -> Iterator["Wire"]:
        return read_wires(self.format, self.path, self.problems)

    def wires_at(self, positions: set[int]) -> Iterator[tuple[int, "Wire"]]:
        wires = islice(self.wires(), max(positions) + 1) if positions else ()
        return ((position, wire) for position, wire in enumerate(wires) if position in positions)

    def wire_at(self, position: int) -> "Wire":
        """Reads on from the wire that was last asked for, so asking in order reads the file once."""
        start, wires = self._cursor if self._cursor and self._cursor[0] <= position else (0, self.wires())
        self._cursor = position + 1, wires
        for wire in islice(wires, position - start, None):
            return wire
        raise InputError("has lost requests since it was first read", self.path)

    def body_at(self, position: int) -> JsonObject:
        return replace(self, _cursor=None).wire_at(position).body()


@dataclass(frozen=True, slots=True)
class Judged:
    """What became of the wire at one position of a capture."""

    capture: Capture
    position: int
    result: Verdict | Unjudged
    identity: Hashable
    """The same for its request in any capture of the same traffic."""
    has_failed: bool
    sealed: str = ""
    """The encrypted result of a compaction, which tells it where Codex's trace has no response id."""


def captures_in(found: Found, problems: Problems) -> list[Capture]:
    return [
        Capture(format, path, problems)
        for format, paths in found.files.items()
        if format in CAPTURES or format == Format.JOURNAL
        for path in paths
    ]


def judge_captures(captures: Sequence[Capture], courses: Courses) -> list[Judged]:
    """In capture order, with each format's files by their first request: trace folders have random names."""
    judged = [(capture, _judge(capture, courses)) for capture in captures]
    judged.sort(key=lambda pair: (list(Format).index(Format(pair[0].format)), pair[0].started))
    return _merged([results for _, results in judged])


def _judge(capture: Capture, courses: Courses) -> list[Judged]:
    pairing = Pairing(courses)
    results: list[Judged] = []
    waiting: set[int] = set()
    for position, wire in enumerate(capture.wires()):
        capture.started = min(capture.started, wire.time.timestamp() if wire.time else math.inf)
        try:
            paired = pairing.pair(position, wire)
            results.append(_judged(capture, position, wire, paired, courses))
        except RecursionError:
            unreadable = wire.model_copy(update={"unreadable": TOO_DEEP, "purpose": "turn"})
            results.append(_judged(capture, position, unreadable, None, courses))
            continue
        # What got no output cannot be a turn in disguise.
        if not paired and (wire.purpose not in UNJUDGED or wire.output):
            waiting.add(position)
    for position, wire, paired in pairing.by_order(partial(capture.wires_at, waiting)):
        results[position] = _judged(capture, position, wire, paired, courses)
    return results


def _judged(capture: Capture, position: int, wire: "Wire", paired: Paired | None, courses: Courses) -> Judged:
    if not paired and wire.purpose in UNJUDGED:
        other = Unjudged(
            purpose=wire.purpose, thread=wire.thread, response_id=wire.response_id, source=wire.source
        )
        return Judged(capture, position, other, _identity(wire), has_failed(wire))
    verdict = Verdict(
        verdict="unverifiable",
        thread=wire.thread,
        response_id=wire.response_id,
        source=wire.source,
        _read=partial(capture.body_at, position),
    )
    if paired:
        verdict = replace(
            verdict, thread=paired.course.thread.info.id, index=paired.index, paired_by=paired.by
        )
    if paired and (finding := paired.finding):
        verdict = replace(
            verdict,
            verdict="differs" if finding.changes else "partial" if finding.unknown else "matched",
            differences=finding.differences(paired.course.origins.of_request(paired.index)),
            unknown=tuple(finding.unknown),
            rules=tuple(sorted(finding.rules)),
            notes=(*finding.notes, *finding.rebuilt.notes),
        )
    else:
        verdict = replace(verdict, notes=(_why_unverifiable(capture, wire, courses),))
    identity = (verdict.thread, verdict.index) if paired else _identity(wire)
    results = (
        item
        for item in as_objects(list(wire.output))
        if item.get("type") in ("compaction", "compaction_summary")
    )
    sealed = "".join(str(item.get("encrypted_content")) for item in results)
    return Judged(capture, position, verdict, identity, has_failed(wire), sealed)


def _why_unverifiable(capture: Capture, wire: "Wire", courses: Courses) -> str:
    if wire.unreadable:
        return f"The request at {wire.source} cannot be read: {wire.unreadable}."
    if wire.thread and not courses.named(wire):
        return f"No history of thread {wire.thread} was found; point --history at the home that saved it."
    return _UNRECORDED_NOTE if capture.format == Format.JOURNAL and wire.request is None else _UNSAVED_NOTE


def _identity(wire: "Wire") -> Hashable:
    if wire.unreadable:
        return wire.source
    return wire.thread, wire.purpose, value_hash(wire.body() | {"client_metadata": None})


def _merged(captures: list[list[Judged]]) -> list[Judged]:
    """Each request once. Within a capture a repeat is a retry; across captures it is the same traffic."""
    merged: dict[Hashable, Judged] = {}
    by_response_id: dict[Hashable, Hashable] = {}
    for results in captures:
        attempts: Counter[Hashable] = Counter()
        earlier = dict(by_response_id)
        for judged in results:
            response = judged.result.thread, judged.sealed or judged.result.response_id
            attempts[judged.identity] += 1
            key = earlier.pop(response, (judged.identity, attempts[judged.identity]))
            if judged.result.response_id:
                by_response_id.setdefault(response, key)
            if _weight(judged) > _weight(merged.setdefault(key, judged)):
                merged[key] = judged
    return list(merged.values())


def _weight(judged: Judged) -> int:
    return _WEIGHT[judged.result.verdict] if isinstance(judged.result, Verdict) else -1
