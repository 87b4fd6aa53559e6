"""Recognise upstream text: whole pins by hash, then lines by fingerprint, then passages in the binary."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from promptkit.agents.codex.home import FETCHED_CATALOG, is_local_file
from promptkit.agents.codex.origins.pieces import Piece, Topic, by_groups, runtime, split_by, whole
from promptkit.agents.codex.origins.pins import PinIndex, Pinned, pin_index
from promptkit.agents.codex.rebuild.setup import ThreadSetup
from promptkit.inventory.catalog import match_model
from promptkit.inventory.lock import SHORTEST_LINE, fingerprint
from promptkit.inventory.release import Release
from promptkit.inventory.upstream import binary_strings
from promptkit.inventory.verbatim import verbatim_passages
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
_MODEL_POINTER = re.compile(r"^/models/\d+")


class _Fit(NamedTuple):
    """How well a pin suits a request. A greater one is the likelier source."""

    is_source: bool
    """Whether it is of the thread's release, and suits the thread."""
    suits_thread: bool
    """Whether it is for any model, or for one that the thread used."""
    suits_request: bool


class _PinUser(NamedTuple):
    slug: str
    """As the pin's catalog has it."""
    is_requests_own: bool


class Recogniser:
    """Splits text between upstream and whatever else. It remembers each text that it has split.

    A pin is named by its `rank`, which is its position in the index.
    """

    def __init__(self, release: Release, index: PinIndex, models: tuple[str, ...]) -> None:
        """`models` are those that the thread has used, the request's own first."""
        self._release, self._index, self._models = release, index, models
        self._model_of = lru_cache(maxsize=None)(self._find_model)
        self.title = f"codex {release.version or ''}".strip()
        self.split = lru_cache(maxsize=2048)(self._split)

    def framing(self, topic: Topic) -> Origin:
        """The origin of the tags and separators that Codex puts around text."""
        return Origin(kind="upstream", source=f"{self.title} {topic.path}".strip(), label=topic.label)

    def whole_pins(self, text: str, rest: Origin) -> Iterator[Piece]:
        """Only complete pinned texts count as upstream: for text that someone else may have written."""
        for part, rank in self._cut_at_pins(text):
            yield part, rest if rank is None else self._origin(rank, Topic(""))

    def is_pin(self, text: str, name: str) -> bool:
        """Whether a text is the whole of that pin, but for the white space around it."""
        pins = self._index.by_name.get(name, ())
        return any(text.startswith(pin.anchor) and text_hash(text.strip()) == pin.sha256 for pin in pins)

    def _split(self, text: str, topic: Topic, rest: Origin | None = None) -> tuple[Piece, ...]:
        rest = rest or Origin(kind="unknown", label=topic.label)
        parts = list(self._cut_at_pins(text))
        votes = Counter[int]() if all(rank is not None for _, rank in parts) else self._votes(text)
        pieces: list[Piece] = []
        for part, rank in parts:
            if rank is not None:
                pieces.append((part, self._origin(rank, topic)))
            elif part.isspace():
                pieces.append((part, pieces[-1][1] if pieces else self.framing(topic)))
            else:
                pieces += self._split_lines(part, votes, topic, rest)
        return tuple(pieces)

    def _cut_at_pins(self, text: str) -> Iterator[tuple[str, int | None]]:
        hits = []
        for (anchor, length), by_hash in self._index.by_anchor.items():
            start = text.find(anchor) if length <= len(text) else -1
            while start >= 0:
                if ranks := by_hash.get(text_hash(text[start : start + length])):
                    hits.append((start, start + length, self._likeliest(ranks)))
                start = text.find(anchor, start + 1)
        position = 0
        for start, end, rank in sorted(hits, key=lambda hit: (hit[0], -hit[1])):
            if start >= position:
                if start > position:
                    yield text[position:start], None
                yield text[start:end], rank
                position = end
        if position < len(text):
            yield text[position:], None

    def _votes(self, text: str) -> Counter[int]:
        """How many of the text's characters each pin's lines would explain."""
        votes = Counter[int]()
        for line in text.split("\n"):
            votes.update(dict.fromkeys(self._index.by_line.get(fingerprint(line), ()), len(line)))
        return votes

    def _split_lines(self, text: str, votes: Counter[int], topic: Topic, rest: Origin) -> Iterator[Piece]:
        """A shared line goes to the pin of this release and model that explains most of the text."""
        for line in _LINE.finditer(text):
            indent, words, end = line.groups()
            ranks = self._index.by_line.get(fingerprint(words), ())
            best = max(ranks, key=lambda rank: (self._fit(rank), votes[rank], -rank), default=None)
            # A short line could be anyone's, unless more of the same pin stands around it.
            is_evidence = len(words) >= SHORTEST_LINE or words == text
            if best is not None and (is_evidence or votes[best] >= 2 * SHORTEST_LINE):
                yield line[0], self._origin(best, topic)
            else:
                inner = [piece for piece in self._split_line(words, topic, rest) if piece[0]]
                origins = [origin for _, origin in inner] or [rest]
                yield from ((indent, origins[0]), *inner, (end, origins[-1]))

    def _split_line(self, line: str, topic: Topic, rest: Origin) -> Iterator[Piece]:
        value = whole(runtime(f"value in {topic.label}"))
        return split_by(
            _FORMATTED,
            line,
            lambda found: by_groups(found, self.framing(topic), value),
            lambda part: self._split_passage(part, topic, rest),
        )

    def _split_passage(self, text: str, topic: Topic, rest: Origin) -> Iterator[Piece]:
        ranks = self._index.by_line.get(fingerprint(text)) if len(text) >= SHORTEST_LINE else None
        if ranks or not self._release.binary:
            yield text, self._origin(self._likeliest(ranks), topic) if ranks else rest
            return
        strings = binary_strings(self._release.binary)
        for part, position in verbatim_passages(text, strings.data):
            if position is not None:
                source = f"{self.title} binary at byte {strings.file_offset(position)}"
                yield part, Origin(kind="upstream", source=source, label=topic.label)
            else:
                filled_in = part != text and _NUMBERS.fullmatch(part)
                yield part, runtime(f"value in {topic.label}") if filled_in else rest

    def _likeliest(self, ranks: Iterable[int]) -> int:
        return max(ranks, key=lambda rank: (self._fit(rank), -rank))

    def _fit(self, rank: int) -> _Fit:
        pinned, model = self._index.pins[rank], self._model_of(rank)
        fits = model is not None or not pinned.pin.models
        return _Fit(fits and pinned.is_own, fits, model is None or model.is_requests_own)

    def _find_model(self, rank: int) -> _PinUser | None:
        """The first of the thread's models that uses a pin."""
        pinned = self._index.pins[rank]
        for slug in self._models:
            entry = match_model(slug, pinned.lock.models)
            if entry and entry["slug"] in pinned.pin.models:
                return _PinUser(entry["slug"], is_requests_own=slug == self._models[0])
        return None

    def _origin(self, rank: int, topic: Topic) -> Origin:
        """A pin of another model or release shows that a text is Codex's, but is not its source."""
        pinned, fit = self._index.pins[rank], self._fit(rank)
        pin, name = pinned.pin, pinned.pin.name.partition("@")[0]
        if (
            pin.probed or not fit.suits_thread
        ):  # declarations nest, so the topic knows better which tool this is
            return self.framing(topic if topic.label else Topic(pin.area))
        if not fit.is_source:
            return self.framing(Topic(name, pin.path))
        pointer = _pointer(pinned, self._model_of(rank))
        place = str(pinned.catalog) if pinned.catalog else f"{pinned.lock.title} {pin.path or pin.name}"
        return Origin(kind="upstream", source=place + (f"#{pointer}" if pointer else ""), label=name)


def recogniser_for(setup: ThreadSetup, models: tuple[str, ...]) -> Recogniser:
    paths = (setup.configuration.file("model_catalog_json"), setup.home and setup.home / FETCHED_CATALOG)
    catalogs = tuple(path for path in paths if path and is_local_file(path))
    index = pin_index(setup.release, catalogs, tuple(path.stat().st_ctime_ns for path in catalogs))
    return _recogniser(setup.release, index, models)


_recogniser = lru_cache(maxsize=32)(Recogniser)


def _pointer(pinned: Pinned, model: _PinUser | None) -> str:
    """Models that share a text share its pin, whose pointer leads to the entry of only one of them."""
    pin, slugs = pinned.pin, [entry["slug"] for entry in pinned.lock.models]
    # A lock that was narrowed to some models no longer shows their places in the catalog.
    if model and pin.models[0] in slugs and pin.pointer.startswith(f"/models/{slugs.index(pin.models[0])}/"):
        return _MODEL_POINTER.sub(f"/models/{slugs.index(model.slug)}", pin.pointer)
    return pin.pointer
