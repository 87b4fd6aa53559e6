"""List threads without reading them."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

from promptkit.archive.catalog.families import ThreadSummary, moment
from promptkit.archive.catalog.threads import Catalog, open_catalog, open_families
from promptkit.archive.filters import Filter
from promptkit.archive.usage.totals import total
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.sources import Sources
from promptkit.records.thread import Relation, Thread
from promptkit.records.usage import Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class ListedThread:
    """A thread in brief. Its usage is its own, without what it inherited."""

    id: str
    agent: str
    format: str
    relation: Relation
    parent: str | None
    root: str
    """The earliest ancestor that history names, or the thread itself."""
    title: str
    project: str | None
    version: str | None
    model: str | None
    """The one it used last."""
    started: datetime | None
    updated: datetime | None
    paths: tuple[str, ...]
    requests: int
    usage: Usage
    cost_usd: Decimal | None
    """None if it is not known."""
    complete: bool
    """False if history lacks some of the thread's usage."""
    _catalog: Catalog = field(repr=False, compare=False)

    def open(self, sources: Sources | None = None, *, problems: Problems | None = None) -> Thread:
        """The thread as its files are now. Problems in them go to `problems`, or else to the listing's."""
        problems = self._catalog.problems if problems is None else problems
        threads = open_families(self._catalog.accounts[self.id], sources or Sources(), problems)
        if self.id not in threads:
            raise InputError(f"no longer holds thread {self.id}", self.paths[0])
        return threads[self.id]


@dataclass(frozen=True)
class Listing:
    """Threads, the most recently active first."""

    threads: tuple[ListedThread, ...]
    problems: Problems


def list_threads(
    path: StrPath | None = None,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    project: StrPath | None = None,
    agent: str | None = None,
    model: str | None = None,
    prices: StrPath | None = None,
) -> Listing:
    """List the threads in a file or folder; with no path, those in the user's agent homes."""
    chosen = Filter(since=since, until=until, project=project, agent=agent, model=model)
    return select(open_catalog(path, Problems()), chosen, prices)


def select(catalog: Catalog, chosen: Filter, prices: StrPath | None = None) -> Listing:
    threads = catalog.repriced(chosen.threads(catalog), prices)
    return Listing(tuple(_listed(thread, catalog) for thread in threads), catalog.problems)


def _listed(thread: ThreadSummary, catalog: Catalog) -> ListedThread:
    totals = total(thread.buckets, damaged=thread.damaged)
    return ListedThread(
        id=thread.id,
        agent=thread.agent,
        format=str(catalog.family(thread.id).format),
        relation=thread.relation,
        parent=thread.parent,
        root=catalog.root(thread.id),
        title=thread.title,
        project=thread.project,
        version=thread.version,
        model=thread.model,
        started=moment(thread.started),
        updated=moment(thread.updated),
        paths=thread.paths,
        requests=totals.requests,
        usage=totals.usage,
        cost_usd=totals.cost_usd,
        complete=totals.complete,
        _catalog=catalog,
    )
