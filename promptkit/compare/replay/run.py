"""Replay: does each recorded request equal its reconstruction from history?"""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit.agents.discovery import Found, accepted_histories, find, histories
from promptkit.agents.registry import agents
from promptkit.capture.reader import read_wires
from promptkit.compare.changes import refusing_deep_nesting
from promptkit.compare.replay.digests import check_digests
from promptkit.compare.replay.pairing import Courses, Paired, Pairing
from promptkit.compare.replay.report import Report, Unjudged, Verdict
from promptkit.files.formats import ACCEPTED_CAPTURES, CAPTURES, Format
from promptkit.reading import History, open_files
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.values import JsonObject, value_hash

if TYPE_CHECKING:
    from promptkit.records.wire import Wire

# When two captures hold one request, a difference in either stands; otherwise the fuller check does.
_WEIGHT = {"unverifiable": 0, "partial": 1, "matched": 2, "differs": 3}


def replay(
    capture: StrPath | History | None = None,
    *,
    history: StrPath | History | None = None,
    sources: Sources | None = None,
) -> Report:
    """Check every request in a capture against its reconstruction.

    History comes from `history`, else from beside the capture in the same folder, else from the
    user's agent homes. A Claude Code transcript alone is checked against the digests it logged.
    With no arguments, the bundled example is replayed; with an opened History, the path it came from.
    """
    if isinstance(capture, History):
        if capture.path is None:
            raise InputError("name the capture to check against the history in your agent homes")
        capture, history = capture.path, history or capture
    problems = history.problems if isinstance(history, History) else Problems()
    return replay_reporting(capture, history, sources or Sources(), problems)


def replay_reporting(
    capture: StrPath | None, history: StrPath | History | None, sources: Sources, problems: Problems
) -> Report:
    """`replay`, with a collector that can show problems as they turn up."""
    if capture is None and isinstance(history, History):
        raise InputError("name the capture to check against this history")
    if capture is None and not isinstance(history, History):
        from promptkit.fixtures import EXAMPLE

        capture, history = history or EXAMPLE, None
    found = find(capture, problems)
    captures = [
        _Capture(format, path, problems)
        for format, paths in found.files.items()
        if format in CAPTURES or format == Format.JOURNAL
        for path in paths
    ]
    if not captures:
        digests = check_digests(open_files(found, frozenset(agents()), sources, problems))
        if not digests:
            raise _no_capture(found)
        return Report(requests=digests, problems=tuple(problems))
    courses = _evidence(found, history, sources, problems)
    with refusing_deep_nesting(capture):
        requests, other = _merged(_in_order(captures, courses))
    if not requests and not other:
        raise InputError(f"no model request in {found.describe()}", capture)
    return Report(
        requests=requests, other=other, uncaptured=_uncaptured(requests, courses), problems=tuple(problems)
    )


def _evidence(
    found: Found, history: StrPath | History | None, sources: Sources, problems: Problems
) -> Courses:
    if isinstance(history, History):
        return Courses(history.threads, search_all=True)
    in_homes = history is None and not histories() & found.files.keys()
    saved = find(history, problems) if history or in_homes else found
    threads: Sequence[Thread] = open_files(saved, histories(), sources, problems)
    if not threads and Format.JOURNAL not in saved.files:
        accepted = accepted_histories()
        if in_homes:
            cause = f"no history beside this capture or in your agent homes; pass --history with {accepted}"
            raise InputError(cause, found.roots[0])
        raise InputError(f"no history here; found {saved.describe()}. Accepted: {accepted}", saved.roots[0])
    return Courses(threads, search_all=not in_homes)


def _no_capture(found: Found) -> InputError:
    hint = ""
    if agents().keys() & found.files.keys():
        hint = " These files log no request digests. To see their requests, use `promptkit render`."
    accepted = f"{ACCEPTED_CAPTURES}, or Claude Code transcripts with request digests"
    return InputError(
        f"no capture here; found {found.describe()}. Accepted: {accepted}.{hint}", found.roots[0]
    )


Keyed = tuple[Hashable, Verdict | Unjudged]
"""A result, with what identifies its request in any capture of the same traffic."""


