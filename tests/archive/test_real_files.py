import gzip
import json

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

import promptkit as pk
from promptkit.records import pointers
from tests.archive.histories import OldRollout, Transcript
from tests.support.rollouts import Rollout

RESAVED = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "no last line feed": lambda text: text.rstrip().encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "zstd": lambda text: zstandard.compress(text.encode()),
    "gzip": lambda text: gzip.compress(text.encode()),
}


def codex():
    return OldRollout().answer(100).start().user("Crème?").call("a", "brûlée").end()


def claude():
    return Transcript().user("Crème?").tool("a", 100, {"command": "ls"}, [{"text": "brûlée"}]).reply("b", 200)


def answers(home):
    report, (thread,) = pk.usage(home), pk.list_threads(home).threads
    hits = [(hit.thread, hit.entry, hit.excerpt) for hit in pk.search("È", home).hits]
    return report.total, list(report.problems), thread.id, thread.title, thread.started, thread.updated, hits


@pytest.mark.parametrize("history", [codex, claude])
@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_and_renamed_file_gives_the_same_answers(tmp_path, history, form):
    original = history().save(tmp_path / "original")
    (tmp_path / "copy of it.txt").write_bytes(RESAVED[form](original.read_text()))
    assert answers(tmp_path / "copy of it.txt") == answers(original)


def places(value, pointer=""):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield pointer, key
            yield from places(inner, pointer + pointers.join(key))


strays = st.sampled_from(
    [None, True, -1, 10**30, 1.5, "", "\ud800", "9999-12-31T23:59:59-12:00", [], [[1]], {"a": {}}]
)


@given(st.sampled_from([codex, claude]), st.data(), strays)
def test_a_field_of_any_type_costs_at_most_its_line(tmp_path_factory, history, data, stray):
    home, written = tmp_path_factory.mktemp("home"), history()
    pointer, key = data.draw(st.sampled_from([place for place in places(written.records) if place[0]]))
    pointers.resolve(written.records, pointer)[key] = stray
    written.save(home)
    for _ in ("cold", "warm"):
        assert len(pk.list_threads(home).threads) == 1
        assert pk.usage(home, by="day").total.usage.output >= 1
    assert pk.search("crème", home).hits or pk.search("brûlée", home).hits


def test_a_time_that_is_no_text_costs_only_the_date(tmp_path):
    rollout = OldRollout().answer(100)
    rollout.records[1:] = [record | {"timestamp": 17} for record in rollout.records[1:]]
    assert pk.usage(rollout.save(tmp_path)).total.usage.input == 100


def test_a_bad_file_costs_only_itself_and_leaves_the_total_incomplete(cli, tmp_path):
    OldRollout().answer(100).save(tmp_path)
    (tmp_path / "sessions/rollout-lost.jsonl").write_bytes(b"\0" * 100)
    (tmp_path / "notes.md").write_text("No history.")
    done = cli("usage", tmp_path, "--json")
    report = json.loads(done.stdout)
    assert (report["total"]["input"], report["complete"]) == (100, False)
    assert ["rollout-lost.jsonl" in line for line in done.stderr.splitlines()] == [True]


def test_a_file_that_is_no_history_is_refused(cli, tmp_path):
    (tmp_path / "notes.md").write_text("No history.")
    done = cli("ls", tmp_path / "notes.md")
    assert (done.exit_code, "a file in no known format" in done.stderr) == (2, True)


def test_unknown_record_types_are_counted_and_shown(cli, tmp_path):
    Rollout().turn("Hi.", "Hello.").line("novelty", {}).line("novelty", {}).item({"type": "gadget"}).save(
        tmp_path
    )
    for command in ("ls", "usage", "show"):
        assert cli(command, tmp_path).stderr.endswith("unknown type: novelty (2), response_item/gadget (1)\n")
