"""What a reader must be told of an entry so as not to mistake it."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from promptkit.records.transcript import Entry


class Mark(NamedTuple):
    kind: Literal["inherited", "rolled_back", "steering", "status", "child"]
    text: str
    """It may hold recorded text, such as a thread's id."""


def marks_of(entry: Entry, results: Sequence[Entry] = ()) -> Iterator[Mark]:
    """`results` are those of a tool call, where they are shown as part of it."""
    if entry.inherited:
        yield Mark("inherited", "inherited")
    if entry.rolled_back:
        yield Mark("rolled_back", "rolled back")
    if entry.steering:
        yield Mark("steering", "steering" if entry.steering == "committed" else f"steering: {entry.steering}")
    status = results[-1].status if results else entry.status
    if status and (status != "completed" or entry.kind == "turn_end"):
        yield Mark("status", "no result" if status == "open" else status)
    for child in dict.fromkeys(part.child for part in (entry, *results) if part.child):
        yield Mark("child", f"thread {child}")