@dataclass
class _Capture:
    format: str
    path: Path
    problems: Problems
    started: float = math.inf

    def wires(self) -> Iterator["Wire"]:
        return read_wires(self.format, self.path, self.problems)

    def judged(self, courses: Courses) -> list[Keyed]:
        pairing = Pairing(courses)
        results: list[Keyed] = []
        waiting: set[int] = set()
        for position, wire in enumerate(self.wires()):
            self.started = min(self.started, wire.time.timestamp() if wire.time else math.inf)
            if wire.purpose in ("warmup", "side"):
                other = Unjudged(
                    purpose=wire.purpose, thread=wire.thread, response_id=wire.response_id, source=wire.source
                )
                results.append((_identity(wire), other))
            elif paired := pairing.pair(position, wire):
                results.append(self._verdict(position, wire, paired))
            else:
                results.append((_identity(wire), self._unverifiable(position, wire, courses)))
                waiting.add(position)
        for position, wire, paired in pairing.by_order(partial(self._wires_at, waiting)):
            results[position] = self._verdict(position, wire, paired)
        return results

    def _wires_at(self, positions: set[int]) -> Iterator[tuple[int, "Wire"]]:
        """Reading again is the price of holding no bodies, and is paid only if something is unpaired."""
        wires = islice(self.wires(), max(positions) + 1) if positions else ()
        return ((position, wire) for position, wire in enumerate(wires) if position in positions)

    def _body_at(self, position: int) -> JsonObject:
        for _, wire in self._wires_at({position}):
            return wire.body()
        raise InputError("has lost requests since it was replayed", self.path)

    def _verdict(self, position: int, wire: "Wire", paired: Paired) -> Keyed:
        finding, thread = paired.finding, paired.thread
        verdict = Verdict(
            verdict="differs" if finding.changes else "partial" if finding.unknown else "matched",
            thread=thread.info.id,
            index=paired.index,
            response_id=wire.response_id,
            source=wire.source,
            paired_by=paired.by,
            differences=finding.differences(thread),
            unknown=tuple(finding.unknown),
            rules=tuple(sorted(finding.rules)),
            notes=(*finding.notes, *finding.rebuilt.notes),
            _read=partial(self._body_at, position),
        )
        return (thread.info.id, paired.index), verdict

    def _unverifiable(self, position: int, wire: "Wire", courses: Courses) -> Verdict:
        if wire.thread and not courses.named(wire):
            note = f"No history of thread {wire.thread} was found; point --history at the home that saved it."
        elif self.format == Format.JOURNAL and wire.request is None:
            note = "Some requests were sent outside `Recorder.sending`, so nothing says what they should be."
        else:
            note = "History leaves no trace of some requests, such as one that was interrupted or refused."
        return Verdict(
            verdict="unverifiable",
            thread=wire.thread,
            response_id=wire.response_id,
            source=wire.source,
            notes=(note,),
            _read=partial(self._body_at, position),
        )


def _identity(wire: "Wire") -> Hashable:
    return wire.thread, wire.purpose, value_hash(wire.body() | {"client_metadata": None})


def _in_order(captures: list[_Capture], courses: Courses) -> list[list[Keyed]]:
    """Each format's files by their first request, since trace folders have random names."""
    judged = [(capture, capture.judged(courses)) for capture in captures]
    judged.sort(key=lambda pair: (list(Format).index(Format(pair[0].format)), pair[0].started))
    return [results for _, results in judged]


def _merged(captures: list[list[Keyed]]) -> tuple[tuple[Verdict, ...], tuple[Unjudged, ...]]:
    """Each request once. Within a capture a repeat is a retry; across captures it is the same traffic."""
    merged: dict[Hashable, Verdict | Unjudged] = {}
    by_response_id: dict[Hashable, Hashable] = {}
    for results in captures:
        attempts: Counter[Hashable] = Counter()
        earlier = dict(by_response_id)
        for identity, result in results:
            attempts[identity] += 1
            key = earlier.get((result.thread, result.response_id), (identity, attempts[identity]))
            if result.response_id:
                by_response_id[result.thread, result.response_id] = key
            kept = merged.setdefault(key, result)
            if _weight(result) > _weight(kept):
                merged[key] = result
    requests = tuple(result for result in merged.values() if isinstance(result, Verdict))
    return requests, tuple(result for result in merged.values() if isinstance(result, Unjudged))


def _weight(result: Verdict | Unjudged) -> int:
    return _WEIGHT[result.verdict] if isinstance(result, Verdict) else -1


def _uncaptured(requests: Sequence[Verdict], courses: Courses) -> tuple[tuple[str, int], ...]:
    """Only threads that the capture touches count, since a home holds many others."""
    paired = {(request.thread, request.index) for request in requests}
    touched = dict.fromkeys(request.thread for request in requests if request.thread and request.index)
    return tuple(
        (thread, index)
        for thread in touched
        for index in range(1, len(courses.by_id[thread].response_ids) + 1)
        if (thread, index) not in paired
    )
