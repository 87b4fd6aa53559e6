"""Build the search index in a process of its own.

There it holds up no key, may start workers of its own, and gives its memory back when it ends.
"""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from promptkit.archive.catalog.threads import open_catalog
from promptkit.archive.catalog.workers import Progress
from promptkit.archive.search.hits import build_index
from promptkit.records.errors import Problems


def index_apart(path: Path | None, progress: Progress) -> None:
    """A failure is passed over: the search that follows indexes what is left, or says why not."""
    command = [sys.executable, "-P", "-m", __name__, *([str(path)] if path else [])]
    quiet = subprocess.DEVNULL
    with (
        suppress(OSError, ValueError),
        subprocess.Popen(command, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet, text=True) as process,
    ):
        for row in process.stdout or ():
            done, total, label = row.rstrip().split(" ", 2)
            progress(label, int(done), int(total))


def _print_progress(label: str, done: int, total: int) -> None:
    """Once the viewer has quit this fails, which ends the process."""
    print(done, total, label, flush=True)


def _index(path: str | None = None) -> None:
    build_index(open_catalog(path, Problems(), _print_progress), _print_progress)


if __name__ == "__main__":
    _index(*sys.argv[1:])
