"""Recognise upstream text: whole pins by hash, then lines by fingerprint, then passages in the binary."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from promptkit.agents.codex.origins.pieces import Piece, Topic, by_groups, runtime, split_by, whole
from promptkit.agents.codex.origins.verbatim import verbatim_passages
from promptkit.inventory.lock import (
    SHORTEST_LINE,
    Lock,
    Pin,
    builtin_lock,
    builtin_releases,
    fingerprint,
    fingerprints_of,
)
from promptkit.inventory.pinning import pin_passages
from promptkit.inventory.release import Release
from promptkit.inventory.upstream import Upstream, binary_strings, read_catalog
from promptkit.records.errors import InputError, StrPath
from promptkit.records.text import Origin
from promptkit.records.values import text_hash

# Phrases that Codex's code formats, too short to pin. Each group is a value that it fills in.
_FORMATTED = re.compile(
    r"(?<=Network access is )(\w+)\.$"
    r"|(?<=Known mode names are )([^.]+)\.$"
    r"|(?<=only available in )([\w ]+) mode\.$"
    r"|(?<=Defaults to )(\d+) ms\.$"
    r"|^The writable roots? (?:are|is) (.+)\.$"
    r"|^The current model is (\S+)\.$"
    r"|^There are (\d+) available [\w ,]+? (\d+) agents [\w ,]+\.$"
    r"|^Tools in the (\S+) namespace\.$"
    r"|^A skill is a set of (?=local|instructions)"
    r"|^#+ (?:Skills|Skill roots|Available skills|How to use skills)$"
)
_LINE = re.compile(r"(\s*(?:// )?)(.*\S|)(\s*)")
_NUMBERS = re.compile(r"[\W\d]*\d[\W\d]*")


class _Pinned(NamedTuple):
    pin: Pin
    source: str
    title: str


class Recogniser:
    """Splits text between upstream and whatever else. It remembers each text that it has split."""

    def __init__(self, release: Release, home: Path | None, model: str | None) -> None:
        self._release, self._home = release, home
        self._slug = (release.model(model) or {}).get("slug") if model else None
        self.title = f"codex {release.version or ''}".strip()
        self.split = lru_cache(maxsize=2048)(self._split)

    def framing(self, topic: Topic) -> Origin:
        """The origin of the tags and separators that Codex puts around text."""
        return Origin(kind="upstream", source=f"{self.title} {topic.path}".strip(), label=topic.label)

    def whole_pins(self, text: str, rest: Origin) -> Iterator[Piece]:
        """Only complete pinned texts count as upstream: for text that someone else may have written."""
        for part, pinned in self._cut_at_pins(text):
            yield part, self._origin(pinned, Topic("")) if pinned else rest

    def _split(self, text: str, topic: Topic, rest: Origin | None = None) -> tuple[Piece, ...]:
        rest = rest or Origin(kind="unknown", label=topic.label)
        parts = list(self._cut_at_pins(text))
        votes = Counter[int]() if all(pinned for _, pinned in parts) else self._votes(text)
        pieces: list[Piece] = []
        for part, pinned in parts:
            if pinned:
                pieces.append((part, self._origin(pinned, topic)))
            elif part.isspace():
                pieces.append((part, pieces[-1][1] if pieces else self.framing(topic)))
            else:
                pieces += self._split_lines(part, votes, topic, rest)
        return tuple(pieces)

    def _cut_at_pins(self, text: str) -> Iterator[tuple[str, _Pinned | None]]:
        hits = []
        for (anchor, length), by_hash in self._by_anchor.items():
            start = text.find(anchor) if length <= len(text) else -1
            while start >= 0:
                if pinned := by_hash.get(text_hash(text[start : start + length])):
                    hits.append((start, start + length, pinned))
                start = text.find(anchor, start + 1)
        position = 0
        for start, end, pinned in sorted(hits, key=lambda hit: (hit[0], -hit[1])):
            if start >= position:
                if start > position:
                    yield text[position:start], None
                yield text[start:end], pinned
                position = end
        if position < len(text):
            yield text[position:], None

    def _votes(self, text: str) -> Counter[int]:
        """How many of the text's characters each pin's lines would explain."""
        votes = Counter[int]()
        for line in text.split("\n"):
            votes.update(dict.fromkeys(self._by_line.get(fingerprint(line), ()), len(line)))
        return votes

    def _split_lines(self, text: str, votes: Counter[int], topic: Topic, rest: Origin) -> Iterator[Piece]:
        """A line that several pins share goes to the one that explains most of the text."""
        for line in _LINE.finditer(text):
            ranks = self._by_line.get(fingerprint(line[2]), ())
            best = max(ranks, key=lambda rank: (self._is_own(rank), votes[rank]), default=None)
            # A short line could be anyone's, unless more of the same pin stands around it.
            is_evidence = len(line[2]) >= SHORTEST_LINE or line[2] == text
            if best is not None and (is_evidence or votes[best] >= 2 * SHORTEST_LINE):
                yield line[0], self._origin(self._pins[best], topic)
            else:
                inner = [piece for piece in self._split_line(line[2], topic, rest) if piece[0]]
                inner = inner or [("", rest)]
                yield from ((line[1], inner[0][1]), *inner, (line[3], inner[-1][1]))

    def _split_line(self, line: str, topic: Topic, rest: Origin) -> Iterator[Piece]:
        value = whole(runtime(f"value in {topic.label}"))
        return split_by(
            _FORMATTED,
            line,
            lambda found: by_groups(found, self.framing(topic), value),
            lambda part: self._split_passage(part, topic, rest),
        )

    def _split_passage(self, text: str, topic: Topic, rest: Origin) -> Iterator[Piece]:
        ranks = self._by_line.get(fingerprint(text)) if len(text) >= SHORTEST_LINE else None
        if ranks or not self._release.binary:
            yield text, self._origin(self._pins[ranks[0]], topic) if ranks else rest
            return
        strings = binary_strings(self._release.binary)
        for part, position in verbatim_passages(text, strings.data):
            if position is not None:
                source = f"{self.title} binary at byte {strings.file_offset(position)}"
                yield part, Origin(kind="upstream", source=source, label=topic.label)
            else:
                filled_in = part != text and _NUMBERS.fullmatch(part)
                yield part, runtime(f"value in {topic.label}") if filled_in else rest

    def _origin(self, pinned: _Pinned, topic: Topic) -> Origin:
        if pinned.pin.probed:  # declarations nest, so the topic knows better which tool this is
            return Origin(kind="upstream", source=f"{pinned.title} {topic.path}".strip(), label=topic.label)
        return Origin(kind="upstream", source=pinned.source, label=pinned.pin.name.partition("@")[0])

    def _is_own(self, rank: int) -> bool:
        return self._pins[rank].title == self._pins[0].title

    @cached_property
    def _pins(self) -> list[_Pinned]:
        """Every pin at hand, the likeliest first: this release before others, this model before others."""
        pins = []
        for lock, catalog in self._locks():
            for pin in sorted(lock.pins, key=lambda pin: bool(pin.models) and self._slug not in pin.models):
                pins.append(
                    _Pinned(pin, f"{catalog}#{pin.pointer}" if catalog else lock.locate(pin), lock.title)
                )
        return pins

    def _locks(self) -> Iterator[tuple[Lock, StrPath | None]]:
        """Each source's pins, with the file's path where it is a catalog on this machine."""
        release = self._release
        if release.bundled:
            yield _lock_of(release.bundled, self._slug), None  # so that pointers lead to this model's entry
            yield _lock_of(release.bundled), None
        yield from ((lock, None) for lock in release.locks)
        if release.catalog:
            yield _lock_of(release.catalog), release.sources.catalog
        if self._home and (fetched := self._home / "models_cache.json").is_file():
            with contextlib.suppress(InputError):
                yield _lock_of(read_catalog(fetched)), fetched
        if not release.bundled:  # a later release may have resumed the thread
            yield from ((builtin_lock(other), None) for other in reversed(builtin_releases()))

    @cached_property
    def _by_anchor(self) -> dict[tuple[str, int], dict[str, _Pinned]]:
        index: dict[tuple[str, int], dict[str, _Pinned]] = {}
        for pinned in self._pins:
            if pinned.pin.anchor and pinned.pin.length > 0:
                by_hash = index.setdefault((pinned.pin.anchor, pinned.pin.length), {})
                by_hash.setdefault(pinned.pin.sha256, pinned)
        return index

    @cached_property
    def _by_line(self) -> dict[str, list[int]]:
        """For each fingerprint, the positions in `_pins` of the texts that have that line."""
        first_rank: dict[str, int] = {}
        index: dict[str, set[int]] = {}
        for rank, pinned in enumerate(self._pins):
            first = first_rank.setdefault(pinned.pin.sha256, rank)
            for mark in fingerprints_of(pinned.pin):  # of equal texts in a lock, only one has them
                index.setdefault(mark, set()).add(first)
        return {mark: sorted(ranks) for mark, ranks in index.items()}


@lru_cache(maxsize=8)
def recogniser_for(release: Release, home: Path | None, model: str | None) -> Recogniser:
    return Recogniser(release, home, model)


def _lock_of(upstream: Upstream, slug: str | None = None) -> Lock:
    passages = (passage for passage in upstream.passages() if slug in (None, passage.model))
    return Lock(source="binary", release=upstream.release, pins=pin_passages(passages))
