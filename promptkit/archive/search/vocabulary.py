"""Every word of the index in a few long strings, where part of a word is found in milliseconds.

The table either lists every word or is empty.
"""

import sqlite3
import zlib
from collections.abc import Iterable

SCHEMA = """
CREATE TABLE IF NOT EXISTS vocabulary (checksum INTEGER, words BLOB);
CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5vocab(words, row);
"""
_MOST_ALTERNATIVES = 1000
_MOST_BYTES_TO_SPLIT = 4 << 20
_WORDS_PER_ROW = 100_000


def add(database: sqlite3.Connection, texts: Iterable[bytes]) -> None:
    """Take in the words of newly indexed texts. After many, it is quicker to list the index's words anew."""
    if not _is_listed(database):
        return
    size, words = 0, set[bytes]()
    for text in texts:
        if (size := size + len(text)) > _MOST_BYTES_TO_SPLIT:
            database.execute("DELETE FROM vocabulary")
            return
        words.update(text.split())
    if words:
        _insert(database, words)


def restore(database: sqlite3.Connection) -> None:
    if _is_listed(database):
        return
    with database:
        database.execute("BEGIN IMMEDIATE")
        terms = database.execute("SELECT CAST(term AS BLOB) FROM terms")
        while rows := terms.fetchmany(_WORDS_PER_ROW):
            _insert(database, (term for (term,) in rows))


def words_with(database: sqlite3.Connection, part: bytes, *, at_end: bool) -> set[bytes] | None:
    """The words that hold this part, or end with it; None if they are too many or not known."""
    if not _is_listed(database):
        return None
    wanted, found = part + b" " * at_end, set()
    for checksum, words in database.execute("SELECT checksum, words FROM vocabulary"):
        if not isinstance(words, bytes) or zlib.crc32(words) != checksum:
            raise sqlite3.DatabaseError("the list of words does not match its checksum")
        end = 0
        while (start := words.find(wanted, end)) >= 0:
            end = words.index(b" ", start)
            found.add(words[words.rfind(b" ", 0, start) + 1 : end])
            if len(found) > _MOST_ALTERNATIVES:
                return None
    return found


def _is_listed(database: sqlite3.Connection) -> bool:
    return database.execute("SELECT 1 FROM vocabulary LIMIT 1").fetchone() is not None


def _insert(database: sqlite3.Connection, words: Iterable[bytes]) -> None:
    joined = b" ".join(words) + b" "
    database.execute("INSERT INTO vocabulary VALUES (?, ?)", [zlib.crc32(joined), joined])
