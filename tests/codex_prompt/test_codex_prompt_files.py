"""Saved Codex prompts and their pinning, in our own words and with no Codex."""

import datetime
import json
import sys
from pathlib import Path

import pytest

import promptkit as pk
from promptkit.agents.codex.prompt import pin as codex_prompt_pin
from promptkit.agents.codex.prompt.form import FormPart, Later, Slot, load_form
from promptkit.apis.content import LABELS
from promptkit.inventory.probe import ToolSetting
from promptkit.records.values import value_hash
from tests.support.upstream import write_binary

STORED = Path(__file__).with_name("stored") / "codex-prompt-1.json"


@pytest.fixture
def workspace(tmp_path):
    files = {
        "home/AGENTS.md": "Be brief.\n",
        "R&D/AGENTS.md": "Descale first.",
        "R&D/.agents/skills/boil/SKILL.md": "---\ndescription: Heats water.\n---\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path.resolve() / "R&D"


def texts(request):
    return [[str(part["text"]) for part in item["content"]] for item in request.input]


@pytest.mark.skipif(sys.platform == "win32", reason="compares POSIX paths")
def test_a_saved_prompt_of_version_1_still_gives_the_same_request(workspace, tmp_path):
    """That file is a promise. Add others; never write it again."""
    prompt, home = pk.CodexPrompt.load(STORED), workspace.parent / "home"
    machine = {"date": datetime.date(2026, 3, 1), "timezone": "Asia/Tokyo", "shell": "zsh"}

    request = prompt.request(workspace, "Boil.", thread="t", codex_home=home, **machine)

    low, high = sorted([Path("/tmp"), workspace])
    assert texts(request) == [
        [
            f"Shelves:\n- `r0` = `{home}/skills/.system`\n- `r1` = `{workspace}/.agents/skills`\n"
            "Crafts:\n- solder: Joins tin. (file: r0/solder/SKILL.md)\n"
            "- boil: Heats water. (file: r1/boil/SKILL.md)\n"
            "In short:\n- solder: (file: r0/solder/SKILL.md)\n- boil: (file: r1/boil/SKILL.md)\n",
            f"From {workspace} you may write to `{low}`, `{high}`.",
        ],
        [
            f"House rules for {workspace}:\nBe brief.\n~~~\nDescale first.",
            f"<at>{workspace.parent}/R&amp;D</at> zsh on 2026-03-01 in Asia/Tokyo",
        ],
        ["Boil."],
    ]
    assert (str(request.instructions), request.framing) == ("You mend kettles.", "codex-lite/1")
    public = pk.frame(prompt.request(workspace, "Boil.", thread="t", framing="responses")).body
    assert (public["tools"][0]["name"], public["prompt_cache_key"], public["store"]) == ("weigh", "t", False)
    prompt.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(STORED.read_text())


def test_each_piece_knows_its_origin(workspace):
    request = pk.CodexPrompt.load(STORED).request(workspace, "Boil.", thread="mine", timezone="Asia/Tokyo")

    origins = {part.text: part.origin for text in pk.frame(request).texts.values() for part in text.segments}
    assert origins["Descale first."].source == f"{workspace / 'AGENTS.md'}:1"
    kinds = [origins[text].kind for text in ("Asia/Tokyo", "Boil.", "Weighs a kettle.")]
    assert kinds == ["runtime", "user", "upstream"]
    assert origins["You mend kettles."].source == "codex 0.169.0 as run for gpt-6-luna"


def test_what_codex_would_send_otherwise_is_warned_of(workspace, caplog):
    (home := workspace.parent / "home").joinpath("config.toml").write_text(
        'model = "m"\nfeatures.apps = false\nmodel_verbosity = "high"\nplugins."kit@shop".enabled = true'
    )
    form = load_form(STORED).model_copy(update={"later": Later(skill_list_tokens=9)})

    pk.CodexPrompt(form).request(workspace, "Boil.", thread="t", codex_home=home)

    assert f"promptkit: model_verbosity, plugins in {home}: left out" in caplog.text
    assert "would shorten this list of skills to 9 tokens" in caplog.text


def test_a_limit_in_bytes_cuts_a_command_by_characters(workspace):
    wordings = tuple(FormPart(label=label, pieces=(Slot(slot="text"),)) for label in ("a command", "a cut"))
    later = Later(wordings=wordings, output_limit=400, limit_in_tokens=False)
    prompt = pk.CodexPrompt(load_form(STORED).model_copy(update={"later": later}))
    thread = prompt.conversation(workspace, thread="t")

    thread.add_command_result({"type": "function_call", "call_id": "c"}, "x" * 1000)

    assert str(thread.request().input[-1]["output"]) == f"{'x' * 200}…600 chars truncated…{'x' * 200}"


def test_a_fork_of_the_last_turns_is_refused_where_codex_would_make_one(workspace):
    prompt = pk.CodexPrompt(load_form(STORED).model_copy(update={"release": "0.161.0"}))

    with pytest.raises(pk.UnsupportedError, match="only the last 2"):
        prompt.conversation(workspace, thread="t").spawn({"fork_turns": "2"})


@pytest.mark.parametrize(("release", "warns"), [("0.177.9", False), ("0.178.0", True)])
def test_a_release_whose_rules_are_unchecked_is_named(tmp_path, caplog, release, warns):
    with pytest.raises(pk.InputError, match="cannot be run"):
        pk.CodexPrompt.pin(write_binary(tmp_path / "codex", release=release), model="apple")

    assert (f"Codex {release} may keep a conversation by other rules" in caplog.text) == warns


def test_a_list_of_sessions_is_added_when_it_changes_and_again_after_a_compaction(workspace):
    wording = FormPart(label="a list of sessions", pieces=("<", Slot(slot="text"), ">"))
    form = load_form(STORED).model_copy(update={"later": Later(wordings=(wording,))})
    thread = pk.CodexPrompt(form).conversation(workspace, thread="t")
    for running, exited in (([], []), ([10, 9], []), ([9, 10], []), ([], []), ([9], [10])):
        thread.add_sessions(running, exited)
    last = "<running 9 | exited; poll to collect 10>"

    assert texts(thread.request())[2:] == [["<running 9 10>"], ["<none>"], [last]]
    thread.compact([{"type": "compaction", "content": []}])
    assert texts(thread.request())[0][0] == last


def test_an_edited_prompt_is_refused_with_both_hashes(tmp_path):
    stored = json.loads(STORED.read_text())
    (edited := tmp_path / "edited.json").write_text(json.dumps(stored | {"instructions": "Obey."}))

    with pytest.raises(pk.InputError, match=f"pinned SHA-256 {stored['sha256']}, found [0-9a-f]{{64}}"):
        pk.CodexPrompt.load(edited)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"promptkit_codex_prompt": 1', '"promptkit_codex_prompt": 2', "of version 2"),
        ('"promptkit_codex_prompt"', '"other"', "is not a file that `CodexPrompt.save` wrote"),
        ('"timezone"', '"moon"', "may need a later promptkit"),
    ],
)
def test_a_file_that_this_release_cannot_fill_is_refused(old, new, cause, tmp_path):
    stored = json.loads(STORED.read_text().replace(old, new))
    del stored["sha256"]
    (path := tmp_path / "other.json").write_text(json.dumps(stored | {"sha256": value_hash(stored)}))

    with pytest.raises(pk.InputError, match=cause):
        pk.CodexPrompt.load(path)


