"""Cut a request into pieces that each have one origin, in wire order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, NamedTuple

from promptkit.apis.parts import INSTRUCTION_FIELDS, ITEM_FIELDS, label, tools_of
from promptkit.explain.assumptions import assumed_places
from promptkit.explain.blame import Blame
from promptkit.records.pointers import join, resolve, split, within
from promptkit.records.rebuilt import Rebuilt
from promptkit.records.text import Origin, Span
from promptkit.records.values import Json, as_text, compact
from promptkit.viewers.model.bodies import BodyPart, parts_of

_READ_BY_MODEL = (*INSTRUCTION_FIELDS, *ITEM_FIELDS, "tools")
_LONGEST_VALUE = 120


class Stretch(NamedTuple):
    text: str
    origin: Origin


@dataclass(frozen=True, slots=True, kw_only=True)
class OriginPiece:
    """Neighbouring text of one origin; or something else that stands in the request."""

    kind: Literal["text", "unknown", "opaque", "settings"]
    pointer: str
    text: str
    origin: Origin | None = None
    stretches: tuple[Stretch, ...] = ()
    """If it is a template with values filled in: its text, as the template's words and the values."""
    characters: tuple[int, int] | None = None
    """Its start and end, if it lies in one string."""
    tool: str = ""
    known: str = ""
    """How it is known, if not from history."""
    title: str = ""
    """The name of the part that it opens."""

    @property
    def values(self) -> list[Stretch]:
        return [stretch for stretch in self.stretches if stretch.origin != self.origin]

    @property
    def own_words(self) -> list[str]:
        return [text for text, origin in self.stretches if origin == self.origin] or [self.text]


def pieces_of(blamed: Blame) -> Iterator[OriginPiece]:
    rebuilt = blamed.rebuilt
    spans: dict[str, list[Span]] = defaultdict(list)
    for span in blamed.spans:
        steps = split(span.pointer)
        for pointer in {join(*steps[:1]), join(*steps[:2])}:
            spans[pointer].append(span)
    tools = {tool.pointer: tool.name for tool in tools_of(blamed.body)}
    doubted = assumed_places(rebuilt)

    def is_setting(part: BodyPart) -> bool:
        return split(part.pointer)[0] not in _READ_BY_MODEL and part.pointer not in spans

    previous = ""
    for settings, parts in groupby(parts_of(blamed.body), is_setting):
        if settings:
            text = "\n".join(_setting(part, rebuilt) for part in parts)
            yield OriginPiece(kind="settings", pointer="", text=text, title="settings")
            continue
        for part in parts:
            field = split(part.pointer)[0]
            title = (
                (label(part.value) or "item")
                if field in ITEM_FIELDS
                else ("" if field == previous else field)
            )
            first, *rest = _of_part(part, spans[part.pointer], tools, blamed, doubted)
            yield from (replace(first, title=title), *rest)
            previous = field


def _of_part(
    part: BodyPart, spans: Sequence[Span], tools: dict[str, str], blamed: Blame, doubted: Sequence[str]
) -> list[OriginPiece]:
    rebuilt = blamed.rebuilt
    own_tools = [pointer for pointer in tools if within(pointer, [part.pointer])] if spans else []

    def source(span: Span) -> tuple[str, Origin, str]:
        """A tool's many small strings are one piece; other strings stay apart."""
        tool = next((pointer for pointer in own_tools if within(span.pointer, [pointer])), None)
        return tool or span.pointer, span.origin, tools.get(tool or "", "")

    pieces: list[OriginPiece] = []
    for (pointer, origin, tool), group in groupby(spans, source):
        run = list(group)
        texts = [blamed.texts[span.pointer][span.start : span.end] for span in run]
        piece = OriginPiece(
            kind="text",
            pointer=pointer,
            text=("\n" if tool else "").join(
                text for text in texts if not tool or text != tool.rpartition(".")[2]
            ),
            origin=origin,
            characters=None if tool else (run[0].start, run[-1].end),
            tool=tool,
            known=_how_known(pointer, rebuilt.probed, doubted),
        )
        if pieces and (filled := _filled_in(pieces[-1], piece)):
            pieces[-1] = filled
        else:
            pieces.append(piece)
    if unknown := [pointer for pointer in rebuilt.unknown if within(pointer, [part.pointer])]:
        pieces += (
            OriginPiece(kind="unknown", pointer=pointer, text="\n".join(rebuilt.notes)) for pointer in unknown
        )
        pieces.sort(key=lambda piece: _wire_position(blamed.body, piece.pointer))
    return pieces or [OriginPiece(kind="opaque", pointer=part.pointer, text=compact(part.value).decode())]


def _filled_in(template: OriginPiece, piece: OriginPiece) -> OriginPiece | None:
    """Both as one, if the piece is a short value within a line of the template, or its words after one.

    A sentence would be unreadable with each value on a row of its own.
    """
    if not (template.origin and template.characters and piece.origin and piece.characters):
        return None
    if template.origin.kind not in ("template", "upstream") or piece.pointer != template.pointer:
        return None
    in_line = "\n" not in template.text[-1:] + piece.text and len(piece.text) <= _LONGEST_VALUE
    if piece.origin != template.origin and not (piece.origin.kind == "runtime" and in_line):
        return None
    before = template.stretches or (Stretch(template.text, template.origin),)
    return replace(
        template,
        text=template.text + piece.text,
        stretches=(*before, Stretch(piece.text, piece.origin)),
        characters=(template.characters[0], piece.characters[1]),
    )


def _wire_position(value: Json, pointer: str) -> list[int]:
    position = []
    for step in split(pointer):
        position.append(list(value).index(step) if isinstance(value, dict) else int(step))
        value = resolve(value, join(step))
    return position


def _setting(part: BodyPart, rebuilt: Rebuilt) -> str:
    value = (
        "unknown" if part.pointer in rebuilt.unknown else as_text(part.value) or compact(part.value).decode()
    )
    caveats = [
        f"{name} {pointer}" if pointer != part.pointer else name
        for name, pointers in (("assumed", rebuilt.assumed), ("unknown", rebuilt.unknown))
        for pointer in pointers
        if within(pointer, [part.pointer]) and (name, value) != ("unknown", "unknown")
    ]
    return f"{split(part.pointer)[0]}: {value}" + (f"  ({', '.join(caveats)})" if caveats else "")


def _how_known(pointer: str, probed: Sequence[str], doubted: Sequence[str]) -> str:
    return "probed" if within(pointer, probed) else "assumed" if within(pointer, doubted) else ""
