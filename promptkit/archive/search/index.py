"""The word index: which entries can hold a text. Each candidate is then read from history and checked.

SQLite's FTS5 maps whole words to entries. It keeps no text, and so cannot forget a row: the words of
a replaced entry stay, leading nowhere, until the index is rebuilt. Their text is still in history:
the whole index is removed as soon as any is not.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from promptkit.archive.catalog.families import Family
from promptkit.archive.catalog.store import connect, unpack
from promptkit.archive.catalog.threads import Catalog
from promptkit.archive.catalog.workers import Progress, run_all
from promptkit.archive.search import vocabulary
from promptkit.archive.search.indexing import IndexUpdate, StaleThread, index_family, row_checksum
from promptkit.archive.search.passages import Passage
from promptkit.archive.search.words import LONGEST_LOOKUP, spaced_words

Candidates = dict[str, list[tuple[int, Passage]]]
"""For each thread that the index is current for, the position and place of the entries to check."""

_SCHEMA = """
CREATE TABLE IF NOT EXISTS threads (serial INTEGER PRIMARY KEY, id BLOB UNIQUE, stamp TEXT);
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, thread INTEGER, position INTEGER, checksum INTEGER, passage BLOB
);
CREATE INDEX IF NOT EXISTS passages_by_thread ON passages (thread);
CREATE VIRTUAL TABLE IF NOT EXISTS words
    USING fts5(text, content='', detail=none, columnsize=0, tokenize=ascii);
