"""Find a text in transcripts, whatever its case. The index only says where to look."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import islice
from typing import BinaryIO

from promptkit.archive.catalog.families import ThreadSummary, moment
from promptkit.archive.catalog.store import discard_if_corrupt, index_file
from promptkit.archive.catalog.threads import Catalog, ThreadOpener, open_catalog
from promptkit.archive.catalog.workers import Progress
from promptkit.archive.filters import Filter
from promptkit.archive.search.index import Candidates, WordIndex
from promptkit.archive.search.indexing import searched_entries
from promptkit.archive.search.passages import Passage
from promptkit.archive.search.words import excerpt, fold, locate, spaced_words
from promptkit.files.lines import read_at
from promptkit.files.streams import open_decoded
from promptkit.records.errors import InputError, Problem, Problems, StrPath
from promptkit.records.transcript import EntryKind


@dataclass(frozen=True, slots=True, kw_only=True)
class Hit:
    """An entry that holds the text, once or more."""

    thread: str
    entry: int
    """Its position in the thread's `entries()`, from 0."""
    kind: EntryKind
    label: str
    time: datetime | None
    rolled_back: bool
    path: str
    line: int | None
    excerpt: str
    """The first match with some text around it, on one line."""


@dataclass(frozen=True)
class SearchResult:
    """Hits in the most recently active threads first, and within a thread in order."""

    hits: tuple[Hit, ...]
    problems: tuple[Problem, ...]


def search(
    text: str,
    path: StrPath | None = None,
    *,
    kinds: Collection[EntryKind] = (),
    limit: int | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    project: StrPath | None = None,
    agent: str | None = None,
    model: str | None = None,
    thread: str | None = None,
) -> SearchResult:
    """Find a literal text in a file or folder; with no path, in the user's agent homes."""
    chosen = Filter(since=since, until=until, project=project, agent=agent, model=model, thread=thread)
    catalog = open_catalog(path, Problems())
    hits = tuple(islice(find_hits(catalog, text, chosen, kinds=kinds), limit))
    return SearchResult(hits, tuple(catalog.problems))


def find_hits(
    catalog: Catalog,
    text: str,
    chosen: Filter,
    *,
    kinds: Collection[str] = (),
    progress: Progress | None = None,
) -> Iterator[Hit]:
    if not text:
        raise InputError("there is nothing to search for")
    wanted, threads = fold(text), chosen.threads(catalog)
    candidates = _candidates(catalog, wanted, [thread.id for thread in threads], progress)
    opener = ThreadOpener(catalog, (thread.id for thread in threads), None, Problems())
    for thread in threads:
        hits = _confirmed(thread, candidates[thread.id], wanted) if thread.id in candidates else None
        for hit in _scanned(catalog, opener, thread, wanted) if hits is None else hits:
            time = hit.time.timestamp() if hit.time else thread.updated
            if (not kinds or hit.kind in kinds) and chosen.takes_time(time):
                yield hit


def build_index(catalog: Catalog, progress: Progress | None = None) -> None:
    """Index whatever is new, so that the next search need not wait."""
    _candidates(catalog, "index", list(catalog.threads), progress)


def _candidates(catalog: Catalog, wanted: str, ids: list[str], progress: Progress | None) -> Candidates:
    """Each format has an index of its own, so that removing text from one leaves the others standing."""
    if not (catalog.store and spaced_words(wanted).strip()):
        return {}
    by_format: dict[str, list[str]] = {}
    for id in ids:
        by_format.setdefault(str(catalog.family(id).format), []).append(id)
    found: Candidates = {}
    for format, members in by_format.items():
        file = index_file(catalog.store, format)
        try:
            with closing(WordIndex(file, catalog)) as index:
                found |= index.candidates(wanted, members, progress)
        except (OSError, sqlite3.Error, UnicodeError) as error:
            discard_if_corrupt(file, error)
    return found


def _confirmed(thread: ThreadSummary, candidates: list[tuple[int, Passage]], wanted: str) -> list[Hit] | None:
    """The candidates that do hold the text; None if one can be had only by reading the thread."""
    hits: list[Hit] = []
    if not candidates:
        return hits
    with ExitStack() as streams:

        @cache
        def stream(path: str) -> BinaryIO:
            return streams.enter_context(open_decoded(path, Problems()))

        for position, passage in sorted(candidates, key=lambda candidate: candidate[0]):
            path = passage.path or thread.paths[0]
            try:
                record = read_at(stream(path), passage.offset, passage.length) if passage.length else None
            except InputError:
                return None
            text = passage.text(record)
            if text is None:
                return None
            if span := locate(wanted, text):
                hits.append(_hit(thread, position, passage, excerpt(text, *span)))
    return hits


def _scanned(catalog: Catalog, opener: ThreadOpener, thread: ThreadSummary, wanted: str) -> Iterator[Hit]:
    try:
        for position, entry in searched_entries(opener.open(thread.id), catalog.is_orphan(thread.id)):
            if span := locate(wanted, entry.text):
                yield _hit(thread, position, Passage.of(entry, thread.paths[0]), excerpt(entry.text, *span))
    except InputError as error:
        catalog.problems.add(error.cause, error.path, error.line)


def _hit(thread: ThreadSummary, position: int, passage: Passage, excerpt: str) -> Hit:
    return Hit(
        thread=thread.id,
        entry=position,
        kind=passage.kind,
        label=passage.label,
        time=moment(passage.time),
        rolled_back=passage.rolled_back,
        path=passage.path or thread.paths[0],
        line=passage.line,
        excerpt=excerpt,
    )
