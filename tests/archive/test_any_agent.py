"""The catalog serves an agent that has no surveyor, and keeps all its threads in one database."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

import promptkit as pk
from promptkit.agents import registry
from promptkit.agents.agent import Agent
from promptkit.archive.catalog import unsurveyed
from promptkit.files.folders import cache_folder
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.thread import Thread, ThreadInfo
from promptkit.records.transcript import Entry
from promptkit.records.usage import Usage
from tests.agents.opencode_databases import Database, text

NOON = datetime(2026, 10, 18, 12, tzinfo=UTC)


class _Rows(Thread):
    def __init__(self, info, rows):
        super().__init__(info)
        self._rows = rows

    def entries(self):
        return (Entry(kind="user", text=text, time=NOON, inherited=copied) for text, _, copied in self._rows)

    def requests(self):
        own = [Usage(input=tokens) for _, tokens, copied in self._rows if not copied]
        return [RequestInfo(index=n, model="gpt-5.5", time=NOON, usage=one) for n, one in enumerate(own, 1)]


class _Ledger(Agent):
    name, title = "ledger", "ledgers"

    def homes(self):
        return []

    def owns(self, record):
        return False

    def opens_with(self, start, path):
        return path.name == "ledger.db"

    def open(self, paths, sources, problems):
        with closing(sqlite3.connect(f"file:{paths[0]}?mode=ro", uri=True)) as database:
            rows = database.execute("SELECT thread, parent, text, tokens, copied FROM turns").fetchall()
        about = {"agent": self.name, "format": self.name, "paths": (str(paths[0]),)}
        return [
            _Rows(
                ThreadInfo(id=id, parent=parent, relation="fork" if parent else "root", **about),
                [row[2:] for row in rows if row[0] == id],
            )
            for id, parent in dict.fromkeys(row[:2] for row in rows)
        ]


AGENT = _Ledger()


@pytest.fixture
def database(tmp_path, monkeypatch):
    """Left open, so that every change stays in the log."""
    monkeypatch.setattr(registry, "MODULES", (*registry.MODULES, __name__))
    registry.agents.cache_clear()
    with closing(sqlite3.connect(tmp_path / "ledger.db", isolation_level=None)) as database:
        database.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE turns (thread, parent, text, tokens, copied);
            INSERT INTO turns VALUES
                ('a', NULL, 'zplantedvalue', 100, 0),
                ('b', 'a', 'zplantedvalue', 100, 1), ('b', 'a', 'pear', 20, 0);
        """)
        yield database
    registry.agents.cache_clear()


def inputs(path):
    return {id: totals.usage.input for id, totals in pk.usage(path).threads.items()}


@pytest.mark.parametrize("name", ["", "ledger.db"])
def test_a_change_in_the_log_alone_reaches_every_answer(tmp_path, database, name):
    path = tmp_path / name
    assert inputs(path) == {"a": 100, "b": 20}
    assert [hit.thread for hit in pk.search("planted", path).hits] == ["a"]
    database.execute("INSERT INTO turns VALUES ('c', NULL, 'quince', 3, 0)")
    assert inputs(path) == {"a": 100, "b": 20, "c": 3}
    assert [hit.thread for hit in pk.search("quince", path).hits] == ["c"]
    database.execute("UPDATE turns SET text = 'gone' WHERE text = 'zplantedvalue'")
    assert {thread.title for thread in pk.list_threads(path).threads} == {"gone", "pear", "quince"}
    assert not any(b"zplantedvalue" in file.read_bytes() for file in cache_folder().rglob("*.sqlite"))


def test_an_unchanged_database_is_not_read_again(tmp_path, database, monkeypatch):
    expected = inputs(tmp_path)
    pk.search("pear", tmp_path)
    monkeypatch.delattr(unsurveyed, "read_usages")
    assert inputs(tmp_path) == expected


def test_of_opencodes_sessions_only_those_that_changed_are_read_again(tmp_path, monkeypatch):
    database = Database(tmp_path / "opencode.db")
    for id, parent in (("a", None), ("child", "a"), ("b", None)):
        database.session(id, parent=parent)
        database.message(id, "user", text(f"Secret of {id}"))
        database.message(id, "assistant", text("Done."))
    assert inputs(tmp_path) == {"a": 10, "child": 10, "b": 10}
    read, count = [], unsurveyed.thread_usage
    monkeypatch.setattr(unsurveyed, "thread_usage", lambda one: read.append(one.info.id) or count(one))
    database.message("child", "assistant", text("More."))
    assert (inputs(tmp_path), sorted(read)) == ({"a": 10, "child": 20, "b": 10}, ["a", "child"])
    database.connection.execute("UPDATE part SET data = replace(data, 'Secret of b', 'Xxxxxx of b')")
    assert "Xxxxxx of b" in [thread.title for thread in pk.list_threads(tmp_path).threads]
    assert read[2:] == ["b"]
    database.close()


def test_a_session_that_cannot_be_read_leaves_the_total_incomplete(tmp_path):
    database = Database(tmp_path / "opencode.db")
    database.session("a")
    database.message("a", "assistant", text("Done."))
    database.connection.execute("ALTER TABLE part RENAME COLUMN data TO contents")
    assert not pk.usage(database.close()).threads["a"].complete
