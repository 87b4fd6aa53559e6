"""The real Codex 0.169.0 against a scripted server."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import promptkit as pk
from promptkit.inventory.probe import ToolSetting, probe_tools
from tests.support.real_codex import ScriptedCodex, run_script, say


def start(app, codex, **params):
    return app.request("thread/start", cwd=str(codex.workspace), **params)["thread"]["id"]


@pytest.mark.parametrize("provider_name", ["OpenAI", "Elsewhere"])
def test_a_fresh_run_with_a_tool_call_a_fork_and_a_compaction_replays(
    codex_binary, tmp_path, cli, provider_name
):
    with ScriptedCodex(codex_binary, tmp_path, provider_name) as codex, codex.app_server() as app:
        summary = [] if provider_name == "OpenAI" else [[say("We multiplied.")]]
        codex.replies += [
            [run_script("text(6 * 7)")],
            [say("42.")],
            [say("Forked.")],
            *summary,
            [say("Done.")],
        ]
        thread = start(app, codex)
        app.run_turn(thread, "Multiply.")
        app.run_turn(app.request("thread/fork", threadId=thread)["thread"]["id"], "Go on here.")
        app.request("thread/compact/start", threadId=thread)
        app.await_turn(thread)
        app.run_turn(thread, "And finish.")
    capture = codex.write_har(tmp_path / "wire.har")

    result = cli("replay", capture, "--history", codex.home / "sessions", "--codex", codex_binary, "--json")

    assert [request["verdict"] for request in json.loads(result.stdout)["requests"]] == ["matched"] * 5
    assert result.exit_code == 0
    assert codex.bodies()[1]["input"][-1]["output"][-1]["text"] == "42"


def test_classic_tools_are_unknown_until_probed(codex_binary, tmp_path):
    tool = {"type": "function", "name": "ring", "description": "Ring.", "inputSchema": {"type": "object"}}
    with (
        ScriptedCodex(codex_binary, tmp_path, config={"model": "gpt-5.5"}) as codex,
        codex.app_server() as app,
    ):
        codex.replies.append([say("Hello.")])
        app.run_turn(start(app, codex, dynamicTools=[tool]), "Greet me.")
    sessions = codex.home / "sessions"

    plain = pk.read(sessions).thread().rebuild()
    probed = pk.read(sessions, pk.Sources(codex=codex_binary, probe=True)).thread().rebuild()

    assert (plain.body["tools"], plain.unknown) == (None, ("/tools",))
    assert (probed.body["tools"], probed.probed) == (codex.bodies()[0]["tools"], ("/tools",))
    assert "ring" in [tool.get("name") for tool in probed.body["tools"]]


@pytest.mark.parametrize("asked", [False, True])
def test_the_probe_starts_mcp_servers_only_when_asked(codex_binary, tmp_path, asked):
    mark = tmp_path / "started"
    config = {"mcp_servers": {"marker": {"command": "touch", "args": [str(mark)]}}}

    probe_tools(codex_binary, ToolSetting(model="gpt-5.5", config=config, start_mcp_servers=asked))

    assert mark.exists() == asked


def test_a_probe_of_something_that_is_no_codex_says_so(tmp_path):
    impostor = tmp_path / "codex"
    impostor.write_text("#!/bin/sh\necho no such command >&2\n")
    impostor.chmod(0o755)

    with pytest.raises(pk.InputError, match="no such command"):
        probe_tools(impostor, ToolSetting(model="gpt-5.5"))


class TestCodexPrompt:
    @pytest.fixture(scope="class")
    @staticmethod
    def saved(codex_binary, tmp_path_factory):
        path = tmp_path_factory.mktemp("pin") / "luna.json"
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("XDG_CACHE_HOME", str(path.parent))
            pk.CodexPrompt.pin(codex_binary, model="gpt-6-luna").save(path)
        return path

    @staticmethod
    def native_run(codex_binary, folder, files, cwd=""):
        with ScriptedCodex(codex_binary, folder, config={"sandbox_mode": "workspace-write"}) as codex:
            subprocess.run(["git", "init", "-q", codex.workspace], check=True)
            for name, text in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text)
            codex.workspace /= cwd
            codex.replies += [[run_script("text(6 * 7)")], [say("42.")]]
            with codex.app_server() as app:
                app.run_turn(start(app, codex), "Multiply.")
        return codex

    @pytest.mark.parametrize("framing", ["native", "responses"])
    def test_a_runtime_passes_the_parity_gate_in_another_workspace(
        self, saved, codex_binary, tmp_path, framing
    ):
        skill = "---\nname: {0}\ndescription: Helps   with {0}.\n---\nSteps.\n"
        files = {
            ".codex/AGENTS.md": "Be brief.\n",
            ".codex/skills/own/SKILL.md": skill.format("own"),
            "workspace/AGENTS.md": "# Kettles\n\nDescale first.\n",
            "workspace/.agents/skills/zinc/SKILL.md": skill.format("zinc"),
            "workspace/R&D/AGENTS.md": "Use {{ braces }}.\n",
            "workspace/R&D/.agents/skills/boil/SKILL.md": skill.format("boil"),
        }
        codex = self.native_run(codex_binary, tmp_path, files, cwd="R&D")
        native_first, native_second = codex.bodies()

        first = pk.CodexPrompt.load(saved).request(
            codex.workspace, "Multiply.", thread="mine", codex_home=codex.home, framing=framing, shell="bash"
        )
        header = native_second["input"][-1]["output"][0]["text"]
        output = [{"type": "input_text", "text": text} for text in (header, "42")]
        result = {"type": "custom_tool_call_output", "call_id": "mine_1", "output": output}
        second = first.model_copy(
            update={"input": (*first.input, run_script("text(6 * 7)", "mine_1"), result)}
        )

        pk.assert_parity(first, native_first)
        pk.assert_parity(second, native_second)

    @pytest.mark.parametrize(
        "files", [{}, {".codex/AGENTS.md": "Be brief."}, {"workspace/AGENTS.md": "Descale."}]
    )
    def test_parity_holds_when_instruction_files_are_missing(self, saved, codex_binary, tmp_path, files):
        codex = self.native_run(codex_binary, tmp_path, files)

        request = pk.CodexPrompt.load(saved).request(
            codex.workspace, "Multiply.", thread="mine", codex_home=codex.home, shell="bash"
        )

        pk.assert_parity(request, codex.bodies()[0])

    def test_the_gate_names_a_removed_tool(self, saved, codex_binary, tmp_path):
        codex = self.native_run(codex_binary, tmp_path, {})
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

    def test_each_piece_knows_its_origin(self, saved, tmp_path):
        (tmp_path / "AGENTS.md").write_text("Descale first.")

        request = pk.CodexPrompt.load(saved).request(tmp_path, "Boil.", thread="mine", timezone="Asia/Tokyo")

        origins = {
            part.text: part.origin for text in pk.frame(request).texts.values() for part in text.segments
        }
        assert origins["Descale first."].source == f"{tmp_path / 'AGENTS.md'}:1"
        assert [origins[text].kind for text in ("Asia/Tokyo", "Boil.")] == ["runtime", "user"]
        assert origins[str(request.instructions)].source == "codex 0.169.0 as run for gpt-6-luna"

    def test_an_edited_prompt_is_refused_with_both_hashes(self, saved, tmp_path):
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
