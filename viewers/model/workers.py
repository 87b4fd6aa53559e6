"""Run slow library calls off the interface's thread.

A `Thread` may not be used from two threads at once, so each has a lane that runs one step at a
time. Jobs in a lane take turns step by step, so a long one never holds up a short one. Results
wait in an inbox, and change the model only on the thread that calls `deliver`.
"""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

Result = TypeVar("Result")
Failed = Callable[[Exception], None]


@dataclass
class _Job:
    slot: Hashable
    steps: Iterator[Any]
    each: Callable[[Any], None]
    failed: Failed


class Workers:
    def __init__(self) -> None:
        self.wake: Callable[[], object] = lambda: None
        """Called from any thread when there is something to deliver."""
        self._changed = threading.Condition()
        self._lanes: dict[Hashable, deque[_Job]] = {}
        self._current: dict[Hashable, _Job] = {}
        self._inbox: deque[tuple[_Job, Callable[[], None]]] = deque()

    @property
    def busy(self) -> bool:
        return bool(self._current)

    def running(self, slot: Hashable) -> bool:
        return slot in self._current

    def run(
        self,
        lane: Hashable,
        slot: Hashable,
        work: Callable[[], Result],
        then: Callable[[Result], None],
        failed: Failed,
    ) -> None:
        """Start a job of one step. It cancels the earlier job of the same slot."""
        self.stream(lane, slot, (step() for step in [work]), then, failed)

    def stream(
        self,
        lane: Hashable,
        slot: Hashable,
        steps: Iterable[Result],
        each: Callable[[Result], None],
        failed: Failed,
    ) -> None:
        job = _Job(slot, iter(steps), each, failed)
        with self._changed:
            self._current[slot] = job
            if lane in self._lanes:
                self._lanes[lane].appendleft(job)
            else:
                self._lanes[lane] = deque([job])
                # A daemon, so that quitting never waits for a scan.
                threading.Thread(target=self._serve, args=[lane], daemon=True).start()

    def tell(self, slot: Hashable, apply: Callable[[], None]) -> None:
        """From within a step: deliver news of it, such as its progress."""
        if job := self._current.get(slot):
            self._post(job, apply)

    def cancel(self, unwanted: Callable[[Hashable], bool]) -> None:
        for slot in list(filter(unwanted, self._current)):
            del self._current[slot]

    def deliver(self) -> None:
        for _ in range(len(self._inbox)):
            job, apply = self._inbox.popleft()
            if self._current.get(job.slot) is job:
                apply()

    def wait(self) -> None:
        """Block until there is something to deliver, or nothing left to do."""
        with self._changed:
            self._changed.wait_for(lambda: self._inbox or not self._lanes)

    def _serve(self, lane: Hashable) -> None:
        jobs = self._lanes[lane]
        while True:
            with self._changed:
                if not jobs:
                    del self._lanes[lane]
                    self._changed.notify_all()
                    return
                job = jobs.popleft()
            if self._current.get(job.slot) is job and self._step(job):
                jobs.append(job)

    def _step(self, job: _Job) -> bool:
        """Whether the job has more to do."""
        try:
            self._post(job, partial(job.each, next(job.steps)))
        except StopIteration:
            self._post(job, partial(self._end, job, None))
        except Exception as error:
            self._post(job, partial(self._end, job, error))
        else:
            return True
        return False

    def _end(self, job: _Job, error: Exception | None) -> None:
        del self._current[job.slot]
        if error:
            job.failed(error)

    def _post(self, job: _Job, apply: Callable[[], None]) -> None:
        with self._changed:
            self._inbox.append((job, apply))
            self._changed.notify_all()
        self.wake()