"""
_MATCHES = """
SELECT thread, position, checksum, passage FROM words JOIN passages ON id = words.rowid WHERE words MATCH ?
"""
_BATCH_BYTES = 12 << 20


class _IndexedThread(NamedTuple):
    serial: int
    stamp: str


class WordIndex:
    """Every method raises sqlite3.Error if the file is busy, read-only or corrupt."""

    def __init__(self, file: Path, catalog: Catalog) -> None:
        self._database = connect(file, _SCHEMA + vocabulary.SCHEMA)
        self._catalog = catalog

    def close(self) -> None:
        self._database.close()

    def candidates(self, wanted: str, ids: Sequence[str], progress: Progress | None) -> Candidates:
        """Index what is new in these threads, then look a folded text up. Empty if any entry may hold it."""
        stamps = {id: self._stamp(id) for id in ids}
        version, indexed = self._version(), self._indexed()
        if stale := [id for id in ids if id not in indexed or indexed[id].stamp != stamps[id]]:
            self._refresh(stale, stamps, progress)
        vocabulary.restore(self._database)
        with self._database:
            self._database.execute("BEGIN")  # another command may be writing
            if not (query := " AND ".join(self._conditions(wanted))):
                return {}
            if stale or version != self._version():
                indexed = self._indexed()
            current = {serial: id for id, (serial, stamp) in indexed.items() if stamps.get(id) == stamp}
            found: Candidates = {id: [] for id in current.values()}
            for serial, position, checksum, passage in self._database.execute(_MATCHES, [query]):
                if not isinstance(passage, bytes) or row_checksum(position, passage) != checksum:
                    raise sqlite3.DatabaseError("a passage does not match its checksum")
                if serial in current:
                    found[current[serial]].append((position, unpack(passage, Passage)))
        return found

    def _version(self) -> int:
        """Changes when another command writes."""
        version: int = self._database.execute("PRAGMA data_version").fetchone()[0]
        return version

    def _conditions(self, wanted: str) -> Iterator[str]:
        """The words in the middle of a text are whole; its first and last may be parts of longer ones."""
        first, *others = spaced_words(wanted[:LONGEST_LOOKUP]).split(b" ")
        yield from (f'"{word.decode()}"' for word in others[:-1] if word)
        if others and others[-1]:
            yield f'"{others[-1].decode()}"*'
        if first and (words := vocabulary.words_with(self._database, first, at_end=bool(others))) is not None:
            yield "(" + " OR ".join(f'"{word.decode()}"' for word in {first, *words}) + ")"

    def _stamp(self, id: str) -> str:
        """Changes with a thread's files, and when an ancestor comes or goes."""
        catalog = self._catalog
        paths, stamps = catalog.threads[id].paths, catalog.family(id).stamps
        if catalog.threads[id].parent is None and len(stamps) == 1:  # as for most, and quickly told
            return str(list(stamps.values()))
        files = [stamps[path] for path in paths if path in stamps] or list(stamps.values())
        ancestors = sum(ancestor in catalog.threads for ancestor in catalog.ancestors(id))
        return f"{files}{ancestors}{paths[1:]!a}"

    def _indexed(self) -> dict[str, _IndexedThread]:
        rows = self._database.execute("SELECT id, serial, stamp FROM threads")
        return {
            id.decode("utf-8", "surrogatepass"): _IndexedThread(serial, stamp) for id, serial, stamp in rows
        }

    def _checksums(self, thread: _IndexedThread | None) -> list[int]:
        query = "SELECT checksum FROM passages WHERE thread = ? ORDER BY id"
        return [checksum for (checksum,) in self._database.execute(query, [thread.serial])] if thread else []

    def _refresh(self, stale: list[str], stamps: Mapping[str, str], progress: Progress | None) -> None:
        self._empty_if_mostly_replaced()
        catalog, indexed = self._catalog, self._indexed()
        by_family: dict[Family, list[StaleThread]] = {}
        for id in stale if indexed else stamps:
            thread = StaleThread(id, catalog.is_orphan(id), self._checksums(indexed.get(id)))
            by_family.setdefault(catalog.family(id), []).append(thread)
        tasks = [(family.size, (family, threads)) for family, threads in by_family.items()]
        for batch in _batches(run_all(index_family, tasks, "Indexing history", progress, effort=5)):
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                # What another command has indexed meanwhile is left as it is.
                untouched = [update for update in batch if self._row_of(update.id) == indexed.get(update.id)]
                for update in untouched:
                    self._write(update, stamps[update.id])
                vocabulary.add(self._database, (words for update in untouched for words in update.words()))

    def _row_of(self, id: str) -> tuple[int, str] | None:
        query = "SELECT serial, stamp FROM threads WHERE id = ?"
        row: tuple[int, str] | None = self._database.execute(query, [_key(id)]).fetchone()
        return row

    def _write(self, update: IndexUpdate, stamp: str) -> None:
        run = self._database.execute
        run("INSERT OR IGNORE INTO threads (id) VALUES (?)", [_key(update.id)])
        (serial,) = run("SELECT serial FROM threads WHERE id = ?", [_key(update.id)]).fetchone()
        run("UPDATE threads SET stamp = ? WHERE serial = ?", [stamp, serial])
        outdated = "SELECT id FROM passages WHERE thread = ? ORDER BY id LIMIT -1 OFFSET ?"
        run(f"DELETE FROM passages WHERE id IN ({outdated})", [serial, update.kept])
        first_id = self._rows_ever() + 1
        rows = enumerate(update.rows, first_id)
        self._database.executemany(
            "INSERT INTO passages VALUES (?, ?, ?, ?, ?)",
            ((id, serial, position, row_checksum(position, data), data) for id, (position, data, _) in rows),
        )
        self._database.executemany(
            "INSERT INTO words (rowid, text) VALUES (?, ?)", enumerate(update.words(), first_id)
        )

    def _rows_ever(self) -> int:
        count: int = self._database.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence").fetchone()[0]
        return count

    def _empty_if_mostly_replaced(self) -> None:
        run = self._database.execute
        with self._database:
            run("BEGIN IMMEDIATE")
            if self._rows_ever() > 2 * run("SELECT count(*) FROM passages").fetchone()[0]:
                for table in ("threads", "passages", "vocabulary", "sqlite_sequence"):
                    run(f"DELETE FROM {table}")
                run("INSERT INTO words (words) VALUES ('delete-all')")
            run("INSERT INTO words (words, rank) VALUES ('hashsize', ?)", [4 * _BATCH_BYTES])


def _batches(results: Iterable[list[IndexUpdate]]) -> Iterator[list[IndexUpdate]]:
    """Large enough for FTS5 to write few segments, and small enough that the file is locked only briefly."""
    batch: list[IndexUpdate] = []
    size = 0
    for updates in results:
        batch += updates
        size += sum(len(row.words) for update in updates for row in update.rows)
        if size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _key(id: str) -> bytes:
    return id.encode("utf-8", "surrogatepass")
