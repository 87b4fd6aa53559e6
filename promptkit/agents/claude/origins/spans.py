"""Lay the pieces that the lines hold over the texts of a request.

Each line that a message was made from is looked for in that message, so that a message taken from
the request log is explained like one made from the lines.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from promptkit.agents.claude.origins.pieces import SourcedText, SourceNamer, at_line
from promptkit.agents.claude.rebuild.drafts import MessageDraft, RequestDraft
from promptkit.agents.claude.transcript.session import ThreadFiles
from promptkit.agents.claude.transcript.wording import message_blocks
from promptkit.files.places import RecordReader
from promptkit.records.errors import location
from promptkit.records.pointers import strings
from promptkit.records.rebuilt import GAP
from promptkit.records.text import Origin, OriginKind, Span
from promptkit.records.values import Json, as_objects, as_text

_Runs = Sequence[str | None]
"""A text in its saved runs, with None for the wording between them that was not saved."""

_UNSAVED = Origin(kind="unknown", label="wording that was not saved")


class _Stretch(NamedTuple):
    start: int
    end: int
    origin: Origin


class SpanFinder:
    """Explains the requests of one thread."""

    def __init__(self, transcript: ThreadFiles, records: RecordReader) -> None:
        self._records = records
        self._namer = SourceNamer(transcript, records)
        self._traced: dict[tuple[int, bool], tuple[MessageDraft, list[Span]]] = {}
        """The messages of the last request, by position, since the next one mostly repeats them."""

    def spans(self, draft: RequestDraft, *, replies: bool = True) -> list[Span]:
        """Without `replies`, what the model wrote is left out."""
        spans, earlier, self._traced = list(self._prefix(draft)), self._traced, {}
        for at, message in enumerate(draft.messages):
            traced, found = earlier.get((at, replies), (None, []))
            if traced is not message:
                found = list(self._message(message, f"/messages/{at}", replies=replies))
            self._traced[at, replies] = message, found
            spans += found
        return spans

    def _message(self, draft: MessageDraft, pointer: str, *, replies: bool) -> Iterator[Span]:
        if draft.message.get("role") != "assistant":
            yield from self._user_turn(draft, pointer)
            return
        self._namer.note_calls(as_objects(draft.message.get("content")))
        if replies or not all(line.reply and line.reply.request for line in draft.lines):
            yield from self._reply(draft, pointer)

    def _prefix(self, draft: RequestDraft) -> Iterator[Span]:
        if not (place := draft.prefix_place):
            return
        pieces = self._namer.system_pieces(draft.prompt_sections, place)
        texts: dict[str, _Runs] = {at: [text] for at, text in strings(draft.body.get("system"), "/system")}
        if "/system" in draft.excerpts:
            texts["/system"] = draft.excerpts["/system"]
        for pointer, runs in texts.items():
            yield from _tile(runs, pointer, pieces, at_line(place, "upstream", "system prompt"))
        for at, tool in enumerate(as_objects(draft.body.get("tools"))):
            name = as_text(tool.get("name"))
            kind: OriginKind = "mcp" if name.startswith("mcp__") else "upstream"
            yield from _whole(tool, f"/tools/{at}", at_line(place, kind, f"tool {name}"))

    def _reply(self, draft: MessageDraft, pointer: str) -> Iterator[Span]:
        blocks = as_objects(draft.message.get("content"))
        saved = [(block, line) for line in draft.lines for block in message_blocks(self._records.at(line))]
        for at, block in enumerate(blocks if saved else ()):
            line = next((line for other, line in saved if other == block), saved[0][1])
            yield from _whole(block, f"{pointer}/content/{at}", self._namer.reply_origin(line, block))

    def _user_turn(self, draft: MessageDraft, pointer: str) -> Iterator[Span]:
        lines = [line for line in dict.fromkeys(draft.lines) if line.length]
        if not lines:
            return
        pieces = [piece for line in lines for piece in self._namer.pieces(line)]
        source = draft.logged_at or location(lines[0].path, lines[0].line)
        framing = Origin(kind="runtime", source=source, label="framing")
        found = strings(draft.message.get("content"), "/content")
        texts: dict[str, _Runs] = {at: [text] for at, text in found if at.endswith(("/text", "/content"))}
        texts.update((at, excerpt) for at, excerpt in draft.excerpts.items() if any(excerpt))
        for inner in sorted(texts, key=lambda at: [int(part) for part in at.split("/") if part.isdecimal()]):
            yield from _tile(texts[inner], pointer + inner, pieces, framing)


def _whole(value: Json, pointer: str, origin: Origin) -> Iterator[Span]:
    for inner, text in strings(value, pointer):
        if text:
            yield Span(pointer=inner, start=0, end=len(text), origin=origin)


def _tile(runs: _Runs, pointer: str, pieces: list[SourcedText], framing: Origin) -> Iterator[Span]:
    """What lies between the pieces is Claude Code's own: tags, separators and warnings."""
    offset = 0
    for run in runs:
        found = [_Stretch(0, len(GAP), _UNSAVED)]
        if run is not None:
            found = _filled(_locate(run, pieces), 0, len(run), framing)
        for start, end, origin in found:
            yield Span(pointer=pointer, start=offset + start, end=offset + end, origin=origin)
        offset += len(GAP if run is None else run)


def _filled(found: list[_Stretch], start: int, end: int, origin: Origin) -> list[_Stretch]:
    """The stretches that were found, with `origin` for what they leave between `start` and `end`."""
    filled = []
    for stretch in found:
        filled += [_Stretch(start, stretch.start, origin), stretch]
        start = stretch.end
    return [one for one in (*filled, _Stretch(start, end, origin)) if one.start < one.end]


def _locate(text: str, pieces: list[SourcedText]) -> list[_Stretch]:
    """Find pieces in a text from left to right, using each one up."""
    found: list[_Stretch] = []
    position = 0
    while hit := _next_piece(text, position, pieces):
        start, position, piece = hit
        pieces.remove(piece)
        found += _with_parts(text, start, position, piece)
    return found


def _next_piece(text: str, position: int, pieces: list[SourcedText]) -> tuple[int, int, SourcedText] | None:
    """The piece that starts first; of several, the longest."""
    hits = [
        (start, start + len(form), piece)
        for piece in pieces
        for form in piece.forms
        if form and (start := _find(text, form, position)) >= 0
    ]
    return min(hits, key=lambda hit: (hit[0], -hit[1]), default=None)


def _find(text: str, form: str, position: int) -> int:
    """As a rule it stands right there, and `find` is slow to prepare for a long text."""
    return position if text.startswith(form, position) else text.find(form, position)


def _with_parts(text: str, start: int, end: int, piece: SourcedText) -> list[_Stretch]:
    found: list[_Stretch] = []
    position = start
    for part in piece.parts:
        for form in filter(None, part.forms):
            if (at := text.find(form, position, end)) >= 0:
                position = at + len(form)
                found += _with_parts(text, at, position, part)
                break
    return _filled(found, start, end, piece.origin)
