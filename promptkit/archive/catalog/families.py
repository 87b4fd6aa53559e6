"""What the cache keeps of each group of related files: its threads, with their usage summed in advance."""

import os
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal

from msgspec import Struct

from promptkit.agents.survey import AgentTotal
from promptkit.records.errors import Problem
from promptkit.records.thread import Relation
from promptkit.records.usage import NO_TOKENS, Service, Tokens

Stamp = tuple[int, int, int]
"""A file's size and times. While they stay, so does what is known of the file."""

ABSENT: Stamp = (-1, 0, 0)


def stamp_of(path: str) -> Stamp:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stamp_or_absent(path: str) -> Stamp:
    try:
        return stamp_of(path)
    except OSError:
        return ABSENT


def side_stamp(path: str) -> Stamp:
    """Merely reading a database can create its log, empty, or touch the log's status."""
    size, modified, _ = stamp_or_absent(path)
    return (size, modified, 0) if size > 0 or (size == 0 and os.path.isdir(path)) else ABSENT


def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


class Bucket(Struct, array_like=True, omit_defaults=True, gc=False):
    """What one thread used of one model at one set of rates, within one quarter of an hour."""

    first: float | None
    last: float | None
    model: str | None
    tokens: Tokens = NO_TOKENS
    cost: Decimal | None = None
    """At list prices. None if there are none, or no requests."""
    requests: int = 0
    """Those with usage."""
    smallest: int = 0
    largest: int = 0
    """The least and the most input of one request, on which rates depend."""
    tool_results: int = 0
    tool_bytes: int = 0
    missing: int = 0
    """Requests that history shows without their usage."""
    partial: int = 0
    """Requests whose usage may be too low."""
    service: Service | None = None
    web_searches: int = 0
    search_fees: Decimal | None = None
    agent_total: AgentTotal | None = None
    """Where it is set, `tokens` and `web_searches` are the part of it that no request shows."""

    @property
    def has_usage(self) -> bool:
        return bool(self.requests or self.agent_total)


class ThreadSummary(Struct, array_like=True, gc=False):
    """One thread, less what it inherited."""

    id: str
    agent: str
    relation: Relation
    parent: str | None
    project: str | None
    version: str | None
    title: str
    model: str | None
    started: float | None
    updated: float | None
    paths: tuple[str, ...]
    damaged: bool
    by_turn: bool
    is_captured: bool
    buckets: list[Bucket]
    revision: int | None = None
    """From `Agent.revisions`. While it stays, so does the rest."""


class FileStates(Struct, array_like=True, eq=False, gc=False):
    """Files as they were when they were read."""

    format: str | None
    stamps: dict[str, Stamp]
    checksums: list[int | None]
    """Of each file in `stamps`; None if it was written to while it was read."""
    side_files: dict[str, Stamp]
    """Files that hold part of their text, such as a database's log."""
    settings: dict[str, Stamp]
    """Files that hold none, but bear on what it cost."""

    @property
    def size(self) -> int:
        return sum(max(0, size) for size, _, _ in self.stamps.values())

    @property
    def key(self) -> str:
        """The first file, which no other family holds."""
        return next(iter(self.stamps))

    def sides_are_current(self, stamp: Callable[[str], Stamp] = side_stamp) -> bool:
        return all(stamp(path) == old for path, old in (self.side_files | self.settings).items())

    def is_current(self) -> bool:
        unchanged = all(stamp_or_absent(path) == stamp for path, stamp in self.stamps.items())
        return unchanged and self.sides_are_current()


class Family(FileStates, array_like=True, eq=False, gc=False):
    """Files that may repeat one another, and so are counted together and opened together."""

    related: list[str]
    """Files that share one of these names belong here."""
    threads: list[ThreadSummary] | None = None
    """None until they are counted."""
    problems: list[Problem] = []
    unreadable: bool = False
    """Whether a file is damaged that belongs to none of the threads."""
    renamed: dict[str, str] = {}
    """The ids under which threads are listed whose own id another history bears too. It is not cached."""

    def buckets(self) -> list[Bucket]:
        return [bucket for thread in self.threads or () for bucket in thread.buckets]
