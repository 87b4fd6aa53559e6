"""Where each character of a rebuilt request came from.

Each line that a message was made from is looked for in that message, so that a message taken from
the request log is explained like one made from the lines.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from promptkit.agents.claude.rebuild.built import Built
from promptkit.agents.claude.rebuild.drafts import MessageDraft
from promptkit.agents.claude.transcript.nodes import Kind, Mark, Node
from promptkit.agents.claude.transcript.wording import (
    blocks_of,
    injected_as,
    is_steer,
    message_blocks,
    rendered_blocks,
    skill_file,
    summary_in,
    untagged,
)
from promptkit.apis.content import text_of
from promptkit.files.places import RecordReader
from promptkit.records.errors import location
from promptkit.records.pointers import strings
from promptkit.records.text import Origin, OriginKind, Span
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

# How the sections open that Claude Code's own system prompts were seen to end with.
_OWN_ENDINGS = (
    "<total_tokens>",
    "When you have enough information",
    "Do build original",
    "Notes:\n- Agent threads",
)


class Piece(NamedTuple):
    """A text that a line put into a message."""

    forms: tuple[str, ...]
    """The text as saved, and as it may have been cut to fit in."""
    origin: Origin
    parts: Sequence[tuple[str, Origin]] = ()
    """What within it has another origin."""


def spans_of(built: Built, records: RecordReader) -> list[Span]:
    spans = list(_prefix_spans(built))
    tools: dict[str, str] = {}
    for at, draft in enumerate(built.drafts):
        pointer = f"/messages/{at}/content"
        if draft.message.get("role") == "assistant":
            spans += _reply_spans(draft, pointer, records, tools)
        else:
            spans += _user_spans(draft, pointer, records, tools)
    return spans


def _at(place: Mark, kind: OriginKind, label: str) -> Origin:
    return Origin(kind=kind, source=location(place.path, place.line), label=label)


def _whole(value: Json, pointer: str, origin: Origin) -> Iterator[Span]:
    for inner, text in strings(value, pointer):
        if text:
            yield Span(pointer=inner, start=0, end=len(text), origin=origin)


def _prefix_spans(built: Built) -> Iterator[Span]:
    if not (place := built.prefix_place):
        return
    yield from _system_spans(built, place)
    for at, tool in enumerate(as_objects(built.body.get("tools"))):
        name = as_text(tool.get("name"))
        kind: OriginKind = "mcp" if name.startswith("mcp__") else "upstream"
        yield from _whole(tool, f"/tools/{at}", _at(place, kind, f"tool {name}"))


def _system_spans(built: Built, place: Mark) -> Iterator[Span]:
    """Text that the user appended is the last section. Nothing marks it, so an unfamiliar one is in doubt."""
    own = _at(place, "upstream", "system prompt")
    doubtful = _at(place, "unknown", "end of the system prompt, which the user may have appended")
    ending = "" if built.prompt_ending.startswith(_OWN_ENDINGS) else built.prompt_ending
    for pointer, text in strings(built.body.get("system"), "/system"):
        start = text.rfind(ending) if ending else -1
        found = [(start, start + len(ending), doubtful)] if start >= 0 else []
        yield from _tile(text, pointer, found, own)


def _reply_spans(
    draft: MessageDraft, pointer: str, records: RecordReader, tools: dict[str, str]
) -> Iterator[Span]:
    saved = [(block, line) for line in draft.lines for block in message_blocks(records.at(line))]
    for at, block in enumerate(as_objects(draft.message.get("content"))):
        if not saved:
            return
        line = next((line for other, line in saved if other == block), saved[0][1])
        name = as_text(block.get("name"))
        tools[as_text(block.get("id"))] = name
        if line.reply and not line.reply.request:
            origin = _at(line, "runtime", "stand-in reply")
        else:
            label = f"call to {name}" if name else "reply" if block.get("type") == "text" else "reasoning"
            origin = _at(line, "model", label)
        yield from _whole(block, f"{pointer}/{at}", origin)


def _user_spans(
    draft: MessageDraft, pointer: str, records: RecordReader, tools: dict[str, str]
) -> Iterator[Span]:
    lines = [line for line in draft.lines if line.length]
    if not lines:
        return
    pieces = [piece for line in lines for piece in _pieces(line, records.at(line), tools)]
    framing = Origin(
        kind="runtime", source=draft.logged_at or location(lines[0].path, lines[0].line), label="framing"
    )
    for inner, text in strings(draft.message.get("content"), pointer):
        if inner.endswith(("/text", "/content")):
            yield from _tile(text, inner, _locate(text, pieces), framing)


def _locate(text: str, pieces: list[Piece]) -> list[tuple[int, int, Origin]]:
    """Find pieces in a text from left to right, using each one up."""
    found: list[tuple[int, int, Origin]] = []
    position = 0
    while hit := _next_piece(text, position, pieces):
        position, end, piece = hit
        pieces.remove(piece)
        _, origin, parts = piece
        for part, inner in parts:
            if part and (at := text.find(part, position, end)) >= 0:
                found += [(position, at, origin), (at, at + len(part), inner)]
                position = at + len(part)
        found.append((position, end, origin))
        position = end
    return found


def _tile(text: str, pointer: str, found: list[tuple[int, int, Origin]], framing: Origin) -> Iterator[Span]:
    """What lies between the pieces is Claude Code's own: tags, separators and warnings."""
    position = 0
    for start, end, origin in [*found, (len(text), len(text), framing)]:
        for left, right, source in ((position, start, framing), (start, end, origin)):
            if left < right:
                yield Span(pointer=pointer, start=left, end=right, origin=source)
        position = end


