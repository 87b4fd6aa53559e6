"""Diff two requests, two runs or two pinned versions."""

from collections.abc import Callable
from dataclasses import replace

from promptkit.compare.changes import refusing_deep_nesting
from promptkit.compare.diff.result import Diff, RequestDiff
from promptkit.compare.diff.selectors import Run, Selection, open_run, side_of_request
from promptkit.compare.diff.series import Series
from promptkit.compare.diff.threads import paired_threads
from promptkit.compare.diff.versions import diff_versions, version_of
from promptkit.compare.origins import ThreadOrigins
from promptkit.compare.sides import Side
from promptkit.records.errors import InputError, Problems
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread


def diff(first: Selection, second: Selection, *, sources: Sources | None = None) -> Diff:
    """How the second differs from the first.

    Each is a Request, a body, or a name as `promptkit diff` takes it: `run`, `run@4`,
    `run@THREAD:4`, `body.json`, `0.169.0@gpt-6-luna` and so on.
    """
    return diff_reporting(first, second, sources or Sources(), Problems())


def diff_reporting(first: Selection, second: Selection, sources: Sources, problems: Problems) -> Diff:
    """`diff`, with a collector that can show problems as they turn up."""
    old, new = version_of(first), version_of(second)
    if old and new:
        return diff_versions(old, new, sources)
    if version := old or new:
        raise InputError(f"{version.name} is a Codex version, which can be compared only with another")
    runs = open_run(first, "first", sources, problems), open_run(second, "second", sources, problems)
    found = diff_runs(*runs, lambda: Series().compare)
    return replace(found, problems=tuple(problems))


def diff_requests(thread_a: Thread, index_a: int, thread_b: Thread, index_b: int) -> RequestDiff:
    first = side_of_request(thread_a, index_a, ThreadOrigins(thread_a))
    return Series().compare(first, side_of_request(thread_b, index_b, ThreadOrigins(thread_b)))


@refusing_deep_nesting()
def diff_runs(
    first: Run, second: Run, start_thread: Callable[[], Callable[[Side, Side], RequestDiff]]
) -> Diff:
    """Compare request by request. Against a single request, a run stands for its last."""
    is_single = first.is_single or second.is_single
    threads = [([first.last()], [second.last()])] if is_single else paired_threads(first, second)
    requests: list[RequestDiff] = []
    only_first: list[str] = []
    only_second: list[str] = []
    for olds, news in threads:
        compare = start_thread()
        requests += [compare(old.side(), new.side()) for old, new in zip(olds, news, strict=False)]
        only_first += [old.name for old in olds[len(news) :]]
        only_second += [new.name for new in news[len(olds) :]]
    return Diff(requests=tuple(requests), only_first=tuple(only_first), only_second=tuple(only_second))
