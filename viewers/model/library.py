"""Where the viewer's threads come from. Listing, searching and replaying belong on a worker."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, islice
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit.agents.discovery import find, histories, roots_of
from promptkit.agents.registry import agents
from promptkit.files.folders import walk
from promptkit.files.formats import CAPTURES, Format
from promptkit.reading import History, match_id, open_found
from promptkit.records.errors import Problems
from promptkit.records.sources import Sources
from promptkit.viewers.model.open_thread import Opened

if TYPE_CHECKING:
    from promptkit.archive.listing import ListedThread
    from promptkit.archive.search.hits import Hit
    from promptkit.compare.replay.report import Report

Progress = Callable[[str, int, int], None]

_FEW_FILES = 100
"""Up to this many are opened directly. More are found through the listing and its cache."""
_LARGE_BYTES = 24 << 20


class Library:
    def __init__(
        self, path: Path | None = None, sources: Sources | None = None, capture: Path | None = None
    ) -> None:
        self.path, self.sources, self.capture = path, sources or Sources(), capture
        self.problems = Problems()
        """Those of the last listing."""
        self.listed: dict[str, ListedThread] = {}
        self._has_few_files = path is not None and not any(islice(self._files(), _FEW_FILES, None))
        self._is_indexed = False

    def only_run(self) -> Opened | None:
        """The root, if the path holds one run. Raises InputError if a path of few files holds none."""
        if not self._has_few_files:
            return None
        history = self._read()
        ids = {thread.info.id for thread in history.threads}
        roots = [thread for thread in history.threads if thread.info.parent not in ids]
        return (roots[0], history.problems) if len(roots) == 1 else None

    def threads(self, progress: Progress | None = None) -> Sequence["ListedThread"]:
        """Newest first."""
        self.listed, self.problems = _list(self.path, progress)
        return list(self.listed.values())

    def family(self, id: str, progress: Progress | None = None) -> Sequence["ListedThread"]:
        """The threads that share a root with this one, wherever they lie in its agent's home."""
        home = self._home()
        threads = list(_list(home, progress)[0].values()) if home else self.threads(progress)
        roots = {thread.root for thread in threads if thread.id == id}
        return [thread for thread in threads if thread.root in roots]

    def hits(self, text: str, progress: Progress) -> Iterator["Hit"]:
        from promptkit.archive.catalog.threads import open_catalog
        from promptkit.archive.filters import Filter
        from promptkit.archive.search.hits import find_hits
        from promptkit.viewers.model.indexer import index_apart

        if not self._is_indexed and self._has_many_bytes():
            index_apart(self.path, progress)
        self._is_indexed = True
        if not self.listed:
            self.threads(progress)
        yield from find_hits(open_catalog(self.path, Problems(), progress), text, Filter(), progress=progress)

    def open(self, id: str) -> Opened:
        """A thread by its id or a unique end of it, sharing nothing with those opened before."""
        if self._has_few_files:
            history = self._read()
            ids = [thread.info.id for thread in history.threads]
            if (home := self._home()) is None or any(id in known for known in ids):
                return history.thread(id), history.problems
            listed = _list(home)[0]
        else:
            if id not in self.listed:
                self.threads()
            listed = self.listed
        problems = Problems()
        return listed[match_id(id, list(listed))].open(self.sources, problems=problems), problems

    def replay(self) -> "Report | None":
        """The verdicts on the capture that was named or lies under the path, if there is one."""
        from promptkit.compare.replay.run import replay

        if self.capture:
            return replay(self.capture, history=self.path, sources=self.sources)
        if self.path is None:
            return None
        formats = find(self.path, Problems()).files.keys()
        has_capture = Format.JOURNAL in formats or (CAPTURES & formats and histories() & formats)
        return replay(self.path, sources=self.sources) if has_capture else None

    def _files(self) -> Iterator[str]:
        return (file for root in roots_of(self.path) for file in walk(root, Problems()))

    def _has_many_bytes(self) -> bool:
        sizes = (os.path.getsize(file) for file in self._files() if os.path.isfile(file))
        return any(total > _LARGE_BYTES for total in accumulate(sizes))

    def _read(self) -> History:
        problems = Problems()
        return open_found(find(self.path, problems), self.sources, problems)

    def _home(self) -> Path | None:
        """The folder of an agent's home in which a file's parents and children would lie."""
        if self.path is None:
            return None
        path = self.path.resolve()
        homes = filter(None, (agent.home_of(path) for agent in agents().values()))
        return next((folder for home in homes for folder in home.history if folder in path.parents), None)


def _list(path: Path | None, progress: Progress | None = None) -> tuple[dict[str, "ListedThread"], Problems]:
    from promptkit.archive.catalog.threads import open_catalog
    from promptkit.archive.filters import Filter
    from promptkit.archive.listing import select

    problems = Problems()
    threads = select(open_catalog(path, problems, progress), Filter()).threads
    return {thread.id: thread for thread in threads}, problems
