"""Open a file or folder as threads, whichever agents wrote it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from promptkit.files.discovery import Found, claude_home, codex_home, find
from promptkit.files.formats import ACCEPTED_HISTORY, CAPTURES, HISTORIES, PROTOCOLS, Format
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.wording.phrases import some

Reader = Callable[[Format, Sequence[Path], Sources, Problems], list[Thread]]

_IDS_LISTED = 8

# Each module has an `open_threads` of type Reader, and is imported only when its format turns up.
_READERS = {
    Format.CODEX: "promptkit.agents.codex.reader",
    Format.CLAUDE: "promptkit.agents.claude.reader",
    Format.JOURNAL: "promptkit.agents.journal",
    **dict.fromkeys(PROTOCOLS, "promptkit.protocols.reader"),
}


@dataclass(frozen=True)
class History:
    """The threads under a path, oldest first."""

    threads: tuple[Thread, ...]
    problems: Problems
    """What was skipped or repaired. It grows as threads are read."""
    path: Path | None = None
    """The file or folder that was read; None for the user's agent homes."""

    def thread(self, id: str | None = None) -> Thread:
        """The thread with this id, or a unique start or end of it; with none, the only root."""
        ids = [thread.info.id for thread in self.threads]
        if id is not None:
            return self.threads[ids.index(match_id(id, ids))]
        present = set(ids)
        roots = [thread for thread in self.threads if thread.info.parent not in present]
        if len(roots) != 1:
            listed = some([thread.info.id for thread in roots] or ids, _IDS_LISTED)
            raise InputError(f"there are {len(roots)} root threads; choose one with --thread: {listed}")
        return roots[0]


def read(path: StrPath | None = None, sources: Sources | None = None) -> History:
    """Open the history in a file or folder; with no path, the user's Codex and Claude Code homes."""
    problems = Problems()
    return open_found(find(path, problems), sources or Sources(), problems)


def open_found(found: Found, sources: Sources, problems: Problems) -> History:
    """Open each thread once, from its best account: history, else a protocol journal, else a capture."""
    threads = {thread.info.id: thread for thread in open_files(found, HISTORIES, sources, problems)}
    for journal in open_files(found, PROTOCOLS, sources, problems):
        best = threads.setdefault(journal.info.id, journal)
        if best is not journal:
            best.companions.append(journal)
    opened = list(threads.values()) or _open_captures(found, sources, problems)
    if not opened:
        raise no_history(found)
    opened.sort(key=lambda thread: thread.info.started.timestamp() if thread.info.started else 0)
    return History(tuple(opened), problems, found.roots[0] if len(found.roots) == 1 else None)


def open_files(
    found: Found, formats: frozenset[Format], sources: Sources, problems: Problems
) -> list[Thread]:
    threads: list[Thread] = []
    for name, paths in found.files.items():
        if name in formats:
            reader: Reader = import_module(_READERS[name]).open_threads
            threads += reader(name, paths, sources, problems)
    return threads


def _open_captures(found: Found, sources: Sources, problems: Problems) -> list[Thread]:
    """A journal that hooks alone wrote holds wires and no thread, so it counts as a capture too."""
    from promptkit.capture.threads import open_threads

    threads: dict[str, Thread] = {}
    for name, paths in found.files.items():
        if name in CAPTURES or name is Format.JOURNAL:
            for thread in open_threads(name, paths, sources, problems):
                threads.setdefault(thread.info.id, thread)
    return list(threads.values())


def no_history(found: Found) -> InputError:
    where = found.roots[0] if len(found.roots) == 1 else f"{codex_home()} and {claude_home()}"
    accepted = f"{ACCEPTED_HISTORY}, or captures of model requests"
    return InputError(f"no thread here; found {found.describe()}. Accepted: {accepted}", where)


def match_id(wanted: str, ids: Sequence[str]) -> str:
    """The one id that is, starts with or ends with `wanted`."""
    if wanted in ids:
        return wanted
    matches = [id for id in ids if id.startswith(wanted)] or [id for id in ids if id.endswith(wanted)]
    if len(matches) > 1:
        raise InputError(f"thread id {wanted!r} is ambiguous: {some(matches, _IDS_LISTED)}")
    if not matches:
        raise InputError(f"no thread id starts or ends with {wanted!r}; there are: {some(ids, _IDS_LISTED)}")
    return matches[0]
