"""Credit text to files by its content, for a runtime that recorded no origins.

Words are compared and spacing is not, so a prompt may be indented, wrapped or kept in a string literal.
A long passage speaks for itself. A short one counts only as a whole line, or all that stands between a
template's placeholders, of a file that the text otherwise draws on.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

from promptkit.files.folders import walk
from promptkit.files.text import read_text
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.text import Origin, Span

_LONG, _SHORTEST_FILE = 40, 8  # characters, not counting spaces
_MOST_OF_A_FILE = 0.7
_MOST_REPEATS = 500
_UNSPACED = "\u0e00-\u0eff\u2e80-\U0003ffff"  # scripts that put no spaces between words
_WORD = re.compile(rf"\\[nrt]|\\|(?P<word>[^\W{_UNSPACED}]+|(\S)\2*)")
_SPACE = re.compile(r"\s+")
_PLACEHOLDER = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}|\$?\{[\w.]+(?:[:!][^{}\n]*)?\}|%\(\w+\)s")
# A journal or a capture holds every prompt that was sent, and is the source of none.
_NOT_SOURCES = re.compile(r"site-packages|__pycache__|\.(jsonl|har|png|jpe?g|gif|pdf|zip|gz|zst)$")


class _Words:
    def __init__(self, text: str) -> None:
        self.text = text
        found = [match for match in _WORD.finditer(text) if match["word"]]
        self.words = [match[0] for match in found]
        self.starts = [match.start() for match in found]
        self.sizes = [0, *accumulate(map(len, self.words))]

    def end(self, word: int) -> int:
        return self.starts[word] + len(self.words[word])


class _File(_Words):
    def __init__(self, path: str, text: str) -> None:
        super().__init__(text)
        self.path = path
        self._literal = _PLACEHOLDER.sub(lambda found: "\n" * len(found[0]), text)
        self.literal_size = len("".join(self._literal.split()))

    def is_stray(self, word: int, inward: int) -> bool:
        """Whether the end of a match is a lone mark of a neighbouring line, such as its full stop."""
        inner, outer = word + inward, word - inward
        if self.words[word][0].isalnum() or not 0 <= outer < len(self.words):
            return False
        return (
            self._breaks(word, inner)
            and not self._breaks(word, outer)
            and self._literal[self.starts[outer]] != "\n"
        )

    def _breaks(self, one: int, other: int) -> bool:
        return "\n" in self.text[self.starts[min(one, other)] : self.starts[max(one, other)]]

    def is_whole(self, first: int, count: int) -> bool:
        """Whether these words run from the start of a line or a placeholder to the end of one."""
        last = first + count - 1
        before = self._literal[self.end(first - 1) if first else 0 : self.starts[first]]
        after = self._literal[self.end(last) : self.starts[last + 1] if last + 1 < len(self.words) else None]
        next_is_hole = last + 1 == len(self.words) or self._literal[self.starts[last + 1]] == "\n"
        follows_hole = not first or self._literal[self.starts[first - 1]] == "\n"
        return (follows_hole or "\n" in before) and (next_is_hole or "\n" in after)


@dataclass(frozen=True, slots=True)
class _Match:
    file: _File
    in_file: int
    in_text: int
    count: int

    @property
    def size(self) -> int:
        return self.file.sizes[self.in_file + self.count] - self.file.sizes[self.in_file]


def credit_files(
    texts: Mapping[str, str], spans: Sequence[Span], paths: Iterable[StrPath], problems: Problems
) -> list[Span]:
    """`spans`, which tile `texts`, with what the files at `paths` hold credited to them.

    Only text that has no more than a role for its origin is looked for, and never a model's or a tool's.
    """
    vague = {span: texts[span.pointer][span.start : span.end] for span in spans if _is_vague(span.origin)}
    sought = {text: _Words(text) for text in vague.values()}
    pairs: dict[tuple[str, str], list[tuple[str, int]]] = defaultdict(list)
    for text, own in sought.items():
        for place, pair in enumerate(pairwise(own.words)):
            pairs[pair].append((text, place))
    matches: dict[str, list[_Match]] = defaultdict(list)
    for file in _files(paths, problems):
        for text, found in _matches(file, sought, pairs).items():
            matches[text] += _convincing(found)
    credits = {text: list(_credits(sought[text], found)) for text, found in matches.items()}
    return [part for span in spans for part in _split(span, credits.get(vague.get(span, ""), []))]


def _is_vague(origin: Origin) -> bool:
    return origin.kind == "unknown" or (origin.kind in ("runtime", "user") and not origin.label)


def _files(paths: Iterable[StrPath], problems: Problems) -> Iterator[_File]:
    """Within a folder, a file that is not text costs only itself."""
    seen = set()
    for given in paths:
        if not os.path.exists(given):
            raise InputError("no such file or folder of sources", given)
        for path in walk(given, problems):
            if os.path.realpath(path) in seen or _NOT_SOURCES.search(os.path.relpath(path, given)):
                continue
            seen.add(os.path.realpath(path))
            try:
                yield _File(os.path.normpath(path), read_text(path))
            except InputError as error:
                if not os.path.isdir(given):
                    raise
                problems.add(f"is not searched, since it {error.cause}", path)


def _matches(
    file: _File, sought: Mapping[str, _Words], pairs: Mapping[tuple[str, str], Sequence[tuple[str, int]]]
) -> dict[str, list[_Match]]:
    """Each run of two words or more that the file shares with a text, at its full length."""
    found: dict[str, list[_Match]] = defaultdict(list)
    reached: dict[tuple[str, int], int] = {}
    theirs = file.words
    for place, pair in enumerate(pairwise(theirs)):
        candidates = pairs.get(pair, ())
        for text, start in candidates if len(candidates) <= _MOST_REPEATS else ():
            shift, ours = start - place, sought[text].words
            if reached.get((text, shift), 0) > place:
                continue
            first, end = place, place + 2
            while first and first + shift and theirs[first - 1] == ours[first + shift - 1]:
                first -= 1
            while end < len(theirs) and end + shift < len(ours) and theirs[end] == ours[end + shift]:
                end += 1
            if end - first > 2:
                reached[text, shift] = end
            first, end = first + file.is_stray(first, 1), end - file.is_stray(end - 1, -1)
            match = _Match(file, first, first + shift, end - first)
            if match.count > 0 and (match.size >= _LONG or file.is_whole(first, match.count)):
                found[text].append(match)
    return found


def _convincing(found: list[_Match]) -> list[_Match]:
    """Of one file's matches in one text."""
    covered = sum({match.in_file: match.size for match in found}.values())
    is_most = covered >= max(_SHORTEST_FILE, _MOST_OF_A_FILE * found[0].file.literal_size)
    return found if is_most or any(match.size >= _LONG for match in found) else []


