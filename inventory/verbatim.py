"""Find the stretches of a line that a Codex binary holds word for word.

Megabytes of strings hold many phrases by chance. So a passage counts only if it is long, or if
passages of a few words each make up most of their line.
"""

import re
from collections.abc import Iterator

from promptkit.inventory.lock import SHORTEST_LINE

_CONVINCING_BYTES = 60
_MOST_OF_A_LINE = 0.7
# Rust's format strings break off at a value, and texts are joined at the ends of sentences.
_BREAK = re.compile(rb"[.:;!?] +(?=\S)|\d(?=\D)|\w(?=`)")
_IN_WORD = re.compile(rb"[\w\x80-\xff]{2}")
_VALUE = re.compile(rb"\W*\w+")


def verbatim_passages(line: str, data: bytes) -> Iterator[tuple[str, int | None]]:
    """The line in order, each stretch with its position in `data`, or None if it is not there."""
    raw = line.encode("utf-8", "surrogatepass")
    matches = list(_matches(raw, data))
    mostly_found = _cover_most(matches, raw)
    done = 0
    for start, end, position in matches:
        if mostly_found or end - start >= _CONVINCING_BYTES:
            yield _decoded(raw[done:start]), None
            yield _decoded(raw[start:end]), position
            done = end
    yield _decoded(raw[done:]), None


def is_mostly_in(line: str, data: bytes) -> bool:
    raw = line.encode("utf-8", "surrogatepass")
    return _cover_most(list(_matches(raw, data)), raw)


def _cover_most(matches: list[tuple[int, int, int]], raw: bytes) -> bool:
    return sum(end - start for start, end, _ in matches) >= _MOST_OF_A_LINE * len(raw)


def _matches(raw: bytes, data: bytes) -> Iterator[tuple[int, int, int]]:
    """Start, end and position of each match. A miss scans all of `data`, so only likely starts are tried."""
    start, follows_match = 0, False
    while start + SHORTEST_LINE <= len(raw):
        position, end = _longest_match(raw, start, data)
        if end - start >= SHORTEST_LINE:
            yield start, end, position
            start, follows_match = end, True
            continue
        skipped = (follows_match and _VALUE.match(raw, start)) or _BREAK.search(raw, start)
        if not skipped:
            return
        start, follows_match = skipped.end(), False


def _longest_match(raw: bytes, start: int, data: bytes) -> tuple[int, int]:
    """Where in `data` the longest run of whole words from `start` lies, and where in `raw` it ends."""
    best, end = 0, start
    position = data.find(raw[start : start + SHORTEST_LINE])
    while position >= 0:
        best = position
        while end < len(raw) and data.startswith(raw[end : end + 1], best + end - start):
            end += 1
        position = data.find(raw[start : end + 1], best) if end < len(raw) else -1
    while end > start and _IN_WORD.match(raw, end - 1):
        end -= 1
    return best, end


def _decoded(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogatepass")
