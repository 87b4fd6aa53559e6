"""Put differences into words, the same for a terminal and for a failed assertion.

A line is a list of pieces, each with a tone that a terminal may colour.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Literal

from promptkit.apis.parts import label, prose_of
from promptkit.compare.changes import Change
from promptkit.compare.words import DiffPiece, hunks
from promptkit.records.values import Json, compact
from promptkit.wording.phrases import counted
from promptkit.wording.printable import one_line, printable_name

if TYPE_CHECKING:
    from promptkit.records.text import Origin

Tone = Literal["same", "removed", "added", "heading", "quiet", "good", "doubtful"]
StyledLine = list[tuple[Tone, str]]

WHOLE_REQUEST = "(whole request)"

_MARKS = {"removed": ("[-", "-]"), "added": ("{+", "+}")}
_WHITESPACE = str.maketrans({" ": "␣", "\t": "⇥", "\n": "↵", "\r": "␍"})
_MAX_HUNKS, _MAX_PIECE, _EXCERPT = 8, 600, 160


def plain(lines: Iterable[StyledLine]) -> str:
    return "\n".join("".join(printable_name(text) for _, text in line) for line in lines)


def change_lines(change: Change, *, full: bool = False, kind: str | None = None) -> Iterator[StyledLine]:
    """The place of a change, its words and its origin. `full` leaves no edit out."""
    what = kind or (f"moved to {change.new_pointer}" if change.kind == "moved" else change.kind)
    place = change.new_pointer if change.kind == "added" else change.pointer
    yield [
        ("heading", f"  {place or WHOLE_REQUEST}"),
        ("same", "  " + ": ".join(filter(None, (change.subject, what)))),
    ]
    if isinstance(change.before, str) and isinstance(change.after, str) and change.kind == "changed":
        yield from _text_lines(change.before, change.after, full)
    elif change.kind == "moved":
        yield [("quiet", f"    {_excerpt(change.before, full)}")]
    else:
        line: StyledLine = [("same", "    ")]
        if change.kind != "added":
            line.append(_marked(("removed", _excerpt(change.before, full)), full))
        if change.kind != "removed":
            line.append(_marked(("added", _excerpt(change.after, full)), full))
        yield line
    if change.origin:
        yield [("quiet", f"    origin: {_origin(change.origin)}")]


def _text_lines(before: str, after: str, full: bool) -> Iterator[StyledLine]:
    found = hunks(before, after)
    for hunk in found if full else found[:_MAX_HUNKS]:
        gutter = f"    line {hunk.line}: " if "\n" in before else "    "
        line: StyledLine = [("quiet", gutter)]
        for number, piece in enumerate(hunk.pieces, 1):
            tone, text = _marked(piece, full)
            ends_line = tone != "same" and piece[1].endswith("\n") and number < len(hunk.pieces)
            first, *rest = (text + "\n" if ends_line else text).split("\n")
            line.append((tone, first))
            for following in rest:
                yield line
                line = [("same", " " * len(gutter)), (tone, following)]
        yield line
    if not full and len(found) > _MAX_HUNKS:
        yield [("quiet", f"    and {counted(len(found) - _MAX_HUNKS, 'more edit')}; --full shows all")]


def _marked(piece: DiffPiece, full: bool) -> DiffPiece:
    kind, text = piece
    if kind == "same":
        return piece
    if not full and len(text) > _MAX_PIECE:
        half = _MAX_PIECE // 2
        text = f"{text[:half]} …{len(text) - _MAX_PIECE:,} more characters… {text[-half:]}"
    # Whitespace at the edge of an edit is easy to miss, and may be the whole edit.
    core = text.strip(" \t\r\n")
    start = text.index(core) if core else 0
    edges = text[:start].translate(_WHITESPACE), text[start + len(core) :].translate(_WHITESPACE)
    opening, closing = _MARKS[kind]
    return kind, opening + edges[0] + core.replace("\r", "␍") + edges[1] + closing


def _excerpt(value: Json, full: bool) -> str:
    if full:
        return compact(value).decode()
    said = prose_of(value) if isinstance(value, dict) and label(value) else ""
    return one_line(said or compact(value).decode(), _EXCERPT)


def _origin(origin: "Origin") -> str:
    return ", ".join(filter(None, (origin.kind, origin.label, origin.source)))