def _next_piece(text: str, position: int, pieces: list[Piece]) -> tuple[int, int, Piece] | None:
    """The piece that starts first; of several, the longest."""
    hits = [
        (start, start + len(form), piece)
        for piece in pieces
        for form in piece.forms
        if form and (start := text.find(form, position)) >= 0
    ]
    return min(hits, key=lambda hit: (hit[0], -hit[1]), default=None)


def _pieces(line: Node, record: JsonObject, tools: dict[str, str]) -> Iterator[Piece]:
    if line.kind is Kind.ATTACHMENT:
        yield from _attachment_pieces(line, record)
    for block in message_blocks(record):
        if block.get("type") != "tool_result":
            yield _said_piece(line, record, as_text(block.get("text")))
            continue
        tool = tools.get(as_text(block.get("tool_use_id"))) or "a tool"
        for output in blocks_of(block.get("content")):
            text = as_text(output.get("text"))
            yield Piece((text, text.strip()), _at(line, "tool", f"result of {tool}"))


def _said_piece(line: Node, record: JsonObject, text: str) -> Piece:
    if line.kind is Kind.SUMMARY:
        summary = summary_in(text), _at(line, "model", "summary")
        return Piece((text,), _at(line, "runtime", "compaction"), [summary])
    if skill := skill_file(text):
        path, body = skill
        file = Origin(kind="file", source=path, label="SKILL.md")
        return Piece((text,), _at(line, "runtime", "skill"), [(body, file)])
    if label := injected_as(record, text):
        return Piece((text,), _at(line, "tool" if label == "shell output" else "runtime", label))
    if line.sidechain and not line.parent:
        return Piece((text,), _at(line, "model", "task from the parent"))
    return Piece((text,), _at(line, "user", "message"))


def _attachment_pieces(line: Node, record: JsonObject) -> Iterator[Piece]:
    attachment = as_object(record.get("attachment"))
    origin = _at(line, "runtime", line.subtype.removesuffix("_delta").replace("_", " "))
    blocks = rendered_blocks(record)
    for block in blocks:
        text = as_text(block.get("text"))
        parts = list(_attached_parts(line, attachment, untagged(text), is_last=block is blocks[-1]))
        yield Piece((text, untagged(text)), origin, parts)


def _attached_parts(
    line: Node, attachment: JsonObject, text: str, *, is_last: bool
) -> Iterator[tuple[str, Origin]]:
    """The parts of a reminder that Claude Code only passes on."""
    if is_steer(attachment):
        yield text_of(attachment.get("prompt")), _at(line, "user", "steering")
    elif line.subtype == "mcp_instructions_delta":
        for _, block in strings(attachment.get("addedBlocks")):
            server = block.partition("\n")[0].lstrip("# ")
            yield block, _at(line, "mcp", f"instructions of {server}")
    elif line.subtype == "file" and is_last:
        yield text.partition("\n")[2], _file(as_text(attachment.get("filename")))
    elif line.subtype == "edited_text_file":
        yield as_text(attachment.get("snippet")), _file(as_text(attachment.get("filename")))
    else:
        for file in as_objects(
            attachment.get("files") or attachment.get("skills") or [attachment.get("content")]
        ):
            yield as_text(file.get("content")).strip(), _file(as_text(file.get("path")))


def _file(path: str) -> Origin:
    return Origin(kind="file", source=location(path, 1), label=path.replace("\\", "/").rpartition("/")[2])
