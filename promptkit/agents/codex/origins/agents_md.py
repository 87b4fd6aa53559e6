"""Split Codex's AGENTS.md message between the files in it.

History holds no paths, only the working directory. A file is named if a protocol log lists it, if it
still holds that very text, or as edited if no other can be meant.
"""

import ntpath
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from promptkit.agents.codex.home import INSTRUCTION_FILES, is_local_file, text_as_codex_reads
from promptkit.agents.codex.origins.pieces import Piece
from promptkit.inventory.lock import version_key
from promptkit.records.text import Origin

_SEPARATOR = "\n\n--- project-doc ---\n\n"
_SHORTEST_CUT_FILE = 1000
_DIRECTORY_MEANS_PROJECT = (0, 144)
"""Older releases name the working directory even when only the home has a file."""


class _HeldText(NamedTuple):
    """A stretch of the message that a file still holds, from this line on."""

    path: str
    line: int
    start: int
    end: int


def split_agents_md(
    text: str,
    directory: str | None,
    framing: Origin,
    *,
    home: Path | None,
    listed: Sequence[str],
    version: str,
) -> Iterator[Piece]:
    """Codex puts the home's file first, then the project's from its root down to `directory`."""
    folders = _folders_down_to(directory) if directory else []
    listed_project = [path for path in listed if _folder_of(path) in folders]
    listed_global = [path for path in listed if path not in listed_project]
    global_files = listed_global or ([str(home / name) for name in INSTRUCTION_FILES] if home else [])
    project_files = listed_project or [
        _join(folder, name) for folder in folders for name in INSTRUCTION_FILES
    ]
    of_home = _origin("global AGENTS.md", listed_global, "the Codex home")
    of_project = _origin("project AGENTS.md", listed_project, directory or "the project")
    first, separator, second = text.partition(_SEPARATOR)
    if separator:
        yield from _by_file(first, global_files, of_home, framing)
        yield separator, framing
        yield from _by_file(second, project_files, of_project, framing)
    elif not directory or (listed and not listed_project):
        yield from _by_file(text, global_files, of_home, framing)
    elif not listed and (found := next(_held_by(text, global_files), None)):
        yield from _by_file(text, [found.path], of_home, framing)
    elif listed or version_key(version) >= _DIRECTORY_MEANS_PROJECT or any(_held_by(text, project_files)):
        yield from _by_file(text, project_files, of_project, framing)
    else:
        yield text, _origin("global or project AGENTS.md", (), f"the Codex home or {directory}")


def _origin(label: str, listed: Sequence[str], place: str) -> Origin:
    return Origin(kind="file", source=" and ".join(listed) or place, label=label)


def _by_file(text: str, paths: Sequence[str], rest: Origin, framing: Origin) -> Iterator[Piece]:
    held, position, label = list(_held_by(text, paths)), 0, rest.label
    # If one file is left over in these folders, the text that none holds was that one's.
    folders = {_folder_of(one.path) for one in held}
    changed = [path for path in paths if _folder_of(path) not in folders and is_local_file(path)]
    if len(changed) == 1:
        rest = Origin(kind="file", source=f"{changed[0]}:1", label=f"{rest.label} before an edit")
    for path, line, start, end in held:
        gap = text[position:start]
        yield gap, rest if gap.strip() else framing
        yield text[start:end], Origin(kind="file", source=f"{path}:{line}", label=label)
        position = end
    yield text[position:], rest if text[position:].strip() else framing


def _held_by(text: str, paths: Sequence[str]) -> Iterator[_HeldText]:
    """Each file whose whole content stands between blank lines."""
    position = 0
    for path in paths:
        content = text_as_codex_reads(path)
        if not content.strip():
            continue
        # Codex trims the home's file, and cuts the last one short at its size limit.
        for wanted in (content, content.strip()):
            start = f"\n\n{text}\n\n".find(f"\n\n{wanted}\n\n", position)
            if start >= 0:
                break
        else:
            start = position + 2 * bool(position)
            wanted = text[start:]
            if len(wanted) < _SHORTEST_CUT_FILE or not content.startswith(wanted.rstrip("\ufffd")):
                continue
        position = start + len(wanted)
        trimmed = max(content.find(wanted), 0)
        yield _HeldText(path, content.count("\n", 0, trimmed) + 1, start, position)


def _folder_of(path: str) -> str:
    return ntpath.dirname(path) if "\\" in path else posixpath.dirname(path)


def _join(folder: str, name: str) -> str:
    return ntpath.join(folder, name) if "\\" in folder else posixpath.join(folder, name)


def _folders_down_to(directory: str) -> list[str]:
    folders = [directory]
    while (parent := _folder_of(folders[0])) not in (folders[0], ""):
        folders.insert(0, parent)
    return folders
