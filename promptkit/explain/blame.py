"""The origin of every character that a model read in one request."""

import json
import math
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from promptkit.apis.readable import possible_texts, readable_texts
from promptkit.records.errors import Problems, StrPath
from promptkit.records.rebuilt import Rebuilt
from promptkit.records.text import UNKNOWN, Origin, OriginKind, Span
from promptkit.records.thread import Thread
from promptkit.records.values import JsonObject

_BYTES_PER_TOKEN = 4
_FILE_AND_LINE = re.compile(r"(.+):(\d{1,9})")


@dataclass(frozen=True, slots=True, kw_only=True)
class Share:
    """How much of a request has one origin."""

    kind: OriginKind
    label: str = ""
    source: str = ""
    """With `label`, empty in shares by kind. Also empty where one label has several sources."""
    characters: int
    estimated_tokens: int
    """UTF-8 bytes divided by four: an estimate, not a tokenizer's count."""


class Blame:
    """One request with the origin of each of its texts. Offsets count code points."""

    rebuilt: Rebuilt
    body: JsonObject
    """The rebuilt body, with `[…]` for the missing wording of a text that history holds in part."""
    texts: Mapping[str, str]
    """Every text that the model reads, by pointer, in wire order."""
    spans: tuple[Span, ...]
    """They cover each of `texts` in order, without gap or overlap."""

    def __init__(self, rebuilt: Rebuilt, known: Iterable[Span]) -> None:
        self.rebuilt, self.body = rebuilt, rebuilt.body_with_excerpts()
        self.texts = dict(readable_texts(self.body))
        found: dict[str, list[Span]] = {pointer: [] for pointer in self.texts}
        for span in known:
            if span.pointer in found:
                found[span.pointer].append(span)
        self._tiles = {
            pointer: list(_tile(pointer, len(text), found[pointer])) for pointer, text in self.texts.items()
        }
        self.spans = tuple(span for tiles in self._tiles.values() for span in tiles)

    def origin_at(self, pointer: str, offset: int = 0) -> Origin:
        """The origin of one character. For a pointer to an item or a tool, that of its first text."""
        tiles = self._tiles.get(pointer)
        if tiles is None:
            return next((span.origin for span in self.spans_within(pointer)), UNKNOWN)
        return tiles[max(0, bisect_right(tiles, offset, key=lambda span: span.start) - 1)].origin

    def spans_within(self, pointer: str) -> list[Span]:
        """The spans of the text at a pointer, or of all texts below it."""
        return self._tiles.get(pointer) or self._below.get(pointer, [])

    def find(self, text: str) -> list[Span]:
        """Each place that holds `text`, whatever its case and spacing: one span for each origin there."""
        if not text.strip():
            return []
        pattern = finder(text)
        spans = [
            _part_of(span, searched, *found.span())
            for pointer, searched in self.texts.items()
            for found in pattern.finditer(searched)
            for span in self._tiles[pointer]
            if span.start < found.end() and found.start() < span.end
        ]
        return spans or [
            Span(pointer=pointer, start=found.start(), end=found.end(), origin=self._origin_around(pointer))
            for pointer, other in possible_texts(self.body)
            for found in pattern.finditer(other)
        ]

    def shares(self, *, by: Literal["kind", "source"] = "kind") -> list[Share]:
        """The request's text summed by kind of origin, or by each labelled source, largest first."""
        groups: dict[tuple[OriginKind, str], list[Span]] = {}
        for span in self.spans:
            label = span.origin.label if by == "source" else ""
            groups.setdefault((span.origin.kind, label), []).append(span)
        shares = []
        for (kind, label), spans in groups.items():
            text = "".join(self.texts[span.pointer][span.start : span.end] for span in spans)
            sources = {span.origin.source for span in spans}
            share = Share(
                kind=kind,
                label=label,
                source=sources.pop() if by == "source" and len(sources) == 1 else "",
                characters=len(text),
                estimated_tokens=math.ceil(len(text.encode("utf-8", "surrogatepass")) / _BYTES_PER_TOKEN),
            )
            shares.append(share)
        return sorted(shares, key=lambda share: -share.characters)

    @cached_property
    def _below(self) -> dict[str, list[Span]]:
        below: dict[str, list[Span]] = {}
        for pointer, tiles in self._tiles.items():
            while pointer:
                pointer = pointer.rpartition("/")[0]
                below.setdefault(pointer, []).extend(tiles)
        return below

    def _origin_around(self, pointer: str) -> Origin:
        """The origin of the nearest text in the same tool or item."""
        while pointer.count("/") > 2 and self.origin_at(pointer) is UNKNOWN:
            pointer = pointer.rpartition("/")[0]
        return self.origin_at(pointer)


