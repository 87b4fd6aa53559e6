"""The Origins tab: a request's pieces, each coloured and labelled by where it came from."""

import re

from rich.style import Style

from promptkit.explain.blame import blame
from promptkit.records.pointers import join, split
from promptkit.records.text import Origin
from promptkit.records.thread import Thread
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Block, Body, Document, line, section
from promptkit.viewers.model.drawing.words import amount, joined
from promptkit.viewers.model.pieces import OriginPiece, pieces_of

_LONG_TEXT, _LONGEST_SENTENCE = 200, 1000
_WHITE_SPACE = str.maketrans(" \t\n", "␣⇥↵")


class Origins(Document):
    def __init__(self, thread: Thread, index: int) -> None:
        blamed = blame(thread, index)
        self.pieces, self._texts = list(pieces_of(blamed)), blamed.texts

    def __len__(self) -> int:
        return len(self.pieces)

    @property
    def first_text(self) -> int:
        return next((index for index, piece in enumerate(self.pieces) if piece.origin), 0)

    def holds(self, index: int, pattern: re.Pattern[str]) -> bool:
        """A sentence may run on into the next piece, and is found in the one where it starts."""
        piece = self.pieces[index]
        if piece.characters:
            start, end = piece.characters
            found = pattern.search(self._texts[piece.pointer], start, end + _LONGEST_SENTENCE)
            if found and found.start() < end:
                return True
        return super().holds(index, pattern)

    def block(self, index: int) -> Block:
        piece = self.pieces[index]
        part = join(*split(piece.pointer)[:2]) if piece.kind != "settings" else ""
        above = section(piece.title, part, first=True) if piece.title else ()
        if piece.kind == "settings":
            return Block(bodies=[Body(piece.text, "arguments", fold=3)], above=above)
        if piece.kind == "unknown":
            lacks = "the wording marked […]" if piece.pointer in self._texts else "it"
            why = f"  {piece.pointer}: history does not hold {lacks}"
            heading = line(("? unknown", look.WARNING + look.STRONG), (why, look.MUTED))
            return Block(heading=heading, above=above, place=piece.pointer)
        if piece.origin is None:
            body = Body(piece.text, style=look.MUTED, rail=("┊ ", look.MUTED), fold=1)
            heading = line(("□ no readable text", look.MUTED))
            return Block(heading=heading, subject=body, above=above, place=piece.pointer)
        style = look.ORIGINS[piece.origin.kind]
        size = f"{amount(len(piece.text))} characters" if len(piece.text) >= _LONG_TEXT else ""
        return Block(
            heading=line(
                (f"■ {piece.origin.kind}", style + look.STRONG),
                ("" if piece.origin.label.endswith(piece.tool) else f"  {piece.tool}", look.STRONG),
                (piece.origin.label and f"  {piece.origin.label}", style),
            ),
            subject=Body(
                piece.text if piece.text.strip() else piece.text.translate(_WHITE_SPACE),
                rail=("┃ ", style),
                fold=1 if piece.tool else 3,
                pieces=[(text, _style_within(piece, origin)) for text, origin in piece.stretches],
            ),
            aside=line((joined(piece.known, size), look.WARNING if piece.known else look.MUTED)),
            above=above,
            place=piece.origin.source or piece.pointer,
        )


def _style_within(piece: OriginPiece, origin: Origin) -> Style:
    return look.PLAIN if origin == piece.origin else look.ORIGINS[origin.kind] + look.FILLED_IN
