"""Where a piece of a request came from, and its original: lines of a file, or a saved record."""

import os
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

from promptkit.files.lines import first_objects
from promptkit.files.streams import open_decoded
from promptkit.records.errors import InputError, Problems
from promptkit.records.values import pretty
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import (
    GAP,
    INDENT,
    Block,
    Body,
    Listed,
    line,
    notice,
    section,
    titled,
)
from promptkit.viewers.model.drawing.words import joined
from promptkit.viewers.model.pieces import OriginPiece

_PLACE = re.compile(r"(?P<path>.+?)(?::(?P<line>\d{1,12})(?:-\d+)?)?", re.DOTALL)
_LINES_AROUND = 3
_NETWORK_STARTS = ("//", "\\\\")  # on Windows, merely looking at such a path would contact its host
_WITHOUT_ORIGIN = {
    "settings": "Settings travel with the request, but are not text that the model reads.",
    "opaque": "This part holds no readable text, so it has no origin.",
    "unknown": "The sources at hand cannot tell what stood here.",
}


def source_document(piece: OriginPiece, history: tuple[str, ...]) -> Listed:
    """`history` is the thread's own files. A relative source is read from the folder of the first."""
    origin = piece.origin
    if origin is None:
        return Listed(notice(_WITHOUT_ORIGIN[piece.kind]), Block(bodies=[Body(piece.text)], above=GAP))
    characters = "characters {}–{}".format(*piece.characters) if piece.characters else None
    facts = Block(
        bodies=[
            Body(origin.source or "No source is on record.", style=look.ORIGINS[origin.kind]),
            Body(joined(piece.pointer, characters, piece.known), style=look.MUTED),
        ],
        place=origin.source,
    )
    values = [
        Block(
            heading=line((f"■ {joined(filler.kind, filler.label)}", look.ORIGINS[filler.kind])),
            subject=Body(text, rail=INDENT),
            bodies=[
                Body("" if filler.source == origin.source else filler.source, style=look.MUTED, rail=INDENT)
            ],
            place=filler.source,
        )
        for text, filler in piece.values
    ]
    original = replace(_original(origin.source, piece, history), place=origin.source)
    return Listed(facts, *titled(section("Filled in"), values), original)


def _original(source: str, piece: OriginPiece, history: tuple[str, ...]) -> Block:
    text = piece.text
    place = _PLACE.fullmatch(source)
    if place is None or source.startswith(_NETWORK_STARTS):
        return _as_sent(text)
    for path in (os.path.join(os.path.dirname(history[0]), place["path"]), place["path"]):
        if os.path.isfile(path):
            try:
                return _from_file(path, max(1, int(place["line"] or 1)), piece)
            except (InputError, OSError):
                return _as_sent(text, "its file cannot be read")
    # A row of a database or an entry of a capture is named after its file.
    is_gone = os.path.isabs(place["path"]) and not source.startswith(history)
    return _as_sent(text, "its file is not here" if is_gone else "")


def _as_sent(text: str, note: str = "") -> Block:
    return Block(bodies=[Body(text)], above=section("As sent", note))


def _from_file(path: str, number: int, piece: OriginPiece) -> Block:
    first, end = max(1, number - _LINES_AROUND), number + piece.text.rstrip("\n").count("\n") + 1
    with open_decoded(path, Problems()) as stream:
        lines = list(islice(stream, first - 1, number))
        if ".jsonl" in Path(path).suffixes and (
            record := next(first_objects(b"".join(lines[number - first :])), None)
        ):
            return Block(bodies=[Body(pretty(record), "json")], above=section("Saved record"))
        lines += islice(stream, end - number - 1 + _LINES_AROUND)
    rows = [raw.decode("utf-8", "replace").rstrip("\r\n") for raw in lines]
    pieces = [
        (f"{row}\n", look.PLAIN if number <= at < end else look.MUTED) for at, row in enumerate(rows, first)
    ]
    body = Body("\n".join(rows), pieces=pieces, first_line=first)
    holds = all(words.strip().replace("\r\n", "\n") in body.text for words in piece.own_words)
    return Block(bodies=[body], above=section("The file now", "" if holds else "not word for word"))