@dataclass(frozen=True)
class Tracer:
    """Gives a request's origins: the thread's own, and for the rest any of `files` that holds the text."""

    files: Sequence[StrPath] = ()
    problems: Problems = field(default_factory=Problems, compare=False)
    reach: Literal["all", "input", "none"] = "all"
    """Tracing is slow. Sums by source need only the `input` traced, and cache losses need `none`."""

    def spans(self, thread: Thread, rebuilt: Rebuilt) -> Sequence[Span]:
        if not self.files:
            return thread.origins(rebuilt) if self.reach == "all" else thread.input_origins(rebuilt)
        from promptkit.explain.crediting import credit_files

        known = Blame(rebuilt, thread.origins(rebuilt))
        return credit_files(known.texts, known.spans, self.files, self.problems)

    def blame(self, thread: Thread, request: int | None) -> Blame:
        rebuilt = thread.rebuild(request)
        return Blame(rebuilt, self.spans(thread, rebuilt))


def blame(thread: Thread, request: int | None = None, *, files: Sequence[StrPath] | StrPath = ()) -> Blame:
    """Trace a thread's request number `request`, or its last. Text that fits no source is `unknown`.

    Text whose origin history does not record is looked for in `files`, each a file or a folder.
    """
    return Tracer([files] if isinstance(files, str | os.PathLike) else files).blame(thread, request)


def finder(text: str) -> re.Pattern[str]:
    """Matches a text whatever its case and spacing, also where arguments or a result hold it as JSON."""
    return re.compile(pattern_for(text), re.IGNORECASE)


def pattern_for(text: str) -> str:
    words = ("".join(map(_spellings, word)) for word in text.split())
    return r"(?:\s|\\[nrt])+".join(words)


def main_origin(blamed: Blame, pointer: str, offset: int) -> Origin | None:
    """The origin of the character at a place or, if the place is no text, of most of the text below it."""
    below = blamed.spans_within(pointer)
    if pointer not in blamed.texts:
        return max(below, key=lambda span: span.end - span.start).origin if below else None
    span = next((span for span in below if offset < span.end), below[-1])
    return _part_of(span, blamed.texts[pointer], offset, span.end).origin


def _spellings(character: str) -> str:
    """A character as it is, or as some writer of JSON escapes it."""
    if character.isascii() and character.isalnum():
        return character
    escapes = [json.dumps(form)[1:-1] for form in (character.lower(), character.upper())]
    escapes += [f"\\u{ord(character):04x}", *(["\\/"] if character == "/" else [])]
    return f"(?:{'|'.join(map(re.escape, dict.fromkeys((*escapes, character))))})"


def _part_of(span: Span, text: str, start: int, end: int) -> Span:
    """A span names the line on which it starts in its file, so a part of it names a later one."""
    start, end, origin = max(span.start, start), min(span.end, end), span.origin
    if origin.kind in ("file", "template") and (place := _FILE_AND_LINE.fullmatch(origin.source)):
        line = int(place[2]) + text.count("\n", span.start, start)
        origin = Origin(kind=origin.kind, source=f"{place[1]}:{line}", label=origin.label)
    return Span(pointer=span.pointer, start=start, end=end, origin=origin)


def _tile(pointer: str, length: int, spans: list[Span]) -> Iterator[Span]:
    position = 0
    for span in sorted(spans, key=lambda span: span.start):
        start, end = max(span.start, position), min(span.end, length)
        if start >= end:
            continue
        if start > position:
            yield Span(pointer=pointer, start=position, end=start, origin=UNKNOWN)
        fits = (start, end) == (span.start, span.end)
        yield span if fits else Span(pointer=pointer, start=start, end=end, origin=span.origin)
        position = end
    if position < length:
        yield Span(pointer=pointer, start=position, end=length, origin=UNKNOWN)
