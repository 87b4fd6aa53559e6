"""The sessions of some databases: each once, with its parent. Steps are read when they are wanted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from promptkit.agents.opencode import version1, version2
from promptkit.agents.opencode.database import Snapshot, snapshot
from promptkit.agents.opencode.steps import Step
from promptkit.records.errors import InputError, Problems
from promptkit.records.thread import Relation
from promptkit.records.usage import count_of
from promptkit.records.values import as_text

_MESSAGES_OF = {"session": "message", "session_v2": "session_message"}


class Contents(NamedTuple):
    by_version: dict[int, list[Step]]
    prompt: version2.SavedPrompt = version2.SavedPrompt()

    def steps(self) -> list[Step]:
        """Each step once. An upgrade copies version 1's steps, and either version may go on from there."""
        first, second = self.by_version[1], self.by_version[2]
        if not (first and second):
            return first or second
        copied = {step.created for step in first}
        later = [step for step in second if step.created not in copied or step.kind == "system"]
        return sorted([*first, *later], key=lambda step: step.created)


@dataclass(eq=False)
class Session:
    id: str
    path: Path
    problems: Problems
    directory: str
    title: str
    version: str
    created: int
    updated: int
    relation: Relation
    parent: str | None
    tables: set[str] = field(default_factory=set)

    def contents(self) -> Contents:
        return _contents(self)

    def inherits(self, step: Step) -> bool:
        """A fork's copies keep the times at which its parent wrote them."""
        return self.relation == "fork" and step.created < self.created


def open_sessions(paths: Sequence[Path], problems: Problems) -> list[Session]:
    sessions: dict[str, Session] = {}
    for path in paths:
        try:
            with snapshot(path) as view:
                found = _sessions_in(view, path, problems)
        except InputError as error:
            problems.add(error.cause, path)
            continue
        sessions |= {one.id: one for one in found if one.updated >= sessions.get(one.id, one).updated}
    return list(sessions.values())


def _sessions_in(view: Snapshot, path: Path, problems: Problems) -> list[Session]:
    known = [table for table in _MESSAGES_OF if table in view.tables]
    newer = sorted(table for table in view.tables - set(known) if table.removeprefix("session_v").isdecimal())
    if newer or not known:
        cause = f"keeps sessions in {newer[0]}" if newer else "has no table of sessions that promptkit knows"
        problems.add(f"{cause}, perhaps as a newer opencode does; those are left out", path)
    sessions: dict[str, Session] = {}
    for table in known:
        for session in _listed(view, table, path, problems):
            earlier = sessions.get(session.id, session)
            session.tables = earlier.tables | {table}
            session.parent = session.parent or earlier.parent
            sessions[session.id] = session
    return list(sessions.values())


def _listed(view: Snapshot, table: str, path: Path, problems: Problems) -> Iterator[Session]:
    messages, forked = _MESSAGES_OF[table], "fork_session_id" if table == "session_v2" else "NULL"
    query = f"""SELECT id, parent_id, directory, title, version, time_created, time_updated, {forked},
        (SELECT max(time_created) FROM {messages} WHERE session_id = s.id AND time_created < s.time_created)
        FROM {table} s"""
    for id, spawner, directory, title, version, created, updated, source, last_copy in view.rows(query):
        relation: Relation = "fork" if source or last_copy else "spawn" if spawner else "root"
        parent = source or (_writer_of(view, table, last_copy) if last_copy else spawner)
        yield Session(
            id=str(id),
            path=path,
            problems=problems,
            directory=as_text(directory),
            title=as_text(title),
            version=as_text(version),
            created=count_of(created),
            updated=count_of(updated),
            relation=relation,
            parent=as_text(parent) or None,
        )


def _writer_of(view: Snapshot, table: str, time: int) -> str | None:
    """Version 1 does not save a fork's parent. It is the session that wrote the last message copied."""
    query = f"""SELECT id FROM {table} s WHERE time_created <= ?1 AND EXISTS
        (SELECT 1 FROM {_MESSAGES_OF[table]} WHERE session_id = s.id AND time_created = ?1)"""
    return next((id for (id,) in view.rows(query, time)), None)


@lru_cache(maxsize=4)  # a database holds all of a user's history, so only a few sessions stay in memory
def _contents(session: Session) -> Contents:
    place = (session.id, str(session.path), session.problems)
    try:
        with snapshot(session.path) as view:
            first = version1.read_steps(view, *place) if "session" in session.tables else []
            if "session_v2" not in session.tables:
                return Contents({1: first, 2: []})
            return Contents(
                {1: first, 2: version2.read_steps(view, *place)}, version2.read_prompt(view, *place)
            )
    except InputError as error:
        session.problems.add(f"session {session.id} is left out: the database {error.cause}", session.path)
        return Contents({1: [], 2: []})
