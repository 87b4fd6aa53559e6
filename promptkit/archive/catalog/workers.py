"""Spread a long job over the machine's cores, where starting processes is safe and worth it."""

import gc
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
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
    work: Callable[[Task], Result],
    tasks: Sequence[tuple[int, Task]],
    label: str,
    progress: Progress | None,
    *,
    effort: int = 1,
) -> Iterator[Result]:
    """The result of each task, in no set order. Each task comes with the bytes that it reads.

    `effort` is how many times longer the work takes for a byte than a survey does.
    """
    total, done = sum(size for size, _ in tasks), 0
    is_long = effort * (total + len(tasks) * _BYTES_PER_TASK) >= _WORTH_PROCESSES
    start_method = _start_method() if is_long else None
    if start_method and len(tasks) > 1:
        batches = _in_processes(work, _batches(tasks, _BATCH_BYTES // effort), start_method)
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


def _batches(tasks: Sequence[tuple[int, Task]], most: int) -> Iterator[tuple[int, list[Task]]]:
    """The largest tasks go first, so that the processes finish together."""
    batch: list[Task] = []
    batch_size = 0
    for size, task in sorted(tasks, key=lambda sized: -sized[0]):
        batch.append(task)
        batch_size += size
        if batch_size + len(batch) * _BYTES_PER_TASK >= most:
            yield batch_size, batch
            batch, batch_size = [], 0
    if batch:
        yield batch_size, batch


def _in_processes(
    work: Callable[[Task], Result], batches: Iterator[tuple[int, list[Task]]], start_method: str
) -> Iterator[tuple[int, list[Result]]]:
    """What the processes cannot do is done here: some sandboxes have no semaphores, or kill a worker."""
    from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
    from multiprocessing import get_context

    waiting, pool = deque(batches), None
    running: dict[Future[list[Result]], tuple[int, list[Task]]] = {}
    with suppress(OSError, NotImplementedError):
        pool = ProcessPoolExecutor(_cores(), get_context(start_method), _start_worker)
    try:
        while pool and (waiting or running):
            # Enough to keep workers busy while the caller is, and too few for results to pile up in memory.
            while waiting and len(running) < _BATCHES_AHEAD:
                future = pool.submit(_run, work, waiting[0][1])
                running[future] = waiting.popleft()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                results = future.result()
                yield running.pop(future)[0], results
    except BrokenExecutor:
        waiting += running.values()
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
    yield from ((size, _run(work, batch)) for size, batch in waiting)


def _start_worker() -> None:
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # end at once on Ctrl-C, without a traceback
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A worker whose command was killed would wait for work for ever, and hold the command's pipes open."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _run(work: Callable[[Task], Result], batch: list[Task]) -> list[Result]:
    return [work(task) for task in batch]
