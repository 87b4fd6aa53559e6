import json

import pytest

from promptkit import Origin, Recorder, Text, read
from promptkit.fixtures import EXAMPLE
from promptkit.viewers.model.drawing.blocks import plain
from tests.agents.opencode_databases import Database, text
from tests.support.rollouts import Rollout
from tests.support.shared import SHARED, needs_shared
from tests.viewer.drivers import Headless, text_of
from tests.viewer.runs import RULE, ask, said, write_claude, write_shop


def request(path, number, tab=1):
    return Headless(path).answer("go_to", str(number)).run(f"tab_{tab}")


def test_a_reply_opens_its_request_and_a_prompt_the_one_that_carried_it(shop):
    assert Headless(shop).answer("find", "Added.").run("open").page.crumb() == "Request 4 of 6"
    assert Headless(shop).answer("find", "Fix it.").run("open").page.crumb() == "Request 3 of 6"


def test_stepping_through_requests_keeps_the_place_and_the_transcript_follows(shop):
    view = request(shop, 3).answer("find", "round a price").run("next")
    assert (view.page.crumb(), RULE in view.selected) == ("Request 4 of 6", True)
    assert "Added." in view.run("transcript").selected
    assert len(view.viewer.pages) == 2


def test_a_request_that_does_not_exist_is_refused(shop):
    assert Headless(shop).answer("go_to", "7").viewer.message == "This thread has requests 1 to 6."


def test_parts_stand_in_wire_order_with_their_origins(shop):
    text = request(shop, 2).text
    order = ["instructions", "tools", "■ file  AGENTS.md", "■ user", "function_call shell", "■ tool"]
    assert sorted(order, key=text.index) == order


def test_the_source_says_when_a_file_has_changed_or_gone(tmp_path):
    write_shop(tmp_path)

    def source():
        return text_of(request(tmp_path, 1).answer("find", RULE).page.detail)

    assert f"3 {RULE}" in source()
    assert "not word for word" not in source()
    (tmp_path / "AGENTS.md").write_text("# Shop\n\nAlways round.\n", encoding="utf-8")
    assert "not word for word" in source()
    (tmp_path / "AGENTS.md").unlink()
    assert "its file is not here" in source()
    assert RULE in source()


def test_a_row_of_a_database_is_not_called_a_missing_file(tmp_path):
    database = Database(tmp_path / "opencode.db")
    database.session("s1")
    database.message("s1", "user", text("Go."))
    database.message("s1", "assistant", text("Done."))
    database.close()
    source = text_of(Headless(database.path).run("inspect").page.detail)
    assert "As sent" in source and "not here" not in source


def test_unknown_parts_are_shown_as_unknown(tmp_path):
    view = request(write_claude(tmp_path, "Water the ferns.", "Done."), 1)
    order = ["? unknown  /messages/0/content/0/text", "Water the ferns.", "? unknown  /system"]
    assert sorted(order, key=view.text.index) == order
    assert "Saved record" in text_of(view.answer("find", "ferns").page.detail)
    assert "Unknown, shown as null: " in view.run("tab_4").text
    assert "one framing" in view.run("tab_3").text
    assert "No capture is at hand" in view.run("tab_5").text


def test_the_json_tab_and_the_copy_are_the_rebuilt_body(shop):
    view, copied = request(shop, 2, tab=4), []
    document = view.page.main.document
    view.viewer.clipboard = copied.append
    view.run("copy_request")
    shown = "\n".join(document.block(index).text() for index in range(len(document)))
    assert json.loads(shown) == json.loads(copied[0]) == read(shop).thread().rebuild(2).body


def test_the_diff_can_take_another_base(shop):
    view = request(shop, 4, tab=2)
    assert "extends the cached prefix" in view.text
    assert "browse" not in view.text
    assert "+ tool browse" in view.answer("base", "2").text


def test_the_recorded_request_stands_beside_the_rebuilt_one(shop):
    view = request(shop, 5, tab=5)
    assert "Verdict: matched" in view.text
    text = view.run("next").text
    assert "Verdict: differs" in text
    assert "[-Ship-]{+Sink+} it." in text
    assert any('"Ship it."' in row and '"Sink it."' in row for row in text.split("\n"))
    assert [row[-1] for row in text_of(view.page.side).split("\n")] == [*"✓✓✓✓✓✗"]


