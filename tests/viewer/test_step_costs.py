"""The figures on the transcript's steps, and the cost of the whole thread."""

import json
import re

import promptkit as pk
from promptkit.agents.pi.thread import PiThread
from promptkit.viewers.model import open_thread, transcript
from promptkit.viewers.model.drawing.blocks import plain
from promptkit.viewers.model.drawing.words import amount
from tests.agents.opencode_databases import Database, text, tokens
from tests.agents.pi_sessions import PiSession
from tests.capture.traffic import post, said, user, write_har
from tests.support.rollouts import Rollout, message
from tests.viewer.drivers import Headless


def figures(view):
    """Each step's tokens as they are shown, by the first word of its text."""
    steps = view.page.thread.transcript
    blocks = map(steps.block, range(len(steps)))
    shown = ((block.text(), re.search(r"\S+ tok.*?(?=  )", plain(block.aside))) for block in blocks)
    return {words.split()[0]: re.sub(r" <?\$\S+", "", found[0]) for words, found in shown if found}


def write_capture(folder, *opening):
    """The replies have 700, 30 and 5 tokens."""
    items, entries, sent = [*opening, user("Go.")], [], 100
    for number, (words, size) in enumerate([("Long " * 700, 700), ("Short " * 30, 30), ("Last", 5)]):
        usage = {"input_tokens": sent, "output_tokens": size}
        response = {"id": f"r{number}", "object": "response", "output": [said(words)], "usage": usage}
        entries.append(post({"model": "gpt-5.5", "input": items}, json.dumps(response)))
        items, sent = [*items, said(words), user(f"More{number}")], sent + size + 5
    return write_har(folder, *entries)


def write_pi(folder, turns):
    session = PiSession()
    session.system()
    for turn in range(turns):
        session.user(f"Ask{turn}")
        session.reply(f"Answer{turn}", tokens=(0, 100 + 10 * turn, 0, 5))
    return session.write(folder)


def test_a_captured_reply_has_its_own_size_and_not_that_of_the_one_before(tmp_path):
    shown = figures(Headless(write_capture(tmp_path)))
    assert (shown["Long"], shown["Short"], shown.get("Last")) == ("700 tok", "30 tok", None)


def test_steps_that_cannot_be_told_apart_show_their_sum_once(tmp_path):
    rules = (user(words) | {"role": "developer"} for words in ("First rule.", "Second rule."))
    shown = figures(Headless(write_capture(tmp_path, *rules)))
    assert shown["First"].endswith("tok for 2 steps") and "Second" not in shown


def test_a_reply_from_a_database_has_its_size_and_the_costs_lead_to_it(tmp_path):
    database = Database(tmp_path / "opencode.db")
    database.session("s1")
    for words, used in [("Long " * 700, tokens(10, output=700)), ("Last", tokens(715))]:
        database.message("s1", "user", text("Go."))
        database.message("s1", "assistant", text(words), tokens=used)
    database.close()
    view = Headless(database.path)
    assert figures(view)["Long"] == "700 tok"
    assert "Long Long" in view.run("sources", "next_section", "open").selected


def test_a_context_step_counts_the_files_that_it_quotes(tmp_path):
    rollout, rules = Rollout(), "Keep money in whole cents. " * 200
    rollout.start()
    rollout.item(
        message("user", f"# AGENTS.md instructions for /shop\n\n<INSTRUCTIONS>\n{rules}\n</INSTRUCTIONS>")
    )
    rollout.user("Go.")
    rollout.item(message("assistant", "Done.")).usage(2000)
    path = rollout.save(tmp_path)
    items = pk.context(pk.read(path).thread(), 1).items
    step = [item for item in items if item.pointer.startswith("/input/0/")]
    assert {item.origin.kind for item in step} > {"file"}
    assert figures(Headless(path))["#"] == f"{amount(sum(item.tokens for item in step))} tok"


def test_steps_and_the_total_keep_up_with_a_growing_file(tmp_path):
    path = write_pi(tmp_path, 1)
    view = Headless(path)
    with path.open("ab") as file:
        file.write(write_pi(tmp_path / "later", 3).read_bytes()[path.stat().st_size :])
    assert figures(view.settle())["Answer1"] == "5 tok"
    assert plain(view.page.summary()).endswith(f"${pk.context(path).cost_usd:.4f}")


def test_steps_keep_their_figures_when_the_file_is_read_anew_under_the_chart(tmp_path, monkeypatch):
    monkeypatch.setattr(PiThread, "read_on", lambda self: None)
    monkeypatch.setattr(transcript, "_BATCH", 1)
    view = Headless(write_pi(tmp_path, 199), height=5).run("chart")
    write_pi(tmp_path, 200)
    assert figures(view.settle())["Answer198"] == "5 tok"


def test_a_large_thread_is_counted_once_its_findings_were_opened(tmp_path, monkeypatch):
    monkeypatch.setattr(open_thread, "_LARGE_BYTES", 0)
    view = Headless(write_pi(tmp_path, 2))
    assert not figures(view)
    assert figures(view.run("findings", "back"))["Answer0"] == "5 tok"


def test_the_cost_of_a_damaged_thread_is_marked_as_too_low(tmp_path):
    path = write_pi(tmp_path, 2)
    with path.open("a") as file:
        file.write('{"type": "message", "mess\n')
    assert not pk.usage(path).total.complete
    assert re.match(r"\$[\d.]+\+ for", Headless(path).run("sources").page.main.title)
