"""Walk a folder, and say where promptkit's own cache lies."""

import os
from collections.abc import Iterator
from pathlib import Path

from promptkit.records.errors import Problems, StrPath

_SKIPPED_FOLDERS = frozenset({".git", "node_modules", "tool-results"})
_COMPRESSED_SUFFIXES = (".zst", ".gz")


def cache_folder() -> Path:
    """Where disposable files go. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "promptkit"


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
