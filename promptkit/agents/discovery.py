"""Find the files under a path or in the agents' homes. A format is told from content, never from a name."""

import os
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from promptkit.agents.agent import Home
from promptkit.agents.registry import agents
from promptkit.files.folders import walk
from promptkit.files.formats import Format, format_of, format_opening_with, opens_foreign_stream
from promptkit.files.lines import MAX_LINE_BYTES, first_objects
from promptkit.files.streams import read_start
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.values import JsonObject
from promptkit.wording.phrases import counted

_START_BYTES = (4 << 10, 256 << 10, 16 << 20, MAX_LINE_BYTES)
_RECORDS_TRIED = 50


@dataclass
class Found:
    """The files under some roots, by format."""

    roots: list[Path]
    files: dict[str, list[Path]] = field(default_factory=dict)
    unrecognised: list[Path] = field(default_factory=list)

    def describe(self) -> str:
        """What is there, for an error that says what was wanted instead."""
        parts = [counted(len(paths), f"{name} file") for name, paths in self.files.items()]
        if self.unrecognised and self.unrecognised == self.roots:
            return "an empty file" if not self.roots[0].stat().st_size else "a file in no known format"
        if self.unrecognised:
            names = ", ".join(path.name for path in self.unrecognised[:3])
            more = ", …" if len(self.unrecognised) > 3 else ""
            parts.append(f"{len(self.unrecognised)} unrecognised ({names}{more})")
        return ", ".join(parts) or "no files"


def histories() -> frozenset[str]:
    """The formats from which requests are rebuilt."""
    return frozenset({*agents(), Format.JOURNAL})


def accepted_histories() -> str:
    return ", ".join([*(agent.title for agent in agents().values()), "promptkit journals"])


def homes() -> list[Home]:
    return [home for agent in agents().values() for home in agent.homes()]


def roots_of(path: StrPath | None) -> list[Path]:
    """The path itself, or with none, the history folders of the user's own homes."""
    if path is None:
        return list(dict.fromkeys(place for home in homes() for place in home.history if place.exists()))
    if not os.path.exists(path):
        raise InputError("no such file or folder", path)
    if not (os.path.isfile(path) or os.path.isdir(path)):
        raise InputError("is a pipe or device; save it to a file first", path)
    return [Path(path)]


def find(path: StrPath | None, problems: Problems) -> Found:
    """Sort the files under a path by format. An unreadable file is a problem, not an error."""
    found = Found(roots_of(path))
    for root in found.roots:
        for file in map(Path, walk(root, problems)):
            try:
                told = detect(file)
            except InputError as error:
                if file == root:
                    raise
                problems.add(error.cause, file)
                continue
            (found.files.setdefault(told, []) if told else found.unrecognised).append(file)
    return found


def detect(path: StrPath) -> str | None:
    """The format of a file, or None if promptkit does not read it."""
    for size in _START_BYTES:
        start = read_start(path, size)
        if told := format_from_start(start, Path(path)):
            return told
        is_whole = len(start) < size
        lines, _, unfinished = (start, b"", b"") if is_whole else start.rpartition(b"\n")
        tried = 0
        for record in islice(first_objects(lines), _RECORDS_TRIED):
            tried += 1
            if opens_foreign_stream(record):
                return None
            if told := _format_of(record):
                return told
        # Past the second size, only a record that is still going on is worth more reading.
        goes_on = size == _START_BYTES[0] or unfinished.lstrip().startswith(b'{"')
        if is_whole or tried == _RECORDS_TRIED or not goes_on:
            break
    return None


def format_from_start(start: bytes, path: Path) -> str | None:
    """The format that a file's first bytes alone show. They do for nearly every history file."""
    owners = (name for name, agent in agents().items() if agent.opens_with(start, path))
    return next(owners, None) or format_opening_with(start)


def _format_of(record: JsonObject) -> str | None:
    return format_of(record) or next((name for name, agent in agents().items() if agent.owns(record)), None)
