"""Decide which thread of one run stands for which thread of another."""

import operator
from collections.abc import Hashable

from promptkit.apis.parts import INSTRUCTION_FIELDS, items_field, prose_of
from promptkit.apis.responses import input_items
from promptkit.compare.alignment import fingerprint
from promptkit.compare.diff.selectors import LazyRequest, Run
from promptkit.records.values import JsonObject, as_objects

ThreadPair = tuple[list[LazyRequest], list[LazyRequest]]
"""The requests of a thread in each run. Either list may be empty."""

_ENDING_ITEMS = 12


def paired_threads(first: Run, second: Run) -> list[ThreadPair]:
    if _names_no_thread(second):
        return _divided_like(first, second)
    if _names_no_thread(first):
        return [(ours, theirs) for theirs, ours in _divided_like(second, first)]
    return _by_id_and_task(first, second)


def _by_id_and_task(first: Run, second: Run) -> list[ThreadPair]:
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


def _task(requests: list[LazyRequest]) -> Hashable:
    """What a thread's first request asks for: the end of its last message that is no instruction."""
    items = _items(requests[0].side().body)
    asked = next((item for item in reversed(items) if item.get("role") not in ("system", "developer")), {})
    return prose_of(asked).rpartition("\n")[2]


def _names_no_thread(run: Run) -> bool:
    return all(request.position is not None for requests in run.threads.values() for request in requests)


def _divided_like(model: Run, unnamed: Run) -> list[ThreadPair]:
    """Give each request, in the order sent, to the thread whose next request ends most like it.

    The threads of a run that names none are a guess, which a fork or a compaction can mislead.
    """
    requests = [(request, guess) for guess, thread in unnamed.threads.items() for request in thread]
    requests.sort(key=lambda pair: pair[0].position or 0)
    taken: dict[str, list[LazyRequest]] = {id: [] for id in model.threads}
    next_endings: dict[str, list[Hashable]] = {}
    followed: dict[str, str] = {}
    extra: list[LazyRequest] = []
    surplus = len(requests) - sum(map(len, model.threads.values()))
    for request, guess in requests:
        ending, scores = _ending(request), {}
        for id, thread in model.threads.items():
            if len(taken[id]) < len(thread):
                next_endings[id] = next_endings.get(id) or _ending(thread[len(taken[id])])
                alike = list(map(operator.eq, ending, next_endings[id]))
                scores[id] = sum(alike[1:]), alike[0], followed.get(guess) == id
        if not scores or (len(extra) < surplus and max(scores.values())[0] == 0):
            extra.append(request)
            continue
        chosen = followed[guess] = max(scores, key=scores.__getitem__)
        taken[chosen].append(request)
        del next_endings[chosen]
    return [*((thread, taken[id]) for id, thread in model.threads.items()), ([], extra)]


def _ending(request: LazyRequest) -> list[Hashable]:
    """Who is asked; how many items a request has; and then what its last ones say, backwards."""
    body = request.side().body
    items = _items(body)
    asked = tuple(fingerprint(body.get(name)) for name in ("model", "tools", *INSTRUCTION_FIELDS))
    return [asked, len(items), *map(fingerprint, reversed(items[-_ENDING_ITEMS:]))]


def _items(body: JsonObject) -> list[JsonObject]:
    return as_objects(input_items(body.get(items_field(body))))
