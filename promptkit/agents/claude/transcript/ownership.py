"""Which of the requests that a transcript shows are the thread's own, with the calls recorded beside it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from promptkit.agents.claude.transcript.requests import FoundRequest
from promptkit.records.usage import INPUT


def own_requests(
    requests: Sequence[FoundRequest], originals: Sequence[FoundRequest], sessions: set[str | None] | None
) -> list[FoundRequest]:
    """The requests that a thread made itself.

    `originals` are those of the threads that it may have copied. With `sessions`, a request that was
    first written in none of these is inherited too.
    """
    if requests and requests[0].purpose == "compaction":  # what it summarised lies in another file
        requests = requests[1:]
    own = [request for request in requests if sessions is None or request.scope in sessions]
    if not originals:
        return own
    reused = _reused_ids(requests) | _reused_ids(originals)
    earlier = {fingerprint for request in originals for fingerprint in _fingerprints(request, reused)}
    return [request for request in own if earlier.isdisjoint(_fingerprints(request, reused))]


def _reused_ids(requests: Iterable[FoundRequest]) -> set[str | None]:
    return {id for id, count in Counter(request.response_id for request in requests).items() if count > 1}


def _fingerprints(request: FoundRequest, reused: set[str | None]) -> Iterator[tuple[object, ...]]:
    """A copy shares one of these with its original. It may have new uuids, and a side question new times."""
    if request.key:
        yield request.key, request.response_id
    if request.response_id:
        sent = request.tokens[INPUT] if request.tokens else None
        yield request.response_id, sent, request.time if request.response_id in reused else None


def calls_of(agent: str | None, calls: Iterable[FoundRequest]) -> list[FoundRequest]:
    """Of a session's recorded calls, those that one of its sub-agents made, or with None its own."""
    return [call for call in calls if call.scope == agent]


def with_calls(
    requests: Sequence[FoundRequest], calls: Sequence[FoundRequest]
) -> list[tuple[FoundRequest, FoundRequest | None]]:
    """A thread's requests and its recorded calls together, a call with the compaction that it brought about.

    A compaction belongs to the last call before it, which then stands for it. Earlier calls failed.
    """
    pending = [call for call in calls if call.purpose == "compaction"]
    compactions = [request for request in requests if request.purpose == "compaction"]
    outcomes: dict[FoundRequest, FoundRequest] = {}
    for compaction in compactions:
        made = [call for call in pending if (call.time or 0) <= (compaction.time or 0)]
        if not made and compaction is compactions[-1]:  # its call may have been saved just after it
            made = [call for call in pending if call.answered][:1]
        if made:
            outcomes[made[-1]] = compaction
            pending = [call for call in pending if call not in made]
    recorded = set(outcomes.values())
    unrecorded = [(request, None) for request in requests if request not in recorded]
    return [*unrecorded, *((call, outcomes.get(call)) for call in calls)]
