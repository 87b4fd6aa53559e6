"""Record the real Codex against a scripted loopback server, and replay the folder with no flags."""

import json
import subprocess
import tomllib

import pytest

import promptkit
from tests.relay.running import RECORD
from tests.support.real_codex import ScriptedCodex, run_script, say


def record(codex, folder, *arguments):
    command = [*RECORD, "-o", folder, "--", codex.binary, "exec", "--skip-git-repo-check", *arguments]
    return subprocess.run(
        command,
        env=codex.environment,
        cwd=codex.workspace,
        input=b"",
        capture_output=True,
        check=True,
        timeout=120,
    )


def verdicts(cli, folder):
    return [request["verdict"] for request in json.loads(cli("replay", folder, "--json").stdout)["requests"]]


@pytest.mark.parametrize(("provider", "flags"), [("OpenAI", []), ("Elsewhere", ["--json"])])
def test_a_recorded_exec_run_replays(cli, codex_binary, tmp_path, provider, flags):
    run = tmp_path / "run"
    with ScriptedCodex(codex_binary, tmp_path / "home", provider) as codex:
        codex.replies += [[run_script("text(6 * 7)")], [say("It is 42.")]]
        done = record(codex, run, *flags, "-c", "model_verbosity=high", "What is six times seven?")
    assert b"It is 42." in done.stdout
    assert verdicts(cli, run) == ["matched", "matched"]
    assert len(promptkit.read(run).thread().companions) == len(flags)
    settings = tomllib.loads((run / "config.toml").read_text())
    assert (settings["model_verbosity"], settings["model_providers"]) == (
        "high",
        {"stub": {"name": provider}},
    )
    assert not [file for file in run.rglob("*") if file.is_file() and b"dummy-key" in file.read_bytes()]


def test_a_forks_ancestor_is_copied_and_other_threads_are_not(cli, codex_binary, tmp_path):
    run = tmp_path / "run"
    with ScriptedCodex(codex_binary, tmp_path / "home") as codex:
        codex.replies += [[say("One.")], [say("Unrelated.")], [say("Two.")]]
        with codex.app_server() as server:
            parent, other = (
                server.request("thread/start", cwd=str(codex.workspace))["thread"]["id"] for _ in "ab"
            )
            server.run_turn(parent, "Count.")
            server.run_turn(other, "Something private.")
            fork = server.request("thread/fork", threadId=parent)["thread"]["id"]
        record(codex, run, "resume", fork, "Go on.")
    assert {thread.info.id for thread in promptkit.read(run).threads} == {parent, fork}
    assert verdicts(cli, run) == ["matched"]
