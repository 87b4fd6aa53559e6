"""A request against an earlier one: the cache break, then what changed."""

import re
from collections.abc import Iterator
from dataclasses import replace

from rich.style import Style

from promptkit.apis.content import LABELS
from promptkit.apis.parts import label, prose_of
from promptkit.compare.changes import Change
from promptkit.compare.diff.run import diff_requests
from promptkit.compare.wording import change_lines
from promptkit.explain.cache import CacheBreak, with_origin
from promptkit.records.thread import Thread
from promptkit.records.values import pretty
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import (
    GAP,
    INDENT,
    Block,
    Body,
    Document,
    Listed,
    line,
    notice,
    section,
)
from promptkit.viewers.model.drawing.words import amount, joined, percent, short_place
from promptkit.wording.figures import dollars
from promptkit.wording.phrases import counted, some

_ID_OR_LABEL = re.compile(rf"/input/\d+/(id$|{LABELS})")
_CACHE_STATES = {
    "first": ("○", "has nothing to extend", look.MUTED),
    "intact": ("✓", "extends the cached prefix", look.GOOD),
    "missed": ("✗", "missed the cache", look.WARNING),
    "broken": ("✗", "broke the cache", look.BAD),
}
_CHANGES = {
    "added": ("+", look.GOOD),
    "removed": ("−", look.BAD),
    "changed": ("~", look.WARNING),
    "moved": ("↕", look.WARNING),
}
_TONES = {"removed": look.BAD, "added": look.GOOD, "quiet": look.MUTED}


def cache_block(answer: CacheBreak) -> Block:
    sign, verb, style = _CACHE_STATES[answer.state]
    cause = f": {answer.cause}" if answer.cause else ""
    usage, origin = answer.usage, answer.origin
    cached = f"{percent(usage.cached_input, usage.input)} of {amount(usage.input)} cached" if usage else ""
    if answer.lost_tokens:
        cached = joined(f"{amount(answer.lost_tokens)} lost", dollars(answer.lost_usd))
    details = (
        answer.pointer
        and f"First change at {answer.pointer}" + (f", character {answer.offset}" if answer.offset else ""),
        origin and joined(f"From {origin.kind}", origin.label, short_place(origin.source, 60)),
        answer.also and f"Also: {', '.join(answer.also)}",
    )
    return Block(
        heading=line((f"{sign} Request {answer.index} {verb}{cause}", style + look.STRONG)),
        aside=line((cached, look.MUTED)),
        bodies=[
            Body(answer.explanation, rail=INDENT),
            Body("\n".join(detail for detail in details if detail), style=look.MUTED, rail=INDENT),
        ],
        place=answer.pointer or "",
    )


def diff_document(thread: Thread, answer: CacheBreak, base: int | None) -> Document:
    """Against request `base` or, with none, the previous one."""
    answer, index = with_origin(thread, answer), answer.index
    earlier = base or index - 1
    if not earlier:
        return Listed(cache_block(answer))
    diff = diff_requests(thread, earlier, thread, index)
    shared = counted(diff.shared_items if base else answer.shared_items, "leading item")
    title = section(f"From request {earlier} to {index}", counted(len(diff.changes), "change"))
    blocks = [cache_block(answer), notice(f"= {shared} shared", above=title)]
    # A compaction gives every item a new id and labels, which would bury the changes that matter.
    if unread := [change for change in diff.changes if _ID_OR_LABEL.match(change.pointer)]:
        rows = "\n".join(f"{change.new_pointer}  {change.before} → {change.after}" for change in unread)
        heading = line((f"~ {counted(len(unread), 'change')} to item ids and labels", look.MUTED))
        blocks.append(Block(heading=heading, bodies=[Body(rows, style=look.MUTED, rail=INDENT, fold=0)]))
    blocks += (change_block(change) for change in diff.changes if not _ID_OR_LABEL.match(change.pointer))
    if diff.unknown:
        blocks.append(
            notice(f"? Unknown, and so not compared: {some(diff.unknown)}", look.WARNING, above=GAP)
        )
    return Listed(*blocks)


def change_block(change: Change) -> Block:
    sign, style = _CHANGES[change.kind]
    pointer = change.pointer if change.kind == "removed" else change.new_pointer
    rail = ("│ ", style)
    if change.kind == "changed":
        edits = list(_edits(change))
        body = Body("".join(text for text, _ in edits), rail=rail, fold=12, pieces=edits)
    else:
        value = change.before if change.kind == "removed" else change.after
        text = prose_of(value) if isinstance(value, str) or label(value) else ""
        body = Body(text or pretty(value), None if text else "json", rail=rail, fold=4)
    moved = f" from {change.pointer}" if change.kind == "moved" else ""
    origin = change.origin
    return Block(
        heading=line((f"{sign} {change.subject}", style + look.STRONG), (f"  {change.kind}{moved}", style)),
        remark=line((f"  {joined(origin.kind, origin.label)}", look.ORIGINS[origin.kind])) if origin else (),
        aside=line((pointer, look.MUTED)),
        bodies=[body],
        above=GAP,
        place=origin.source if origin and origin.source else pointer,
    )


def _edits(change: Change) -> Iterator[tuple[str, Style]]:
    """The words that `promptkit diff` prints between a change's heading and its origin."""
    _, *rows = change_lines(replace(change, origin=None), full=True)
    for (tone, gutter), *pieces in rows:
        yield gutter.removeprefix("    "), _TONES.get(tone, look.PLAIN)
        yield from ((text, _TONES.get(tone, look.PLAIN)) for tone, text in pieces)
        yield "\n", look.PLAIN
