import gc
import json
import weakref

import pytest

from promptkit import Entry
from promptkit.agents.claude.thread import ClaudeThread
from promptkit.viewers.model.calls import read_arguments
from promptkit.viewers.model.drawing.blocks import plain
from promptkit.viewers.model.drawing.pane import Pane
from promptkit.viewers.model.library import Library
from promptkit.viewers.model.transcript import TranscriptDocument
from promptkit.viewers.model.viewer import Viewer
from tests.viewer.drivers import Headless, text_of
from tests.viewer.runs import RARE_WORD, RULE, claude_lines, write_claude


def drawn(*entries):
    transcript = TranscriptDocument()
    for batch in transcript.batches(entries):
        transcript.extend(batch)
    transcript.complete = True
    pane = Pane("Transcript", str)
    pane.show(transcript)
    return [" ".join(row.split()) for row in text_of(pane).split("\n") if row]


def test_results_stand_under_their_calls_and_a_missing_side_is_named():
    assert drawn(
        Entry(kind="tool_call", label="sh", text="one", call_id="1"),
        Entry(kind="tool_call", label="sh", text="two", call_id="2"),
        Entry(kind="tool_call", label="sh", text="three", call_id="3"),
        Entry(kind="tool_result", text="second", call_id="2", status="failed"),
        Entry(kind="tool_result", text="", call_id="1"),
        Entry(kind="tool_result", text="stray", call_id="9"),
    ) == [
        "▸ sh one",
        "│ no output",
        "▸ sh two failed",
        "│ second",
        "▸ sh three no result",
        "▸ Result without a call",
        "stray",
    ]


@pytest.mark.parametrize(
    ("entry", "heading"),
    [
        (Entry(kind="user", text="x", inherited=True), "❯ User inherited"),
        (Entry(kind="user", text="x", steering="pending"), "❯ User ↳ steering: pending"),
        (Entry(kind="assistant", text="x", rolled_back=True, request=3), "● Reply ↶ rolled back request 3"),
        (Entry(kind="checkpoint", text=""), "◆ Context replaced"),
        (Entry(kind="tool_call", label="sh", text="x", status="open"), "▸ sh x no result"),
        (Entry(kind="error", text="x"), "✗ Error"),
        (Entry(kind="turn_end", text="", status="stopped"), "─ Turn ended stopped"),
        (Entry(kind="reasoning", text=""), "○ Reasoning no readable summary"),
    ],
)
def test_each_special_step_is_marked_in_words(entry, heading):
    assert drawn(entry)[0] == heading


@pytest.mark.parametrize(
    ("arguments", "texts"),
    [
        (
            {"command": ["bash", "-lc", "ls -l"], "timeout": 5},
            [("ls -l", "bash"), ("timeout: 5", "arguments")],
        ),
        ({"command": ["rg", "a b"]}, [("rg 'a b'", "bash")]),
        ({"file_path": "a.py", "content": "x = 1"}, [("a.py", None), ("x = 1", "py")]),
        (
            {"file_path": "a", "old_string": "k\nx", "new_string": "k\ny"},
            [("a", None), (" k\n-x\n+y", "patch")],
        ),
        ({"cmd": 7, "path": None}, [("cmd: 7\npath: null", "arguments")]),
    ],
)
def test_a_call_is_readable_and_keeps_every_argument(arguments, texts):
    assert read_arguments(json.dumps(arguments)).texts == texts


def test_one_key_steps_the_depth_and_the_place_is_kept(shop):
    view = Headless(shop).run("next", "next")
    shown = []
    for _ in range(4):
        shown.append([text in view.text for text in ("Ship it.", "Shipped.", "cat ledger.txt", RULE)])
        assert "Fix it." in view.selected
        view.run("depth")
    assert [sum(row) for row in shown] == [3, 4, 1, 2]


def test_find_reaches_folded_output_and_steps_that_the_depth_hides(shop):
    view = Headless(shop)
    assert RARE_WORD not in view.text
    assert RARE_WORD in view.answer("find", RARE_WORD).text
    assert RULE in view.answer("find", "round a price").text
    assert view.viewer.message == "Went on from the start."
    assert view.answer("find", "no such words").viewer.message == "No match."


def test_n_and_capital_n_step_through_matches(tmp_path):
    view = Headless(write_claude(tmp_path, "tea one", "coffee", "tea two", "tea three")).answer("find", "tea")
    steps = ("find_next", "find_next", "find_next", "find_previous", "find_previous")
    assert [view.run(step).selected.split()[-1] for step in steps] == ["two", "three", "one", "three", "two"]


