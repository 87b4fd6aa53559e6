"""Every thread under a path, from the cache where its files have not changed.

A repeated command checks each file's stamp and reads one cached value. It imports no reader.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit.agents.discovery import Found, histories, roots_of
from promptkit.agents.registry import agents
from promptkit.agents.survey import ThreadUsage, title_of
from promptkit.archive.catalog.families import Family, Stamp, Summary, side_stamp, stamp_of
from promptkit.archive.catalog.forgetting import forget_elsewhere, forget_removed, load_families
from promptkit.archive.catalog.store import Store, cache_file
from promptkit.archive.catalog.workers import Progress
from promptkit.files.folders import walk
from promptkit.files.formats import CAPTURES, PROTOCOLS
from promptkit.reading import no_history, open_found
from promptkit.records.errors import InputError, Problem, Problems, StrPath
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.usage import Service

if TYPE_CHECKING:
    from promptkit.prices.costs import Prices


@dataclass(frozen=True)
class Catalog:
    roots: list[Path]
    threads: dict[str, Summary]
    """By id, the most recently active first."""
    accounts: dict[str, list[Family]]
    """The families that hold each thread, the one it is counted from first."""
    problems: Problems
    whole: bool
    """False if a file or folder could not be read at all."""
    store: Path | None
    """None if the cache could not be brought up to date, so that nothing may be added to it."""
    unread_captures: int
    """The captures that were passed over because there is history."""

    def ancestors(self, id: str) -> list[str]:
        """A thread's parent, that thread's parent and so on, up to a root or the first that is missing."""
        found: list[str] = []
        while id in self.threads and (id := self.threads[id].parent or "") and id not in found:
            found.append(id)
        return found

    def root(self, id: str) -> str:
        return [id, *self.ancestors(id)][-1]

    def is_orphan(self, id: str) -> bool:
        return self.threads[id].parent not in self.threads

    def family_key(self, id: str) -> str:
        """Equal for the threads that are opened together."""
        return self.accounts[id][0].key

    def priced_by(self) -> set[tuple[str | None, Service | None]]:
        """Every model and service in the history."""
        return {(one.model, one.service) for thread in self.threads.values() for one in thread.buckets}

    def outside_threads(self) -> list[Problem]:
        """The problems of files and folders that yielded no thread."""
        paths = {path for thread in self.threads.values() for path in thread.paths}
        return [problem for problem in self.problems if problem.path not in paths]

    def open(self, ids: Iterable[str], sources: Sources | None, problems: Problems) -> Iterator[Thread]:
        """Open threads in the order given, each family once, and without their companions."""
        ids = list(dict.fromkeys(ids))
        waiting, opened = set(ids), dict[str, Thread]()
        for id in ids:
            if id not in opened:
                family = self.accounts[id][0]
                threads = open_families([family], sources or Sources(), problems)
                wanted = (other for other in waiting & threads.keys() if self.accounts[other][0] is family)
                opened.update((other, threads[other]) for other in wanted)
            if id not in opened:
                raise InputError(f"no longer holds thread {id}", self.threads[id].paths[0])
            waiting.discard(id)
            yield opened.pop(id)

    def usages(self, ids: Iterable[str]) -> "Iterator[tuple[ThreadUsage, Prices]]":
        """Threads response by response, with the prices to go by. One family is in memory at a time."""
        from promptkit.archive.catalog.counting import load_surveys, usages_of
        from promptkit.archive.catalog.pricing import load_prices

        wanted: dict[str, set[str]] = {}
        for thread in ids:
            wanted.setdefault(self.family_key(thread), set()).add(thread)
        with closing(Store(cache_file(self.roots))) as store:
            prices = load_prices(store)
            for threads in wanted.values():
                files = load_surveys(
                    {path: store.get(path) for path in self.accounts[min(threads)][0].stamps}
                )
                yield from (
                    (used, prices) for used in usages_of(files, Problems()) if used.info.id in threads
                )


def open_catalog(path: StrPath | None, problems: Problems, progress: Progress | None = None) -> Catalog:
    """Raises InputError if there is no thread under the path."""
    earlier_problems = len(problems)
    try:
        roots = roots_of(path)
    except InputError:
        forget_elsewhere()
        raise
    stamps = _stamps(roots, problems)
    whole = len(problems) == earlier_problems
    every_family, store = _current_families(roots, stamps, progress)
    families = every_family
    if any(family.threads for family in families if family.format not in CAPTURES):
        families = [family for family in families if family.format not in CAPTURES]
    for family in families:
        for problem in family.problems:
            if family.unreadable and not family.threads and roots == [Path(problem.path or "")]:
                raise InputError(problem.cause, problem.path, problem.line)
            problems.add(problem.cause, problem.path, problem.line)
    threads, accounts = _best_accounts(families, problems)
    if not threads:
        raise no_history(_found(roots, families))
    for agent in agents().values():
        for id, title in agent.titles(roots, stamps).items():
            if id in threads:
                threads[id].title = title_of([title])
    whole = whole and not any(family.unreadable for family in families)
    captures = sum(len(family.stamps) for family in set(every_family).difference(families))
    return Catalog(roots, threads, accounts, problems, whole, store, captures)


def _current_families(
    roots: list[Path], stamps: dict[str, Stamp], progress: Progress | None
) -> tuple[list[Family], Path | None]:
    file = cache_file(roots)
    forget_elsewhere(file, stamps)
    with closing(Store(file)) as store:
        families, stamp = load_families(store, Family), cache(side_stamp)
        known = {path: stamp for family in families for path, stamp in family.stamps.items()}
        if stamps != known or not all(family.sides_are_current(stamp) for family in families):
            from promptkit.archive.catalog.refresh import refresh

            families = refresh(forget_removed(store, families, stamps.get), stamps, store, progress)
    return families, file if store.is_on_disk else None


def open_families(families: list[Family], sources: Sources, problems: Problems) -> dict[str, Thread]:
    history = open_found(_found([Path(min(families[0].stamps))], families), sources, problems)
    return {thread.info.id: thread for thread in history.threads}


def _stamps(roots: list[Path], problems: Problems) -> dict[str, Stamp]:
    stamps = {}
    for root in roots:
        beside = (path for agent in agents().values() if root.is_file() for path in agent.counted_with(root))
        for path in (*walk(root, problems), *(str(path) for path in beside if path.is_file())):
            try:
                stamps[path] = stamp_of(path)
            except OSError as error:
                problems.add(f"cannot be read: {error.strerror}", path)
    return stamps


def _best_accounts(
    families: list[Family], problems: Problems
) -> tuple[dict[str, Summary], dict[str, list[Family]]]:
    """Each thread counts once: from history, else from a protocol log, else from a capture."""
    threads: dict[str, Summary] = {}
    accounts: dict[str, list[Family]] = {}
    saved = histories()
    for formats in (saved, PROTOCOLS, CAPTURES):
        held = [
            (one, family) for family in families if family.format in formats for one in family.threads or ()
        ]
        for thread, family in sorted(held, key=lambda pair: pair[0].is_captured):
            best = threads.setdefault(thread.id, thread)
            accounts.setdefault(thread.id, []).append(family)
            if (
                best is not thread
                and formats is saved
                and not thread.is_captured
                and best.buckets != thread.buckets
            ):
                best.damaged = True
                problems.add(
                    f"its thread {thread.id} is left out, as {best.paths[0]} holds another of that id",
                    thread.paths[0],
                )
    latest_first = sorted(threads.values(), key=lambda thread: (-(thread.updated or 0), thread.id))
    return {thread.id: thread for thread in latest_first}, accounts


def _found(roots: list[Path], families: list[Family]) -> Found:
    found = Found(roots)
    for family in families:
        paths = found.files.setdefault(family.format, []) if family.format else found.unrecognised
        paths += map(Path, family.stamps)
    return found
