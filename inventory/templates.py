"""The table of upstream texts outside the catalog, and how to cut one out of a binary."""

import re
import tomllib
from functools import cache
from pathlib import Path

import msgspec

TABLE_FILE = Path(__file__).with_name("templates.toml")
_LONGEST_START = 240  # bytes
_TOOLS_FOLDER = "codex-rs/core/src/tools"

# Rust keeps strings unterminated and side by side; any of these bytes means that a text has ended.
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")


class Template(msgspec.Struct, frozen=True):
    """A text known by how it starts and ends. Wording changes, so each may have several spellings."""

    path: str
    starts: tuple[str, ...]
    ends: tuple[str, ...]
    limit: int
    """The most bytes it may have, so that a reworded ending cannot make it swallow its neighbours."""
    holds: str = ""
    rewrites: tuple[tuple[str, str], ...] = ()
    kind: str = ""


class Table(msgspec.Struct, frozen=True):
    texts: dict[str, Template]
    tools: dict[str, list[str]]


@cache
def table() -> Table:
    return msgspec.convert(tomllib.loads(TABLE_FILE.read_text(encoding="utf-8")), Table)


def tool_path(name: str) -> str:
    """The upstream file that declares a native tool, named with or without its namespace."""
    bare = re.split(r"\.|__", name)[-1]
    return next((path for path, names in table().tools.items() if bare in names), _TOOLS_FOLDER)


def is_native_tool(name: str) -> bool:
    return tool_path(name) != _TOOLS_FOLDER


def cut_template(template: Template, data: bytes) -> str | None:
    """The first run of unbroken text from one of the template's starts to one of its ends."""
    for start in map(str.encode, template.starts):
        position = data.find(start)
        while position >= 0:
            window = _NOT_TEXT.split(data[position : position + template.limit], maxsplit=1)[0]
            text = _up_to_end(window, template.ends)
            if text and template.holds in text:
                return text
            position = data.find(start, position + 1)
    return None


def may_run_on(text: str, data: bytes) -> bool:
    """False only if what follows a text is no text, or is the start of another template."""
    following = data.partition(text.encode())[2][:_LONGEST_START]
    starts = tuple(start.encode() for template in table().texts.values() for start in template.starts)
    return bool(following) and not _NOT_TEXT.match(following) and not following.startswith(starts)


def _up_to_end(window: bytes, ends: tuple[str, ...]) -> str | None:
    # Windows builds embed files with CRLF.
    endings = (re.escape(end.encode()).replace(b"\\\n", b"\r?\n") for end in ends)
    found = re.search(b"|".join(endings), window)
    try:
        return window[: found.end()].decode() if found else None
    except UnicodeDecodeError:
        return None
