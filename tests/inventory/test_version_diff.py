"""A diff of two versions invents no change, and says what it could not compare."""

import json

import pytest
from msgspec.structs import replace

import promptkit as pk
from promptkit.inventory.lock import builtin_lock, write_lock
from promptkit.inventory.templates import table
from tests.support.upstream import catalog_text, model, template_text, write_binary

POLICY = "Pick only ripe fruit.\nLeave the rest."


@pytest.mark.parametrize(("built_in", "differs"), [(POLICY, False), ("Pick all fruit.", True)])
def test_a_text_that_moved_into_the_catalog_is_no_change(tmp_path, built_in, differs):
    apple = model("apple")
    apple["model_messages"]["auto_review"] = {"policy": POLICY}
    template = template_text("compaction/prompt")
    old = write_binary(tmp_path / "old", template, built_in, catalog=catalog_text(model("apple")))
    new = write_binary(tmp_path / "new", template, catalog=catalog_text(apple), release="9.2.0")

    for found in (pk.diff(old, new), pk.diff(new, old)):
        assert found.differs == differs
        assert any("environment/auto-review/policy" in note for note in found.notes) != differs


@pytest.mark.parametrize(("middle", "differs"), [(" it. {{ name ", False), (" that. {{name", True)])
def test_another_spelling_of_a_placeholder_is_no_change(tmp_path, middle, differs):
    def binary(name, words):
        (start,) = table().texts["environment/sandbox/read-only"].starts
        return write_binary(tmp_path / name, f"{start} `read-only`{words}}}}}.\n")

    assert pk.diff(binary("old", " it. {{name"), binary("new", middle)).differs == differs


def test_tools_that_a_lock_kept_from_an_earlier_version_are_not_taken_for_its_own(tmp_path):
    write_lock(replace(builtin_lock("0.169.0"), source="catalog", release=None), tmp_path / "lock")

    found = pk.diff("0.169.0", tmp_path / "lock")

    assert [note.split(",")[0] for note in found.notes] == [
        "Tools were not compared",
        "Texts outside the catalog were not compared",
    ]


@pytest.mark.parametrize("chosen", [(), ("gpt-5.5",)])
def test_a_lock_whose_keys_were_sorted_is_still_a_lock(tmp_path, chosen):
    write_lock(replace(builtin_lock("0.169.0"), chosen_models=chosen), lock := tmp_path / "lock")
    lock.write_text(json.dumps(json.loads(lock.read_text("utf-8")), sort_keys=True))

    found = pk.diff("0.169.0", lock)

    assert (found.changes, found.notes) == ([], ())
