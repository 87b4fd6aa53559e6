"""Exceptions mean unusable input; problems are faults that reading went on past."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

StrPath = str | os.PathLike[str]


def location(path: StrPath | None, line: int | None = None) -> str:
    """A place as editors accept it: `file:line`."""
    if path is None:
        return ""
    return f"{os.fspath(path)}:{line}" if line else os.fspath(path)


class PromptkitError(Exception):
    """The base of every exception that promptkit raises on purpose."""


class InputError(PromptkitError):
    """Input that cannot be used, with the file and line where they are known."""

    cause: str
    path: StrPath | None
    line: int | None

    def __init__(self, cause: str, path: StrPath | None = None, line: int | None = None) -> None:
        super().__init__(cause, path, line)
        self.cause, self.path, self.line = cause, path, line

    def __str__(self) -> str:
        return f"{location(self.path, self.line)}: {self.cause}" if self.path else self.cause


class UnsupportedError(PromptkitError):
    """An operation or an item that promptkit refuses, named in the message."""


class MismatchError(PromptkitError, AssertionError):
    """Raised only on request, to fail a test on a report that did not match."""


@dataclass(frozen=True, slots=True)
class Problem:
    """Something that was skipped or repaired while reading."""

    cause: str
    path: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return f"{location(self.path, self.line)}: {self.cause}" if self.path else self.cause


class Problems:
    """Collects problems, each once however often its file is read."""

    def __init__(self, on_problem: Callable[[Problem], None] | None = None) -> None:
        self._seen: dict[Problem, None] = {}
        self._on_problem = on_problem

    def add(self, cause: str, path: StrPath | None = None, line: int | None = None) -> None:
        problem = Problem(cause, None if path is None else os.fspath(path), line)
        if problem not in self._seen:
            self._seen[problem] = None
            if self._on_problem:
                self._on_problem(problem)

    def count_unknown(self, path: StrPath, types: Counter[str]) -> None:
        """Report the record types in one whole file that no reader knows."""
        if types:
            listed = ", ".join(f"{name} ({count})" for name, count in sorted(types.items()))
            self.add(f"skipped records of unknown type: {listed}", path)

    def __iter__(self) -> Iterator[Problem]:
        return iter(list(self._seen))

    def __len__(self) -> int:
        return len(self._seen)
