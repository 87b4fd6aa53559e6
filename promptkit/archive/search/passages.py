"""Where an entry's text lies in history, so that the index need not keep a copy of it.

An entry's text is mostly one string of its record, or several with a little between them. A passage
names those strings by length and checksum, so a text read back is the one indexed, or none at all.
"""

import zlib
from collections.abc import Iterator

from msgspec import Struct

from promptkit.agents.survey import seconds_of
from promptkit.records.transcript import Entry, EntryKind
from promptkit.records.values import Json, compact, pretty

_Quote = tuple[int, int]
_SHORTEST_QUOTE = 12
_LONGEST_GLUE = 400


class Passage(Struct, array_like=True, gc=False):
    kind: EntryKind
    label: str
    time: float | None
    rolled_back: bool
    path: str | None
    """None for the thread's first file."""
    line: int | None
    offset: int = 0
    length: int = 0
    parts: list[str | _Quote] = []

    @classmethod
    def of(cls, entry: Entry, first_file: str) -> "Passage":
        time = seconds_of(entry.time)
        path = None if entry.path == first_file else entry.path
        return cls(entry.kind, entry.label, time, entry.rolled_back, path, entry.line)

    def text(self, record: Json) -> str | None:
        """The entry's text, if the record still yields it."""
        missing = {part for part in self.parts if isinstance(part, tuple)}
        lengths = {length for length, _ in missing}
        found: dict[_Quote, str] = {}
        for string in _quotable(record, with_json=True):
            if not missing:
                break
            if len(string) in lengths:
                found[quote := _quote(string)] = string
                missing.discard(quote)
        return (
            None
            if missing
            else "".join(part if isinstance(part, str) else found[part] for part in self.parts)
        )


def parts_of(text: str, item: Json) -> list[str | _Quote]:
    """A text as quotes from the item that it was made from, and the little that joins them."""
    parts: list[str | _Quote] = [text]
    glue = len(text)
    for string in sorted(_quotable(item, with_json=False), key=len, reverse=True):
        if len(string) < _SHORTEST_QUOTE or glue < _SHORTEST_QUOTE:
            break
        for place, part in enumerate(parts):
            if isinstance(part, str) and string in part:
                before, _, after = part.partition(string)
                parts[place : place + 1] = filter(None, (before, _quote(string), after))
                glue -= len(string)
                break
    # What is left may be the item as JSON. If it is not, a search that needs it reads the thread.
    is_json = glue >= _SHORTEST_QUOTE and text.startswith("{") and text.endswith("}")
    return [_quote(text)] if is_json or glue > _LONGEST_GLUE else parts


def _quotable(value: Json, *, with_json: bool) -> Iterator[str]:
    """Every string in a value, then every part of it as JSON, which is how a tool's input is shown."""
    nodes = [value]
    for node in nodes:  # grows as it is read
        if isinstance(node, str):
            yield node.strip()
        elif isinstance(node, dict | list):
            nodes += node.values() if isinstance(node, dict) else node
    for node in reversed(nodes) if with_json else ():
        if isinstance(node, dict | list):
            yield compact(node).decode()
            yield pretty(node)


def _quote(text: str) -> _Quote:
    return len(text), zlib.crc32(text.encode("utf-8", "surrogatepass"))
