import json
from pathlib import Path

import pytest

from promptkit import InputError, Inventory, Sources
from promptkit.inventory.catalog import match_model
from promptkit.inventory.importing import UpstreamSource
from promptkit.inventory.lock import AREAS, builtin_lock, builtin_releases, write_lock
from promptkit.inventory.release import open_release
from promptkit.inventory.templates import table
from promptkit.records import pointers
from promptkit.records.values import text_hash
from tests.support.upstream import INSTRUCTIONS, catalog_text, model, template_text, write_binary

LUNA = "b707476816bfe5e571a1bd2179f130fff2b132da5ab8e61063acdb7fd24daf12"


@pytest.mark.parametrize(
    ("slug", "matched"),
    [
        ("apple-mini-2026", "apple-mini"),
        ("apple-max", "apple"),
        ("my-proxy/apple-mini", "apple-mini"),
        ("a/b/apple", None),
        ("app", None),
    ],
)
def test_slugs_match_as_in_codex(slug, matched):
    found = match_model(slug, [{"slug": "apple"}, {"slug": "apple-mini"}])
    assert (found and found["slug"]) == matched


def test_with_no_source_there_are_facts_and_hashes_but_no_text():
    release = open_release(Sources(), "0.169.0")
    assert release.model("gpt-6-luna")["use_responses_lite"] is True
    assert release.text("instructions/gpt-6-luna") is None
    assert release.sha256("instructions/gpt-6-luna") == LUNA
    assert release.notes == ()


@pytest.mark.parametrize(("version", "read_as"), [("0.169.7", "0.169.0"), ("0.25.0", "0.77.0")])
def test_an_unknown_version_is_read_as_the_nearest_older_one(version, read_as):
    assert open_release(Sources(), version).notes == (f"Codex {version} read as {read_as}",)


def test_a_catalog_comes_before_the_binary(tmp_path):
    (tmp_path / "models.json").write_text(catalog_text(model("apple", "Fetched instead of bundled.")))
    binary = write_binary(tmp_path / "codex")
    assert open_release(Sources(codex=binary), "9.1.0").text("instructions/apple-x") == INSTRUCTIONS
    release = open_release(Sources(codex=binary, catalog=tmp_path / "models.json"), "9.0.0")
    assert release.text("instructions/apple") == "Fetched instead of bundled."
    assert release.text("compaction/prompt") == template_text("compaction/prompt")
    assert release.model("gpt-6-luna") is None
    assert release.notes == ("the request was made by Codex 9.0.0, and --codex is 9.1.0",)


def test_text_that_breaks_the_users_lock_is_an_error_with_both_hashes(tmp_path):
    old, new = (template_text("compaction/prompt", middle) for middle in (" old ", " new "))
    write_lock(UpstreamSource(codex=write_binary(tmp_path / "old", old)).lock(), tmp_path / "lock")
    release = open_release(Sources(codex=write_binary(tmp_path / "new", new), lock=tmp_path / "lock"), None)
    with pytest.raises(InputError, match=f"{text_hash(old)}.*{text_hash(new)}"):
        release.text("compaction/prompt")


@pytest.mark.parametrize("release", builtin_releases())
def test_built_in_data_holds_no_text_beyond_anchors(release):
    lock = builtin_lock(release)
    assert lock.release == release
    assert all(len(pin.anchor) <= min(60, pin.length // 2) for pin in lock.pins)
    assert [text for _, text in pointers.strings(list(lock.models)) if " " in text] == []


def test_the_table_holds_no_text_beyond_anchors():
    assert all(len(phrase) <= 60 for entry in table().texts.values() for phrase in entry.starts + entry.ends)


def test_the_real_binary_fills_all_seven_areas_and_fits_the_built_in_pins(codex_binary):
    lock = UpstreamSource(codex=codex_binary).lock(["gpt-6-luna"])
    luna = lock.find("instructions/gpt-6-luna")
    assert (lock.release, luna.utf16_length, luna.sha256) == ("0.169.0", 18_037, LUNA)
    assert tuple(dict.fromkeys(pin.area for pin in lock.pins)) == AREAS
    builtin = Inventory.builtin("0.169.0")
    checks = zip(builtin.pins, builtin.verify(codex=codex_binary), strict=False)
    assert {(pin.probed, check.status) for pin, check in checks} == {(False, "ok"), (True, "unchecked")}
    assert str(builtin.load("tools/apply-patch-grammar", codex=codex_binary)).startswith("start: ")


def test_a_probe_pins_and_verifies_tool_declarations(codex_binary):
    lock = UpstreamSource(codex=codex_binary, probe=True).lock(["gpt-6-luna"])
    declared = str(Inventory(lock).load("tools/declared/exec", codex=codex_binary, probe=True))
    assert '"syntax":"lark"' in declared
    assert {check.status for check in Inventory(lock).verify(codex=codex_binary, probe=True)} == {"ok"}


def test_a_stored_lock_of_format_1_opens_and_is_what_an_import_still_writes(tmp_path):
    lock, catalog = (Path(__file__).with_name("stored") / name for name in ("lock-1.json", "models-1.json"))
    inventory = Inventory.open(lock)
    assert str(inventory.load("quince", catalog=catalog)).startswith("Tend the quince")
    assert [check.status for check in inventory.verify(catalog=catalog)] == ["ok", "ok"]

    write_lock(UpstreamSource(catalog=catalog).lock(), tmp_path / "again.json")
    assert Inventory.open(tmp_path / "again.json").pins == inventory.pins


@pytest.mark.parametrize(
    "fact", [{"context_window": "wide"}, {"input_modalities": None}, {"truncation_policy": {"limit": "9"}}]
)
def test_a_fact_of_the_wrong_type_is_refused_by_name(tmp_path, fact):
    (tmp_path / "models.json").write_text(json.dumps({"models": [{"slug": "apple", **fact}]}))
    with pytest.raises(InputError, match=f"/models/0 is malformed.*{next(iter(fact))}"):
        open_release(Sources(catalog=tmp_path / "models.json"), None)
