"""Diff two requests, two runs or two pinned versions."""

from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest

from promptkit.compare.changes import refusing_deep_nesting
from promptkit.compare.diff.result import Diff, RequestDiff, diff_sides
from promptkit.compare.diff.selectors import Operand, Pending, Run, open_run, side_of_request
from promptkit.compare.diff.versions import diff_versions, version_of
from promptkit.compare.sides import Side
from promptkit.records.errors import InputError, Problems
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread


def diff(first: Operand, second: Operand, *, sources: Sources | None = None) -> Diff:
    """How the second differs from the first.

    Each is a Request, a body, or a name as `promptkit diff` takes it: `run`, `run@4`,
    `run@THREAD:4`, `body.json`, `0.169.0@gpt-6-luna` and so on.
    """
    return diff_reporting(first, second, sources or Sources(), Problems())


def diff_reporting(first: Operand, second: Operand, sources: Sources, problems: Problems) -> Diff:
    """`diff`, with a collector that can show problems as they turn up."""
    old, new = version_of(first), version_of(second)
    if old and new:
        return diff_versions(old, new, sources)
    if version := old or new:
        raise InputError(f"{version.name} is a Codex version, which can be compared only with another")
    runs = open_run(first, "first", sources, problems), open_run(second, "second", sources, problems)
    found = diff_runs(*runs, diff_sides)
    return replace(found, problems=tuple(problems))


def diff_requests(thread_a: Thread, index_a: int, thread_b: Thread, index_b: int) -> RequestDiff:
    return diff_sides(side_of_request(thread_a, index_a), side_of_request(thread_b, index_b))


@refusing_deep_nesting()
def diff_runs(first: Run, second: Run, compare: Callable[[Side, Side], RequestDiff]) -> Diff:
    """Compare request by request. Against a single request, a run stands for its last."""
    pairs: list[tuple[Pending | None, Pending | None]] = []
    if first.is_single or second.is_single:
        pairs.append((first.last(), second.last()))
    else:
        shared = [id for id in first.threads if id in second.threads]
        olds, news = ([*shared, *(id for id in run.threads if id not in shared)] for run in (first, second))
        for old_id, new_id in zip_longest(olds, news):
            pairs += zip_longest(first.threads.get(old_id, ()), second.threads.get(new_id, ()))
    return Diff(
        requests=tuple(compare(old.side(), new.side()) for old, new in pairs if old and new),
        only_first=tuple(old.name for old, new in pairs if old and not new),
        only_second=tuple(new.name for old, new in pairs if new and not old),
    )
