"""A thread that is being looked at: read in the background, and read on whenever its files grow."""

import gc
import os
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from promptkit.records.errors import Problem, Problems
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.thread import Thread
from promptkit.viewers.model.steps import StepCost
from promptkit.viewers.model.transcript import StoredStep, TranscriptDocument
from promptkit.viewers.model.workers import Failed, Workers
from promptkit.wording.figures import dollars
from promptkit.wording.printable import one_line

if TYPE_CHECKING:
    from promptkit.archive.listing import ListedThread
    from promptkit.compare.replay.report import Verdict
    from promptkit.spending.bill import Bill
    from promptkit.viewers.model.costs import Costs

Result = TypeVar("Result")
Opened = tuple[Thread, Problems]
Counted = tuple["Costs", TranscriptDocument, dict[int, StepCost]]

_OPENING_ENTRIES = 60
_LARGE_BYTES = 64 << 20
"""Past this size, tokens are counted only when a page asks for them."""
_REST_PER_SECOND_READ = 2
"""A large file that never stops growing may take at most a third of the time."""


class OpenThread:
    def __init__(
        self, opened: Opened, reopen: Callable[[], Opened], workers: Workers, listed: "ListedThread | None"
    ) -> None:
        self._thread, self._problems = opened
        self._has_read_on = False
        self.info = self._thread.info
        self.transcript = TranscriptDocument()
        self.requests: Sequence[RequestInfo] | None = None
        """None until they are known; a new sequence each time the thread is read again."""
        self.verdicts: dict[int, list[Verdict]] | str | None = None
        """Each request's verdicts, the worst first, or why there are none; None until it is replayed."""
        self.costs: Costs | None = None
        """None until they are counted. They may lag behind a thread that grows."""
        self.failure: Exception | None = None
        self.costs_failure: Exception | None = None
        self._counted: tuple[Bill, Costs] | None = None
        """Belongs to the lane, where it is dropped as the thread grows."""
        self._costed: Sequence[RequestInfo] | None = None
        self._count_not_before = 0.0
        self.following = True
        self.grown = False
        self._title = listed.title if listed else ""
        self._is_listed_as_short = bool(listed and not listed.complete)
        self._reopen, self._workers = reopen, workers
        self._stamp = self._file_stamp()
        self._started = self._not_before = 0.0
        self._read_opening()

    @property
    def title(self) -> str:
        """The listing's title or, as there, the first own prompt that is not a tagged command."""
        if not self._title:
            prompts = (self.transcript.entries(index)[0] for index in self.transcript.prompts[:50])
            own = (entry.text for entry in prompts if not (entry.inherited or entry.text.startswith("<")))
            self._title = one_line(next(own, ""), 80)
        return self._title or self.info.id

    @property
    def is_large(self) -> bool:
        return sum(size for size, _ in self._stamp) > _LARGE_BYTES

    @property
    def loading(self) -> bool:
        return not self.transcript.complete and not self.failure

    def problems(self) -> list[Problem]:
        """A line that was still being written when the thread was opened is no damage once that goes on."""
        settled = ("skipped an unfinished last line", self.info.paths[-1]) if self._has_read_on else None
        return [problem for problem in self._problems if (problem.cause, problem.path) != settled]

    def cost(self, costs: "Costs") -> str:
        """With a plus sign if it may be too low, as in the list."""
        is_damaged = any(problem.line and problem.path in self.info.paths for problem in self.problems())
        lags = len(costs.layers) != len(self.requests or ())
        is_short = not costs.is_complete or self._is_listed_as_short or is_damaged or lags
        return dollars(costs.report.cost_usd, complete=not is_short)

    def ask(
        self,
        slot: Hashable,
        question: Callable[[Thread], Result],
        then: Callable[[Result], None],
        failed: Failed,
    ) -> None:
        """Put a question to the thread, in its turn."""
        self._workers.run(self, slot, partial(question, self._thread), then, failed)

    def ask_each(
        self,
        slot: Hashable,
        answers: Callable[[Thread], Iterable[Result]],
        each: Callable[[Result], None],
        failed: Failed,
    ) -> None:
        """As `ask`, for a generator function."""
        self._workers.stream(self, slot, answers(self._thread), each, failed)

    def counted(self, thread: Thread) -> "tuple[Bill, Costs]":
        """From within a question."""
        from promptkit.spending.bill import Bill
        from promptkit.viewers.model.costs import Costs

        if self._counted is None or self._counted[0].ledger.thread is not thread:
            bill = Bill(thread)
            self._counted = bill, Costs(bill)
        return self._counted

    def costs_of(self, thread: Thread) -> "Costs":
        return self.counted(thread)[1]

    def want_costs(self) -> None:
        """Count the tokens once the transcript has been read, and again if there are more requests."""
        is_due = self.requests is not self._costed and time.monotonic() >= self._count_not_before
        is_busy = any(self._workers.running((self, job)) for job in ("read", "costs"))
        if is_due and self.transcript.complete and not is_busy:
            self._costed = self.requests
            count, then = partial(self._count, self.transcript), partial(self._set_costs, time.monotonic())
            self.ask((self, "costs"), count, then, self._costs_failed)

    def keep_up(self) -> None:
        """Read on once the opening has been drawn, and whenever a file has changed."""
        if self._workers.running((self, "read")):
            return
        if not self._started:
            self._read()
        elif self.following and time.monotonic() >= self._not_before and self._file_stamp() != self._stamp:
            self._stamp = self._file_stamp()
            self._workers.run(self, (self, "read"), self._catch_up, self._caught_up, self._failed)
        elif self._counted or not self.is_large:
            self.want_costs()

    def _count(self, transcript: TranscriptDocument, thread: Thread) -> Counted:
        from promptkit.viewers.model.costs import step_costs

        bill, costs = self.counted(thread)
        return costs, transcript, step_costs(bill, transcript.step_of_keys)

    def _catch_up(self) -> list[StoredStep] | Opened:
        """The steps that were added or, where the thread cannot read on, the thread opened anew."""
        self._counted = None
        added = self._thread.read_on() if self.transcript.complete and not self._thread.companions else None
        if added is None:
            return self._reopen()
        return [
            step for batch in self.transcript.batches(added, self.transcript.entry_count) for step in batch
        ]

    def _caught_up(self, news: list[StoredStep] | Opened) -> None:
        self.grown, self.failure, self.verdicts = True, None, None
        if isinstance(news, list):
            self._has_read_on = True
            self.transcript.extend(news)
            self._read_requests()
        else:
            (self._thread, self._problems), self._has_read_on = news, False
            self.info = self._thread.info
            self._read()

    def _read_opening(self) -> None:
        def stored(thread: Thread) -> list[StoredStep]:
            return next(self.transcript.batches(thread.opening(_OPENING_ENTRIES)))

        self.ask((self, "read"), stored, self.transcript.extend, self._failed)

    def _read(self) -> None:
        if self.grown or self.is_large:
            gc.collect()  # readers hold cycles, so earlier readings would pile up
        self._started = time.monotonic()
        fresh = TranscriptDocument()

        def batches(thread: Thread) -> Iterable[list[StoredStep]]:
            yield from fresh.batches(thread.entries())

        self.ask_each((self, "read"), batches, partial(self._extend, fresh), self._failed)
        self._read_requests()

    def _read_requests(self) -> None:
        self.ask((self, "requests"), lambda thread: list(thread.requests()), self._set_requests, self._failed)

    def _set_requests(self, requests: Sequence[RequestInfo]) -> None:
        self.requests = requests

    def _extend(self, fresh: TranscriptDocument, batch: list[StoredStep]) -> None:
        fresh.extend(batch)
        if not batch:
            fresh.complete = True
            self._not_before = _after_a_rest(self._started)
        # What is on screen stays until the new reading has caught up with it.
        if fresh.complete or fresh.entry_count >= self.transcript.entry_count:
            fresh.depth, fresh.verbatim = self.transcript.depth, self.transcript.verbatim
            self.transcript = fresh

    def _set_costs(self, started: float, counted: Counted) -> None:
        self.costs, transcript, steps = counted
        transcript.costs, self.costs_failure, self._count_not_before = steps, None, _after_a_rest(started)

    def _costs_failed(self, error: Exception) -> None:
        self.costs_failure = error

    def _failed(self, error: Exception) -> None:
        self.failure = error

    def _file_stamp(self) -> list[tuple[int, int]]:
        paths = [path for thread in (self._thread, *self._thread.companions) for path in thread.info.paths]
        stamps = []
        for path in (*paths, *(f"{path}-wal" for path in paths)):  # a database grows in its log
            with suppress(OSError):
                status = os.stat(path)
                stamps.append((status.st_size, status.st_mtime_ns))
        return stamps


def _after_a_rest(started: float) -> float:
    now = time.monotonic()
    return now + (now - started) * _REST_PER_SECOND_READ if now - started > 1 else 0
