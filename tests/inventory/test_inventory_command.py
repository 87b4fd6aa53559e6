import json

import pytest

from promptkit.inventory.importing import UpstreamSource
from promptkit.inventory.lock import write_lock
from promptkit.records.values import text_hash
from tests.support.upstream import INSTRUCTIONS, catalog_text, model, template_text, write_binary

# Format 1 as it was first written, which every later release must open.
FIRST_FORMAT = {
    "promptkit_lock": 1,
    "source": "catalog",
    "models": [{"slug": "apple"}],
    "pins": [
        {"name": "instructions/apple", "area": "instructions", "sha256": "ab", "utf16_length": 3, "length": 2}
    ],
}


@pytest.fixture
def binary(tmp_path):
    return write_binary(tmp_path / "codex")


@pytest.fixture
def lock(tmp_path, binary):
    write_lock(UpstreamSource(codex=binary).lock(), tmp_path / "lock")
    return tmp_path / "lock"


def test_the_listing_narrows_to_an_area_and_a_model(cli):
    result = cli("inventory", "--release", "0.169.0", "--area", "instructions", "--model", "gpt-6-luna")
    assert "18,037  b707476816bf" in result.stdout
    assert "gpt-5.5" not in result.stdout
    assert "compaction/" not in result.stdout


def test_a_pin_says_how_to_recognise_it(cli):
    pin = json.loads(cli("inventory", "environment/approval/never", "--json").stdout)
    assert pin["recognised_by"]["kind"] == "permissions.instructions"
    assert pin["recognised_by"]["marker"] == "<permissions instructions>"
    assert pin["text"] is None


def test_a_pins_text_is_piped_byte_for_byte(cli, lock, binary):
    assert cli("inventory", "apple", "--lock", lock, "--codex", binary).stdout_bytes == INSTRUCTIONS.encode()


def test_a_mistyped_name_gets_suggestions(cli):
    result = cli("inventory", "compaction/promt")
    assert result.exit_code == 2
    assert "did you mean compaction/prompt" in result.stderr


def test_an_unchanged_codex_verifies(cli, lock, binary):
    result = cli("inventory", "--verify", "--lock", lock, "--codex", binary)
    assert (result.exit_code, result.stdout) == (0, "codex 9.1.0: 6 ok\n")


def test_drift_exits_1_and_shows_both_hashes(cli, lock, tmp_path):
    changed = model("apple", INSTRUCTIONS + " ", truncation_policy={"mode": "bytes", "limit": 9})
    newer = write_binary(tmp_path / "newer", "no templates", catalog=catalog_text(changed))
    result = cli("inventory", "--verify", "--lock", lock, "--codex", newer)
    assert result.exit_code == 1
    assert f"pinned  {text_hash(INSTRUCTIONS)}\n  found   {text_hash(INSTRUCTIONS + ' ')}" in result.stdout
    report = json.loads(cli("inventory", "--verify", "--lock", lock, "--codex", newer, "--json").stdout)
    assert {check["name"]: (check["status"], check["detail"]) for check in report["checks"]} == {
        "instructions/apple": ("changed", ""),
        "instructions/apple-mini": ("missing", ""),
        "collaboration/multi-agent/role/root": ("missing", "for apple-mini"),
        "compaction/prompt": ("missing", ""),
        "facts/apple": ("changed", "truncation_policy"),
        "facts/apple-mini": ("missing", ""),
    }


@pytest.mark.parametrize(("limit", "status", "exit_code"), [(100, "unchecked", 0), (7, "changed", 1)])
def test_what_codex_adds_and_drops_in_printing_a_catalog_is_no_drift(cli, tmp_path, limit, status, exit_code):
    bundled = catalog_text(model("apple", shell_type="local", unused=True))
    write_lock(UpstreamSource(codex=write_binary(tmp_path / "c", catalog=bundled)).lock(), tmp_path / "lock")
    printed = model("apple", shell_type="unified_exec", default=95, truncation_policy={"limit": limit})
    (catalog := tmp_path / "models.json").write_text(catalog_text(printed))

    result = cli("inventory", "--verify", "--lock", tmp_path / "lock", "--catalog", catalog, "--json")

    assert (json.loads(result.stdout)["checks"][-1]["status"], result.exit_code) == (status, exit_code)


def test_a_reworded_text_has_drifted_though_the_old_words_remain_elsewhere(cli, tmp_path):
    old = template_text("turn/interrupted")
    write_lock(UpstreamSource(codex=write_binary(tmp_path / "old", old)).lock(), tmp_path / "lock")
    newer = write_binary(tmp_path / "newer", template_text("turn/interrupted", " reworded "), old)
    result = cli("inventory", "--verify", "--lock", tmp_path / "lock", "--codex", newer)
    assert result.stdout.startswith("changed  turn/interrupted")


@pytest.mark.parametrize(
    ("after", "release", "status", "exit_code"),
    [
        ("And never stop.\n", "9.2.0", "unchecked", 3),
        ("\0", "9.2.0", "ok", 0),
        (template_text("turn/interrupted"), "9.2.0", "ok", 0),
        ("A neighbour in another build.", "9.1.0", "ok", 0),
    ],
)
def test_a_template_that_may_have_grown_is_not_ok(cli, lock, tmp_path, after, release, status, exit_code):
    other = write_binary(tmp_path / "other", template_text("compaction/prompt"), after, release=release)

    result = cli("inventory", "--verify", "--lock", lock, "--codex", other, "--json")

    statuses = {check["name"]: check["status"] for check in json.loads(result.stdout)["checks"]}
    assert (statuses["compaction/prompt"], result.exit_code) == (status, exit_code)


def test_what_a_catalog_cannot_show_is_unchecked_and_not_ok(cli, lock, tmp_path):
    (tmp_path / "models.json").write_text(catalog_text())
    result = cli("inventory", "--verify", "--lock", lock, "--catalog", tmp_path / "models.json")
    assert result.exit_code == 0
    assert result.stdout.endswith("5 ok, 1 unchecked\n")


def test_verifying_nothing_does_not_succeed(cli, binary, tmp_path):
    (tmp_path / "empty").write_text('{"promptkit_lock": 1, "source": "binary"}')
    assert cli("inventory", "--verify", "--lock", tmp_path / "empty", "--codex", binary).exit_code == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_first_lock_format_opens(cli, tmp_path, encoding):
    (tmp_path / "lock").write_text(json.dumps(FIRST_FORMAT), encoding=encoding)
    assert "instructions/apple       3  ab" in cli("inventory", "--lock", tmp_path / "lock").stdout


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"promptkit_lock": 2}, "has lock format 2"),
        ({"pins": [{"name": 1}]}, "$.pins[0].name"),
        ({"models": [{}]}, 'a model has no "slug"'),
    ],
)
def test_a_lock_that_cannot_be_trusted_is_refused(cli, tmp_path, change, cause):
    (tmp_path / "lock").write_text(json.dumps(FIRST_FORMAT | change))
    result = cli("inventory", "--lock", tmp_path / "lock")
    assert result.exit_code == 2
    assert cause in result.stderr
