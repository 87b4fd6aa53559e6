"""The table of upstream texts outside the catalog, and how to cut one out of a binary."""

import re
import tomllib
from functools import cache
from pathlib import Path

import msgspec

TABLE_FILE = Path(__file__).with_name("templates.toml")

_MAX_BYTES = 40_000
# Rust keeps strings unterminated and side by side; any of these bytes means that a text has ended.
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")


class Template(msgspec.Struct, frozen=True):
    """A text known by how it starts and ends. Wording changes, so each may have several spellings."""

    path: str
    starts: tuple[str, ...]
    ends: tuple[str, ...]
    kind: str = ""


class Table(msgspec.Struct, frozen=True):
    texts: dict[str, Template]
    tool_paths: dict[str, str]


@cache
def table() -> Table:
    return msgspec.convert(tomllib.loads(TABLE_FILE.read_text(encoding="utf-8")), Table)


def cut_template(template: Template, data: bytes) -> str | None:
    """The first run of unbroken text from one of the template's starts to one of its ends."""
    for start in map(str.encode, template.starts):
        position = data.find(start)
        while position >= 0:
            window = _NOT_TEXT.split(data[position : position + _MAX_BYTES], maxsplit=1)[0]
            if text := _up_to_end(window, template.ends):
                return text
            position = data.find(start, position + 1)
    return None


def _up_to_end(window: bytes, ends: tuple[str, ...]) -> str | None:
    for end in ends:
        for spelling in (end, end.replace("\n", "\r\n")):  # Windows builds embed files with CRLF
            text, found, _ = window.partition(spelling.encode())
            if found:
                try:
                    return (text + found).decode()
                except UnicodeDecodeError:
                    break
    return None
