"""Run a command as if nothing stood between it and its caller, showing an observer what passes."""

import contextlib
import os
import select
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from promptkit.records.errors import InputError
from promptkit.relay.signals import SignalForwarder

Observer = Callable[[str, bytes], None]

_STDIN, _STDOUT = 0, 1
_CHUNK_BYTES = 1 << 16
_QUIET_SECONDS = 0.5


def find_program(name: str) -> str:
    """On Windows this also finds npm's `.cmd` launchers, which starting a process would not."""
    program = shutil.which(name)
    if program is None:
        raise InputError("no such command, or it cannot be run", name)
    return program


def has_terminal() -> bool:
    return os.isatty(_STDIN) and os.isatty(_STDOUT)


def run_observed(command: Sequence[str], environment: Mapping[str, str], observe: Observer | None) -> int:
    """Returns the exit status, which is negative if a signal ended the command.

    With no observer, the command gets this process's own streams, as a full-screen interface must.
    """
    # Given a pipe in place of a terminal, `codex exec` would wait to read its prompt from it.
    stdin = None if os.isatty(_STDIN) or observe is None else subprocess.PIPE
    with SignalForwarder() as signals:
        child = subprocess.Popen(
            [find_program(command[0]), *command[1:]],
            env=environment,
            stdin=stdin,
            stdout=subprocess.PIPE if observe else None,
            bufsize=0,
            close_fds=False,  # only what the caller left inheritable is passed on
        )
        if observe is None:
            return signals.forward_until_exit(child, stop_with_it=sys.platform != "win32")
        assert child.stdout
        if child.stdin:
            _Pump(_STDIN, child.stdin.fileno(), partial(observe, "client"), child.stdin.close).start()
        pipe = child.stdout

        def close_output() -> None:
            pipe.close()
            _hang_up(_STDOUT)

        output = _Pump(pipe.fileno(), _STDOUT, partial(observe, "agent"), close_output)
        output.start()
        status = signals.forward_until_exit(child)
    output.drain()
    return status


class _Pump(threading.Thread):
    """Copies one stream until either end closes, and then closes the other."""

    def __init__(
        self, source: int, target: int, observe: Callable[[bytes], None], close: Callable[[], None]
    ) -> None:
        super().__init__(daemon=True)
        self._source, self._target, self._observe, self._close = source, target, observe, close
        self._waiting_since: float | None = None

    def run(self) -> None:
        with contextlib.suppress(OSError):
            while data := self._read():
                self._observe(data)  # first, so that a request is saved before its response
                self._write(memoryview(data))
        self._close()

    def drain(self) -> None:
        """Wait for the last output, but not for a background process that merely holds the pipe open."""
        while self.is_alive():
            self.join(_QUIET_SECONDS)
            since = self._waiting_since
            is_quiet = since is not None and time.monotonic() - since > _QUIET_SECONDS
            if is_quiet and not self._has_input(timeout=0) and self._waiting_since == since:
                return

    def _has_input(self, timeout: float | None) -> bool:
        with contextlib.suppress(OSError, ValueError):  # Windows cannot ask this of a pipe
            return bool(select.select([self._source], [], [], timeout)[0])
        return False

    def _read(self) -> bytes:
        while True:
            self._waiting_since = time.monotonic()
            if self._has_input(timeout=None):
                self._waiting_since = None  # before the bytes leave the pipe, or `drain` could miss them
            with contextlib.suppress(BlockingIOError):  # Node hands out descriptors that do not block
                data = os.read(self._source, _CHUNK_BYTES)
                self._waiting_since = None
                return data

    def _write(self, data: memoryview) -> None:
        while data:
            try:
                data = data[os.write(self._target, data) :]
            except BlockingIOError:
                select.select([], [self._target], [])


def _hang_up(descriptor: int) -> None:
    """Close a standard stream for whoever reads it, and keep its number taken."""
    with open(os.devnull, "wb") as nothing:
        os.dup2(nothing.fileno(), descriptor)
