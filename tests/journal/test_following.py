"""A journal that is still being written."""

from pathlib import Path

import pytest

import promptkit as pk
from promptkit.journal.state import JournalState

FIXTURES = Path(__file__).parents[2] / "fixtures"


def answers(thread, entries):
    return entries, thread.requests(), thread.rebuild(), thread.checkpoints(), thread.steers()


@pytest.mark.parametrize("name", ["example.jsonl", "checkpoint.jsonl"])
@pytest.mark.parametrize("into_line", [0, -1, 20])
def test_reading_on_from_any_cut_gives_what_a_fresh_reading_does(tmp_path, monkeypatch, name, into_line):
    data, path = (FIXTURES / name).read_bytes(), tmp_path / name
    path.write_bytes(data)
    whole = pk.read(path).threads[0]
    expected, lines = answers(whole, list(whole.entries())), data.splitlines(keepends=True)
    applied, apply = [], JournalState.apply
    monkeypatch.setattr(JournalState, "apply", lambda *given: (applied.append(given[2]), apply(*given)))
    for cut in range(3, len(lines)):
        path.write_bytes(data[: len(b"".join(lines[:cut])) + into_line])
        thread = pk.read(path).thread(whole.info.id)
        before, _ = list(thread.entries()), thread.requests()
        path.write_bytes(data)
        applied.clear()
        if (added := thread.read_on()) is None:
            assert {entry.steering for entry in before} & {"sent", "accepted", "pending"}
            continue
        assert answers(thread, before + added) == expected
        assert (thread.read_on(), [line for line in applied if line <= cut]) == ([], [])


def test_a_journal_that_was_rewritten_is_opened_afresh(tmp_path):
    path, data = tmp_path / "run.jsonl", (FIXTURES / "checkpoint.jsonl").read_bytes()
    path.write_bytes(data)
    thread = pk.read(path).thread()
    list(thread.entries())
    path.write_bytes(data[:-200])
    assert thread.read_on() is None
