"""Which request first carried each steering message, or that none did."""

from dataclasses import replace

from promptkit.apis.parts import items_of, prose_of
from promptkit.records.thread import Thread
from promptkit.records.transcript import Steer
from promptkit.records.values import as_object


def steering(thread: Thread) -> list[Steer]:
    """Every steering message of a thread.

    History holds only those that were delivered. A protocol log beside it also knows of
    those that were accepted and then lost.
    """
    steers = list(thread.steers())
    for companion in thread.companions:
        steers = _merged(thread, steers, list(companion.steers()))
    return steers


def _merged(thread: Thread, known: list[Steer], reported: list[Steer]) -> list[Steer]:
    """Both lists in order, each steer once. Of two with one text, the one that was delivered matches."""
    matches: dict[int, int] = {}
    for place in sorted(range(len(reported)), key=lambda place: reported[place].state != "committed"):
        same_text = (index for index, steer in enumerate(known) if steer.text == reported[place].text)
        index = next((index for index in same_text if index not in matches.values()), None)
        if index is not None:
            matches[place] = index
    merged: list[Steer] = []
    done = 0
    for place, steer in enumerate(reported):
        if place in matches:
            merged += known[done : matches[place] + 1]
            done = max(done, matches[place] + 1)
        else:
            merged.append(replace(steer, request=_first_carrier(thread, steer, merged)))
    return merged + known[done:]


def _first_carrier(thread: Thread, steer: Steer, earlier: list[Steer]) -> int | None:
    """Where a delivered steer went that history does not tell from an ordinary prompt."""
    if steer.state != "committed":
        return None
    start = max((other.request or 0 for other in earlier), default=0)
    previous = 0
    for request in thread.requests():
        items = items_of(thread.rebuild(request.index).body)
        count = sum(as_object(item).get("role") == "user" and steer.text in prose_of(item) for item in items)
        # The request that a steer interrupts cannot be the first, and a later one cannot predate the steer.
        too_early = request.index < max(start, 2) or bool(
            request.time and steer.time and request.time < steer.time
        )
        if count > previous and not too_early:
            return request.index
        previous = count
    return None
