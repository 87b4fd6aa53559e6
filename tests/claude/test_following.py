"""A thread that reads on answers as one that was opened afresh, or asks to be opened afresh."""

import gzip

import pytest

from promptkit.agents.claude.transcript.requests import RequestFinder
from promptkit.reading import read
from tests.claude.script import call, current, thinking


def steady():
    script = current()
    script.say("One.")
    script.log()
    script.reply(thinking("Hm."), call("a", "Agent"), call("b"), stop="tool_use")
    script.result("a", "Twelve.", toolUseResult={"agentId": "a1"})
    script.result("b", "ok")
    script.attach("queued_command", "More.", prompt="More.")
    script.log()
    script.compact("Counted.", keep=[script.reply("A dozen.")])
    script.say("Two.")
    script.reply("Done.")
    return script


def unsteady():
    script = steady()
    script.say("Three.", parentUuid=script.records[-3]["uuid"])
    script.reply(thinking("Well."), "Third.")
    script.say("Four.")
    script.reply("Fourth.")
    script.records.insert(-1, script.records.pop())
    return script


def answers(thread, entries):
    return entries, list(thread.requests()), thread.requests() and thread.rebuild(), thread.checkpoints()


@pytest.mark.parametrize("make", [steady, unsteady])
@pytest.mark.parametrize("into_line", [0, -1, 20])
def test_reading_on_from_any_cut_gives_what_a_fresh_reading_does(tmp_path, monkeypatch, make, into_line):
    script = make()
    path, lines = script.save(tmp_path), script.text().splitlines(keepends=True)
    whole = read(path).thread()
    expected = answers(whole, list(whole.entries()))
    taken, take = [], RequestFinder.take
    monkeypatch.setattr(RequestFinder, "take", lambda self, line: (taken.append(line), take(self, line))[1])
    reopened = 0
    for cut in range(2, len(lines) + 1):
        path.write_text(script.text()[: len("".join(lines[:cut])) + into_line])
        thread = read(path).thread()
        before = list(thread.entries())
        path.write_text(script.text())
        taken.clear()
        if (added := thread.read_on()) is None:
            reopened += 1
            continue
        assert answers(thread, before + added) == expected
        assert (thread.read_on(), len(taken)) == ([], len(lines) - cut)
    assert bool(reopened) == (make is unsteady)


def test_a_line_that_is_still_being_written_waits_without_a_warning(tmp_path):
    script = steady()
    history = read(path := script.save(tmp_path))
    list(history.thread().entries())
    script.say("Three.")
    path.write_text(script.text()[:-10])
    assert history.thread().read_on() == []
    script.save(tmp_path)
    assert ([entry.text for entry in history.thread().read_on()], list(history.problems)) == (["Three."], [])


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (str.encode, lambda text: text[:-200].encode()),
        (str.encode, lambda text: text.replace("One.", "Uno.").encode()),
        (lambda text: gzip.compress(text.encode()), lambda text: gzip.compress(text.encode())),
    ],
    ids=["shorter", "rewritten", "compressed"],
)
def test_a_file_that_has_not_simply_grown_is_opened_afresh(tmp_path, first, then):
    path, text = tmp_path / "main.jsonl", steady().text()
    path.write_bytes(first(text))
    thread = read(path).thread()
    list(thread.entries())
    path.write_bytes(then(text))
    assert thread.read_on() is None
