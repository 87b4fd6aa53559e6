"""A text on its way to spans: a list of pieces that join up to it exactly."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from promptkit.records.text import Origin, Span

Piece = tuple[str, Origin]
Splitter = Callable[[str], Iterable[Piece]]


class Topic(NamedTuple):
    """What a text is taken to be, and the upstream file that writes such text."""

    label: str
    path: str = ""


def runtime(label: str, source: str = "") -> Origin:
    return Origin(kind="runtime", source=source, label=label)


def whole(origin: Origin) -> Splitter:
    return lambda text: [(text, origin)]


def split_by(
    pattern: re.Pattern[str], text: str, matched: Callable[[re.Match[str]], Iterable[Piece]], rest: Splitter
) -> Iterator[Piece]:
    """Hand each match to one function, and the text between matches to another."""
    position = 0
    for found in pattern.finditer(text):
        if found.start() > position:
            yield from rest(text[position : found.start()])
        yield from matched(found)
        position = found.end()
    if position < len(text):
        yield from rest(text[position:])


def by_groups(found: re.Match[str], around: Origin, *groups: Splitter) -> Iterator[Piece]:
    """Split each group of a match by its own function, the last serving for any more."""
    position = found.start()
    for number, group in enumerate(found.groups(), 1):
        if group:
            yield found.string[position : found.start(number)], around
            yield from groups[min(number, len(groups)) - 1](group)
            position = found.end(number)
    yield found.string[position : found.end()], around


def spans_of(pointer: str, pieces: Iterable[Piece]) -> Iterator[Span]:
    """Neighbours with one origin become one span."""
    start = end = 0
    current: Origin | None = None
    for text, origin in pieces:
        if text and origin is not current and (current is None or origin != current):
            if current:
                yield Span(pointer=pointer, start=start, end=end, origin=current)
            start, current = end, origin
        end += len(text)
    if current:
        yield Span(pointer=pointer, start=start, end=end, origin=current)
