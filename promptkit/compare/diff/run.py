"""Diff two requests, two runs or two pinned versions."""

from collections.abc import Callable, Hashable
from dataclasses import replace

from promptkit.apis.parts import items_of, prose_of
from promptkit.compare.changes import refusing_deep_nesting
from promptkit.compare.diff.result import Diff, RequestDiff
from promptkit.compare.diff.selectors import Pending, Run, Selection, open_run, side_of_request
from promptkit.compare.diff.series import Series
from promptkit.compare.diff.versions import diff_versions, version_of
from promptkit.compare.origins import ThreadOrigins
from promptkit.compare.sides import Side
from promptkit.records.errors import InputError, Problems
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.values import as_objects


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
    threads = [([first.last()], [second.last()])] if is_single else _paired_threads(first, second)
    requests: list[RequestDiff] = []
    only_first: list[str] = []
    only_second: list[str] = []
    for olds, news in threads:
        compare = start_thread()
        requests += [compare(old.side(), new.side()) for old, new in zip(olds, news, strict=False)]
        only_first += [old.name for old in olds[len(news) :]]
        only_second += [new.name for new in news[len(olds) :]]
    return Diff(requests=tuple(requests), only_first=tuple(only_first), only_second=tuple(only_second))


def _paired_threads(first: Run, second: Run) -> list[tuple[list[Pending], list[Pending]]]:
    """By id; then by task, since concurrent threads start in any order; then in order."""
    partners = {id: id for id in first.threads if id in second.threads}
    olds, news = ([id for id in run.threads if id not in partners] for run in (first, second))
    if len(olds) > 1 or len(news) > 1:
        tasks = {id: _task(second.threads[id]) for id in news}
        for old in olds:
            task = _task(first.threads[old])
            if same_task := [new for new in news if tasks[new] == task]:
                partners[old] = same_task[0]
                news.remove(same_task[0])
    spare = iter(news)
    pairs = [
        (requests, second.threads.get(partners.get(id) or next(spare, ""), []))
        for id, requests in first.threads.items()
    ]
    return pairs + [([], second.threads[id]) for id in spare]


def _task(requests: list[Pending]) -> Hashable:
    """What a thread's first request asks for: the end of its last message that is no instruction."""
    items = as_objects(items_of(requests[0].side().body))
    asked = next((item for item in reversed(items) if item.get("role") not in ("system", "developer")), {})
    return prose_of(asked).rpartition("\n")[2]
