"""Wrap one body to a width. Rows are kept as offsets, and styled only when they are drawn."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, islice, pairwise

from rich.cells import cell_len
from rich.segment import Segment

from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Body, Line, line
from promptkit.viewers.model.drawing.highlight import highlighted
from promptkit.viewers.model.drawing.words import amount
from promptkit.wording.phrases import counted

_MOST_MATCHES = 10_000
_CHARACTERS_PER_CELL = 4  # more than rendering and wrapping use up, as a rule


class Wrapped:
    """The rows of a body. A folded one ends in a row that says how much is hidden."""

    def __init__(self, body: Body, width: int, *, folded: bool, pattern: re.Pattern[str] | None) -> None:
        self._rail = line(body.rail)
        self._first_line = body.first_line
        self._digits = len(str(body.first_line + body.text.count("\n"))) if body.first_line else 0
        width = max(2, width - cell_len(body.rail[0]) - (self._digits and self._digits + 1))
        limit = body.fold if folded else None
        unread = ""
        if limit is not None and not body.pieces:  # what the fold hides is not worth highlighting
            cut = (limit + 2) * width * _CHARACTERS_PER_CELL
            whole = body.brief or body.text
            body, unread = replace(body, text=whole[:cut]), whole[cut:].rstrip()
        pieces = list(highlighted(body, width))
        text = "".join(piece for piece, _ in pieces).rstrip()
        self._styles = [body.style + style for _, style in pieces]
        self._piece_starts = list(accumulate((len(piece) for piece, _ in pieces[:-1]), initial=0))

        self._starts, self._ends, self._hangs = array("q"), array("q"), array("q")
        # Hiding a single row saves nothing, since the note takes its place.
        for start, end, hang in islice(_rows(text, width), None if limit is None else limit + 2):
            self._starts.append(start)
            self._ends.append(end)
            self._hangs.append(hang)
        self._note = ""
        if limit is not None and (unread or len(self._starts) > limit + 1):
            shown = self._starts[limit] if limit < len(self._starts) else len(text)
            self._note, text = _hidden(text[shown:] + unread), text[:shown]
            del self._starts[limit:]
        self._text = text

        found = islice(pattern.finditer(text), _MOST_MATCHES) if pattern else ()
        self._match_edges = [edge for match in found for edge in match.span()]

    def __len__(self) -> int:
        return len(self._starts) + bool(self._note)

    def match_rows(self) -> list[int]:
        return [bisect_right(self._starts, start) - 1 for start in self._match_edges[::2]]

    def row(self, number: int) -> Line:
        if number == len(self._starts):
            return [*self._rail, Segment(self._note, look.ASIDE)]
        start, end = self._starts[number], self._ends[number]
        cuts = {start, end}
        for edges in (self._piece_starts, self._match_edges):
            cuts.update(edges[bisect_right(edges, start) : bisect_left(edges, end)])
        segments = list(self._rail)
        if self._first_line:
            opens_line = start == 0 or self._text[start - 1] == "\n"
            label = self._first_line + self._text.count("\n", 0, start) if opens_line else ""
            segments.append(Segment(f"{label:>{self._digits}} ", look.ACCENT))
        segments += line(" " * self._hangs[number])
        for left, right in pairwise(sorted(cuts)):
            matched = bisect_right(self._match_edges, left) % 2
            style = look.MATCH if matched else self._styles[bisect_right(self._piece_starts, left) - 1]
            segments.append(Segment(self._text[left:right], style))
        return segments


def _hidden(rest: str) -> str:
    lines = rest.count("\n") + 1
    if len(rest) > 200 * lines or lines == 1:
        return f"… {amount(len(rest))} more characters"
    return f"… {counted(lines, 'more line')}"


def _rows(text: str, width: int) -> Iterator[tuple[int, int, int]]:
    """Where each row starts and ends, and how far it hangs, to stay under an indented line.

    A row breaks at a space, unless that wastes half of it.
    """
    start = indent = 0
    while start < len(text):
        hang = indent
        if start == 0 or text[start - 1] == "\n":
            opening = text[start : start + width // 3]
            hang, indent = 0, len(opening) - len(opening.lstrip(" "))
        end = _furthest(text, start, width - hang)
        if end < len(text) and text[end] not in " \n":
            space = text.rfind(" ", (start + end + 1) // 2, end)
            end = space if space > start else end
        yield start, end, hang
        start = end
        if text.startswith(" ", start):
            while text.startswith(" ", start) and start < end + width:
                start += 1
        start += text.startswith("\n", start)


def _furthest(text: str, start: int, width: int) -> int:
    """The end of the longest run from `start` that fits one row."""
    run = text[start : start + width].partition("\n")[0]
    if run.isascii() or cell_len(run) <= width:
        return start + len(run)
    fitting = bisect_right(range(1, len(run) + 1), width, key=lambda length: cell_len(run[:length]))
    return start + max(1, fitting)
