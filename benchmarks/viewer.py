"""Time `promptkit view` on one large thread, in a pseudo-terminal, against an empty Textual app.

    python -m benchmarks.viewer PATH

PATH holds one run. Linux only. The exit status is 1 if a bound is not met.
"""

import argparse
import os
import pty
import re
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import promptkit

EMPTY_APP = """
from textual.app import App
from textual.widgets import Static

class Empty(App):
    BINDINGS = [("q", "quit")]

    def compose(self):
        yield Static("ready")

Empty().run()
"""
ROUNDS = 5
MOST_START_RATIO, MOST_MEGABYTES, MOST_READ_RATIO = 2, 200, 4
ADDED_BYTES = 4 << 20
PATIENCE_SECONDS = 60
BACK = "\x7f"
ABSENT_WORD = "quillwortless"

_ESCAPES = re.compile(r"\x1b\[[0-9;?<>=$]*[a-zA-Z]")


class Terminal:
    """A program on a terminal of 160 by 45 cells."""

    def __init__(self, arguments: list[str]) -> None:
        self._screen, inner = pty.openpty()
        termios.tcsetwinsize(inner, (45, 160))
        self._since = time.perf_counter()
        environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "160", "LINES": "45"}
        self.process = subprocess.Popen(arguments, stdin=inner, stdout=inner, stderr=inner, env=environment)
        os.close(inner)
        self.output = ""

    def press(self, keys: str, until: str) -> float:
        """The seconds from these keys until the text is drawn."""
        self._since = time.perf_counter()
        os.write(self._screen, keys.encode())
        return self.wait_for(until)

    def wait_for(self, text: str) -> float:
        self.output = ""
        while text not in self.output:
            if not self._read(PATIENCE_SECONDS):
                raise TimeoutError(f"{text!r} was never drawn")
        return time.perf_counter() - self._since

    def wait_until_still(self) -> None:
        """Until it neither draws nor reads: a worker may go on with nothing to show."""
        read = None
        while self._read(2) or read != self.bytes_read():
            self.output, read = "", self.bytes_read()

    def bytes_read(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/io").read_text().split()[1])

    def quit(self) -> float:
        """End the program, and return the most megabytes that it, or any one child of it, held."""
        os.write(self._screen, b"q")
        with suppress(OSError):  # how Linux says that the other end has closed
            while self._read(PATIENCE_SECONDS):
                pass
        peak = os.wait4(self.process.pid, 0)[2].ru_maxrss
        self.process.returncode = 0
        os.close(self._screen)
        return peak * (1 if sys.platform == "darwin" else 1024) / 1e6

    def _read(self, seconds: float) -> bool:
        ready, _, _ = select.select([self._screen], [], [], seconds)
        data = os.read(self._screen, 1 << 16) if ready else b""
        self.output += _ESCAPES.sub("", data.decode("utf-8", "replace"))
        return bool(data)


@contextmanager
def running(*arguments: str) -> Iterator[Terminal]:
    terminal = Terminal([sys.executable, *arguments])
    try:
        yield terminal
    finally:
        if terminal.process.returncode is None:
            terminal.process.kill()


def first_screen(arguments: list[str], text: str) -> float:
    with running(*arguments) as terminal:
        seconds = terminal.wait_for(text)
        terminal.quit()
    return seconds


def use(arguments: list[str], text: str) -> tuple[list[float], float, float]:
    """Each key's delay while the thread loads, the time to load, and the peak memory after every page."""
    with running(*arguments) as terminal:
        started = time.perf_counter()
        terminal.wait_for(text)
        delays: list[float] = []
        while not delays or "reading…" in terminal.output:
            time.sleep(0.1)
            delays += [terminal.press("?", "Down a page"), terminal.press(BACK, "depth:")]
        loaded = time.perf_counter() - started
        for keys, drawn in (
            ("Gi", "■ "),
            ("2", "From request"),
            ("c", "What fills it"),
            ("$", "Single items"),
            ("f", "Most expensive"),
            (f"s{ABSENT_WORD}\r", "No thread holds"),
        ):
            terminal.press(keys, drawn)
            terminal.wait_until_still()
        return delays, loaded, terminal.quit()


def follow(source: Path, text: str) -> tuple[int, int]:
    """Add the end of a file while the viewer runs. Returns the bytes that were added, and those read."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(shutil.copy(source, folder))
        with path.open("r+b") as stream:
            stream.seek(max(path.stat().st_size - ADDED_BYTES, path.stat().st_size // 2))
            stream.readline()
            end, added = stream.tell(), stream.read()
            stream.truncate(end)
        with running("-m", "promptkit", "view", str(path)) as terminal:
            terminal.wait_for(text)
            terminal.wait_until_still()
            before = terminal.bytes_read()
            with path.open("ab") as stream:
                stream.write(added)
            terminal.wait_for("live")
            terminal.wait_until_still()
            return len(added), terminal.bytes_read() - before


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path")
    path = parser.parse_args().path
    thread = promptkit.read(path).thread()
    prompt = next(entry for entry in thread.opening(60) if entry.kind == "user")
    text, view = " ".join(prompt.text.split()[:3]), ["-m", "promptkit", "view", path]

    rounds = [(first_screen(["-c", EMPTY_APP], "ready"), first_screen(view, text)) for _ in range(ROUNDS)]
    empty, viewer = (min(times) for times in zip(*rounds, strict=True))
    print(f"first screen    {viewer:.2f} s, {viewer / empty:.2f}× the {empty:.2f} s of an empty app")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache  # so that the search has to build its index
        delays, loaded, megabytes = use(view, text)
    print(
        f"keys            median {statistics.median(delays) * 1000:.0f} ms, worst {max(delays) * 1000:.0f} ms"
    )
    print(f"whole thread    {loaded:.1f} s, while {len(delays)} keys were pressed")
    print(f"peak memory     {megabytes:.0f} MB, after every page and a first search")
    added, read = follow(Path(thread.info.paths[-1]), text)
    print(f"following       {read / 1e6:.1f} MB read for {added / 1e6:.1f} MB added")
    return int(
        viewer / empty > MOST_START_RATIO or megabytes > MOST_MEGABYTES or read > MOST_READ_RATIO * added
    )


if __name__ == "__main__":
    sys.exit(main())
