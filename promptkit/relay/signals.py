"""Pass this process's signals on to the command that it runs, and the command's end back."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from typing import Self

_KEYBOARD_SIGNALS = ("SIGINT", "SIGQUIT", "SIGBREAK")
_FORWARDED_SIGNALS = (*_KEYBOARD_SIGNALS, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_WAKE_SECONDS = 0.1


class SignalForwarder:
    """Enter it before starting the command: signals are held until there is one to send them to."""

    def __enter__(self) -> Self:
        self._child: subprocess.Popen[bytes] | None = None
        self._held: list[int] = []
        self._terminal_sends = _KEYBOARD_SIGNALS if _runs_in_foreground() else ()
        numbers = [getattr(signal, name) for name in _FORWARDED_SIGNALS if hasattr(signal, name)]
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        self._before = {number: signal.signal(number, self._forward) for number in heeded}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def forward_until_exit(self, child: subprocess.Popen[bytes], *, stop_with_it: bool = False) -> int:
        self._child = child
        for number in self._held:
            child.send_signal(number)
        waiter = threading.Thread(
            target=partial(_wait_and_stop_with, child) if stop_with_it else child.wait, daemon=True
        )
        waiter.start()
        # Handlers run on the main thread alone, and a signal that lands on another does not wake it.
        while waiter.is_alive():
            waiter.join(_WAKE_SECONDS)
        return child.wait()

    def _forward(self, number: int, _: object) -> None:
        if self._child is None:
            self._held.append(number)
        elif signal.Signals(number).name not in self._terminal_sends:
            self._child.send_signal(number)


def _wait_and_stop_with(child: subprocess.Popen[bytes]) -> None:
    """On Ctrl-Z, a full-screen program may stop only itself. The shell waits for this process to stop too."""
    with contextlib.suppress(ChildProcessError):  # sending it a signal may have reaped it already
        _, status = os.waitpid(child.pid, os.WUNTRACED)
        while os.WIFSTOPPED(status):
            time.sleep(_WAKE_SECONDS)  # if the whole job was stopped, it has been continued after this
            changed, later = os.waitpid(child.pid, os.WNOHANG | os.WCONTINUED)
            if not changed:
                signal.raise_signal(signal.SIGSTOP)
                os.kill(child.pid, signal.SIGCONT)
            has_moved_on = changed and not os.WIFCONTINUED(later)
            status = later if has_moved_on else os.waitpid(child.pid, os.WUNTRACED)[1]
        child.returncode = os.waitstatus_to_exitcode(status)


def end_like(status: int) -> None:
    """End this process as the command ended: with its status, or by its signal."""
    if status < 0:
        sys.stderr.flush()
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)


def _runs_in_foreground() -> bool:
    """If so, the terminal sends Ctrl-C to the command too, and a second one would mean something else."""
    if sys.platform == "win32":
        return True
    for stdin_or_stdout in (0, 1):
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(stdin_or_stdout) == os.getpgrp()
    return False
