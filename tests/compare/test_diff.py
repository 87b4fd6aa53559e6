import json

import pytest

import promptkit as pk
from promptkit.compare.diff.run import diff_requests
from promptkit.fixtures import EXAMPLE
from tests.support.invented import InventedThread, body, conversation, message, posted, write_har
from tests.support.shared import SHARED, needs_shared


def test_items_are_aligned_and_the_shared_prefix_counted():
    thread = InventedThread(
        [
            body("a", {"type": "reasoning"}, message("b", "assistant"), "c", "d", "e"),
            body("a", message("b!", "assistant"), "d", "e", "c", {"type": "compaction"}),
        ]
    )
    found = diff_requests(thread, 1, thread, 2)
    assert [(change.kind, change.pointer, change.new_pointer) for change in found.changes] == [
        ("removed", "/input/1", "/input/1"),
        ("changed", "/input/2/content/0/text", "/input/1/content/0/text"),
        ("moved", "/input/3", "/input/4"),
        ("added", "/input/6", "/input/5"),
    ]
    assert found.shared_items == 1


def test_each_change_names_its_origin():
    added = pk.diff(f"{EXAMPLE}@parent:1", f"{EXAMPLE}@parent:2").changes
    assert {change.kind for change in added} == {"added"}
    assert {"model", "tool", "user"} <= {change.origin.kind for change in added if change.origin}


def test_runs_are_compared_request_by_request(tmp_path, cli):
    bodies = conversation(3)
    first = write_har(tmp_path / "a.har", [posted(each) for each in bodies])
    second = write_har(
        tmp_path / "b.har", [posted(each | {"model": "n"}, thread="t2") for each in bodies[:2]]
    )
    found = pk.diff(first, second)
    assert [len(request.changes) for request in found.requests] == [1, 1]
    assert found.only_first == (f"{first}@3",)
    shown = cli("diff", first, second)
    assert (shown.exit_code, shown.stdout.count("[-m-]{+n+}")) == (1, 1)


def test_a_run_stands_for_its_last_request_against_a_body(tmp_path, cli):
    run = write_har(tmp_path / "me@home.har", [posted(each) for each in conversation(2)])
    (tmp_path / "body.json").write_text(json.dumps(conversation(2)[1], indent=1))
    assert cli("diff", run, tmp_path / "body.json").exit_code == 0
    assert cli("diff", f"{run}@last", tmp_path / "body.json").exit_code == 0
    assert cli("diff", f"{run}@1", tmp_path / "body.json").exit_code == 1


def test_a_rendered_request_keeps_its_unknown_parts(tmp_path, cli):
    (tmp_path / "a.json").write_text(json.dumps({"body": body("a", tools=None), "unknown": ["/tools"]}))
    (tmp_path / "b.json").write_text(json.dumps(body("a", tools=[])))
    plain = cli("diff", tmp_path / "a.json", tmp_path / "b.json")
    assert (plain.exit_code, "because unknown: /tools" in plain.stdout) == (0, True)
    assert cli("diff", "--parity", tmp_path / "a.json", tmp_path / "b.json").exit_code == 3


@pytest.mark.parametrize(
    ("operand", "cause"),
    [
        ("missing@2", "no such file"),
        (f"{EXAMPLE}@parent:9", "no request 9"),
        (f"{EXAMPLE}@nobody:1", "no thread id"),
        (__file__, "is no history, capture"),
        ("0.169.0", "only with another"),
    ],
)
def test_an_operand_that_names_nothing_is_trouble(cli, operand, cause):
    result = cli("diff", operand, f"{EXAMPLE}@1")
    assert (result.exit_code, cause in result.stderr) == (2, True)


def catalog(path, instructions, **facts):
    model = {"slug": "wren", "base_instructions": instructions, **facts}
    path.write_text(json.dumps({"models": [model]}))
    return f"{path}@wren"


def test_versions_differ_by_word_where_their_text_is_at_hand(tmp_path, cli):
    old = catalog(tmp_path / "old.json", "Answer in short words.", context_window=1)
    new = catalog(tmp_path / "new.json", "Answer in plain, short words.", context_window=2)
    shown = cli("diff", old, new).stdout
    assert "22 to 29 UTF-16 units" in shown
    assert "Answer in {+plain,␣+}short words." in shown
    assert "/model/context_window" in shown
    assert cli("diff", old, old).exit_code == 0


def test_built_in_versions_differ_by_hash_and_length():
    changes = {change.pointer: change for change in pk.diff("0.169.0@gpt-6-luna", "0.177.3").changes}
    assert changes["/instructions"].subject == "18,037 to 17,793 UTF-16 units"
    assert changes["/instructions"].before.startswith("sha256:b7074768")
    assert any(pointer.startswith("/tools/") for pointer in changes)


def test_a_folder_named_after_a_version_does_not_hide_its_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "0.169.0").mkdir()
    assert pk.diff("0.169.0@gpt-6-luna", "0.177.3").requests[0].first == "codex 0.169.0 gpt-6-luna"


@needs_shared
def test_catalogs_supply_the_words_of_a_change_of_version():
    old, new = (SHARED / "recordings/codex" / version / "models.json" for version in ("0.169.0", "0.177.3"))
    change = pk.diff(f"{old}@gpt-6-luna", new).changes[0]
    assert (change.pointer, len(change.before), len(change.after)) == ("/instructions", 18_037, 17_793)


@pytest.mark.parametrize(
    ("operand", "cause"), [("0.1.2", "no built-in pins"), ("0.169.0@wren", "has no model")]
)
def test_an_unknown_version_or_model_is_refused(operand, cause):
    with pytest.raises(pk.InputError, match=cause):
        pk.diff("0.177.3", operand)


def test_a_damaged_line_is_among_the_results_problems(tmp_path):
    damaged = tmp_path / "run.jsonl"
    damaged.write_bytes(EXAMPLE.read_bytes() + b"{broken\n")
    for found in (pk.diff(EXAMPLE, damaged), pk.parity(damaged, EXAMPLE)):
        assert {problem.path for problem in found.problems} == {str(damaged)}
