"""Read opencode's database without changing a byte of it, and without seeing the credentials in it."""

import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from promptkit.records.errors import InputError
from promptkit.records.values import compact

_BUSY_SECONDS = 2
_SESSION = "id, parent_id, directory, title, version, time_created, time_updated"
_CHOSEN = "WITH chosen AS (SELECT value FROM json_each(?))"
_OWN = "session_id IN chosen"
# Every table and column that may be read, with the rows that belong to some chosen sessions.
_READABLE = {
    "session": (_SESSION, "id IN chosen"),
    "message": ("id, session_id, time_created, data", _OWN),
    "part": ("id, message_id, session_id, data", _OWN),
    "session_v2": (f"{_SESSION}, fork_session_id", "id IN chosen"),
    "session_message": ("id, session_id, type, seq, time_created, data", _OWN),
    "session_part": ("message_id, session_id, ordinal, data", _OWN),
    "instruction_state": ("session_id, epoch_start, initial_values", _OWN),
    "instruction_blob": (
        "hash, value",
        f"EXISTS (SELECT 1 FROM instruction_state WHERE {_OWN} AND instr(initial_values, hash))",
    ),
    "blob_ref": ("session_id, hash", _OWN),
    "blob": ("hash, data", f"hash IN (SELECT hash FROM blob_ref WHERE {_OWN})"),
}
_CAUSES = {"SQLITE_BUSY": "is locked by another program", "SQLITE_NOTADB": "is not a SQLite database"}


class Snapshot:
    """One consistent view of the database."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        return self._connection.execute(query, values).fetchall()


@contextmanager
def snapshot(path: Path, busy_seconds: float = _BUSY_SECONDS) -> Iterator[Snapshot]:
    """Raises InputError, with the cause, if the database is locked, damaged or of an unknown layout."""
    try:
        options = _options(path)
        uri = f"{path.absolute().as_uri()}?mode=ro{options}"
        before = path.stat().st_mtime_ns
        with closing(sqlite3.connect(uri, uri=True, timeout=busy_seconds)) as connection:
            connection.row_factory = sqlite3.Row
            connection.text_factory = lambda text: text.decode("utf-8", "replace")
            if "unix-none" in options:
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.set_authorizer(_authorize)
            connection.execute("BEGIN")
            yield Snapshot(connection)
        if "immutable" in options and path.stat().st_mtime_ns != before:
            raise InputError("was rewritten while it was being read; run the command again", path)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error
    except sqlite3.Error as error:
        raise InputError(_cause_of(error), path) from error


def holds_sessions(path: Path) -> bool:
    try:
        with snapshot(path, busy_seconds=0) as view:
            return {"session", "message", "part"} <= view.tables or {
                "session_v2",
                "session_message",
            } <= view.tables
    except InputError:
        return False


def extract(path: Path, sessions: Collection[str], hide: Callable[[str], str] | None) -> bytes:
    """A new database that holds only what promptkit reads of some sessions."""
    with snapshot(path) as view, closing(sqlite3.connect(":memory:")) as copy:
        for table in [table for table in _READABLE if table in view.tables]:
            columns, belongs = _READABLE[table]
            query = f"{_CHOSEN} SELECT {columns} FROM {table} WHERE {belongs}"
            rows = (
                [hide(value) if hide and isinstance(value, str) else value for value in row]
                for row in view.rows(query, compact(sorted(sessions)).decode())
            )
            copy.execute(f"CREATE TABLE {table} ({columns})")
            copy.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' for _ in columns.split())})", rows)
            if "session_id" in columns.split(", "):
                copy.execute(f"CREATE INDEX {table}_by_session ON {table} (session_id)")
        copy.commit()
        return copy.serialize()


def _options(path: Path) -> str:
    """Even a read-only connection creates a write-ahead log and writes to its index, unless told not to."""
    real = path.resolve()
    if Path(f"{real}-wal").exists():
        has_index = Path(f"{real}-shm").exists()
        return "&readonly_shm=1" if has_index else "&vfs=unix-none"  # the index is then built in memory
    with open(path, "rb") as stream:
        uses_log = stream.read(19)[18:] == b"\2"
    return "&immutable=1" if uses_log else ""


def _authorize(action: int, table: str | None, *_: str | None) -> int:
    may_read = table in _READABLE or table in ("sqlite_master", "json_each", "chosen")
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_READ and not may_read else sqlite3.SQLITE_OK


def _cause_of(error: sqlite3.Error) -> str:
    if str(error).startswith("no such"):
        return f"has a layout that promptkit does not know, perhaps of a newer opencode ({error})"
    return _CAUSES.get(getattr(error, "sqlite_errorname", ""), f"is damaged or cannot be read ({error})")
