"""Go through a thread's requests in order, rebuilding as few of them as will do.

Where the provider read back what it had cached, each request only extends the one before. Of such a
run the last request is rebuilt, and the replies in it show where each of the others ended. A run
whose ends do not bear that out is halved until they do. Text that comes and goes shows at neither
end, so a run also stops where the thread knows that its agent rearranged a request.
"""

from collections.abc import Iterator, Sequence
from itertools import compress, count, pairwise
from operator import is_not
from typing import NamedTuple

from promptkit.apis.parts import as_read, is_billing, items_of
from promptkit.explain.hits import lost_tokens, reported
from promptkit.records.rebuilt import Api, Rebuilt, RequestInfo
from promptkit.records.thread import Thread
from promptkit.records.values import Json, JsonObject, as_object, as_text


class Visit(NamedTuple):
    """A request, as the first `length` items of its own body or of a later one."""

    request: RequestInfo
    rebuilt: Rebuilt
    length: int

    @property
    def is_own(self) -> bool:
        return self.rebuilt.index == self.request.index


def visits(thread: Thread, requests: Sequence[RequestInfo]) -> Iterator[Visit]:
    """Each of the requests in order. Both sides of a break or a loss come with their own bodies."""
    if not requests:
        return
    last = _own(thread, requests[0])
    yield last
    stops, rearranged = {0, len(requests) - 1}, thread.rearranged()
    for at, (before, request) in enumerate(pairwise(requests)):
        if request.index in rearranged or not extends(last.rebuilt.api, before, request):
            stops.update((at, at + 1))
    for begin, stop in pairwise(sorted(stops)):
        start, last = last, _own(thread, requests[stop])
        yield from _between(thread, requests[begin + 1 : stop], start, last)
        yield last


def is_reply(item: Json) -> bool:
    """Whether a model wrote this item."""
    fields = as_object(item)
    if "role" in fields:
        return bool(fields["role"] == "assistant")
    kind = as_text(fields.get("type"))
    return kind == "reasoning" or kind.endswith("_call")


def identical_length(earlier: Sequence[object], later: Sequence[object]) -> int:
    """How many leading members are the very same objects. It is asked so often that it has no loop."""
    return next(compress(count(), map(is_not, earlier, later)), min(len(earlier), len(later)))


def shared_length(earlier: Sequence[Json], later: Sequence[Json]) -> int:
    """How many leading items are equal."""
    end = min(len(earlier), len(later))
    return next((at for at in range(identical_length(earlier, later), end) if earlier[at] != later[at]), end)


def is_held_by_server(body: JsonObject) -> bool:
    """Whether the body carries only what is new, and the provider has the rest."""
    continues = as_object(body.get("thread")).get("type") not in (None, "create")
    return bool(continues or body.get("conversation") or body.get("previous_response_id"))


def _own(thread: Thread, request: RequestInfo) -> Visit:
    rebuilt = thread.rebuild(request.index)
    return Visit(request, rebuilt, len(items_of(rebuilt.body)))


def extends(api: Api, before: RequestInfo, request: RequestInfo) -> bool:
    """Whether all that is known without their bodies says that one request only adds to the other."""
    earlier, usage = reported(before), reported(request)
    if not (earlier and usage and usage.cached_input) or request.after or request.model != before.model:
        return False
    return before.purpose == request.purpose == "turn" and not lost_tokens(api, earlier, usage)


def _between(thread: Thread, skipped: Sequence[RequestInfo], start: Visit, end: Visit) -> Iterator[Visit]:
    if not skipped:
        return
    replies = _reply_starts(start, end)
    if len(replies) == len(skipped) + 1:
        yield from (Visit(request, end.rebuilt, at) for request, at in zip(skipped, replies[1:], strict=True))
        return
    half = len(skipped) // 2
    middle = _own(thread, skipped[half])
    yield from _between(thread, skipped[:half], start, middle)
    yield middle
    yield from _between(thread, skipped[half + 1 :], middle, end)


def _reply_starts(start: Visit, end: Visit) -> list[int]:
    """Where each reply begins that the later body adds to the earlier; nowhere if it does more than add."""
    earlier, later = start.rebuilt.body, end.rebuilt.body
    old, new = items_of(earlier), items_of(later)
    if _head(earlier) != _head(later) or len(old) >= len(new) or is_held_by_server(later):
        return []
    if any(as_read(old[at]) != as_read(new[at]) for at in range(shared_length(old, new), len(old))):
        return []
    written = [False, *map(is_reply, new[len(old) :])]
    return [len(old) + at for at, (before, this) in enumerate(pairwise(written)) if this and not before]


def _head(body: JsonObject) -> list[Json]:
    system = body.get("system")
    if isinstance(system, list):
        system = [as_read(block) for block in system if not is_billing(block)]
    return [body.get("tools"), body.get("instructions"), system]
