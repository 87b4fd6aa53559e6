"""Append to a journal so that the file is always a prefix of what was recorded.

Each line goes to the operating system before `append` returns, so a killed process loses
nothing. What the disk refuses waits in memory and goes out first at the next attempt.
"""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from promptkit.files.writing import PRIVATE_FILE, make_folder, open_private
from promptkit.journal.reading import read_header
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.values import loads

_HEADER_START = b'{"promptkit_journal"'
_BLOCK = 1 << 20


class JournalFile:
    """A journal, locked against other writers until it is closed."""

    def __init__(self, path: StrPath, problems: Problems) -> None:
        self._waiting = bytearray()
        self._why_closed = "the recorder is closed"
        self.lines = 0
        """How many lines the journal has, waiting ones included."""
        try:
            make_folder(Path(path).parent)
            self._file = open(path, "a+b", buffering=0, opener=open_private)  # noqa: SIM115
        except OSError as error:
            raise InputError(f"cannot be written: {error.strerror}", path) from error
        try:
            _lock(self._file.fileno(), path)
            if os.path.isfile(path):
                self._resume(path, problems)
                if not self.lines:  # an empty file that someone else made is as good as new
                    with suppress(OSError):
                        os.chmod(path, PRIVATE_FILE)
        except BaseException:
            self._file.close()
            raise

    @property
    def is_closed(self) -> bool:
        return self._file.closed

    @property
    def unwritten(self) -> int:
        return self._waiting.count(b"\n")

    def append(self, line: bytes) -> None:
        """Raises OSError if the line has to wait."""
        self._waiting += line + b"\n"
        self.lines += 1
        self._write_waiting()

    def flush(self) -> None:
        """Put every line on the disk itself. Raises OSError if that fails."""
        self._write_waiting()
        if not self._file.closed:
            os.fsync(self._file.fileno())

    def close(self) -> None:
        try:
            self.flush()
        finally:
            if not self._file.closed:
                _unlock(self._file.fileno())
            self._file.close()

    def save_unwritten(self) -> str:
        """Put the waiting bytes in a private temporary file, and name it. Raises OSError if that fails."""
        with tempfile.NamedTemporaryFile(prefix="promptkit-", suffix=".rest", delete=False) as rest:
            try:
                rest.write(self._waiting)
                rest.flush()
            except OSError:
                os.unlink(rest.name)
                raise
        return rest.name

    def disown(self) -> None:
        """In a forked child, leave the file, its lock and the waiting lines to the parent."""
        self._why_closed = "the recorder belongs to another process"
        self._waiting.clear()
        self._file.close()

    def _write_waiting(self) -> None:
        while self._waiting:
            if self._file.closed:
                raise OSError(self._why_closed)
            del self._waiting[: self._file.write(self._waiting)]

    def _resume(self, path: StrPath, problems: Problems) -> None:
        """Count the lines, and deal with one that a killed writer left unfinished."""
        self._file.seek(0)
        start = self._file.read(len(_HEADER_START))
        if not _HEADER_START.startswith(start):
            read_header(path)
            if b"\0" in start or not start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
                raise InputError("is compressed or not UTF-8, so it cannot be continued", path)
        self._file.seek(0)
        size = whole = 0
        while block := self._file.read(_BLOCK):
            self.lines += block.count(b"\n")
            whole = size + block.rindex(b"\n") + 1 if b"\n" in block else whole
            size += len(block)
        if whole:
            read_header(path)
        self._file.seek(whole)
        if not (tail := self._file.read()):
            return
        try:
            loads(tail.removeprefix(b"\xef\xbb\xbf"))
        except (ValueError, RecursionError):
            self._file.truncate(whole)
            problems.add(f"removed an unfinished last line of {len(tail)} bytes", path, self.lines + 1)
        else:
            self._waiting += b"\n"
            self.lines += 1


def _lock(descriptor: int, path: StrPath) -> None:
    try:
        if sys.platform == "win32":
            import msvcrt

            # Windows bars readers from locked bytes, so lock one far past the end.
            os.lseek(descriptor, 1 << 40, os.SEEK_SET)
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise InputError(
            "another recorder is writing it; share that one, or use another file", path
        ) from None
    except OSError:
        pass  # some network file systems have no locks


def _unlock(descriptor: int) -> None:
    """Closing is not enough while a child that has only just been forked still holds its copy."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
