"""The first line of a rollout: whose file it is, and what it inherits."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from promptkit.agents.codex.home import NAME
from promptkit.agents.codex.rollout import survey
from promptkit.files.lines import scan
from promptkit.files.streams import open_forward
from promptkit.records.errors import Problems, StrPath
from promptkit.records.thread import Relation, ThreadInfo
from promptkit.records.transcript import parse_time
from promptkit.records.values import JsonObject, as_object, as_text

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIME_ORDERED_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
_LINES_SEARCHED = 5


@dataclass(frozen=True, slots=True)
class Base:
    """The part of another file that a fork or a revert refers to instead of copying it."""

    rollout: str
    end_ordinal: int


@dataclass(frozen=True, slots=True, kw_only=True)
class RolloutHeader:
    """One rollout file. A reverted thread has several."""

    path: Path
    thread: str
    rollout: str
    """What other files call this one: the last UUID in its name."""
    relation: Relation
    parent: str | None
    copied_from: str | None
    """The thread whose lines this file repeats before its own."""
    own_from_ordinal: int | None
    """Where the copied lines end, if the file says so."""
    base: Base | None
    started: datetime | None
    project: str | None
    version: str | None
    suffix: str = ""
    """Tells a copy that went its own way from the thread that it is a copy of."""

    @property
    def id(self) -> str:
        return self.thread + self.suffix


def read_meta(path: Path, problems: Problems) -> JsonObject:
    """The file's own `session_meta` payload, or an empty one if that line is lost."""
    with open_forward(path, problems) as stream:
        return meta_in(stream, path, problems)


def meta_in(stream: BinaryIO, path: StrPath, problems: Problems) -> JsonObject:
    """`read_meta` for a file that is open at its start."""
    for *_, record in islice(scan(stream, path, problems, dict), _LINES_SEARCHED):
        if record.get("type") == "session_meta":
            return as_object(record.get("payload"))
        if "id" in record and "type" not in record:  # before the envelope, the header stood bare
            return record
    problems.add("has no session_meta line; its id comes from its name and its lineage is unknown", path)
    return {}


def read_header(path: Path, problems: Problems) -> RolloutHeader:
    return header_of(read_meta(path, problems), path)


def subagent_of(meta: JsonObject) -> JsonObject:
    """What kind of sub-agent a thread is. Empty for any other thread."""
    return as_object(as_object(meta.get("source")).get("subagent"))


def spawn_of(meta: JsonObject) -> JsonObject:
    """How a sub-agent was spawned: its parent, depth and task name. Empty for any other thread."""
    return as_object(subagent_of(meta).get("thread_spawn"))


def header_of(meta: JsonObject, path: Path) -> RolloutHeader:
    named = _UUID.findall(path.name)
    thread = as_text(meta.get("id")) or (named[0] if named else path.name.partition(".")[0])
    spawn = spawn_of(meta)
    spawner = as_text(meta.get("parent_thread_id") or spawn.get("parent_thread_id")) or None
    forked_from = as_text(meta.get("forked_from_id")) or None
    base = _base(as_object(meta.get("history_base")))
    own_from = meta.get("subagent_history_start_ordinal")
    rollout = "" if base else thread  # a renamed file goes by its thread, unless it may be a revert's
    if named and (base or thread in named):
        rollout = named[-1]
    return RolloutHeader(
        path=path,
        thread=thread,
        rollout=rollout,
        relation="spawn" if spawner else "fork" if forked_from else "root",
        parent=spawner or forked_from,
        copied_from=None if base else forked_from,
        own_from_ordinal=own_from if isinstance(own_from, int) else None,
        base=base,
        started=parse_time(meta.get("timestamp")),
        project=as_text(meta.get("cwd")) or None,
        version=as_text(meta.get("cli_version")) or None,
    )


def files_by_thread(
    headers: Iterable[RolloutHeader], work_in: Callable[[Path], set[str]] = survey.work_in
) -> dict[str, list[RolloutHeader]]:
    """Each thread's files, oldest first. `work_in` is asked only about files that have the same header."""
    copies: dict[tuple[str, datetime | None, Base | None], list[RolloutHeader]] = {}
    for header in headers:
        copies.setdefault((header.thread, header.started, header.base), []).append(header)
    files = [file for same in copies.values() for file in (_distinct(same, work_in) if same[1:] else same)]
    threads: dict[str, list[RolloutHeader]] = {}
    for header in sorted(files, key=lambda file: file.started.timestamp() if file.started else 0):
        threads.setdefault(header.id, []).append(header)
    return threads


def _distinct(copies: list[RolloutHeader], work_in: Callable[[Path], set[str]]) -> Iterator[RolloutHeader]:
    """The longest copy of a file. Another that holds work of its own becomes a fork of that one."""
    work = {file: work_in(file.path) for file in copies}
    longest, *others = sorted(work, key=lambda file: (-len(work[file]), -os.path.getsize(file.path)))
    yield longest
    known, source, number = work[longest], longest.thread, 1
    for file in others:
        if not work[file] <= known:
            known, number = known | work[file], number + 1
            fork = replace(file, relation="fork", parent=source, copied_from=source, own_from_ordinal=None)
            yield replace(fork, rollout=f"{source}~{number}", suffix=f"~{number}")


def thread_info(files: list[RolloutHeader]) -> ThreadInfo:
    first = files[0]
    return ThreadInfo(
        id=first.id,
        agent="codex",
        format=NAME,
        paths=tuple(str(file.path) for file in files),
        relation=first.relation,
        parent=first.parent,
        project=first.project,
        version=first.version,
        started=first.started,
    )


def turn_predates(turn: str, thread: str) -> bool | None:
    """Whether a turn began before a thread existed, and so is a copy; None if the ids hold no time."""
    if _TIME_ORDERED_UUID.fullmatch(turn) and _TIME_ORDERED_UUID.fullmatch(thread):
        return turn < thread
    return None


def _base(reference: JsonObject) -> Base | None:
    rollout, end = reference.get("thread_id"), reference.get("end_ordinal_exclusive")
    return Base(rollout, end) if isinstance(rollout, str) and isinstance(end, int) else None
