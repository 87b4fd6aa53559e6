"""The cache on disk. It is disposable: whatever is wrong with it costs time, and never an answer."""

import contextlib
import hashlib
import json
import os
import sqlite3
import time
import zlib
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import msgspec

from promptkit.files.folders import cache_folder

Value = TypeVar("Value")

_BUSY_SECONDS = 2
_KEPT_SECONDS = 30 * 86_400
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


def cache_file(roots: Sequence[Path], kind: str) -> Path:
    """Where the cache of these roots lies. Other code or other prices get another file."""
    scope = _digest([(str(root), os.path.abspath(root)) for root in roots])
    return cache_folder() / "history" / f"{scope}-{_code_digest()}.{kind}.sqlite"


def connect(file: Path, schema: str) -> sqlite3.Connection:
    """Open a cache file, creating it if need be. Raises OSError or sqlite3.Error."""
    if not file.exists():
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _sweep(file)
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
        with contextlib.suppress(OSError):
            file.unlink()


class Store:
    """Packed values by key. After any failure it goes on, empty, in a temporary database."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._pending: dict[str, bytes | None] = {}
        self._pending_bytes = 0
        try:
            self._database = connect(file, _SCHEMA)
        except (OSError, sqlite3.Error) as error:
            self._go_on_without_file(error)

    def get(self, key: str) -> bytes | None:
        if key in self._pending:
            return self._pending[key]
        try:
            query = "SELECT checksum, value FROM entries WHERE key = ?"
            checksum, value = self._database.execute(query, [os.fsencode(key)]).fetchone() or (None, None)
        except sqlite3.Error as error:
            self._database.close()
            self._go_on_without_file(error)
            return None
        return value if isinstance(value, bytes) and zlib.crc32(value) == checksum else None

    def put(self, key: str, value: bytes | None) -> None:
        """Keep a value, or with None forget one. Writes are batched, so that locks are held briefly."""
        self._pending[key] = value
        self._pending_bytes += len(value or b"")
        if self._pending_bytes > _BATCH_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._database.close()

    def _flush(self) -> None:
        changes = [(os.fsencode(key), value) for key, value in self._pending.items()]
        self._pending, self._pending_bytes = {}, 0
        try:
            with self._database:
                for key, value in changes:
                    if value is None:
                        self._database.execute("DELETE FROM entries WHERE key = ?", [key])
                    else:
                        self._database.execute(
                            "REPLACE INTO entries VALUES (?, ?, ?)", [key, zlib.crc32(value), value]
                        )
        except sqlite3.Error as error:
            self._database.close()
            self._go_on_without_file(error)

    def _go_on_without_file(self, error: Exception) -> None:
        discard_if_corrupt(self._file, error)
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_SCHEMA)


@cache
def _code_digest() -> str:
    """Changes with promptkit's source and with the price list, neither of which is imported for it."""
    package = Path(__file__).parents[2]
    layers = ("agents", "apis", "archive", "capture", "files", "journal", "prices", "protocols", "records")
    folders = [package / name for name in layers]
    prices = find_spec("genai_prices")
    files = [
        os.path.join(folder, name) for top in folders for folder, _, names in os.walk(top) for name in names
    ]
    files = [file for file in files if file.endswith(".py")] + (
        [prices.origin] if prices and prices.origin else []
    )
    return _digest([(status.st_size, status.st_mtime_ns) for status in map(os.stat, sorted(files))])


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _sweep(file: Path) -> None:
    """Remove caches of the same roots that other code wrote, and any that have lain unchanged for long."""
    scope, current = file.name.partition("-")[0], file.name.partition(".")[0]
    for other in file.parent.iterdir():
        if not other.name.startswith(current):
            with contextlib.suppress(OSError):
                if other.name.startswith(scope) or time.time() - other.stat().st_mtime > _KEPT_SECONDS:
                    other.unlink()
