"""Find the files under a path, or in the user's own agent homes."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from promptkit.files.formats import Format, detect
from promptkit.records.errors import InputError, Problems, StrPath

_SKIPPED_FOLDERS = frozenset({".git", "node_modules", "tool-results"})
_COMPRESSED_SUFFIXES = (".zst", ".gz")


@dataclass
class Found:
    """The files under some roots, by format."""

    roots: list[Path]
    files: dict[Format, list[Path]] = field(default_factory=dict)
    unrecognised: list[Path] = field(default_factory=list)

    def describe(self) -> str:
        """What is there, for an error that says what was wanted instead."""
        parts = [f"{len(paths)} {name} file{'s' * (len(paths) > 1)}" for name, paths in self.files.items()]
        if self.unrecognised and self.unrecognised == self.roots:
            return "an empty file" if not self.roots[0].stat().st_size else "a file in no known format"
        if self.unrecognised:
            names = ", ".join(path.name for path in self.unrecognised[:3])
            parts.append(
                f"{len(self.unrecognised)} unrecognised ({names}{', …' * (len(self.unrecognised) > 3)})"
            )
        return ", ".join(parts) or "no files"


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def claude_home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def cache_folder() -> Path:
    """Where disposable files go. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "promptkit"


def roots_of(path: StrPath | None) -> list[Path]:
    """The path itself, or with none, the history folders of the user's own homes."""
    if path is None:
        folders = (codex_home() / "sessions", codex_home() / "archived_sessions", claude_home() / "projects")
        return [folder for folder in folders if folder.is_dir()]
    if not os.path.exists(path):
        raise InputError("no such file or folder", path)
    if not (os.path.isfile(path) or os.path.isdir(path)):
        raise InputError("is a pipe or device; save it to a file first", path)
    return [Path(path)]


def walk(root: StrPath, problems: Problems) -> Iterator[str]:
    """Every regular file at or below `root` in name order, less compressed twins of plain files."""
    if not os.path.isdir(root):
        yield os.fspath(root)
        return
    pending, visited = [os.fspath(root)], set[tuple[int, int]]()
    while pending:
        folder = pending.pop()
        try:
            status = os.stat(folder)
            if (status.st_dev, status.st_ino) in visited:  # reached again through a link
                continue
            visited.add((status.st_dev, status.st_ino))
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except OSError as error:
            problems.add(f"cannot be listed: {error.strerror}", folder)
            continue
        folders = []
        for name, entry in sorted(entries.items()):
            if entry.is_symlink() and not os.path.exists(entry):  # it leads nowhere, or round in a circle
                continue
            if entry.is_file():
                if not (name.endswith(_COMPRESSED_SUFFIXES) and name.rpartition(".")[0] in entries):
                    yield entry.path
            elif entry.is_dir() and name not in _SKIPPED_FOLDERS:
                folders.append(entry.path)
        pending += reversed(folders)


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
