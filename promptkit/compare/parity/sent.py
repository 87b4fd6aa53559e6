"""Read a run as it was sent: from its captured bytes where it has any, and else from its record."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from promptkit.agents.agent import Sender
from promptkit.agents.discovery import Found, histories
from promptkit.capture.threads import threads_of
from promptkit.compare.changes import Comparison
from promptkit.compare.diff.selectors import LazyRequest, Opened, open_rebuilt, rebuilt_requests
from promptkit.compare.origins import Origins, ThreadOrigins
from promptkit.compare.replay.captures import Judged, captures_in, judge_captures
from promptkit.compare.replay.pairing import SavedThreads, has_failed
from promptkit.compare.replay.report import Unjudged, Verdict
from promptkit.compare.sides import Side
from promptkit.reading import History, open_files
from promptkit.records.errors import InputError, Problems
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.wire import Wire
from promptkit.wording.phrases import counted


@dataclass(frozen=True, slots=True)
class Attempt:
    """A captured request in its thread."""

    wire: Wire
    verdict: Verdict
    thread: Thread
    number: int | None
    origins: Origins | None
    position: int

    def side(self) -> Side:
        return replace(Side.of_wire(self.wire), origins=self.origins)


class SentRuns:
    """Opens the sides of a parity check, and keeps what it learns of the requests that get compared."""

    def __init__(self) -> None:
        self.departures: dict[str, Verdict] = {}
        """By source, the requests that are not what their record says."""
        self.notes: list[str] = []

    def open(self, found: Found, sources: Sources, problems: Problems) -> Opened:
        saved = open_files(found, histories(), sources, problems)
        judged = judge_captures(captures_in(found), SavedThreads(saved, search_all=True), problems)
        if not judged:
            return open_rebuilt(found, sources, problems)
        sides = [
            each for each in judged if isinstance(each.result, Unjudged) and each.result.purpose == "side"
        ]
        if sides:
            self.notes.append(f"Not compared: {counted(len(sides), 'side request')} in {found.roots[0]}.")
        by_thread: dict[Thread, list[Attempt]] = {thread: [] for thread in saved}
        for attempt in attempts_of(judged, saved, problems):
            by_thread.setdefault(attempt.thread, []).append(attempt)
        if not by_thread:
            raise InputError("holds no model request that can be read", found.roots[0])
        threads = sorted(
            by_thread, key=lambda each: each.info.started.timestamp() if each.info.started else 0
        )
        return Opened(
            History(tuple(threads), problems), lambda thread: self._requests(thread, by_thread[thread])
        )

    def _requests(self, thread: Thread, attempts: list[Attempt]) -> list[LazyRequest]:
        """What was captured, in order, with the thread's other requests from its record in their places."""
        recorded = rebuilt_requests(thread) if thread.basis == "history" else []
        captured = {attempt.number for attempt in attempts if attempt.verdict.verdict != "unverifiable"}
        waiting = [request for request in reversed(recorded) if request.number not in captured]
        requests = []
        for attempt in _without_retried(attempts):
            while waiting and attempt.number and (waiting[-1].number or 0) <= attempt.number:
                requests.append(_unconfirmed(waiting.pop()))
            if not recorded or attempt.number is None or attempt.number in captured:
                name = "" if attempt.number else attempt.verdict.source
                position = None if attempt.verdict.thread else attempt.position
                requests.append(LazyRequest(partial(self._side, attempt), attempt.number, name, position))
        return requests + list(map(_unconfirmed, reversed(waiting)))

    def _side(self, attempt: Attempt) -> Side:
        if attempt.verdict.verdict == "differs":
            self.departures[attempt.verdict.source] = attempt.verdict
        return attempt.side()


def attempts_of(judged: Sequence[Judged], saved: Sequence[Thread], problems: Problems) -> Iterator[Attempt]:
    """Each request in the thread of history that accounts for it, or else in its capture's own."""
    verdicts = [(each, each.result) for each in judged if isinstance(each.result, Verdict)]
    by_id = {thread.info.id: thread for thread in saved}
    unsaved = {each.capture for each, verdict in verdicts if verdict.thread not in by_id}
    captured = dict(_captured_places([each for each in judged if each.capture in unsaved], problems))
    origins: dict[Thread, ThreadOrigins] = {}
    thread = next(iter([*saved, *(thread for thread, _ in captured.values())]), None)
    for position, (each, verdict) in enumerate(verdicts):
        if verdict.thread in by_id:
            thread, number = by_id[verdict.thread], verdict.index
        else:  # one that cannot be read may name no thread, and then stays with the request before it
            thread, number = captured.get(verdict.source, (thread, None))
        if thread:
            known = origins.setdefault(thread, ThreadOrigins(thread))
            yield Attempt(
                each.wire, verdict, thread, number, known.of_request(number) if number else None, position
            )


def _captured_places(judged: list[Judged], problems: Problems) -> Iterator[tuple[str, tuple[Thread, int]]]:
    """Each request's source, with its thread and number as its capture alone tells them."""
    files: dict[str, dict[Path, list[tuple[Sender, Wire]]]] = defaultdict(lambda: defaultdict(list))
    for each in judged:
        files[each.capture.format][each.capture.path].append((each.sender, each.wire))
    threads: dict[str, Thread] = {}
    for format, requests in files.items():
        for thread in threads_of(format, requests, problems):
            if threads.setdefault(thread.info.id, thread) is thread:
                yield from ((wire.source, (thread, index)) for index, wire in enumerate(thread.wires, 1))


def _without_retried(attempts: list[Attempt]) -> Iterator[Attempt]:
    """A failed attempt that was sent again unchanged is the same request, and the server's doing."""
    for attempt, following in zip(attempts, [*attempts[1:], None], strict=False):
        if not (following and has_failed(attempt.wire) and _is_repeat(attempt.side(), following.side())):
            yield attempt


def _is_repeat(failed: Side, again: Side) -> bool:
    comparison = Comparison(failed.body, again.body, api=failed.api, held=(failed.held, again.held))
    return bool(failed.body) and not any(comparison.changes())


def _unconfirmed(request: LazyRequest) -> LazyRequest:
    return replace(request, build=lambda: replace(request.build(), is_confirmed=False))
