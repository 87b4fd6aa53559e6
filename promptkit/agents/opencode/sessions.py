"""The sessions of some databases: each once, with its parent. Steps are read when they are wanted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec import msgpack
from xxhash import xxh3_64

from promptkit.agents.opencode import version1, version2
from promptkit.agents.opencode.database import TOTALS, Snapshot, snapshot
from promptkit.agents.opencode.steps import DAMAGED_ROW, SessionStep, usage_of
from promptkit.records.errors import InputError, Problems
from promptkit.records.thread import Relation
from promptkit.records.usage import Usage, count_of
from promptkit.records.values import as_text

_MESSAGES_OF = {"session": "message", "session_v2": "session_message"}


class Contents(NamedTuple):
    by_version: dict[int, list[SessionStep]]
    prompt: version2.SavedPrompt = version2.SavedPrompt()
    is_damaged: bool = False

    def steps(self) -> list[SessionStep]:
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
    tables: set[str]
    """The tables of sessions that list it. After an upgrade, those of both versions do."""
    total: Usage | None
    """Version 2's own sum, which also covers the request for a title and turns that were undone."""

    def contents(self) -> Contents:
        return _contents(self)

    def inherits(self, step: SessionStep) -> bool:
        """A fork's copies keep the times at which its parent wrote them."""
        return self.relation == "fork" and step.created < self.created


def open_sessions(paths: Sequence[Path], problems: Problems) -> list[Session]:
    """Of the copies of a session, the one that was written last. A database's comes before a JSON file's."""
    sessions: dict[str, Session] = {}
    for path in sorted(paths, key=lambda path: path.suffix == ".json"):
        if path.stem in sessions:
            continue
        try:
            with snapshot(path) as view:
                found = _sessions_in(view, path, problems)
        except InputError as error:
            problems.add(error.cause, path)
            continue
        sessions |= {one.id: one for one in found if one.updated >= sessions.get(one.id, one).updated}
    return list(sessions.values())


def read_with(paths: Sequence[Path]) -> Iterator[Path]:
    """The files and folders of each session in JSON that no database has taken over."""
    databases = [path for path in paths if path.suffix != ".json"]
    files = [path for path in paths if path.suffix == ".json"]
    moved = {session.id for session in open_sessions(databases, Problems())} if files else set()
    for path in (path for path in files if path.stem not in moved):
        storage = path.absolute().parents[2]
        yield (messages := storage / "message" / path.stem)
        for message in messages.glob("*.json"):
            parts = storage / "part" / message.stem
            yield from (message, parts, *parts.glob("*.json"))


def revisions(paths: Sequence[Path]) -> dict[str, int]:
    """A checksum for each session of a database, shared with its sub-agents. Empty if one cannot be read."""
    databases = [path for path in paths if path.suffix != ".json"]
    sessions = {session.id: session for session in open_sessions(databases, Problems())}
    spawners = {id: _first_spawner(session, sessions) for id, session in sessions.items()}
    sums = {spawner: xxh3_64() for spawner in spawners.values()}
    for id, session in sessions.items():
        facts = vars(session) | {"problems": None, "tables": sorted(session.tables)}
        sums[spawners[id]].update(ascii(facts).encode())
    try:
        for path in databases:
            with snapshot(path) as view:
                for row in view.rows_by_session():
                    if row[0] in spawners:
                        sums[spawners[row[0]]].update(msgpack.encode(tuple(row)))
    except InputError:
        return {}
    return {id: sums[spawner].intdigest() for id, spawner in spawners.items()}


def _first_spawner(session: Session, sessions: dict[str, Session]) -> str:
    chain = [session.id]
    while session.relation == "spawn" and session.parent in sessions and session.parent not in chain:
        session = sessions[session.parent]
        chain.append(session.id)
    return chain[-1]


def _sessions_in(view: Snapshot, path: Path, problems: Problems) -> list[Session]:
    known = [table for table in _MESSAGES_OF if table in view.tables]
    newer = sorted(table for table in view.tables - set(known) if table.removeprefix("session_v").isdecimal())
    if newer or not known:
        cause = f"keeps sessions in {newer[0]}" if newer else "has no table of sessions that promptkit knows"
        problems.add(f"{cause}, perhaps as a newer opencode does; those are left out", path)
    sessions: dict[str, Session] = {}
    for table in known:
        for session in _listed(view, table, path, problems):
            if earlier := sessions.get(session.id):
                session.tables |= earlier.tables
                session.parent = session.parent or earlier.parent
                # Version 1 summed what a fork had copied too, and its old releases counted some tokens twice.
                if session.relation == "fork" or version1.counts_overlap(earlier.version):
                    session.total = None
            sessions[session.id] = session
    return list(sessions.values())


def _listed(view: Snapshot, table: str, path: Path, problems: Problems) -> Iterator[Session]:
    query = f"""SELECT {", ".join(view.columns(table))}, (
        SELECT max(time_created) FROM {_MESSAGES_OF[table]}
        WHERE session_id = s.id AND time_created < s.time_created
    ) AS last_copy FROM {table} s"""
    for row in map(dict, view.rows(query)):
        relation: Relation = "spawn" if row["parent_id"] else "root"
        parent, source, last_copy = row["parent_id"], row.get("fork_session_id"), row["last_copy"]
        if source or last_copy:
            relation, parent = "fork", source or _writer_of(view, table, last_copy)
        yield Session(
            id=str(row["id"]),
            path=path,
            problems=problems,
            directory=as_text(row["directory"]),
            title=as_text(row["title"]),
            version=as_text(row["version"]),
            created=count_of(row["time_created"]),
            updated=count_of(row["time_updated"]),
            relation=relation,
            parent=as_text(parent) or None,
            tables={table},
            total=usage_of(*(row[name] for name in TOTALS)) if row.keys() >= set(TOTALS) else None,
        )


def _writer_of(view: Snapshot, table: str, time: int) -> str | None:
    """Version 1 does not save a fork's parent. It is the session that wrote the last message copied."""
    query = f"""SELECT id FROM {table} s WHERE time_created <= ?1 AND EXISTS
        (SELECT 1 FROM {_MESSAGES_OF[table]} WHERE session_id = s.id AND time_created = ?1)"""
    return next((id for (id,) in view.rows(query, time)), None)


@lru_cache(maxsize=4)  # a database holds all of a user's history, so only a few sessions stay in memory
def _contents(session: Session) -> Contents:
    problems = Problems(lambda problem: session.problems.add(problem.cause, problem.path))
    place = (session.id, str(session.path), problems)
    steps: dict[int, list[SessionStep]] = {1: [], 2: []}
    prompt = version2.SavedPrompt()
    try:
        with snapshot(session.path) as view:
            if "session" in session.tables:
                steps[1] = version1.read_steps(view, *place, session.version)
            if "session_v2" in session.tables:
                steps[2], prompt = version2.read_steps(view, *place), version2.read_prompt(view, *place)
    except InputError as error:
        problems.add(f"session {session.id} is left out: the database {error.cause}", session.path)
        return Contents({1: [], 2: []}, is_damaged=True)
    return Contents(steps, prompt, any(problem.cause.startswith(DAMAGED_ROW) for problem in problems))
