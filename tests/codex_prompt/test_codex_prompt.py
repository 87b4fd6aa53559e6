"""CodexPrompt against the real Codex 0.169.0."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import promptkit as pk
from tests.recorder.servers import CALL, RESULT, Answer, completed, says, streamed
from tests.support.journals import verdicts
from tests.support.real_codex import ScriptedCodex, run_script, say


@pytest.fixture(scope="module")
def saved(codex_binary, tmp_path_factory):
    path = tmp_path_factory.mktemp("pin") / "luna.json"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(path.parent))
        pk.CodexPrompt.pin(codex_binary, model="gpt-6-luna").save(path)
    return path


def native_run(codex_binary, folder, files, cwd="", tasks=("Multiply.",)):
    """`files` holds each file's text, or the path that a link leads to."""
    with ScriptedCodex(codex_binary, folder, config={"sandbox_mode": "workspace-write"}) as codex:
        subprocess.run(["git", "init", "-q", codex.workspace], check=True)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(text, Path):
                (folder / name).symlink_to(text)
            else:
                with (folder / name).open("a") as file:
                    file.write(text)
        codex.workspace /= cwd
        codex.replies += [[run_script("text(6 * 7)")], *([say("42.")] for _ in tasks)]
        with codex.app_server() as app:
            thread = app.request("thread/start", cwd=str(codex.workspace))["thread"]["id"]
            for task in tasks:
                app.run_turn(thread, task)
    return codex


def test_a_runtime_passes_the_parity_gate_in_another_workspace(saved, codex_binary, tmp_path):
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

    for framing in ("native", "responses"):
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


@pytest.mark.parametrize("files", [{".codex/AGENTS.md": "Be brief."}, {"workspace/AGENTS.md": "Descale."}])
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


def test_skills_are_listed_as_codex_lists_them_however_they_are_written(
    saved, codex_binary, tmp_path, caplog
):
    front_matter = {
        "colon": "description: Use when: it rains # or snows\nmetadata:\n  short-description: a: b",
        "block": "hint: [a] b\ndescription: >\n  Folded: as it: is\n\n  written",
        "long": "description: " + "word " * 400,
        "number": "name: 12\ndescription: no",
        "a/b/c/d/e/deep": "description: Found.",
        "a/b/c/d/e/deep/deeper": "description: Too deep.",
        "wordy": f"name: {'n' * 65}\ndescription: Its name is too long.",
        "broken": "description: x\n}{",
        "tabs": "description:\tA\ttab.\t\n ---",
        "kit/skills/inner": "description: In a plugin.",
        "chat": "description: For another product.",
        "shy": "description: Only on request.",
        "../../../shared/far": "description: Behind a link.",
    }
    skills = "workspace/.agents/skills"
    files = {f"{skills}/{name}/SKILL.md": f"---\n{text}\n---\n" for name, text in front_matter.items()}
    files[f"{skills}/shy/agents/openai.yaml"] = "policy:\n  allow_implicit_invocation: false"
    files[f"{skills}/long/agents/openai.yaml"] = "}{"
    files[f"{skills}/chat/agents/openai.yaml"] = "policy:\n  products: [chatgpt]"
    files[f"{skills}/kit/.claude-plugin/plugin.json"] = '{"name": "tools"}'
    files[f"{skills}/linked/SKILL.md"] = tmp_path / skills / "number" / "SKILL.md"
    files[f"{skills}/near"] = tmp_path / "shared" / "far"
    files["shared/far/loop"] = tmp_path / "shared"
    files["workspace/.codex/skills"] = tmp_path / skills
    codex = native_run(codex_binary, tmp_path, files)

    request = pk.CodexPrompt.load(saved).request(
        codex.workspace, "Multiply.", thread="mine", codex_home=codex.home, shell="bash"
    )

    pk.assert_parity(request, codex.bodies()[0])
    assert json.dumps(codex.bodies()[0]).count("(file: r0/") == 8
    assert [Path(record.args[0]).parent.name for record in caplog.records] == ["broken", "wordy"]


@pytest.mark.parametrize(
    "settings",
    [
        'project_doc_fallback_filenames = ["CLAUDE.md"]\nproject_doc_max_bytes = 12',
        "projects.'{0}'.trust_level = 'untrusted'",
        "skills.config = [{{name = 'imagegen', enabled = false}}, {{path = '{0}/{1}', enabled = false}}]",
    ],
)
def test_the_homes_settings_decide_which_files_count(saved, codex_binary, tmp_path, caplog, settings):
    skill = ".agents/skills/boil/SKILL.md"
    files = {
        ".codex/config.toml": settings.format(tmp_path / "workspace", skill),
        "workspace/AGENTS.md": "Descale.",
        "workspace/in/CLAUDE.md": "Rinse twice.",
        f"workspace/{skill}": "---\ndescription: Heats.\n---\n",
    }
    codex = native_run(codex_binary, tmp_path, files, cwd="in", tasks=["$boil"])

    request = pk.CodexPrompt.load(saved).request(
        codex.workspace, "$boil", thread="mine", codex_home=codex.home, shell="bash"
    )

    pk.assert_parity(request, codex.bodies()[0])
    assert not caplog.records


def test_a_recorded_loop_with_a_tool_call_and_a_second_turn_passes_the_gate(
    saved, codex_binary, tmp_path, client, recorder, server, path
):
    codex = native_run(codex_binary, tmp_path, {}, tasks=["Multiply.", "Again."])
    server.answers += [
        Answer([stream.encode()], headers={"content-type": "text/event-stream"})
        for _, stream in codex.server.exchanges
    ]
    first = pk.CodexPrompt.load(saved).request(
        codex.workspace, "Multiply.", thread="mine", codex_home=codex.home, framing="responses", shell="bash"
    )
    result = {key: codex.bodies()[1]["input"][-1][key] for key in ("type", "call_id", "output")}

    thread = recorder.thread()
    for items in (first.input, [result], ["Again."]):
        thread.add(*items)
        with recorder.sending(first.model_copy(update={"input": thread.context()})) as body:
            list(client.responses.create(**body))

    pk.assert_parity(path, codex.write_har(tmp_path / "native.har"))
    assert verdicts(path) == ["matched"] * 3


def test_the_guides_examples_run(codex_binary, tmp_path, monkeypatch, server, caplog):
    guide = (Path(__file__).parents[2] / "docs" / "pins.md").read_text("utf-8")
    guide = guide[guide.index("## Codex's prompt in your own runtime") :]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    server.answers += [streamed([completed("r1", CALL)]), streamed([completed("r2", says("Fixed."))])]
    names = {"codex": codex_binary, "run_tool": lambda call: "seen"}

    exec("".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)), names)

    *_, task, call, result = names["body"]["input"]
    assert (task["content"][0]["text"], call, result) == ("Fix the failing test.", CALL, RESULT)
    assert (verdicts(tmp_path / "mine.jsonl"), caplog.records) == (["matched"] * 2, [])
    assert len(names["body"]["instructions"]) > 10_000
