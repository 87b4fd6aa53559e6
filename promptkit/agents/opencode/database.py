"""Read opencode's database without changing a byte of it, and without seeing the credentials in it."""

import base64
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from promptkit.apis.content import parsed_object
from promptkit.records.errors import InputError
from promptkit.records.usage import count_of
from promptkit.records.values import as_object, as_objects, as_text, compact
from promptkit.secrets.history import masked_history_text

TOTALS = ("tokens_input", "tokens_cache_read", "tokens_cache_write", "tokens_output", "tokens_reasoning")
"""The columns, in recent releases, with opencode's own sum for a session."""

_BUSY_SECONDS = 2
_SESSION = "id, parent_id, directory, title, version, time_created, time_updated"
_CHOSEN = "WITH chosen AS (SELECT value FROM json_each(?))"
_OWN = "session_id IN chosen"
_EVENTS = "aggregate_id IN chosen AND type GLOB 'message.*' AND json_valid(data)"
_OF_REMOVED_MESSAGES = f"""{_EVENTS} AND coalesce(
    json_extract(data, '$.messageID'), json_extract(data, '$.info.id'), json_extract(data, '$.part.messageID')
) IN (SELECT json_extract(data, '$.messageID') FROM event WHERE type GLOB 'message.removed*' AND {_EVENTS})"""
# Every table and column that may be read, with the rows that belong to some chosen sessions.
_READABLE = {
    "session": (_SESSION, "id IN chosen"),
    "message": ("id, session_id, time_created, data", _OWN),
    "part": ("id, message_id, session_id, data", _OWN),
    "event": ("aggregate_id, seq, type, data", _OF_REMOVED_MESSAGES),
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
_OWNER_COLUMNS = {table: "session_id" for table, (_, rows) in _READABLE.items() if rows == _OWN}
_OWNER_COLUMNS["event"] = "aggregate_id"
_WRITE_VERSION, _USES_LOG = 18, b"\2"  # a byte of SQLite's header, and its value with a write-ahead log
_HEADER_BYTES = 100
TEXT_TYPES = ("text/plain", "application/x-directory")
_CAUSES = {"SQLITE_BUSY": "is locked by another program", "SQLITE_NOTADB": "is not a SQLite database"}


class Snapshot:
    """One consistent view of the database."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        return self._connection.execute(query, values).fetchall()

    def rows_of(self, sessions: Collection[str], table: str, order: str = "rowid") -> list[sqlite3.Row]:
        """The rows of a table that belong to some sessions. A table that this release lacks has none."""
        if table not in self.tables:
            return []
        _, belongs = _READABLE[table]
        query = f"{_CHOSEN} SELECT {', '.join(self.columns(table))} FROM {table} WHERE {belongs}"
        return self.rows(f"{query} ORDER BY {order}", compact(sorted(sessions)).decode())

    def rows_by_session(self) -> Iterator[sqlite3.Row]:
        """Every row that steps are read from, in one pass. Each starts with the id of its session."""
        for table, owner in _OWNER_COLUMNS.items():
            if table in self.tables:
                yield from self._connection.execute(f"SELECT {owner}, {_READABLE[table][0]} FROM {table}")
        if {"blob", "blob_ref"} <= self.tables:
            yield from self._connection.execute(
                "SELECT session_id, data FROM blob_ref JOIN blob USING (hash)"
            )

    def columns(self, table: str) -> list[str]:
        """Those that promptkit reads."""
        columns = _READABLE[table][0].split(", ")
        if table == "session_v2":
            present = [column["name"] for column in self.rows("PRAGMA table_info(session_v2)")]
            columns += [name for name in TOTALS if name in present]
        return columns


@contextmanager
def snapshot(path: Path, *, waits_for_lock: bool = True) -> Iterator[Snapshot]:
    """Raises InputError, with the cause, if the database is locked, damaged or of an unknown layout."""
    try:
        with open(path, "rb") as stream:
            start = stream.read(_HEADER_BYTES)
        busy_seconds = _BUSY_SECONDS if waits_for_lock else 0
        is_json = start.startswith(b"{") and path.suffix == ".json"
        with _from_json_files(path) if is_json else _read_only(path, start, busy_seconds) as connection:
            connection.row_factory = sqlite3.Row
            connection.text_factory = lambda text: text.decode("utf-8", "replace")
            connection.set_authorizer(_authorize)
            yield Snapshot(connection)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error
    except sqlite3.Error as error:
        raise InputError(_cause_of(error), path) from error


def holds_sessions(path: Path) -> bool:
    try:
        with snapshot(path, waits_for_lock=False) as view:
            layouts = ({"session", "message", "part"}, {"session_v2", "session_message"})
            return any(tables <= view.tables for tables in layouts)
    except InputError:
        return False


def extract(path: Path, sessions: Collection[str], hide: Callable[[str], str] | None) -> bytes:
    """A new database that holds only what promptkit reads of some sessions, without its credentials.

    With `hide`, the files in `blob` move into the messages that name them, where they can be hidden.
    """
    with snapshot(path) as view, closing(sqlite3.connect(":memory:")) as copy:
        blobs = dict(map(tuple, view.rows_of(sessions, "blob"))) if hide else {}

        def copied(value: object) -> object:
            if not isinstance(value, str | bytes):
                return value
            text = masked_history_text(value if isinstance(value, str) else value.decode("utf-8", "replace"))
            return hide(_with_files_opened(text, blobs, hide)) if hide else text

        for table in [table for table in _READABLE if table in view.tables]:
            rows: Iterable[Sequence[object]]
            if table in ("blob", "blob_ref"):
                rows = () if hide else view.rows_of(sessions, table)
            else:
                rows = ([*map(copied, row)] for row in view.rows_of(sessions, table))
            _create(copy, table, view.columns(table), rows)
        return copy.serialize()


def _with_files_opened(text: str, blobs: Mapping[str, object], hide: Callable[[str], str]) -> str:
    """A row whose attached texts have passed `hide`, and whose other files are `data:` addresses."""
    data = parsed_object(text) if '"mime"' in text else {}
    attached = as_objects(data.get("files"))
    states = (as_object(part.get("state")) for part in [data, *as_objects(data.get("content"))])
    files = [*attached, *(file for state in states for file in as_objects(state.get("content")))]
    for place, file in enumerate(files):
        mime, uri = as_text(file.get("mime")), as_text(file.get("uri"))
        blob = blobs.get(uri[-64:])
        encoded = uri.partition(";base64,")[2] or as_text(file.pop("data", None))
        encoded = base64.b64encode(blob).decode() if isinstance(blob, bytes) else encoded
        if encoded and place < len(attached) and mime in TEXT_TYPES:
            file.pop("uri", None)
            with suppress(ValueError):  # the reader, too, takes it for empty
                plain = base64.b64decode(encoded).decode("utf-8", "replace")
                file["data"] = base64.b64encode(hide(plain).encode()).decode()
        elif encoded:
            file["uri"] = f"data:{mime};base64,{encoded}"
    return compact(data).decode() if files else text


@contextmanager
def _read_only(path: Path, header: bytes, busy_seconds: float) -> Iterator[sqlite3.Connection]:
    """Even a read-only connection creates a write-ahead log and writes to its index, unless told not to."""
    real, before = path.resolve(), path.stat().st_mtime_ns
    if not Path(f"{real}-wal").exists():
        option = "immutable=1" if header[_WRITE_VERSION:].startswith(_USES_LOG) else ""
    elif Path(f"{real}-shm").exists():
        option = "readonly_shm=1"
    else:
        option = "vfs=unix-none"
    uri = f"{path.absolute().as_uri()}?mode=ro&{option}"
    with closing(sqlite3.connect(uri, uri=True, timeout=busy_seconds)) as connection:
        if option == "vfs=unix-none":  # the index is then built in memory
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        connection.execute("BEGIN")
        yield connection
    if option == "immutable=1" and path.stat().st_mtime_ns != before:
        raise InputError("was rewritten while it was being read; run the command again", path)


@contextmanager
def _from_json_files(path: Path) -> Iterator[sqlite3.Connection]:
    """Before 1.2, each session, message and part is a file. Here one session's become rows."""
    storage, id, session = (
        path.absolute().parents[2],
        path.stem,
        parsed_object(path.read_text("utf-8", "replace")),
    )
    if not session:
        raise InputError("is damaged, as it holds no JSON object", path)
    times = as_object(session.get("time"))
    about = [as_text(session.get(key)) for key in ("parentID", "directory", "title", "version")]
    messages, parts = [], []
    for file in (storage / "message" / id).glob("*.json"):
        text = file.read_text("utf-8", "replace")
        created = count_of(as_object(parsed_object(text).get("time")).get("created"))
        messages.append((file.stem, id, created, text))
        for part in (storage / "part" / file.stem).glob("*.json"):
            parts.append((part.stem, file.stem, id, part.read_text("utf-8", "replace")))
    row = (id, *about, count_of(times.get("created")), count_of(times.get("updated")))
    with closing(sqlite3.connect(":memory:")) as connection:
        for table, rows in (("session", [row]), ("message", messages), ("part", parts)):
            _create(connection, table, _READABLE[table][0].split(", "), rows)
        yield connection


def _create(
    connection: sqlite3.Connection, table: str, columns: list[str], rows: Iterable[Sequence[object]]
) -> None:
    connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
    connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' for _ in columns)})", rows)
    if "session_id" in columns:
        connection.execute(f"CREATE INDEX {table}_by_session ON {table} (session_id)")
    connection.commit()


def _authorize(action: int, table: str | None, *_: str | None) -> int:
    may_read = table in _READABLE or table in ("sqlite_master", "json_each", "chosen")
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_READ and not may_read else sqlite3.SQLITE_OK


def _cause_of(error: sqlite3.Error) -> str:
    if str(error).startswith("no such"):
        return f"has a layout that promptkit does not know, perhaps of a newer opencode ({error})"
    return _CAUSES.get(getattr(error, "sqlite_errorname", ""), f"is damaged or cannot be read ({error})")