def test_a_child_is_followed_and_left_at_the_same_place(shop):
    view = Headless(shop).run("child")
    assert view.page.crumb() == "Child: Check the refunds."
    assert "helper" in view.run("back").selected
    assert view.run("open", "parent").page.thread.info.id == "shop"


def test_the_outline_leads_and_follows_the_transcript(shop):
    view = Headless(shop).run("bottom")
    assert "Ship it." in plain(view.page.side.selected().heading)
    assert "Add a test." in view.run("focus", "up").selected


def test_verbatim_shows_markdown_as_written(shop):
    view = Headless(shop)
    assert "is rounded too" in view.text
    assert "is **rounded** too" in view.run("verbatim").text


def test_a_copy_takes_all_of_a_folded_step(shop):
    view, copied = Headless(shop), []
    view.viewer.clipboard = copied.append
    view.run("down", "copy", "copy_place")
    assert copied[0].startswith("cat ledger.txt\nledger row 1\n")
    assert copied[0].endswith("ledger row 40")
    assert copied[1].startswith(f"{shop / 'shop.jsonl'}:")


def test_a_long_thread_shows_its_opening_before_the_rest_is_read(tmp_path):
    path = write_claude(tmp_path, *(f"message {number}" for number in range(700)))
    viewer = Viewer(Library(path))
    while viewer.workers.busy:
        viewer.workers.wait()
        viewer.sync()
    assert "message 0" in text_of(viewer.page.main)
    assert viewer.page.thread.loading
    assert "message 699" in Headless(path).run("bottom").selected


def grow(path, *messages, start):
    with path.open("a", encoding="utf-8") as file:
        file.write(claude_lines(*messages, start=start))


def test_a_growing_file_is_followed_only_from_its_end(tmp_path):
    path = write_claude(tmp_path, "one", "two")
    view = Headless(path)
    grow(path, "three", "four", start=2)
    assert "four" in view.settle().text
    assert "one" in view.selected
    view.run("bottom")
    grow(path, "five", "six", start=4)
    assert "six" in view.settle().selected
    assert len(view.page.requests) == 3
    view.run("follow")
    grow(path, "seven", start=6)
    assert "seven" not in view.settle().text


def test_a_growing_file_is_read_on_and_not_opened_anew(tmp_path):
    path = write_claude(tmp_path, "one", "two")
    view = Headless(path)
    transcript = view.page.thread.transcript
    grow(path, "three", "four", start=2)
    assert "four" in view.settle().text and view.page.thread.transcript is transcript
    assert len(view.run("chart").page.chart.layers) == 2


def test_a_line_that_was_half_written_is_no_damage_once_it_is_finished(tmp_path):
    path = write_claude(tmp_path, "one", "two", "three", "four")
    whole = path.read_bytes()
    path.write_bytes(whole[:-20])
    view = Headless(path)
    assert len(view.viewer.problems()) == 1
    with path.open("ab") as file:
        file.write(whole[-20:])
    assert "four" in view.settle().text and not view.viewer.problems()


@pytest.fixture
def cannot_read_on(monkeypatch):
    """As after a rollback, or for a format that has to be read whole."""
    monkeypatch.setattr(ClaudeThread, "read_on", lambda self: None)


def test_a_file_that_was_slow_to_read_is_followed_after_a_rest(tmp_path, clock, cannot_read_on):
    path = write_claude(tmp_path, "one", "two")
    view = Headless(path)
    grow(path, "three", "four", start=2)
    view.viewer.keep_up()
    while not view.page.thread.grown:
        view.viewer.workers.wait()
        view.viewer.sync()
    clock.now += 10
    view.settle()
    grow(path, "five", "six", start=4)
    clock.now += 19
    assert "six" not in view.settle().text
    clock.now += 1
    assert "six" in view.settle().text


def test_a_file_that_vanishes_stays_on_screen_with_the_cause(tmp_path):
    path = write_claude(tmp_path, "one", "two")
    view = Headless(path)
    path.unlink()
    assert "two" in view.settle().text
    assert "no such file" in plain(view.page.status())


def test_an_earlier_reading_is_let_go_when_the_file_has_grown(tmp_path, cannot_read_on):
    path = write_claude(tmp_path, "one", "two")
    view = Headless(path)
    reader = view.page.thread._thread
    reader.cycle, earlier = reader, weakref.ref(reader)
    del reader
    gc.disable()
    try:
        grow(path, "three", "four", start=2)
        assert "four" in view.settle().text
        assert earlier() is None
    finally:
        gc.enable()
