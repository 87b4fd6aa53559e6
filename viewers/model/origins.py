"""A request in wire order, cut into pieces that each have one origin."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from promptkit.explain.blame import Blame, blame
from promptkit.explain.parts import INSTRUCTION_FIELDS, ITEM_FIELDS, label, tools_of
from promptkit.records.pointers import join, resolve, split, within
from promptkit.records.rebuilt import Rebuilt
from promptkit.records.text import Origin, Span
from promptkit.records.thread import Thread
from promptkit.records.values import Json, as_text, compact
from promptkit.viewers.model.bodies import Part, parts_of
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Block, Body, Document, line, section
from promptkit.viewers.model.drawing.words import amount

_LONG_TEXT, _LONGEST_SENTENCE = 200, 1000
_WHITE_SPACE = str.maketrans(" \t\n", "␣⇥↵")
_READ_BY_MODEL = (*INSTRUCTION_FIELDS, *ITEM_FIELDS, "tools")


@dataclass(frozen=True, slots=True, kw_only=True)
class Piece:
    """Neighbouring text of one origin; or something else that stands in the request."""

    kind: Literal["text", "unknown", "opaque", "settings"]
    pointer: str
    text: str
    origin: Origin | None = None
    characters: tuple[int, int] | None = None
    """Its start and end, if it lies in one string."""
    tool: str = ""
    known: str = ""
    """How it is known, if not from history."""
    title: str = ""
    """The name of the part that it opens."""


class Origins(Document):
    def __init__(self, thread: Thread, index: int) -> None:
        blamed = blame(thread, index)
        self.pieces, self._texts = list(_pieces(blamed)), blamed.texts

    def __len__(self) -> int:
        return len(self.pieces)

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
            why = f"  {piece.pointer}: history does not hold it"
            heading = line(("? unknown", look.WARNING + look.STRONG), (why, look.MUTED))
            return Block(heading=heading, above=above, place=piece.pointer)
        if piece.origin is None:
            body = Body(piece.text, style=look.MUTED, rail=("┊ ", look.MUTED), fold=1)
            heading = line(("□ no readable text", look.MUTED))
            return Block(heading=heading, subject=body, above=above, place=piece.pointer)
        style = look.ORIGINS[piece.origin.kind]
        text = piece.text if piece.text.strip() else piece.text.translate(_WHITE_SPACE)
        return Block(
            heading=line(
                (f"■ {piece.origin.kind}", style + look.STRONG),
                ("" if piece.origin.label.endswith(piece.tool) else f"  {piece.tool}", look.STRONG),
                (piece.origin.label and f"  {piece.origin.label}", style),
            ),
            subject=Body(text, rail=("┃ ", style), fold=1 if piece.tool else 3),
            aside=line(
                (piece.known and f"{piece.known}  ", look.WARNING),
                (f"{amount(len(piece.text))} chars" if len(piece.text) >= _LONG_TEXT else "", look.MUTED),
            ),
            above=above,
            place=piece.origin.source or piece.pointer,
        )


def _pieces(blamed: Blame) -> Iterator[Piece]:
    rebuilt = blamed.rebuilt
    spans: dict[str, list[Span]] = defaultdict(list)
    for span in blamed.spans:
        steps = split(span.pointer)
        for pointer in {join(*steps[:1]), join(*steps[:2])}:
            spans[pointer].append(span)
    tools = {tool.pointer: tool.name for tool in tools_of(rebuilt.body)}

    def is_setting(part: Part) -> bool:
        return split(part.pointer)[0] not in _READ_BY_MODEL and part.pointer not in spans

    previous = ""
    for settings, parts in groupby(parts_of(rebuilt.body), is_setting):
        if settings:
            text = "\n".join(_setting(part, rebuilt) for part in parts)
            yield Piece(kind="settings", pointer="", text=text, title="settings")
            continue
        for part in parts:
            field = split(part.pointer)[0]
            title = (label(part.value) or "item") if field in ITEM_FIELDS else field * (field != previous)
            first, *rest = _of_part(part, spans[part.pointer], tools, blamed)
            yield from (replace(first, title=title), *rest)
            previous = field


def _of_part(part: Part, spans: Sequence[Span], tools: dict[str, str], blamed: Blame) -> list[Piece]:
    rebuilt = blamed.rebuilt
    own_tools = [pointer for pointer in tools if within(pointer, [part.pointer])] if spans else []

    def source(span: Span) -> tuple[str, Origin, str]:
        """A tool's many small strings are one piece; other strings stay apart."""
        tool = next((pointer for pointer in own_tools if within(span.pointer, [pointer])), None)
        return tool or span.pointer, span.origin, tools.get(tool or "", "")

    pieces = []
    for (pointer, origin, tool), group in groupby(spans, source):
        run = list(group)
        texts = [blamed.texts[span.pointer][span.start : span.end] for span in run]
        piece = Piece(
            kind="text",
            pointer=pointer,
            text=("\n" if tool else "").join(
                text for text in texts if not tool or text != tool.rpartition(".")[2]
            ),
            origin=origin,
            characters=None if tool else (run[0].start, run[-1].end),
            tool=tool,
            known=_how_known(pointer, rebuilt),
        )
        pieces.append(piece)
    if unknown := [pointer for pointer in rebuilt.unknown if within(pointer, [part.pointer])]:
        pieces += (
            Piece(kind="unknown", pointer=pointer, text="\n".join(rebuilt.notes)) for pointer in unknown
        )
        pieces.sort(key=lambda piece: _wire_position(rebuilt.body, piece.pointer))
    return pieces or [Piece(kind="opaque", pointer=part.pointer, text=compact(part.value).decode())]


def _wire_position(value: Json, pointer: str) -> list[int]:
    position = []
    for step in split(pointer):
        position.append(list(value).index(step) if isinstance(value, dict) else int(step))
        value = resolve(value, join(step))
    return position


def _setting(part: Part, rebuilt: Rebuilt) -> str:
    value = (
        "unknown" if part.pointer in rebuilt.unknown else as_text(part.value) or compact(part.value).decode()
    )
    caveats = [
        f"{name} {pointer}" if pointer != part.pointer else name
        for name, pointers in (("assumed", rebuilt.assumed), ("unknown", rebuilt.unknown))
        for pointer in pointers
        if within(pointer, [part.pointer]) and (name, value) != ("unknown", "unknown")
    ]
    return f"{split(part.pointer)[0]}: {value}" + f"  ({', '.join(caveats)})" * bool(caveats)


def _how_known(pointer: str, rebuilt: Rebuilt) -> str:
    return (
        "probed" if within(pointer, rebuilt.probed) else "assumed" if within(pointer, rebuilt.assumed) else ""
    )
