import json

import pytest

from promptkit import InputError, Inventory
from promptkit.inventory.catalog import CATALOG_PATH
from promptkit.inventory.templates import table
from promptkit.records.values import text_hash
from tests.support.upstream import (
    INSTRUCTIONS,
    ROLE,
    catalog_text,
    commit,
    model,
    template_text,
    write_binary,
)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def binary(tmp_path):
    return write_binary(tmp_path / "bin/codex")


def imported(cli, *arguments):
    result = cli("import", "codex", *arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return {pin["name"]: pin for pin in json.loads(result.stdout)["pins"]}


def test_a_pin_gives_place_hash_and_utf16_length(cli, binary):
    pins = imported(cli, "--codex", binary, "--model", "apple")
    assert list(pins) == ["instructions/apple", "collaboration/multi-agent/role/root", "compaction/prompt"]
    pin = pins["instructions/apple"]
    assert (pin["sha256"], pin["utf16_length"]) == (text_hash(INSTRUCTIONS), len(INSTRUCTIONS) + 1)
    pointer = "/models/0/model_messages/instructions_template"
    assert pin["source"] == {"release": "9.1.0", "revision": None, "path": CATALOG_PATH, "pointer": pointer}


def test_a_lock_is_the_same_on_any_machine_and_holds_no_text(cli, binary, tmp_path):
    imported(cli, "--codex", binary)
    imported(cli, "--codex", write_binary(tmp_path / "elsewhere/codex"), "--output", tmp_path / "elsewhere")
    written = (tmp_path / "promptkit.lock").read_text(encoding="utf-8")
    assert written == (tmp_path / "elsewhere/9.1.0.json").read_text(encoding="utf-8")
    assert not any(text in written for text in (tmp_path.name, "Pruning", "other gardeners", "for orchards"))


def test_a_retired_model_of_the_lock_is_named_and_the_lock_kept(cli, binary, tmp_path):
    imported(cli, "--codex", binary, "--model", "apple")
    before = (tmp_path / "promptkit.lock").read_bytes()

    result = cli("import", "codex", "--codex", write_binary(binary, catalog=catalog_text(model("fig"))))

    assert "no longer has apple, which the lock pins" in result.stderr
    assert (result.exit_code, (tmp_path / "promptkit.lock").read_bytes()) == (2, before)


def test_models_that_differ_on_a_text_get_a_pin_each(cli, tmp_path):
    pear = model("pear")
    pear["model_messages"]["multi_agent"]["role"]["root"] = "You garden alone."
    (tmp_path / "models.json").write_text(catalog_text(model("apple"), model("fig"), pear))
    pins = imported(cli, "--catalog", "models.json")
    assert pins["collaboration/multi-agent/role/root@apple"]["models"] == ["apple", "fig"]
    text = Inventory.open("promptkit.lock").load(
        "collaboration/multi-agent/role/root@fig", catalog="models.json"
    )
    assert str(text) == ROLE


def test_a_checkout_is_read_at_the_revision_and_not_from_the_work_tree(cli, tmp_path):
    folder, prompt = tmp_path / "codex", table().texts["compaction/prompt"].path
    first = commit(folder, {CATALOG_PATH: catalog_text(), prompt: "Wholly reworded.\n"})
    commit(folder, {CATALOG_PATH: catalog_text(model("apple", "Changed since."))})
    (folder / CATALOG_PATH).write_text("uncommitted")
    pins = imported(cli, "--checkout", folder, "--revision", "HEAD~1")
    assert pins["instructions/apple"]["source"]["revision"] == first
    assert pins["compaction/prompt"]["sha256"] == text_hash("Wholly reworded.\n")
    inventory = Inventory.open("promptkit.lock")
    (segment,) = inventory.load("codex/apple", checkout=folder).segments
    assert segment.text == INSTRUCTIONS
    assert segment.origin.source.startswith(f"openai/codex@{first[:12]} {CATALOG_PATH}#/models/0/")
    with pytest.raises(InputError, match=f"{text_hash(INSTRUCTIONS)}.*{text_hash('Changed since.')}"):
        inventory.load("apple", checkout=folder, revision="HEAD")


def test_rust_literals_are_unescaped_and_found_where_they_moved(cli, tmp_path):
    escaped = template_text("turn/interrupted", ' \\"so\\"\\n\\\n      \\u{e9} ')
    raw = template_text("collaboration/wait-hint", ' "raw\\n" ')
    stray_quotes = "// a \"comment\nconst Q: char = '\"';"
    source = f'{stray_quotes}\nconst A: &str = "{escaped}";\nconst B: &str = r#"{raw}"#;'
    commit(tmp_path / "codex", {CATALOG_PATH: catalog_text(), "codex-rs/moved/lib.rs": source})
    pins = imported(cli, "--checkout", "codex")
    assert pins["turn/interrupted"]["sha256"] == text_hash(template_text("turn/interrupted", ' "so"\né '))
    assert pins["collaboration/wait-hint"]["sha256"] == text_hash(raw)
    assert pins["turn/interrupted"]["source"]["path"] == "codex-rs/moved/lib.rs"


def test_a_text_pinned_from_a_checkout_is_found_in_a_binary_by_its_anchor(cli, tmp_path):
    text = "A prompt that starts and ends in ways no table knows, é.\n"
    commit(tmp_path / "codex", {CATALOG_PATH: catalog_text(), table().texts["compaction/prompt"].path: text})
    imported(cli, "--checkout", "codex")
    binary = write_binary(tmp_path / "built", text)
    assert str(Inventory.open("promptkit.lock").load("compaction/prompt", codex=binary)) == text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--codex", "bin/codex", "--model", "plum"], "no model 'plum'; its models are: apple, apple-mini"),
        (["--codex", "bin/codex", "--catalog", "notes"], "name one source"),
        (["--codex", "bin/codex", "--revision", "main"], "--revision needs --checkout"),
        (["--codex", "bin/codex", "--output", "notes"], "exists and is no lock file"),
        (["--catalog", "notes"], "notes:2: is not JSON"),
        (["--catalog", "nameless"], 'entry at /models/0 has no "slug"'),
        (["--checkout", "missing"], "is no git repository"),
        (["--checkout", "other", "--revision", "v2"], "has no revision 'v2'"),
        (["--checkout", "other"], "is it openai/codex?"),
    ],
)
def test_bad_input_exits_2_with_its_cause(cli, binary, tmp_path, arguments, cause):
    (tmp_path / "notes").write_text("{\nmine")
    (tmp_path / "nameless").write_text('{"models": [{"slug": 3}]}')
    commit(tmp_path / "other", {"README": "Something else."})
    result = cli("import", "codex", *arguments)
    assert result.exit_code == 2
    assert cause in result.stderr
    assert (tmp_path / "notes").read_text() == "{\nmine"
    assert not (tmp_path / "promptkit.lock").exists()


def test_a_lock_that_does_not_list_its_chosen_model_keeps_it_too(cli, binary, tmp_path):
    lock = tmp_path / "narrow.lock"
    cli("import", "codex", "--codex", binary, "--model", "apple-mini", "--output", lock)
    stored = json.loads(lock.read_text())
    assert stored.pop("chosen_models") == ["apple-mini"]
    lock.write_text(json.dumps(stored))

    result = cli("import", "codex", "--codex", binary, "--output", lock)

    assert [model["slug"] for model in json.loads(lock.read_text())["models"]] == ["apple-mini"]
    assert "--fresh" in result.stderr
