"""Request bodies as JSON: one alone, native beside public, and rebuilt beside recorded."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from rich.style import Style

from promptkit.apis.parts import label, same, value_at
from promptkit.compare.alignment import align
from promptkit.compare.replay.report import Verdict
from promptkit.framing.public import to_public
from promptkit.records.errors import UnsupportedError
from promptkit.records.pointers import join, within
from promptkit.records.rebuilt import Rebuilt
from promptkit.records.values import Json, JsonObject, pretty
from promptkit.viewers.model.comparisons import change_block
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import (
    GAP,
    INDENT,
    RULE,
    Block,
    Body,
    Deferred,
    Document,
    Listed,
    line,
    notice,
)
from promptkit.wording.phrases import counted, some

_API_NAMES = {"messages": "Messages", "chat": "Chat Completions"}
_VERDICT_MEANINGS = {
    "matched": "All of it was rebuilt, and it equals what was sent.",
    "partial": "What could be rebuilt equals what was sent.",
    "differs": "Something that was rebuilt is not what was sent.",
    "unverifiable": "Nothing accounts for this request.",
}
_LISTS = ("tools", "system", "input", "messages")


class BodyPart(NamedTuple):
    """A top-level field of a body, or one element of a list of tools, system blocks or items."""

    pointer: str
    value: Json


def parts_of(body: JsonObject) -> Iterator[BodyPart]:
    for key, value in body.items():
        if key in _LISTS and isinstance(value, list) and value:
            yield from (BodyPart(join(key, index), element) for index, element in enumerate(value))
        else:
            yield BodyPart(join(key), value)


def json_document(rebuilt: Rebuilt) -> Document:
    """The body as one JSON text, cut into blocks so that only what is visible is formatted."""

    def block(pointer: str, before: str, value: Json, after: str, indent: int) -> Block:
        text = before + textwrap.indent(pretty(value), " " * indent).lstrip() + after
        return Block(bodies=[Body(text, "json", fold=40)], place=pointer)

    blocks = []
    for number, (key, value) in enumerate(rebuilt.body.items(), 1):
        start = ("{\n" if number == 1 else "") + f"  {pretty(key)}: "
        end = "\n}" if number == len(rebuilt.body) else ","
        if key not in _LISTS or not isinstance(value, list) or not value:
            blocks.append(partial(block, join(key), start, value, end, 2))
            continue
        for index, element in enumerate(value):
            before = f"{start}[\n    " if index == 0 else "    "
            after = f"\n  ]{end}" if index == len(value) - 1 else ","
            blocks.append(partial(block, join(key, index), before, element, after, 4))
    caveats = (("unknown, shown as null", rebuilt.unknown), ("assumed", rebuilt.assumed))
    notes = [
        notice(f"{name.capitalize()}: {some(places)}", look.WARNING) for name, places in caveats if places
    ]
    return Deferred(notes, blocks)


def framing_document(rebuilt: Rebuilt) -> Document:
    if rebuilt.api != "responses":
        api = _API_NAMES[rebuilt.api]
        return Listed(
            notice(f"This request has one framing: it is a body of the public {api} API. Tab 4 shows it.")
        )
    try:
        public = to_public(rebuilt.body)
    except UnsupportedError as error:
        return Listed(notice(f"This request has no public form: {error}", look.WARNING))
    changes = Counter((change.action, change.reason) for change in public.changes)
    needs = counted(len(public.changes), "change") if public.changes else "no change"
    summary = Block(
        heading=line((f"This body needs {needs} for the public Responses API", look.STRONG)),
        bodies=[_reason(action, reason, count) for (action, reason), count in changes.items()],
    )
    reasons = {change.pointer: f"{change.action}: {change.reason}" for change in public.changes}
    pairs, arrived = [], []
    for part in parts_of(rebuilt.body):
        place = public.pointer(part.pointer)
        other: BodyPart | str = reasons.get(part.pointer, "dropped")
        state = ("native only", look.WARNING)
        if place is not None:
            arrived.append(place)
            other = BodyPart(place, value_at(public.body, place))
            state = ("same", look.GOOD) if same(part.value, other.value) else ("changed", look.WARNING)
        pairs.append(partial(_pair, part, other, state, rebuilt.unknown))
    for part in parts_of(public.body):
        if not within(part.pointer, arrived):
            pairs.append(partial(_pair, "not a field here", part, ("public only", look.WARNING), ()))
    return Deferred([summary, _columns("Native", "Public")], pairs)


def _reason(action: str, reason: str, count: int) -> Body:
    pieces = [
        (f"{action:<8}", look.WARNING),
        (f"{reason} ({count} times)" if count > 1 else reason, look.PLAIN),
    ]
    return Body("".join(text for text, _ in pieces), rail=INDENT, pieces=pieces)


def recorded_document(rebuilt: Rebuilt, verdicts: Sequence[Verdict]) -> Document:
    """`verdicts` has one for each attempt to send the request, the one to show first."""
    verdict = verdicts[0]
    facts = (
        verdict.unknown and f"Unknown: {some(verdict.unknown)}",
        verdict.rules and f"Rules applied: {', '.join(verdict.rules)}",
        verdict.paired_by
        and f"Paired by {verdict.paired_by}" + (", which is a guess" if verdict.paired_by == "order" else ""),
        len(verdicts) > 1 and f"Sent {len(verdicts)} times: {', '.join(each.verdict for each in verdicts)}",
        *verdict.notes,
    )
    summary = Block(
        heading=line((f"Verdict: {verdict.verdict}", look.VERDICTS[verdict.verdict] + look.STRONG)),
        bodies=[
            Body(_VERDICT_MEANINGS[verdict.verdict], rail=INDENT),
            Body("\n".join(fact for fact in facts if fact), style=look.MUTED, rail=INDENT, fold=3),
        ],
        place=verdict.source,
    )
    differences = [change_block(difference.as_change()) for difference in verdict.differences]
    pairs = [
        partial(
            _pair,
            ours or "not in history",
            theirs or "not sent",
            _judged(ours, theirs, verdict),
            rebuilt.unknown,
        )
        for ours, theirs in _aligned(rebuilt.body, verdict.recorded())
    ]
    return Deferred([summary, *differences, _columns("Rebuilt", "Recorded")], pairs)


def _aligned(first: JsonObject, second: JsonObject) -> Iterator[tuple[BodyPart | None, BodyPart | None]]:
    for key in first | second:
        ours, theirs = first.get(key), second.get(key)
        if key in _LISTS and isinstance(ours, list) and isinstance(theirs, list):
            for left, right in align(ours, theirs):
                yield (
                    None if left is None else BodyPart(join(key, left), ours[left]),
                    None if right is None else BodyPart(join(key, right), theirs[right]),
                )
        else:
            yield (
                BodyPart(join(key), ours) if key in first else None,
                BodyPart(join(key), theirs) if key in second else None,
            )


def _judged(ours: BodyPart | None, theirs: BodyPart | None, verdict: Verdict) -> tuple[str, Style]:
    rebuilt = [each.pointer for each in verdict.differences if each.kind != "added"]
    recorded = [each.recorded_pointer for each in verdict.differences if each.kind != "removed"]
    if _touched(ours, rebuilt) or _touched(theirs, recorded):
        return "differs", look.BAD
    if _touched(ours or theirs, verdict.unknown):
        return "unknown", look.WARNING
    return "same" if ours and theirs and same(ours.value, theirs.value) else "same by rule", look.GOOD


def _touched(part: BodyPart | None, pointers: Sequence[str]) -> bool:
    """Whether any pointer is to the part, into it or to the list that it is in."""
    if part is None:
        return False
    return within(part.pointer, pointers) or any(within(pointer, [part.pointer]) for pointer in pointers)


def _columns(left: str, right: str) -> Block:
    return Block(bodies=[Body(left, style=look.KEY, beside=Body(right, style=look.KEY))], above=GAP)


def _pair(
    left: BodyPart | str, right: BodyPart | str, state: tuple[str, Style], unknown: Sequence[str]
) -> Block:
    """Two parts side by side. A string says why a side has none."""
    parts = [side for side in (left, right) if isinstance(side, BodyPart)]
    kind = label(parts[0].value)
    pointers = " → ".join(dict.fromkeys(part.pointer for part in parts))
    if isinstance(left, BodyPart) and left.pointer in unknown:
        left = "unknown"
    fold = 1 if state[1] is look.GOOD else 4  # what is the same gives way to what is not
    return Block(
        heading=line((f"{pointers} ", look.STRONG), (kind and f" {kind} ", look.MUTED)),
        remark=[RULE],
        aside=line(state),
        bodies=[replace(_column(left, fold), beside=_column(right, fold))],
        place=parts[0].pointer,
    )


def _column(side: BodyPart | str, fold: int) -> Body:
    if isinstance(side, str):
        return Body(side, style=look.ASIDE)
    text = pretty(side.value)
    return Body(text, "json", fold=fold, brief=" ".join(row.strip() for row in text.split("\n")))