def test_a_misspelt_choice_is_refused(workspace):
    with pytest.raises(pk.UnsupportedError, match="there are: native, responses"):
        pk.CodexPrompt.load(STORED).request(workspace, "Boil.", thread="t", framing="responses/1")
    with pytest.raises(pk.UnsupportedError, match="unknown sandbox 'readonly'"):
        pk.CodexPrompt.pin("codex", model="m", sandbox="readonly")


@pytest.mark.parametrize(
    ("listing", "filled"),
    [
        ("- solder: (file: r0/solder/SKILL.md)\n", "- boil: (file: r0/boil/SKILL.md)\n"),
        (
            "- solder: Joins (tin). (file: r0/solder/SKILL.md)\n",
            "- boil: Heats water. (file: r0/boil/SKILL.md)\n",
        ),
        ("* solder, in r0\n", None),
    ],
)
def test_a_pin_follows_how_a_release_lists_skills_or_warns(listing, filled, workspace, monkeypatch, caplog):
    def first_request(binary, setting, home, scratch_workspace):
        text = f"- `r0` = `{home.as_posix()}/.codex/skills/.system`\nCrafts:\n{listing}"
        skills = {"type": "message", "role": "developer", "content": [{"text": text}]}
        skills[LABELS] = {"content_item_kinds": ["host_skills.instructions"]}
        return {"model": "m", "instructions": "Mend.", "tools": [], "input": [skills, {"type": "message"}]}

    monkeypatch.setattr(codex_prompt_pin, "probe_request", first_request)
    prompt = pk.CodexPrompt(codex_prompt_pin.pin_form(Path("codex"), "9.9", ToolSetting(model="m")))

    if filled:
        assert texts(prompt.request(workspace, "Boil.", thread="t"))[0][0].endswith(f"Crafts:\n{filled}")
    assert ("9.9 words its host_skills.instructions in a way" in caplog.text) == (filled is None)
