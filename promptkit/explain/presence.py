"""Did some text reach the model? A sentence through a whole thread, and a file line by line."""

import os
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import chain, groupby
from pathlib import Path
from typing import Literal, NamedTuple

from promptkit.apis.parts import items_field, items_of
from promptkit.apis.readable import possible_texts, readable_texts
from promptkit.explain.assumptions import opaque_places, unsaved_places
from promptkit.explain.blame import Blame, Tracer, finder, main_origin, pattern_for
from promptkit.explain.prefix import shared_length
from promptkit.explain.subjects import file_of
from promptkit.explain.visits import conversation, visits
from promptkit.records.errors import StrPath
from promptkit.records.rebuilt import Rebuilt
from promptkit.records.text import Origin
from promptkit.records.thread import Thread
from promptkit.records.values import Json, JsonObject

LineState = Literal["reached", "cut", "missing", "unknown"]

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_LINE_NUMBER = re.compile(r"\s*\d+(?:\t|→|: |\| )")
_PLAIN_WORD = re.compile(r"[A-Za-z0-9]+")
_TELLING_LENGTH = 24
"""Shorter runs of equal lines turn up by chance."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestStretch:
    """Consecutive requests that all hold a text or all lack it. A compaction or rollback ends one."""

    first: int
    last: int
    held: bool
    after: Literal["compaction", "rollback"] | None
    """What rewrote the context just before it."""
    origins: tuple[Origin, ...] = ()
    """Where the text came from in the first of them."""
    unknown: tuple[str, ...] = ()
    """If it was not found, the places in them that could hold it all the same."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FileLines:
    """Consecutive lines of a file that fared alike. A blank line goes with the line before it."""

    first: int
    last: int
    state: LineState
    """`cut` is a line that breaks off, and `unknown` one that only an unknown part could hold."""
    end: int
    """How many bytes into the file they end, or a cut line breaks off."""
    pointer: str | None = None
    origin: Origin | None = None


class _Fate(NamedTuple):
    state: LineState
    pointer: str | None = None
    offset: int = 0
    kept: str = ""
    """What is left of a cut line."""


def life_of(thread: Thread, text: str, tracer: Tracer | None = None) -> list[RequestStretch]:
    """The requests of a thread that held a text, whatever its case and spacing, and those that did not."""
    search, stretches = _Search(finder(text)), list[RequestStretch]()
    for visit in visits(thread, conversation(thread)):
        request, held = visit.request, search.first_holder(visit.rebuilt) < visit.length
        after = request.after[0] if request.after else None
        if stretches and not after and request.purpose == "compaction" and stretches[-1].held and not held:
            continue  # it may show only a part of the context, or none that history holds
        if not stretches or after or stretches[-1].held != held:
            stretches.append(RequestStretch(first=request.index, last=request.index, held=held, after=after))
        unknown = stretches[-1].unknown
        if visit.is_own and not (held or unknown):
            unknown = tuple(unsaved_places(visit.rebuilt))
        stretches[-1] = replace(stretches[-1], last=request.index, unknown=unknown)
    return [_explained(thread, text, stretch, tracer or Tracer()) for stretch in stretches]


def hiding_places(rebuilt: Rebuilt, text: str) -> list[str]:
    """Where a request could hold a text that is not found in it."""
    pattern = finder(text)
    alternatives = [
        pointer
        for pointer, other in rebuilt.alternatives.items()
        if _holds(pattern, {"input": list(other) if isinstance(other, tuple) else other})
    ]
    return [*unsaved_places(rebuilt), *opaque_places(rebuilt.body), *alternatives]


def file_hiding_places(rebuilt: Rebuilt) -> list[str]:
    """Where a request could hold a file that is not found in it. No file is among the tools."""
    places = (*unsaved_places(rebuilt), *opaque_places(rebuilt.body))
    return [pointer for pointer in places if not pointer.endswith(("/tools", "/mcp_servers"))]


def lines_reached(blamed: Blame, content: str, path: StrPath = "") -> list[FileLines]:
    """Which lines of a file's content a request holds, in the file's own place or in a tool's result."""
    lines = _LINE.findall(content)
    wanted = {number: " ".join(line.split()) for number, line in enumerate(lines) if line.strip()}
    of_files = {span.pointer for span in blamed.spans if span.origin.kind == "file"}
    texts = sorted(blamed.texts.items(), key=lambda placed: placed[0] not in of_files)
    fates: dict[int, _Fate] = {}
    for pointer, text in texts:
        for number, fate in _matched(wanted, pointer, text):
            if number not in fates or (fates[number].state, fate.state) == ("cut", "reached"):
                fates[number] = fate
    fates |= _found_apart(wanted, fates, texts)
    # A file that shows in the request is not also hidden in it. Another file may share some of its lines.
    shows = any(fate.state == "cut" and fate.pointer in of_files for fate in fates.values())
    shows = shows or any(_is_from(span.origin, path) for span in blamed.spans)
    if shows or not file_hiding_places(blamed.rebuilt):
        return list(_runs(blamed, lines, wanted, fates, _Fate("missing")))
    whole = {number: fate for number, fate in fates.items() if fate.state == "reached"}
    return list(_runs(blamed, lines, wanted, whole, _Fate("unknown")))


def _is_from(origin: Origin, path: StrPath) -> bool:
    """Whether a text is that file's. Where history names only a folder, the label names the file."""
    if origin.kind != "file" or origin.label.startswith("skill list: "):
        return False
    named, path = Path(file_of(origin)), Path(os.path.abspath(path))
    return named == path or (named == path.parent and origin.label.endswith(f" {path.name}"))


