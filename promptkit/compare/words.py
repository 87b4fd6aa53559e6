"""Show how two texts differ, word by word. Whitespace counts like any other character."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

DiffPiece = tuple[Literal["same", "removed", "added"], str]

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_WORD = re.compile(r"\w+|\s+|.", re.DOTALL)
_CONTEXT = 60
_LOOKAHEAD = 30
_MAX_COMPARISONS = 4_000_000  # matching is quadratic at worst; past this a block is shown as replaced
_MIN_SHARED = 0.5  # texts with less in common read better as one removal and one addition


@dataclass(frozen=True, slots=True)
class Hunk:
    """Neighbouring edits, with a little of the text around them."""

    line: int
    """The line of the first text on which the first edit lies."""
    pieces: tuple[DiffPiece, ...]


def word_diff(before: str, after: str) -> list[DiffPiece]:
    """Pieces that give `before` without the added ones, and `after` without the removed ones."""
    pieces: list[DiffPiece] = []
    for old_lines, new_lines in _blocks(_LINE.findall(before), _LINE.findall(after)):
        passages = [(old_lines, new_lines)] if old_lines == new_lines else _passages(old_lines, new_lines)
        for old, new in (block for passage in passages for block in _words(*passage)):
            pieces += [("same", old)] if old == new else [("removed", old), ("added", new)]
    merged: list[DiffPiece] = []
    for kind, text in pieces:
        if merged and merged[-1][0] == kind:
            merged[-1] = (kind, merged[-1][1] + text)
        elif text:
            merged.append((kind, text))
    return merged


def hunks(before: str, after: str) -> list[Hunk]:
    """The edits between two texts, with long unchanged stretches left out."""
    pieces = word_diff(before, after)
    found: list[tuple[int, list[DiffPiece]]] = []
    line, lead, is_open = 1, "", False
    for number, (kind, text) in enumerate(pieces):
        if kind != "same":
            if not is_open:
                found.append((line, [("same", lead)] if lead else []))
            found[-1][1].append((kind, text))
            is_open = True
        elif is_open and len(text) <= 2 * _CONTEXT and number < len(pieces) - 1:
            found[-1][1].append((kind, text))
        else:
            if is_open and (trail := _start_of(text)) and not found[-1][1][-1][1].endswith("\n"):
                found[-1][1].append((kind, trail))
            lead, is_open = _end_of(text), False
        line += text.count("\n") if kind != "added" else 0
    return [Hunk(line, tuple(pieces)) for line, pieces in found]


def _start_of(text: str) -> str:
    line = text.partition("\n")[0]
    return line if len(line) <= _CONTEXT else line[:_CONTEXT] + "…"


def _end_of(text: str) -> str:
    line = text.rpartition("\n")[2]
    return line if len(line) <= _CONTEXT else "…" + line[-_CONTEXT:]


def _passages(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Part lightly edited lines from rewritten ones, so that each is shown in the way that suits it."""
    old, new = _LINE.findall(before), _LINE.findall(after)
    vocabularies = [set(line.split()) for line in new]
    old_start = new_start = 0
    for number, line in enumerate(old):
        words = set(line.split())
        for twin, others in enumerate(vocabularies[new_start : new_start + _LOOKAHEAD], new_start):
            if len(words & others) > _MIN_SHARED * len(words | others):
                yield "".join(old[old_start:number]), "".join(new[new_start:twin])
                yield line, new[twin]
                old_start, new_start = number + 1, twin + 1
                break
    yield "".join(old[old_start:]), "".join(new[new_start:])


def _words(before: str, after: str) -> list[tuple[str, str]]:
    if before == after:
        return [(before, after)]
    blocks: list[tuple[str, str]] = []
    for old, new in _blocks(_WORD.findall(before), _WORD.findall(after)):
        # A lone space between two edits would chop a rewritten phrase into confetti.
        if old != new and len(blocks) > 1 and blocks[-1] == (" ", " "):
            earlier_old, earlier_new = blocks[-2]
            blocks[-2:] = [(f"{earlier_old} {old}", f"{earlier_new} {new}")]
        elif old or new:
            blocks.append((old, new))
    shared = sum(len(old) for old, new in blocks if old == new)
    if shared >= _MIN_SHARED * min(len(before), len(after)):
        return blocks
    blank = "\n" if before.startswith("\n") and after.startswith("\n") else ""
    return [(blank, blank), (before.removeprefix(blank), after.removeprefix(blank))]


def _blocks(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """Both texts in step, as stretches that are either equal or replaced."""
    shorter, start, end = min(len(old), len(new)), 0, 0
    while start < shorter and old[start] == new[start]:
        start += 1
    while start + end < shorter and old[-1 - end] == new[-1 - end]:
        end += 1
    head, tail = "".join(old[:start]), "".join(old[len(old) - end :])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    yield head, head
    if len(old) * len(new) > _MAX_COMPARISONS:
        yield "".join(old), "".join(new)
    else:
        for _, old_start, old_end, new_start, new_end in SequenceMatcher(
            str.isspace, old, new, False
        ).get_opcodes():
            yield "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
    yield tail, tail
