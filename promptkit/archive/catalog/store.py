"""The cache on disk. It is disposable: whatever is wrong with it costs time, and never an answer.

Each set of roots has one store, and beside it a word index for each format that has been searched.
"""

import contextlib
import json
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import msgspec
from xxhash import xxh3_64_hexdigest

from promptkit.files.folders import cache_folder

Value = TypeVar("Value")

_BUSY_SECONDS = 2
_UNCACHED_PACKAGES = ("__pycache__", "cli", "compare", "exports", "fixtures", "recorder", "relay", "viewers")
_BATCH_BYTES = 4 << 20
_SCHEMA = """
PRAGMA page_size = 16384;  -- a small file's survey would leave half of a default page empty
CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, checksum INTEGER, value BLOB);
"""


def pack(value: object) -> bytes:
    try:
        return b"m" + msgspec.msgpack.encode(value)
    except (UnicodeError, OverflowError):  # a lone surrogate, or an integer past 64 bits
        return b"j" + json.dumps(msgspec.to_builtins(value)).encode()


def unpack(data: bytes, shape: type[Value]) -> Value:
    if data.startswith(b"j"):
        return msgspec.convert(json.loads(data[1:]), shape)
    return msgspec.msgpack.decode(memoryview(data)[1:], type=shape)


def history_folder() -> Path:
    return cache_folder() / "history"


def cache_file(roots: Sequence[Path]) -> Path:
    """Where the store of these roots lies. Other code or other prices get another file."""
    scope = digest([(str(root), os.path.abspath(root)) for root in roots])
    return history_folder() / f"{scope}-{_code_digest()}.sqlite"


def is_current_store(file: Path) -> bool:
    return file.name.endswith(f"-{_code_digest()}.sqlite")


def index_file(store: Path, format: str) -> Path:
    return store.with_suffix(f".{format}-words.sqlite")


def remove_database(file: Path) -> None:
    for path in (file, file.with_name(f"{file.name}-journal")):
        with contextlib.suppress(OSError):
            path.unlink()


def connect(file: Path, schema: str) -> sqlite3.Connection:
    """Open a cache file, creating it for its owner alone if need be. Raises OSError or sqlite3.Error."""
    if not file.exists():
        from promptkit.files.writing import PRIVATE_FOLDER, make_folder, open_private

        make_folder(file.parent)
        file.parent.chmod(PRIVATE_FOLDER)
        os.close(open_private(file, os.O_CREAT | os.O_WRONLY))  # SQLite gives its journals the same mode
    database = sqlite3.connect(file, timeout=_BUSY_SECONDS, check_same_thread=False)
    try:
        database.executescript(f"PRAGMA synchronous = OFF; {schema}")
    except sqlite3.Error:
        database.close()
        raise
    return database


def discard_if_corrupt(file: Path, error: Exception) -> None:
    """Let the next command start afresh, unless the file was only busy or read-only."""
    passing = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_READONLY", "SQLITE_CANTOPEN")
    if not getattr(error, "sqlite_errorname", "").startswith(passing):
        remove_database(file)


class Store:
    """Packed values by key. After any failure it goes on, empty, in a temporary database."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.is_on_disk = True
        self._pending: dict[str, bytes | None] = {}
        self._pending_bytes = 0
        self._forgotten: list[str] = []
        try:
            self._database = connect(file, _SCHEMA)
        except (OSError, sqlite3.Error) as error:
            self._go_on_without_file(error)

    def get(self, key: str) -> bytes | None:
        if key in self._pending:
            return self._pending[key]
        checksum, value = None, None
        with self._failing_quietly():
            query = "SELECT checksum, value FROM entries WHERE key = ?"
            checksum, value = self._database.execute(query, [_key(key)]).fetchone() or (None, None)
        return value if isinstance(value, bytes) and zlib.crc32(value) == checksum else None

    def get_each(self, keys: Iterable[str]) -> dict[str, bytes | None]:
        return {key: self.get(key) for key in keys}

    def put(self, key: str, value: bytes | None) -> None:
        """Keep a value, or with None forget one. Writes are batched, so that locks are held briefly."""
        self._pending[key] = value
        self._pending_bytes += len(value or b"")
        if self._pending_bytes > _BATCH_BYTES:
            self._flush()

    def forget_below(self, key: str) -> None:
        """Forget every stored key that is this one, a NUL, and more."""
        self._forgotten.append(key)

    def clear(self) -> None:
        """Forget everything, with the word indexes."""
        held = None
        with self._failing_quietly():
            held = self._database.execute("SELECT 1 FROM entries").fetchone()
        if self.is_on_disk:
            for index in self.file.parent.glob(index_file(self.file, "*").name):
                remove_database(index)
        if held:
            with self._failing_quietly(), self._database:
                self._database.execute("DELETE FROM entries")
            self.wipe()

    def wipe(self) -> None:
        """Leave no byte of a forgotten value in the file, or failing that, no file."""
        self._flush()
        with self._failing_quietly():
            self._database.execute("VACUUM")
        if not self.is_on_disk:
            remove_database(self.file)

    def close(self) -> None:
        self._flush()
        self._database.close()

    def _flush(self) -> None:
        pending, forgotten = self._pending, self._forgotten
        self._pending, self._pending_bytes, self._forgotten = {}, 0, []
        ranges = [(_key(key) + b"\0", _key(key) + b"\1") for key in forgotten]
        gone = [(_key(key),) for key, value in pending.items() if value is None]
        kept = [(_key(key), zlib.crc32(value), value) for key, value in pending.items() if value is not None]
        if ranges or pending:
            with self._failing_quietly(), self._database:
                self._database.executemany("DELETE FROM entries WHERE key >= ? AND key < ?", ranges)
                self._database.executemany("DELETE FROM entries WHERE key = ?", gone)
                self._database.executemany("REPLACE INTO entries VALUES (?, ?, ?)", kept)

    @contextlib.contextmanager
    def _failing_quietly(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            self._database.close()
            self._go_on_without_file(error)

    def _go_on_without_file(self, error: Exception) -> None:
        discard_if_corrupt(self.file, error)
        self.is_on_disk = False
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_SCHEMA)


def _key(key: str) -> bytes:
    return key.encode("utf-8", "surrogatepass")


@cache
def _code_digest() -> str:
    """Changes with promptkit's source and with the price list, neither of which is imported for it."""
    prices = find_spec("genai_prices")
    files = [prices.origin] if prices and prices.origin else []
    for folder, folders, names in os.walk(Path(__file__).parents[2], followlinks=True):
        folders[:] = [name for name in folders if name not in _UNCACHED_PACKAGES]
        files += [f"{folder}/{name}" for name in names]
    return digest([(status.st_size, status.st_mtime_ns) for status in map(os.stat, sorted(files))])


def digest(value: object) -> str:
    return xxh3_64_hexdigest(ascii(value).encode())
