import os
from dataclasses import replace
from pathlib import Path

import pytest

from promptkit import InputError, list_threads
from promptkit.fixtures import EXAMPLE
from promptkit.viewers.model.drawing.blocks import plain
from promptkit.viewers.model.library import Library
from promptkit.viewers.model.thread_tree import ThreadTree
from tests.viewer.drivers import Headless, text_of
from tests.viewer.runs import write_claude, write_shop

OTHER = "22222222-bbbb-4bbb-8bbb-222222222222"


@pytest.fixture
def two_runs(tmp_path):
    write_claude(tmp_path, "Water the ferns.", "They are watered.")
    return write_shop(tmp_path)


def titles(view):
    tree = view.page.main.document
    return [plain(tree.block(index).heading) for index in range(len(tree))]


def test_threads_form_a_tree_with_the_newest_run_first(two_runs):
    view = Headless(two_runs)
    assert titles(view) == [
        "Why is the invoice a cent short?",
        "└ child Check the refunds.",
        "Water the ferns.",
    ]
    assert all(fact in view.text.split("\n")[0] for fact in ("teashop", "gpt-6-luna", "$0.0"))
    assert "They are watered." in text_of(view.run("bottom").page.detail)
    assert titles(view.run("top", "fold")) == ["+1 Why is the invoice a cent short?", "Water the ferns."]


def test_the_filter_acts_as_one_types_and_keeps_ancestors(two_runs):
    view = Headless(two_runs).run("find")
    view.viewer.question.typed("teashop REFUND")
    assert titles(view) == ["Why is the invoice a cent short?", "└ child Check the refunds."]
    assert "refunds" in view.selected
    view.viewer.question.typed("nothing like it")
    assert "No title, project, model or id" in view.settle().text
    assert len(titles(view.run("back"))) == 3


def test_threads_that_name_each_other_as_parent_are_all_listed(two_runs):
    first, second, third = list_threads(two_runs).threads
    looped = [
        replace(first, parent=second.id),
        replace(second, parent=first.id),
        replace(third, parent=third.id),
    ]
    assert len(ThreadTree(looped, "", (), lambda: 100, "cost")) == 3


def test_with_no_path_the_users_own_history_is_listed():
    write_claude(Path(os.environ["CLAUDE_CONFIG_DIR"], "projects", "garden"), "Water the ferns.", "Done.")
    view = Headless()
    assert titles(view) == ["Water the ferns."]
    assert "Done." in view.run("open").text


def test_with_no_history_the_example_is_offered():
    view = Headless()
    assert "bundled example" in view.text
    assert view.run("open").page.thread.info.id == "parent"


def test_one_run_opens_on_its_transcript_with_the_list_behind_it(shop):
    view = Headless(shop)
    assert view.page.main.title == "Transcript"
    assert len(titles(view.run("back"))) == 2


def test_a_thread_is_opened_by_part_of_its_id(two_runs):
    assert "Refunds are sound." in Headless(two_runs, thread="help").text
    view = Headless(two_runs)
    assert "no thread id starts or ends with 'zz'" in view.answer("go_to", "zz").viewer.message
    assert "They are watered." in view.answer("go_to", "1111").text


def test_a_relative_outside_the_path_is_found_in_its_home(tmp_path):
    project = tmp_path / "projects" / "-home-dev-garden"
    write_claude(project, "Prune the roses.", "Pruned.", session=OTHER)
    view = Headless(write_claude(project, "Water the ferns.", "Done."))
    assert "Pruned." in view.answer("go_to", OTHER).text


def test_a_search_with_no_hit_says_so(two_runs):
    assert Headless(two_runs).answer("search", "[/absent]").text == "No thread holds “[/absent]”."


def test_a_path_without_history_is_refused(tmp_path):
    with pytest.raises(InputError, match="no thread here"):
        Headless(tmp_path)


def test_a_hit_in_the_open_thread_reuses_it_and_escape_returns_to_the_hits(shop):
    view = Headless(shop)
    thread = view.page.thread
    assert "Shipped." in view.answer("search", "shipped").run("open").selected
    assert view.page.thread is thread
    assert view.run("back", "back").page.main.title == "Hits"


def test_the_family_leads_to_a_fork():
    view = Headless(EXAMPLE).run("family")
    assert [title.split()[1] for title in titles(view)] == ["$10.00", "child", "fork"]
    assert view.run("down", "open").page.thread.info.id == "fork"
    assert view.run("child").viewer.message == "This thread has no fork or child."


def test_the_family_leaves_out_other_runs(two_runs):
    view = Headless(two_runs, thread="helper").run("family")
    assert titles(view) == ["Why is the invoice a cent short?", "└ child Check the refunds."]
    assert "refunds" in view.selected


def test_a_tagged_command_is_not_taken_for_the_title(tmp_path):
    path = write_claude(tmp_path, "<command-name>/init</command-name>", "Done.", "Water the ferns.", "Done.")
    assert Headless(path).page.crumb() == "Water the ferns."


def test_a_filter_that_fits_no_thread_goes_on_to_search_the_transcripts(two_runs):
    view = Headless(two_runs).answer("find", "are watered")
    assert "They are watered." in view.selected
    assert len(titles(view.run("back"))) == 3


def test_a_large_history_is_indexed_in_another_process(two_runs, monkeypatch):
    monkeypatch.setattr("promptkit.viewers.model.library._LARGE_BYTES", 0)
    monkeypatch.setattr(
        "promptkit.archive.search.index.WordIndex._refresh", lambda *_: pytest.fail("indexed here")
    )
    labels = set()
    hits = Library(two_runs).hits("are watered", lambda label, *_: labels.add(label))
    assert [hit.excerpt for hit in hits] == ["They are watered."]
    assert "Indexing history" in labels
