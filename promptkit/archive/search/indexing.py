"""Turn threads into passages and words for the index. This is the part that runs in other processes."""

import contextlib
import zlib
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from promptkit.archive.catalog.families import Family
from promptkit.archive.catalog.store import pack
from promptkit.archive.catalog.threads import open_families
from promptkit.archive.search.passages import Passage, parts_of
from promptkit.archive.search.words import indexed_words
from promptkit.files.lines import line_starts
from promptkit.files.streams import open_decoded
from promptkit.records.errors import InputError, Problems
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.transcript import Entry

_PLAIN_ROWS = 5000
_COMPRESSED = b"x\x01"  # how zlib begins, and no word can


class StaleThread(NamedTuple):
    """A thread whose entries the index lacks, or holds as they once were."""

    id: str
    with_inherited: bool
    indexed: list[int]
    """The checksum of each row that the index holds."""


class IndexRow(NamedTuple):
    position: int
    passage: bytes
    words: bytes
    """Compressed past a thread's first rows, so that a long thread fits in memory."""


class IndexUpdate(NamedTuple):
    id: str
    kept: int
    """How many of the indexed rows still stand."""
    rows: list[IndexRow]
    """Those that follow them."""

    def words(self) -> Iterator[bytes]:
        for row in self.rows:
            yield zlib.decompress(row.words) if row.words.startswith(_COMPRESSED) else row.words


def searched_entries(thread: Thread, with_inherited: bool) -> Iterator[tuple[int, Entry]]:
    """Inherited text is found in the thread that wrote it, unless that thread is missing."""
    for position, entry in enumerate(thread.entries()):
        if entry.text and (with_inherited or not entry.inherited):
            yield position, entry


def row_checksum(position: int, passage: bytes) -> int:
    return zlib.crc32(passage, position)


def index_family(task: tuple[Family, list[StaleThread]]) -> list[IndexUpdate]:
    """A thread that cannot be read, or is being written, gets no update, and is read when it is searched."""
    family, stale = task
    updates = []
    with contextlib.suppress(InputError, OSError):
        threads = open_families([family], Sources(), Problems())
        for wanted in stale:
            if wanted.id in threads:
                updates.append(_update(threads.pop(wanted.id), wanted))
    # Words that were written after the catalog's checksums would not be noticed if they were scrubbed.
    return updates if family.is_current() else []


def _update(thread: Thread, stale: StaleThread) -> IndexUpdate:
    starts_of = cache(_line_starts)
    kept = 0
    rows: list[IndexRow] = []
    for position, entry in searched_entries(thread, stale.with_inherited):
        starts = starts_of(entry.path) if entry.path and entry.line else ()
        passage = pack(_passage(entry, thread.info.paths[0], starts))
        if not rows and kept < len(stale.indexed) and stale.indexed[kept] == row_checksum(position, passage):
            kept += 1
        else:
            words = indexed_words(entry.text)
            words = words if len(rows) < _PLAIN_ROWS else zlib.compress(words, 1)
            rows.append(IndexRow(position, passage, words))
    return IndexUpdate(stale.id, kept, rows)


def _passage(entry: Entry, first_file: str, starts: Sequence[int]) -> Passage:
    passage = Passage.of(entry, first_file)
    passage.parts = parts_of(entry.text, entry.item)
    if entry.line and entry.line < len(starts):
        passage.offset, passage.length = starts[entry.line - 1], starts[entry.line] - starts[entry.line - 1]
    return passage


def _line_starts(path: str) -> Sequence[int]:
    with open_decoded(path, Problems()) as stream:
        return line_starts(stream)
