"""Open a file or folder as threads, whichever agents wrote it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from promptkit.agents.discovery import Found, accepted_histories, find, histories, homes
from promptkit.agents.registry import agents
from promptkit.files.formats import CAPTURES, PROTOCOLS, Format
from promptkit.files.streams import read_start, read_whole
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread, namesake_id, renamed
from promptkit.wording.phrases import some

_HEADER_BYTES = 4096
_IDS_LISTED = 8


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
    """Open the history in a file or folder; with no path, the user's agent homes."""
    problems = Problems()
    return open_found(find(path, problems), sources or Sources(), problems)


def open_found(found: Found, sources: Sources, problems: Problems) -> History:
    """Open each thread once, from its best account: history, else a protocol log, else a capture."""
    saved = open_files(found, histories(), sources, problems)
    _tell_namesakes_apart([thread for thread in saved if thread.basis == "history"])
    # A proxy's journal may hold an agent's thread too, and the agent's own account wins.
    saved.sort(key=lambda thread: thread.basis == "history")
    threads = {thread.info.id: thread for thread in saved}
    for log in open_files(found, PROTOCOLS, sources, problems):
        best = threads.setdefault(log.info.id, log)
        if best is not log:
            best.companions.append(log)
    for thread in threads.values():
        if thread.info.relation == "fork":
            thread.forked_from = threads.get(thread.info.parent or "")
    opened = list(threads.values()) or _open_captures(found, sources, problems)
    if not opened:
        raise no_history(found)
    opened.sort(key=lambda thread: thread.info.started.timestamp() if thread.info.started else 0)
    return History(tuple(opened), problems, found.roots[0] if len(found.roots) == 1 else None)


def _tell_namesakes_apart(threads: list[Thread]) -> None:
    """Each format keeps its own ids apart, but a runtime may choose one that an agent's thread has too."""
    uses = Counter[str]()
    for _, group in groupby(sorted(threads, key=_format_of), _format_of):
        own = list(group)
        uses.update({thread.info.id for thread in own})
        ids = {thread.info.id: namesake_id(thread.info.id, uses[thread.info.id]) for thread in own}
        for thread in own:
            thread.info = renamed(thread.info, ids)


def _format_of(thread: Thread) -> str:
    return thread.info.format


def open_files(found: Found, formats: frozenset[str], sources: Sources, problems: Problems) -> list[Thread]:
    files = ((format, paths) for format, paths in found.files.items() if format in formats)
    return [thread for format, paths in files for thread in _open(format, paths, sources, problems)]


def _open(format: str, paths: list[Path], sources: Sources, problems: Problems) -> list[Thread]:
    """A reader is imported only when its format turns up."""
    if format in PROTOCOLS:
        from promptkit.protocols import reader

        return reader.open_threads(Format(format), paths, sources, problems)
    if format == Format.JOURNAL:
        return _open_journals(paths, sources, problems)
    return agents()[format].open(paths, sources, problems)


def _open_journals(paths: list[Path], sources: Sources, problems: Problems) -> list[Thread]:
    """The threads that a runtime described, and then the traffic that was recorded outside them."""
    from promptkit.agents import journal
    from promptkit.capture.threads import open_threads

    paths = _without_copies(paths)
    described = journal.open_threads(Format.JOURNAL, paths, sources, problems)
    taken = {thread.info.id for thread in described}
    captured = open_threads(Format.JOURNAL, paths, sources, problems)
    for thread in captured:
        if thread.info.id in taken:
            name = thread.info.id
            thread.info = replace(thread.info, id=f"{name}-captured", relation="spawn", parent=name)
    return [*described, *captured]


def _without_copies(paths: list[Path]) -> list[Path]:
    """A journal has no id of its own. A copy, link or backup of one is told by being the start of it."""
    by_header: dict[bytes, list[Path]] = {}
    for path in paths:
        with suppress(InputError):  # its reader says why
            by_header.setdefault(read_start(path, _HEADER_BYTES).partition(b"\n")[0], []).append(path)
    copies = set()
    for alike in (group for group in by_header.values() if len(group) > 1):
        longest, *others = sorted(alike, key=lambda path: -path.stat().st_size)
        whole = read_whole(longest, Problems())
        copies |= {path for path in others if whole.startswith(read_whole(path, Problems()))}
    return [path for path in paths if path not in copies]


def _open_captures(found: Found, sources: Sources, problems: Problems) -> list[Thread]:
    from promptkit.capture.threads import open_threads

    threads: dict[str, Thread] = {}
    for name, paths in found.files.items():
        if name in CAPTURES:
            for thread in open_threads(name, paths, sources, problems):
                threads.setdefault(thread.info.id, thread)
    return list(threads.values())


def no_history(found: Found) -> InputError:
    usual = (str(home.root) for home in homes() if home.history)
    where = found.roots[0] if len(found.roots) == 1 else ", ".join(usual)
    accepted = (
        f"{accepted_histories()}, app-server, exec, stream-json or ACP logs, or captures of model requests"
    )
    return InputError(f"no thread here; found {found.describe()}. Accepted: {accepted}", where)


def match_id(wanted: str, ids: Sequence[str]) -> str:
    """The one id that is, starts with or ends with `wanted`. Case matters only if it tells two ids apart."""
    if wanted in ids:
        return wanted
    typed = wanted.strip().casefold()
    matches = (
        [id for id in ids if id.casefold() == typed]
        or [id for id in ids if id.startswith(wanted)]
        or [id for id in ids if id.casefold().startswith(typed)]
        or [id for id in ids if id.casefold().endswith(typed)]
    )
    if len(matches) > 1:
        raise InputError(f"thread id {wanted!r} is ambiguous: {some(matches, _IDS_LISTED)}")
    if not matches:
        raise InputError(f"no thread id starts or ends with {wanted!r}; there are: {some(ids, _IDS_LISTED)}")
    return matches[0]
