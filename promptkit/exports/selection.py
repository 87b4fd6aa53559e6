"""The threads and files that an export takes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from promptkit.agents.discovery import find
from promptkit.agents.registry import agents
from promptkit.archive.catalog.threads import Catalog
from promptkit.archive.filters import Filter
from promptkit.archive.listing import ListedThread, select
from promptkit.files.formats import bodies_of
from promptkit.reading import match_id
from promptkit.records.errors import InputError

Files = dict[Path, str]
"""Files with their formats."""


def with_ancestors(catalog: Catalog, threads: Iterable[ListedThread]) -> list[str]:
    ids = (id for listed in threads for id in (listed.id, *catalog.ancestors(listed.id)))
    return [id for id in dict.fromkeys(ids) if id in catalog.threads]


def needed_for(catalog: Catalog, threads: Iterable[ListedThread]) -> list[str]:
    """The threads, with the ancestors that they cannot be read without."""
    ids: list[str] = []
    for listed in threads:
        agent = agents().get(catalog.accounts[listed.id][0].format or "")
        ids += [listed.id] if agent and not agent.needs_ancestors else with_ancestors(catalog, [listed])
    return list(dict.fromkeys(ids))


def choose_threads(catalog: Catalog, chosen: Filter) -> list[ListedThread]:
    """Oldest first, with each family together and parents before their children."""
    threads = list(select(catalog, replace(chosen, thread=None)).threads)
    if chosen.thread is not None:
        wanted = match_id(chosen.thread, list(catalog.threads))
        threads = [listed for listed in threads if wanted in _spawners(catalog, listed.id)]
    if not threads:
        raise InputError(f"none of the {len(catalog.threads):,} threads matches")

    def descent(listed: ListedThread) -> list[tuple[float, str]]:
        line = reversed(with_ancestors(catalog, [listed]))
        return [(catalog.threads[id].started or 0, id) for id in line]

    return sorted(threads, key=descent)


def _spawners(catalog: Catalog, id: str) -> Iterator[str]:
    """A thread, the one that spawned it, and so on."""
    for one in (id, *catalog.ancestors(id)):
        yield one
        if one not in catalog.threads or catalog.threads[one].relation != "spawn":
            return


def files_of(catalog: Catalog, threads: Sequence[ListedThread], *, is_whole: bool) -> Files:
    """The files that the threads need. A whole export also takes captures and protocol logs."""
    files: Files = {}
    for id in needed_for(catalog, threads):
        if format := catalog.accounts[id][0].format:
            files |= dict.fromkeys(map(Path, catalog.threads[id].paths), format)
    for root in catalog.roots if is_whole else ():
        for format, paths in find(root, catalog.problems).files.items():
            files.update((path, format) for path in paths)
    return files


def side_files(path: Path, format: str | None) -> list[Path]:
    """The files that are read only beside this one. A link could lead anywhere, and is left out."""
    agent = agents().get(format or "")
    named = agent.side_files(path) if agent else bodies_of(path, format)
    return [side for side in named if side.is_file() and not side.is_symlink()]