def test_a_thread_without_requests_says_so_on_every_page(tmp_path):
    events = [
        {"type": "thread.started", "thread_id": "t1"},
        {"type": "item.completed", "item": {"id": "1", "type": "agent_message", "text": "Hello."}},
    ]
    (tmp_path / "exec.jsonl").write_text(
        "".join(json.dumps(event) + "\n" for event in events), encoding="utf-8"
    )
    view = Headless(tmp_path)
    assert "holds no model request" in view.run("inspect").text
    assert "holds no model request" in view.run("chart", "next").text
    assert "No cache loss" in view.run("findings").text


def test_the_chart_marks_cache_and_events_and_opens_a_request(shop):
    view = Headless(shop).run("chart")
    *bars, numbers, cached, events = (plain(row) for row in view.page.chart.rows(80, 17, colour=False))
    assert numbers.split() == ["request", "▲1", "2", "3", "4", "5", "6"]
    assert cached.split() == ["cached", "0%", "90%", "0%", "92%", "93%", "0%"]
    assert events.split() == ["events", "✗", "◆✗"]
    assert [sum(row[8 + 9 * bar] != " " for row in bars) for bar in range(6)] == [8, 10, 12, 13, 14, 5]
    assert "tools changed" in view.run("next", "next").text
    assert view.run("open").page.crumb() == "Request 3 of 6"


def test_a_checkpoint_in_the_transcript_opens_its_compaction(shop):
    view = Headless(shop).run("bottom", "up", "up", "open")
    assert view.page.crumb() == "Compaction 1"
    assert "Request 5 asked for it. Request 6 first carried it." in view.text


def test_a_failure_is_shown_in_its_pane_and_kept_as_a_fault(shop, monkeypatch):
    view = Headless(shop)
    monkeypatch.setattr("promptkit.viewers.model.origins.blame", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        view.run("inspect")
    assert "promptkit failed here" in view.text
    view.viewer.faults.clear()
    assert "Request 1" in view.run("tab_2").text


@needs_shared
def test_native_framing_stands_beside_public_with_the_reasons():
    text = request(SHARED / "recordings/codex/0.177.3/hello", 1, tab=3).text
    assert "moved   base instructions go in the top-level `instructions`" in text
    assert any(row.startswith("/instructions") and row.endswith("public only") for row in text.split("\n"))


@needs_shared
def test_a_named_capture_is_used():
    run = SHARED / "recordings/codex/0.177.3/hello"
    assert "Verdict: " in Headless(run / "home", capture=run / "wire.har").run("inspect", "tab_5").text


def test_a_template_reads_as_one_sentence_and_its_source_names_each_value():
    view = request(EXAMPLE, 1)
    assert "┃ You are Wren, a coding assistant in the project Tally." in view.text
    source = " ".join(text_of(view.page.detail).split())
    assert "role a coding assistant ■ runtime · project Tally" in source
    assert "1 You are Wren, {{ role }} in the project {{ project }}." in source
    assert "not word for word" not in source


def test_a_file_inside_a_template_stays_a_piece_of_its_own(tmp_path):
    words = Origin(kind="template", source="rules.j2:1")
    rule = Text.of(RULE, Origin(kind="file", label="AGENTS.md"))
    with Recorder(tmp_path / "run.jsonl") as recorder:
        thread = recorder.thread("run")
        thread.add(Text.of("Obey: ", words) + rule + Text.of(" Always.", words))
        ask(recorder, thread, said("Yes."))
    assert request(tmp_path, 1).answer("find", "round a price").selected == f"■ file  AGENTS.md\n{RULE}"


def test_a_doubt_about_the_end_of_the_input_does_not_mark_its_items(tmp_path):
    thought = {"type": "reasoning", "summary": []}
    rollout = Rollout().start().user("Water the ferns.").item(thought).item(thought).reply("Done.")
    path = rollout.save(tmp_path)
    assert "/input" in read(path).thread().rebuild().assumed
    assert "assumed" not in text_of(request(path, 1).answer("find", "ferns").page.detail)