def _credits(text: _Words, matches: list[_Match]) -> Iterator[tuple[int, int, Origin]]:
    """A word goes to the longest match that holds it, and then to the file that gave the text most."""
    given: Counter[str] = Counter()
    for match in matches:
        given[match.file.path] += match.size
    owners: list[_Match | None] = [None] * len(text.words)
    rivals: dict[_Match, dict[str, None]] = defaultdict(dict)
    for match in sorted(matches, key=lambda match: (-match.size, -given[match.file.path])):
        words = range(match.in_text, match.in_text + match.count)
        owner = owners[match.in_text]
        if owner and (owner.in_text, owner.count) == (match.in_text, match.count):
            if owner.file is not match.file and given[owner.file.path] == given[match.file.path]:
                rivals[owner][match.file.path] = None
            continue
        free = [word for word in words if owners[word] is None]
        if len(free) == match.count or sum(len(text.words[word]) for word in free) >= _LONG:
            for word in free:
                owners[word] = match
    for owner, run in groupby(range(len(owners)), key=owners.__getitem__):
        if owner:
            yield from _by_line(text, owner, list(run), " or ".join([owner.file.path, *rivals[owner]]))


def _by_line(text: _Words, match: _Match, words: list[int], label: str) -> Iterator[tuple[int, int, Origin]]:
    """A span's lines are counted from its first, so a new one starts wherever the file's lines differ."""
    file, shift = match.file, match.in_file - match.in_text
    start, line = text.starts[words[0]], file.text.count("\n", 0, file.starts[words[0] + shift]) + 1
    first_line = line
    for word in words[1:]:
        breaks = file.text.count("\n", file.starts[word + shift - 1], file.starts[word + shift])
        line += breaks
        if breaks != text.text.count("\n", text.starts[word - 1], text.starts[word]):
            yield (
                start,
                text.starts[word],
                Origin(kind="file", source=f"{file.path}:{first_line}", label=label),
            )
            start, first_line = text.starts[word], line
    end, after = text.end(words[-1]), file.end(words[-1] + shift)
    ours, theirs = (_SPACE.match(whole, place) for whole, place in ((text.text, end), (file.text, after)))
    if ours and theirs:
        end += min(len(ours[0]), len(theirs[0].replace("\r", "")))
    yield start, end, Origin(kind="file", source=f"{file.path}:{first_line}", label=label)


def _split(span: Span, credits: Sequence[tuple[int, int, Origin]]) -> Iterator[Span]:
    position = span.start
    for start, end, origin in credits:
        start, end = span.start + start, span.start + end
        if start > position:
            yield span.model_copy(update={"start": position, "end": start})
        yield Span(pointer=span.pointer, start=start, end=end, origin=origin)
        position = end
    if position < span.end:
        yield span.model_copy(update={"start": position})
