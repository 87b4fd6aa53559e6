"""Find the stretches of a line that a Codex binary holds word for word."""

import re
from collections.abc import Iterator

from promptkit.inventory.lock import SHORTEST_LINE

SHORTEST_PASSAGE = 24
"""In bytes. Megabytes of strings hold many shorter phrases by chance."""

# Rust's format strings break off at a value, and texts are joined at the ends of sentences.
_BREAK = re.compile(rb"[.:;!?] +(?=\S)|\d(?=\D)|\w(?=`)")
_IN_WORD = re.compile(rb"[\w\x80-\xff]{2}")
_VALUE = re.compile(rb"\W*\w+")


def verbatim_passages(line: str, data: bytes) -> Iterator[tuple[str, int | None]]:
    """The line in order, each stretch with its position in `data`, or None if it is not there."""
    raw = line.encode("utf-8", "surrogatepass")
    if len(raw) >= SHORTEST_LINE and b" " in raw and (position := data.find(raw)) >= 0:
        yield line, position
        return
    done = start = 0
    while start + SHORTEST_PASSAGE <= len(raw):
        position, end = _longest_match(raw, start, data)
        if end - start >= SHORTEST_PASSAGE:
            yield _decoded(raw[done:start]), None
            yield _decoded(raw[start:end]), position
            done = start = end
        elif start == done > 0 and (value := _VALUE.match(raw, start)):
            start = value.end()  # step over what was filled in after the last passage
        elif following := _BREAK.search(raw, start):
            start = following.end()
        else:
            break
    yield _decoded(raw[done:]), None


def _longest_match(raw: bytes, start: int, data: bytes) -> tuple[int, int]:
    """Where in `data` the longest run of whole words from `start` lies, and where in `raw` it ends."""
    best, end = 0, start
    position = data.find(raw[start : start + SHORTEST_PASSAGE])
    while position >= 0:
        best = position
        while end < len(raw) and data[best + end - start : best + end - start + 1] == raw[end : end + 1]:
            end += 1
        position = data.find(raw[start : end + 1], best) if end < len(raw) else -1
    while end > start and _IN_WORD.match(raw, end - 1):
        end -= 1
    return best, end


def _decoded(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogatepass")