def _explained(thread: Thread, text: str, stretch: RequestStretch, tracer: Tracer) -> RequestStretch:
    if not stretch.held:
        places = (*stretch.unknown, *hiding_places(thread.rebuild(stretch.last), text))
        return replace(stretch, unknown=tuple(dict.fromkeys(places)))
    found = tracer.blame(thread, stretch.first).find(text)
    return replace(stretch, origins=tuple(dict.fromkeys(span.origin for span in found)))


class _Search:
    """Looks through each item once, though many bodies hold it."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self._pattern = pattern
        self._rebuilt: Rebuilt | None = None
        self._fields: JsonObject = {}
        self._items: list[Json] = []
        self._in_fields, self._first = False, 0

    def first_holder(self, rebuilt: Rebuilt) -> int:
        """The place of the first item that holds the text: -1 for a field, and past the end for none."""
        if rebuilt is not self._rebuilt:
            body = rebuilt.body_with_excerpts()
            items = items_of(body)
            fields = body | {items_field(body): []} if items else body
            if fields != self._fields:
                self._in_fields = _holds(self._pattern, fields)
            shared = shared_length(self._items, items)
            if self._first >= shared:
                new = range(shared, len(items))
                self._first = next(
                    (at for at in new if _holds(self._pattern, {"input": items[at]})), len(items)
                )
            self._rebuilt, self._fields, self._items = rebuilt, fields, items
        return -1 if self._in_fields else self._first


def _holds(pattern: re.Pattern[str], body: JsonObject) -> bool:
    texts = {text for _, text in chain(readable_texts(body), possible_texts(body))}
    return any(map(pattern.search, texts))


def _matched(wanted: dict[int, str], pointer: str, text: str) -> Iterator[tuple[int, _Fate]]:
    numbers, ours, known = list(wanted), list(wanted.values()), set(wanted.values())
    found = [line for line in _LINE.finditer(text) if not line[0].isspace()]
    theirs = [_as_in_file(line[0], known) for line in found]
    runs = [(0, at, 0) for at, line in enumerate(theirs) if ours and line[:1] == ours[0][:1]]
    if not known.isdisjoint(theirs):
        runs += SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()[:-1]
    for start, at, length in runs:
        end = start + length
        rest = theirs[at + length].rstrip("\ufffd") if at + length < len(theirs) else ""
        rest = rest if end < len(ours) and ours[end] != rest and ours[end].startswith(rest) else ""
        if sum(map(len, ours[start:end])) + len(rest) < _TELLING_LENGTH and length < len(ours):
            continue
        for step in range(length):
            yield numbers[start + step], _Fate("reached", pointer, found[at + step].start())
        if rest:
            yield numbers[end], _Fate("cut", pointer, found[at + length].start(), found[at + length][0])


def _found_apart(
    wanted: dict[int, str], placed: Container[int], texts: list[tuple[str, str]]
) -> dict[int, _Fate]:
    """Other lines that were moved, rewrapped, escaped or put between tags. A short one needs a neighbour."""
    whole, end, fates = " ".join(wanted.values()), -1, {}
    for number, line in wanted.items():
        start, end = end + 1, end + 1 + len(line)
        length = max(len(line), _TELLING_LENGTH)
        if number in placed:
            continue
        for passage in sorted({whole[start : start + length], whole[max(end - length, 0) : end]}):
            if len(passage) == length and whole.count(passage) == 1 and (fate := _place_of(passage, texts)):
                fates[number] = fate
                break
    return fates


def _place_of(passage: str, texts: list[tuple[str, str]]) -> _Fate | None:
    words = sorted(_PLAIN_WORD.findall(passage), key=len, reverse=True)
    for pointer, text in texts:  # the words rule out most texts far sooner than the pattern does
        if all(word in text for word in words) and (found := re.search(pattern_for(passage), text)):
            return _Fate("reached", pointer, found.start())
    return None


def _as_in_file(line: str, known: set[str]) -> str:
    """A line with its spacing evened out, and without the number that a tool may have put before it."""
    plain = " ".join(line.removeprefix("\ufeff").split())
    if plain not in known and (numbered := _LINE_NUMBER.match(line)):
        return " ".join(line[numbered.end() :].removeprefix("\ufeff").split())
    return plain


def _runs(
    blamed: Blame, lines: list[str], wanted: dict[int, str], fates: dict[int, _Fate], absent: _Fate
) -> Iterator[FileLines]:
    fate, by_line = fates.get(next(iter(wanted), 0), absent), []
    for number in range(len(lines)):
        if number in wanted or fate.state == "cut":
            fate = fates.get(number, absent)
        by_line.append(fate)
    last = end = 0
    for _, run in groupby(by_line, key=lambda fate: (fate.state, fate.pointer)):
        fate, *others = run
        first, last, start = last + 1, last + 1 + len(others), end
        end += sum(len(line.encode()) for line in lines[first - 1 : last])
        kept = fate.kept.rstrip("\r\n").rstrip("\ufffd").encode("utf-8", "replace")
        yield FileLines(
            first=first,
            last=last,
            state=fate.state,
            end=start + len(kept) if fate.state == "cut" else end,
            pointer=fate.pointer,
            origin=main_origin(blamed, fate.pointer, fate.offset) if fate.pointer else None,
        )
