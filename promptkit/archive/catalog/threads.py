"""Every thread under a path, from the cache where its files have not changed.

A repeated command checks each file's stamp and reads one cached value. It imports no reader.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from promptkit.agents.discovery import Found, histories, roots_of
from promptkit.agents.registry import agents
from promptkit.agents.survey import ThreadUsage, title_of
from promptkit.archive.catalog.families import Family, Stamp, ThreadSummary, side_stamp, stamp_of
from promptkit.archive.catalog.forgetting import forget_elsewhere, load_families
from promptkit.archive.catalog.store import Store, cache_file
from promptkit.archive.catalog.workers import Progress
from promptkit.files.folders import walk
from promptkit.files.formats import CAPTURES, PROTOCOLS
from promptkit.reading import no_history, open_found
from promptkit.records.errors import InputError, Problem, Problems, StrPath
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread, namesake_id, renamed

if TYPE_CHECKING:
    from promptkit.prices.costs import Prices


@dataclass(frozen=True)
class Catalog:
    roots: list[Path]
    threads: dict[str, ThreadSummary]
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

    def family(self, id: str) -> Family:
        """The files from which a thread is counted, and with which it is opened."""
        return self.accounts[id][0]

    def outside_threads(self) -> list[Problem]:
        """The problems of files and folders that yielded no thread."""
        paths = {path for thread in self.threads.values() for path in thread.paths}
        return [problem for problem in self.problems if problem.path not in paths]

    def open(self, ids: Iterable[str], sources: Sources | None, problems: Problems) -> Iterator[Thread]:
        """Open threads in the order given."""
        ids = list(dict.fromkeys(ids))
        return map(ThreadOpener(self, ids, sources, problems).open, ids)

    def prices(self, file: StrPath | None = None) -> "Prices":
        """The list prices, under the user's own from `file`. An entry that fits no request is a problem."""
        from promptkit.archive.catalog.pricing import load_prices

        with closing(Store(cache_file(self.roots))) as store:
            prices = load_prices(store, file)
        if prices.overrides:
            used = {
                (one.model, one.service, one.last)
                for thread in self.threads.values()
                for one in thread.buckets
            }
            prices.overrides.report_unused(used, self.problems)
        return prices

    def repriced(self, threads: list[ThreadSummary], file: StrPath | None) -> list[ThreadSummary]:
        """The threads at the user's own prices from `file`, if there is one."""
        if file is None or (overrides := self.prices(file).overrides) is None:
            return threads
        from promptkit.archive.catalog.pricing import at_own_rates

        return [
            structs.replace(thread, buckets=[at_own_rates(bucket, overrides) for bucket in thread.buckets])
            for thread in threads
        ]

    def usages(self, ids: Iterable[str]) -> Iterator[ThreadUsage]:
        """Threads request by request. One family is in memory at a time."""
        from promptkit.archive.catalog.counting import load_surveys, usages_of

        wanted: dict[Family, set[str]] = {}
        for id in ids:
            wanted.setdefault(self.family(id), set()).add(id)
        with closing(Store(cache_file(self.roots))) as store:
            for family, members in wanted.items():
                for used in usages_of(load_surveys(store.get_each(family.stamps)), Problems()):
                    used.info = renamed(used.info, family.renamed)
                    if used.info.id in members:
                        yield used


class ThreadOpener:
    """Opens each of some threads once, without its companions.

    Its relatives among them are kept until they are asked for, since one database may hold thousands.
    """

    def __init__(
        self, catalog: Catalog, ids: Iterable[str], sources: Sources | None, problems: Problems
    ) -> None:
        self._catalog, self._sources, self._problems = catalog, sources or Sources(), problems
        self._waiting = set(ids)
        self._opened: dict[str, Thread] = {}

    def open(self, id: str) -> Thread:
        """Raises InputError if its files no longer hold it."""
        if id not in self._opened:
            family = self._catalog.family(id)
            for other, thread in open_families([family], self._sources, self._problems).items():
                if other in self._waiting and self._catalog.family(other) is family:
                    self._opened[other] = thread
        if id not in self._opened:
            raise InputError(f"no longer holds thread {id}", self._catalog.threads[id].paths[0])
        self._waiting.discard(id)
        return self._opened.pop(id)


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
    threads, accounts = _best_accounts(families)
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

            families = refresh(families, stamps, store, progress)
    return families, file if store.is_on_disk else None


def open_families(families: list[Family], sources: Sources, problems: Problems) -> dict[str, Thread]:
    """Their threads, by the ids under which the first family's are listed."""
    threads = open_found(_found([Path(families[0].key)], families), sources, problems).threads
    for thread in threads:
        thread.info = renamed(thread.info, families[0].renamed)
    return {thread.info.id: thread for thread in threads}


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


def _best_accounts(families: list[Family]) -> tuple[dict[str, ThreadSummary], dict[str, list[Family]]]:
    """Each thread counts once: from history, else from a protocol log, else from a capture."""
    saved = histories()
    _tell_namesakes_apart([family for family in families if family.format in saved])
    threads: dict[str, ThreadSummary] = {}
    accounts: dict[str, list[Family]] = {}
    for formats in (saved, PROTOCOLS, CAPTURES):
        held = [
            (one, family) for family in families if family.format in formats for one in family.threads or ()
        ]
        for thread, family in sorted(held, key=lambda pair: pair[0].is_captured):
            threads.setdefault(thread.id, thread)
            accounts.setdefault(thread.id, []).append(family)
    latest_first = sorted(threads.values(), key=lambda thread: (-(thread.updated or 0), thread.id))
    return {thread.id: thread for thread in latest_first}, accounts


def _tell_namesakes_apart(families: list[Family]) -> None:
    """Where histories hold different threads of one id, the later ones are listed as `id@2` and so on."""
    bearers: dict[str, list[ThreadSummary]] = {}
    for family in sorted(families, key=lambda family: str(family.format)):
        for thread in family.threads or ():
            if thread.is_captured:
                continue
            earlier = bearers.setdefault(thread.id, [])
            if any(thread.buckets == other.buckets for other in earlier):
                continue
            earlier.append(thread)
            if len(earlier) > 1:
                family.renamed[thread.id] = namesake_id(thread.id, len(earlier))
        for thread in (family.threads or ()) if family.renamed else ():
            thread.id = family.renamed.get(thread.id, thread.id)
            thread.parent = family.renamed.get(thread.parent or "", thread.parent)


def _found(roots: list[Path], families: list[Family]) -> Found:
    found = Found(roots)
    for family in families:
        paths = found.files.setdefault(family.format, []) if family.format else found.unrecognised
        paths += map(Path, family.stamps)
    return found
