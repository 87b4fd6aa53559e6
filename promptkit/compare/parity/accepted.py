"""A TOML file of the differences that a user accepts."""

import re
from fnmatch import fnmatchcase

import msgspec

from promptkit.compare.changes import Change, ChangeKind
from promptkit.files.text import read_toml
from promptkit.records.errors import InputError, StrPath
from promptkit.records.pointers import split


class Acceptance(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One `[[accept]]` table. A difference must meet every condition that it gives."""

    reason: str
    pointer: str | None = None
    tool: str | None = None
    kind: ChangeKind | None = None
    text: str | None = None

    def covers(self, change: Change, tools: list[str]) -> bool:
        place = change.new_pointer if change.kind == "added" else change.pointer
        return (
            self.kind in (None, change.kind)
            and (self.pointer is None or _lies_under(place, self.pointer))
            and (self.tool is None or (bool(tools) and all(fnmatchcase(name, self.tool) for name in tools)))
            and (self.text is None or _equal_but_for(self.text, change))
        )


class _AcceptedFile(msgspec.Struct, forbid_unknown_fields=True):
    accept: list[Acceptance] = []


def read_accepted(path: StrPath) -> list[Acceptance]:
    try:
        entries = msgspec.convert(read_toml(path), _AcceptedFile).accept
    except msgspec.ValidationError as error:
        raise InputError(f"is no list of accepted differences: {error}", path) from error
    for number, entry in enumerate(entries, 1):
        if fault := _fault(entry):
            raise InputError(f"entry {number}: {fault}", path)
    return entries


def _fault(entry: Acceptance) -> str | None:
    if not (entry.pointer or entry.tool or entry.text):
        return "give a `pointer`, a `tool` or a `text`"
    if entry.pointer is not None and not entry.pointer.startswith("/"):
        return "a `pointer` starts with a slash"
    try:
        re.compile(entry.text or "")
    except re.error as error:
        return f"`text` is no regular expression: {error}"
    return None


def _lies_under(pointer: str, pattern: str) -> bool:
    parts, wanted = split(pointer), split(pattern)
    return len(parts) >= len(wanted) and all(map(fnmatchcase, parts, wanted))


def _equal_but_for(pattern: str, change: Change) -> bool:
    if not (isinstance(change.before, str) and isinstance(change.after, str)):
        return False
    return re.sub(pattern, "", change.before) == re.sub(pattern, "", change.after)
