import pytest

from promptkit import list_threads
from promptkit.reading import read
from tests.claude.script import Script


def turn(script, words):
    script.say(words)
    script.reply(f"Done: {words}")
    return script


def links(folder):
    return {thread.info.id: (thread.info.relation, thread.info.parent) for thread in read(folder).threads}


def own(thread):
    return [entry.text for entry in thread.entries() if entry.kind == "user" and not entry.inherited]


def test_an_unmarked_fork_is_told_by_age_and_not_by_size_or_name(tmp_path):
    parent = turn(Script("z"), "Shared.")
    fork = turn(turn(parent.fork("a", start=100), "Mine."), "More.")
    parent.clock = 200
    turn(parent, "Later.").save(tmp_path)
    fork.save(tmp_path)
    assert links(tmp_path) == {"z": ("root", None), "a": ("fork", "z")}
    thread = read(tmp_path).thread("a")
    assert own(thread) == ["Mine.", "More."]
    assert len(thread.requests()) == 2
    assert len(thread.rebuild(1).body["messages"]) == 3


def test_a_fork_of_a_fork_belongs_to_the_one_it_shares_most_with(tmp_path):
    root = turn(Script("root"), "One.")
    child = turn(root.fork("child", start=100), "Two.")
    sibling = turn(root.fork("sibling", start=200), "Other.")
    grandchild = turn(child.fork("grandchild", start=300), "Three.")
    for script in (root, child, sibling, grandchild):
        script.save(tmp_path)
    assert {id: parent for id, (_, parent) in links(tmp_path).items()} == {
        "root": None,
        "child": "root",
        "sibling": "root",
        "grandchild": "child",
    }


@pytest.mark.parametrize("both_went_on", [False, True])
def test_a_copy_that_kept_every_time_is_the_fork_of_the_one_that_stopped_first(tmp_path, both_went_on):
    parent = turn(Script("z"), "One.")
    fork = turn(parent.fork("a", start=100), "Two.")
    del fork.records[0]
    (turn(parent, "Three.") if both_went_on else parent).save(tmp_path)
    fork.save(tmp_path)
    assert links(tmp_path)["a"] == ("fork", "z")
    for found in (read(tmp_path), list_threads(tmp_path)):
        assert ["may be its parent" in problem.cause for problem in found.problems] == [True] * both_went_on


def test_a_fork_that_starts_at_a_compaction_finds_its_parent(tmp_path):
    parent = turn(Script("parent"), "One.")
    parent.compact("One was done.")
    fork = turn(turn(parent, "Two.").fork("fork", start=100), "Three.")
    del fork.records[1:3]
    parent.save(tmp_path)
    fork.save(tmp_path)
    thread = read(tmp_path).thread("fork")
    assert (thread.info.parent, own(thread), thread.checkpoints()) == ("parent", ["Three."], [])


def test_a_marked_fork_knows_what_it_inherited_without_its_parent(tmp_path):
    fork = turn(Script("parent"), "One.").fork("fork", start=100)
    fork.records[-1]["requestSessionId"] = "parent"
    thread = turn(fork, "Two.").open(tmp_path)
    assert (thread.info.relation, thread.info.parent, own(thread)) == ("fork", "parent", ["Two."])


def test_a_resumed_copy_that_kept_the_old_session_id_takes_the_new_one(tmp_path):
    old, new = turn(Script("old"), "One."), Script("new", start=100)
    new.records, new.leaf = list(old.records), old.leaf
    old.save(tmp_path)
    turn(new, "Two.").save(tmp_path, "renamed.txt")
    assert links(tmp_path) == {"old": ("root", None), "new": ("fork", "old")}


def test_sessions_that_share_only_an_injected_line_are_unrelated(tmp_path):
    first = Script("first")
    first.say("A caveat.", isMeta=True)
    second = first.fork("second", start=100)
    turn(first, "One.").save(tmp_path)
    turn(second, "Two.").save(tmp_path)
    assert links(tmp_path) == {"first": ("root", None), "second": ("root", None)}


def test_a_side_question_inherits_the_reply_it_repeats(tmp_path):
    parent = Script()
    parent.say("Summarise.")
    parent.reply("Rinse first.", id="shared", requestId="one")
    aside = Script(start=50, agentId="aside_question-1", isSidechain=True)
    aside.reply("Rinse first.", id="shared", requestId="two")
    parent.save(tmp_path)
    path = turn(aside, "How long?").save(tmp_path, "main/subagents/agent-aside_question-1.jsonl")
    for thread in (read(tmp_path).thread("aside"), read(path).thread()):
        assert (thread.info.relation, thread.info.parent, len(thread.requests())) == ("spawn", "main", 1)


def test_of_two_copies_of_a_thread_the_longer_is_read(tmp_path):
    script = turn(Script(), "One.")
    script.save(tmp_path, "a-backup.jsonl")
    turn(script, "Two.").save(tmp_path)
    assert own(read(tmp_path).thread()) == ["One.", "Two."]
