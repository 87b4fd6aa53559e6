"""A thread whose file grows."""

import gzip
from dataclasses import asdict

import pytest

import promptkit as pk
from promptkit.agents.codex.rollout.timeline import Timeline
from tests.support.rollouts import Rollout, message

SEALED = {"replacement_history": [{"type": "compaction", "encrypted_content": "sealed"}]}


def steady():
    rollout = Rollout().start().user("a").call("c", "ok").user("steer").call("d").reply("b").end()
    return rollout.start().line("compacted", SEALED).end().turn("e", "f")


def unsteady():
    """Later lines hide an echo and a compaction's reply, and undo a turn."""
    rollout = Rollout().start().user("a").event("agent_message", message="b").reply("b").end()
    rollout.start().reply("gist").line("compacted", {"message": "gist", "replacement_history": []}).end()
    return rollout.turn("c", "d").event("thread_rolled_back", num_turns=1).turn("e", "f")


def answers(thread, entries):
    return [asdict(entry) for entry in entries], thread.requests(), thread.rebuild(), thread.checkpoints()


@pytest.mark.parametrize("make", [steady, unsteady])
@pytest.mark.parametrize("into_line", [0, -1, 20])
def test_reading_on_from_any_cut_gives_what_a_fresh_reading_does(tmp_path, monkeypatch, make, into_line):
    path = make().save(tmp_path)
    text, whole = path.read_text(), pk.read(path).thread()
    lines, expected = text.splitlines(keepends=True), answers(whole, whole.entries())
    fed, feed, reopened = [], Timeline.feed, 0
    monkeypatch.setattr(Timeline, "feed", lambda *arguments: (fed.append(1), feed(*arguments)))
    for cut in range(1, len(lines) + 1):
        path.write_text(text[: len("".join(lines[:cut])) + into_line])
        thread = pk.read(path).thread()
        before = list(thread.entries())
        thread.requests()
        path.write_text(text)
        fed.clear()
        if (added := thread.read_on()) is None:
            reopened += 1
            continue
        assert answers(thread, before + added) == expected
        assert (thread.read_on(), len(fed)) == ([], len(lines) - cut)
    assert bool(reopened) == (make is unsteady)


def test_a_line_that_is_still_being_written_waits_without_a_warning(tmp_path):
    rollout = steady()
    history = pk.read(path := rollout.save(tmp_path))
    list(history.thread().entries())
    whole = rollout.item(message("user", "More.", "user.text")).save(tmp_path).read_bytes()

    path.write_bytes(whole[:-10])
    assert history.thread().read_on() == []
    path.write_bytes(whole)
    assert ([entry.text for entry in history.thread().read_on()], list(history.problems)) == (["More."], [])


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (bytes, lambda data: data[:-200]),
        (bytes, lambda data: b" " * 9 + data),
        (gzip.compress, gzip.compress),
    ],
    ids=["shorter", "rewritten", "compressed"],
)
def test_a_file_that_has_not_simply_grown_is_opened_afresh(tmp_path, first, then):
    path = steady().save(tmp_path)
    data = path.read_bytes()
    path.write_bytes(first(data))
    thread = pk.read(path).thread()
    list(thread.entries())
    path.write_bytes(then(data))

    assert thread.read_on() is None
