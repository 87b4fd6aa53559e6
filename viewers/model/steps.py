"""How each kind of transcript entry is drawn."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from rich.style import Style

from promptkit.records.errors import location
from promptkit.records.transcript import Entry, EntryKind
from promptkit.viewers.model.calls import Arguments, is_patch, read_arguments
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import GAP, INDENT, Block, Body, Line, line
from promptkit.viewers.model.drawing.words import amount, local_time
from promptkit.wording.figures import dollars
from promptkit.wording.marks import marks_of
from promptkit.wording.printable import one_line

_USER, _MODEL, _TOOL = (look.ORIGINS[kind] for kind in ("user", "model", "tool"))

_HEADINGS: dict[EntryKind, tuple[str, Style]] = {
    "user": ("❯ User", _USER),
    "assistant": ("● Reply", _MODEL),
    "reasoning": ("○ Reasoning", look.MUTED),
    "tool_result": ("▸ Result without a call", _TOOL),
    "context": ("+ Context", look.ORIGINS["runtime"]),
    "plan": ("≡ Plan", look.ACCENT),
    "checkpoint": ("◆ Context replaced", look.CHECKPOINT),
    "turn_end": ("─ Turn", look.MUTED),
    "notice": ("· Notice", look.MUTED),
    "warning": ("! Warning", look.WARNING),
    "error": ("✗ Error", look.BAD),
}
_BODY_STYLES = {"reasoning": look.ASIDE, "context": look.MUTED, "notice": look.MUTED, "error": look.BAD}
_FOLDS = {"user": 20, "assistant": None, "plan": None, "error": 10}
_NEARLY_ALL = 0.9
_SIGNS = {"rolled_back": "↶ ", "steering": "↳ ", "child": "→ "}
_STEERING_STYLES: dict[str | None, Style] = {"committed": look.GOOD, "failed": look.BAD}

StepKey = tuple[str, str | int]
"""An entry's kind, with its call's id, its file and line, or the request that wrote it."""


class StepCost(NamedTuple):
    """A step's size in the context, and what it cost over all the requests that carried it."""

    tokens: int
    cost: Decimal | None
    characters: int
    """How much text that covers."""


def key_of(entry: Entry) -> StepKey:
    if entry.call_id:
        return "tool_call", entry.call_id
    if entry.kind in ("assistant", "reasoning") and entry.request and not (entry.line and entry.text.strip()):
        return entry.kind, entry.request  # the ledger has no line to know it by
    return entry.kind, location(entry.path, entry.line)


def step_block(
    entry: Entry,
    results: Sequence[Entry],
    *,
    settled: bool,
    verbatim: bool = False,
    cost: StepCost | None = None,
    sharing: int = 0,
) -> Block:
    """An entry with its results. Until the transcript is `settled`, a result may yet come.

    `sharing` counts the later steps that `cost` covers too, since the ledger cannot tell them from this one.
    """
    marks = _marks(entry, results)
    subject, remark = None, ""
    if entry.kind == "tool_call":
        call = Arguments([(entry.text, None)]) if verbatim else read_arguments(entry.text)
        heading, remark = line((f"▸ {entry.label or 'tool'}", _TOOL + look.STRONG)), call.purpose
        subject, *bodies = (Body(text, syntax, rail=INDENT, fold=10) for text, syntax in call.texts)
        bodies += map(_result, results)
        if settled and not results and entry.status != "open":  # which has this mark already
            marks += line(("no result  ", look.WARNING))
    else:
        title, style = _HEADINGS[entry.kind]
        label = _label(entry)
        heading = line((title, style + look.STRONG), (label and f"  {label}", style))
        bodies = [_body(entry, verbatim), *map(_result, results)]
    if cost and cost.tokens:
        # A block that is all from files and templates names no line of history, and so finds no step.
        is_whole = entry.kind != "context" or cost.characters >= len(entry.text) * _NEARLY_ALL
        tokens = amount(cost.tokens) + ("" if is_whole else "+")
        price = f" {dollars(cost.cost, complete=is_whole)}" if cost.cost is not None else ""
        shared = f" for {sharing + 1} steps" if sharing else ""
        marks += line(f"{tokens} tok{price}{shared}  ")
    request = f"request {entry.request}  " if entry.request else ""
    time = local_time(entry.time, "%b %d %H:%M:%S" if entry.kind == "user" else "%H:%M:%S")
    return Block(
        heading=heading,
        subject=subject,
        remark=line((remark and f"  {remark}", look.ASIDE)),
        aside=[*marks, *line((request + time, look.MUTED))],
        bodies=bodies,
        above=GAP,
        place=location(entry.path, entry.line),
    )


def prompt_block(entry: Entry, number: int) -> Block:
    style = look.MUTED if entry.inherited or entry.rolled_back else look.PLAIN
    sign = "↶ " if entry.rolled_back else "↳ " if entry.steering else ""
    return Block(heading=line((f"{number:>2} ", look.MUTED), (sign + one_line(entry.text, 80), style)))


def _label(entry: Entry) -> str:
    if entry.kind == "reasoning" and not entry.text.strip():
        return "no readable summary"
    if entry.kind != "turn_end":
        return entry.label
    usage = (
        f" · {amount(entry.usage.input)} tokens in, {amount(entry.usage.output)} out" if entry.usage else ""
    )
    return f"ended{usage}"


def _body(entry: Entry, verbatim: bool) -> Body:
    return Body(
        entry.text,
        "markdown" if entry.kind in ("assistant", "reasoning") and not verbatim else None,
        style=look.MUTED if entry.rolled_back else _BODY_STYLES.get(entry.kind, look.PLAIN),
        rail=("┃ ", _USER) if entry.kind == "user" else INDENT,
        fold=_FOLDS.get(entry.kind, 3),
    )


def _result(result: Entry) -> Body:
    rail = ("  │ ", look.BAD if result.status == "failed" else look.FAINT)
    if not result.text.strip():
        return Body("no output", style=look.ASIDE, rail=rail)
    syntax = "patch" if is_patch(result.text) else None
    return Body(result.text, syntax, style=look.MUTED, rail=rail, fold=6)


def _marks(entry: Entry, results: Sequence[Entry]) -> Line:
    styles = {"inherited": look.CODE, "child": look.KEY, "steering": _STEERING_STYLES.get(entry.steering)}
    marks = [
        (f"{_SIGNS.get(mark.kind, '')}{'child thread' if mark.kind == 'child' else mark.text}  ", mark)
        for mark in marks_of(entry, results)
        if mark.text not in ("completed", "unknown")
    ]
    return line(
        *(
            (text, look.BAD if mark.text == "failed" else styles.get(mark.kind) or look.WARNING)
            for text, mark in marks
        )
    )
