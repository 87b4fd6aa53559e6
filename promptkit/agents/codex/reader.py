"""Open rollout files as threads."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from promptkit.agents.codex.home import HISTORY_FOLDERS, home_of
from promptkit.agents.codex.rollout.header import Header, files_by_thread, read_header
from promptkit.agents.codex.thread import CodexThread
from promptkit.files.folders import walk
from promptkit.records.errors import InputError, Problems
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread


def open_threads(paths: Sequence[Path], sources: Sources, problems: Problems) -> list[Thread]:
    if sources.probe and not (sources.codex or shutil.which("codex")):
        raise InputError("--probe needs --codex BINARY, the Codex to run, since none is on PATH")
    headers = []
    for path in paths:
        try:
            headers.append(read_header(path, problems))
        except InputError as error:
            problems.add(error.cause, path)
    threads = files_by_thread(headers)
    relatives = _Relatives([file for files in threads.values() for file in files], problems)
    return [CodexThread(files, relatives, sources, problems) for files in threads.values()]


class _Relatives:
    """Finds a file among those opened, else by name in the home or folder of the file that needs it."""

    def __init__(self, opened: list[Header], problems: Problems) -> None:
        self._opened = {header.rollout: header for header in opened}
        self._problems = problems

    def rollout(self, id: str, near: Path) -> Header | None:
        if id in self._opened:
            return self._opened[id]
        home = home_of(near)
        if home:
            candidates = (Path(file) for name in HISTORY_FOLDERS for file in walk(home / name, Problems()))
        else:
            candidates = near.absolute().parent.iterdir()
        named = (
            read_header(path, self._problems) for path in candidates if id in path.name and path.is_file()
        )
        return next((header for header in named if header.rollout == id), None)

    def older_siblings(self, file: Header) -> list[Header]:
        siblings = [other for other in self._opened.values() if other.copied_from == file.copied_from]
        return siblings[: siblings.index(file)] if file in siblings else []
