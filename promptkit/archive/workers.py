"""Spread a long job over the machine's cores, where starting processes is safe and worth it."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

Progress = Callable[[str, int, int], None]
"""Called with what is being done, and the bytes done and in all."""

_WORTH_PROCESSES = 24 << 20
_BATCH_BYTES = 8 << 20
_BYTES_PER_TASK = 50 << 10
"""Opening a file costs about as much as reading this many bytes."""
_MAX_PROCESSES = 8
_BATCHES_AHEAD = 32
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def run_all(
    work: Callable[[Task], Result], tasks: Sequence[tuple[int, Task]], label: str, progress: Progress | None
) -> Iterator[Result]:
    """The result of each task, in no set order. Each task comes with the bytes that it reads."""
    total, done = sum(size for size, _ in tasks), 0
    start_method = _start_method() if total + len(tasks) * _BYTES_PER_TASK >= _WORTH_PROCESSES else None
    if start_method and len(tasks) > 1:
        batches = _in_processes(work, _batches(tasks), start_method)
    else:
        batches = ((size, [work(task)]) for size, task in tasks)
    if progress and tasks:
        progress(label, 0, total)
    for size, results in batches:
        yield from results
        done += size
        if progress:
            progress(label, done, total)


def _cores() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(available or 1, _MAX_PROCESSES)


def _start_method() -> str | None:
    """Forking is safe on Linux without threads; spawning runs a caller's script again, so only ours."""
    if _cores() == 1 or threading.current_thread() is not threading.main_thread():
        return None
    if sys.platform == "linux" and threading.active_count() == 1:
        return "fork"
    return "spawn" if sys.argv and Path(sys.argv[0]).stem == "promptkit" else None


def _batches(tasks: Sequence[tuple[int, Task]]) -> Iterator[tuple[int, list[Task]]]:
    """The largest tasks go first, so that the processes finish together."""
    batch: list[Task] = []
    batch_size = 0
    for size, task in sorted(tasks, key=lambda sized: -sized[0]):
        batch.append(task)
        batch_size += size
        if batch_size + len(batch) * _BYTES_PER_TASK >= _BATCH_BYTES:
            yield batch_size, batch
            batch, batch_size = [], 0
    if batch:
        yield batch_size, batch


def _in_processes(
    work: Callable[[Task], Result], batches: Iterator[tuple[int, list[Task]]], start_method: str
) -> Iterator[tuple[int, list[Result]]]:
    from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
    from multiprocessing import get_context

    try:
        pool = ProcessPoolExecutor(_cores(), get_context(start_method), _start_worker)
    except (OSError, NotImplementedError):  # some sandboxes have no semaphores
        yield from ((size, _run(work, batch)) for size, batch in batches)
        return
    try:
        # Enough to keep workers busy while the caller is, and too few for results to pile up in memory.
        running = {pool.submit(_run, work, batch): size for size, batch in islice(batches, _BATCHES_AHEAD)}
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                running.update({pool.submit(_run, work, batch): size for size, batch in islice(batches, 1)})
                yield running.pop(future), future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # end at once on Ctrl-C, without a traceback
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def _run(work: Callable[[Task], Result], batch: list[Task]) -> list[Result]:
    return [work(task) for task in batch]
