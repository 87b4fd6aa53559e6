"""Go through a thread's requests in order, rebuilding as few of them as will do.

A thread may know that a run of requests only add to one another. Then just the first and the last are
rebuilt, and the replies in the last show where each of the others ended. A run whose ends do not bear
that out is halved until they do.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from promptkit.apis.parts import as_read, items_field, items_of
from promptkit.explain.hits import reported
from promptkit.explain.prefix import Prefix
from promptkit.records.rebuilt import Rebuilt, RequestInfo
from promptkit.records.thread import Thread
from promptkit.records.values import Json, JsonObject, as_object, as_text


class Visit(Struct, frozen=True, gc=False):
    """A request, as the first `length` items of its own body or of a later one."""

    request: RequestInfo
    rebuilt: Rebuilt
    length: int

    @property
    def is_own(self) -> bool:
        return self.rebuilt.index == self.request.index

    @property
    def body(self) -> JsonObject:
        """What the model read. The places of cache markers are right only in a request's own body."""
        body = self.rebuilt.body
        return body if self.is_own else body | {items_field(body): items_of(body)[: self.length]}


def visits(thread: Thread, requests: Sequence[RequestInfo]) -> Iterator[Visit]:
    """Each of the requests in order. Two that may differ both come with their own bodies."""
    for first, *others in _runs(thread, requests):
        start = _own(thread, first)
        yield start
        if others:
            end = _own(thread, others[-1])
            yield from _between(thread, others[:-1], start, end)
            yield end


def conversation(thread: Thread) -> list[RequestInfo]:
    """A thread's requests without those that stand beside it, such as one for a title."""
    return [request for request in thread.requests() if request.purpose != "side"]


def _runs(thread: Thread, requests: Sequence[RequestInfo]) -> list[list[RequestInfo]]:
    """A request without usage ends a run too, since the next one with usage is held against an older one."""
    runs, extending = [[request] for request in requests[:1]], thread.extending()
    for before, request in pairwise(requests):
        if request.index in extending and bool(reported(before)) == bool(reported(request)):
            runs[-1].append(request)
        else:
            runs.append([request])
    return runs


def _own(thread: Thread, request: RequestInfo) -> Visit:
    rebuilt = thread.rebuild(request.index)
    return Visit(request, rebuilt, len(items_of(rebuilt.body)))


def _between(thread: Thread, skipped: Sequence[RequestInfo], start: Visit, end: Visit) -> Iterator[Visit]:
    if not skipped:
        return
    replies = _reply_starts(start, end)
    if len(replies) == len(skipped) + 1 and replies[0] == start.length:
        yield from (Visit(request, end.rebuilt, at) for request, at in zip(skipped, replies[1:], strict=True))
        return
    half = len(skipped) // 2
    middle = _own(thread, skipped[half])
    yield from _between(thread, skipped[:half], start, middle)
    yield middle
    yield from _between(thread, skipped[half + 1 :], middle, end)


def _reply_starts(start: Visit, end: Visit) -> list[int]:
    """Where each reply begins that the later body adds to the earlier; nowhere if it does more than add."""
    old, new = items_of(start.body), items_of(end.body)
    if not 0 < len(old) < len(new) or as_read(old[-1]) != as_read(new[len(old) - 1]):
        return []
    if Prefix(start.body, end.body, ()).partings:
        return []
    written = [False, *map(_is_reply, new[len(old) :])]
    return [len(old) + at for at, (before, this) in enumerate(pairwise(written)) if this and not before]


def _is_reply(item: Json) -> bool:
    """Whether a model wrote this item."""
    fields = as_object(item)
    if "role" in fields:
        return bool(fields["role"] == "assistant")
    return as_text(fields.get("type")).endswith(("reasoning", "_call"))
