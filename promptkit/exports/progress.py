"""Tell how far an export has come, by the size of the files behind it."""

import os
from collections.abc import Iterable

from promptkit.archive.catalog.workers import Progress
from promptkit.records.errors import StrPath


class ProgressMeter:
    """One pass over some files. As a context manager, it reports the end however the pass ends."""

    def __init__(self, label: str, paths: Iterable[StrPath], progress: Progress | None) -> None:
        self._label, self._progress = label, progress
        self._left = {os.fspath(path): _size(path) for path in paths} if progress else {}
        self._done, self._total = 0, sum(self._left.values())

    def reach(self, *paths: StrPath) -> None:
        """Work on these files begins."""
        if self._progress:
            self._progress(self._label, self._done, self._total)
            self._done += sum(self._left.pop(os.fspath(path), 0) for path in paths)

    def __enter__(self) -> "ProgressMeter":
        return self

    def __exit__(self, *_: object) -> None:
        if self._progress:
            self._progress(self._label, self._total, self._total)


def _size(path: StrPath) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0
