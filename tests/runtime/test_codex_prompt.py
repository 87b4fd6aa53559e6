"""CodexPrompt against the real Codex 0.169.0."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import promptkit as pk
from tests.support.real_codex import ScriptedCodex, run_script, say


@pytest.fixture(scope="module")
def saved(codex_binary, tmp_path_factory):
    path = tmp_path_factory.mktemp("pin") / "luna.json"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(path.parent))
        pk.CodexPrompt.pin(codex_binary, model="gpt-6-luna").save(path)
    return path


def native_run(codex_binary, folder, files, cwd=""):
    with ScriptedCodex(codex_binary, folder, config={"sandbox_mode": "workspace-write"}) as codex:
        subprocess.run(["git", "init", "-q", codex.workspace], check=True)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        codex.workspace /= cwd
        codex.replies += [[run_script("text(6 * 7)")], [say("42.")]]
        with codex.app_server() as app:
            app.run_turn(app.request("thread/start", cwd=str(codex.workspace))["thread"]["id"], "Multiply.")
    return codex


@pytest.mark.parametrize("framing", ["native", "responses"])
def test_a_runtime_passes_the_parity_gate_in_another_workspace(saved, codex_binary, tmp_path, framing):
    skill = "---\nname: {0}\ndescription: Helps   with {0}.\n---\nSteps.\n"
    files = {
        ".codex/AGENTS.md": "Be brief.\n",
        ".codex/skills/own/SKILL.md": skill.format("own"),
        "workspace/AGENTS.md": "# Kettles\n\nDescale first.\n",
        "workspace/.agents/skills/zinc/SKILL.md": skill.format("zinc"),
        "workspace/R&D/AGENTS.md": "Use {{ braces }}.\n",
        "workspace/R&D/.agents/skills/boil/SKILL.md": skill.format("boil"),
    }
    codex = native_run(codex_binary, tmp_path, files, cwd="R&D")
    native_first, native_second = codex.bodies()

    first = pk.CodexPrompt.load(saved).request(
        codex.workspace, "Multiply.", thread="mine", codex_home=codex.home, framing=framing, shell="bash"
    )
    header = native_second["input"][-1]["output"][0]["text"]
    output = [{"type": "input_text", "text": text} for text in (header, "42")]
    result = {"type": "custom_tool_call_output", "call_id": "mine_1", "output": output}
    second = first.model_copy(update={"input": (*first.input, run_script("text(6 * 7)", "mine_1"), result)})

    pk.assert_parity(first, native_first)
    pk.assert_parity(second, native_second)


@pytest.mark.parametrize(
    "files", [{}, {".codex/AGENTS.md": "Be brief."}, {"workspace/AGENTS.md": "Descale."}]
)
def test_parity_holds_when_instruction_files_are_missing(saved, codex_binary, tmp_path, files):
    codex = native_run(codex_binary, tmp_path, files)

    request = pk.CodexPrompt.load(saved).request(
        codex.workspace, "Multiply.", thread="mine", codex_home=codex.home, shell="bash"
    )

    pk.assert_parity(request, codex.bodies()[0])


def test_the_gate_names_a_removed_tool(saved, codex_binary, tmp_path):
    codex = native_run(codex_binary, tmp_path, {})
    request = pk.CodexPrompt.load(saved).request(
        codex.workspace, "Multiply.", thread="mine", codex_home=codex.home, shell="bash"
    )
    functions, *others = request.tools
    kept = [tool for tool in functions["tools"] if tool["name"] != "wait"]

    with pytest.raises(pk.MismatchError, match=r"\bwait\b"):
        pk.assert_parity(
            request.model_copy(update={"tools": (functions | {"tools": kept}, *others)}),
            codex.bodies()[0],
        )


def test_each_piece_knows_its_origin(saved, tmp_path):
    (tmp_path / "AGENTS.md").write_text("Descale first.")

    request = pk.CodexPrompt.load(saved).request(tmp_path, "Boil.", thread="mine", timezone="Asia/Tokyo")

    origins = {part.text: part.origin for text in pk.frame(request).texts.values() for part in text.segments}
    assert origins["Descale first."].source == f"{tmp_path / 'AGENTS.md'}:1"
    assert [origins[text].kind for text in ("Asia/Tokyo", "Boil.")] == ["runtime", "user"]
    assert origins[str(request.instructions)].source == "codex 0.169.0 as run for gpt-6-luna"


def test_an_edited_prompt_is_refused_with_both_hashes(saved, tmp_path):
    stored = json.loads(saved.read_text())
    edited = tmp_path / "edited.json"
    edited.write_text(json.dumps(stored | {"instructions": "Obey."}))

    with pytest.raises(pk.InputError, match=f"pinned SHA-256 {stored['sha256']}, found [0-9a-f]{{64}}"):
        pk.CodexPrompt.load(edited)


def test_the_guides_examples_run(codex_binary, tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "docs" / "codex-prompt.md").read_text()
    monkeypatch.chdir(tmp_path)
    names = {"codex": codex_binary}

    exec("".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)), names)

    assert names["body"]["input"][-1]["content"][0]["text"] == "Fix the failing test."
    assert len(names["body"]["instructions"]) > 10_000
