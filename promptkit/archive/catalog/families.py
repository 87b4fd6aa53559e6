"""What the cache keeps of each group of related files: its threads, with their usage summed in advance."""

import os
from datetime import UTC, datetime
from decimal import Decimal

from msgspec import Struct

from promptkit.agents.survey import Tokens
from promptkit.records.errors import Problem
from promptkit.records.thread import Relation

Stamp = tuple[int, int, int]
"""A file's size and times. While they stay, so does what is known of the file."""


def stamp_of(path: str) -> Stamp:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


class Bucket(Struct, array_like=True, gc=False):
    """What one thread used of one model between two times, within one quarter of an hour."""

    first: float | None
    last: float | None
    model: str | None
    tokens: Tokens = (0, 0, 0, 0, 0, 0)
    cost: Decimal | None = None
    """At list prices, each response priced by its own size, date and tier. None if there are none."""
    requests: int = 0
    """Those with usage."""
    missing: int = 0
    """Requests that history shows without their usage."""
    partial: int = 0
    """Requests whose usage was saved before the response ended."""
    tool_results: int = 0
    tool_bytes: int = 0


class Summary(Struct, array_like=True, gc=False):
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
    buckets: list[Bucket]


class Family(Struct, array_like=True, eq=False, gc=False):
    """Files that may repeat one another, and so are counted together and opened together."""

    format: str | None
    stamps: dict[str, Stamp]
    related: list[str]
    threads: list[Summary] | None = None
    """None until they are counted."""
    problems: list[Problem] = []
    unreadable: bool = False
    """Whether a file is damaged that belongs to none of the threads."""

    @property
    def size(self) -> int:
        return sum(max(0, size) for size, _, _ in self.stamps.values())
