"""Record the real Codex against a scripted loopback server, and replay the folder with no flags."""

import json
import shlex
import subprocess
import sys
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
    assert b"It is 42." in done.stdout and b"cannot check" not in done.stderr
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


@pytest.mark.skipif(sys.platform == "win32", reason="starts `record` through a shell script")
@pytest.mark.parametrize("provider", ["OpenAI", "Elsewhere"])
def test_a_recorded_app_server_replays_and_owns_up_to_its_compaction(codex_binary, tmp_path, provider):
    run, said, launcher = tmp_path / "run", tmp_path / "stderr", tmp_path / "codex"
    command = shlex.join([*RECORD, "-o", str(run), "--", str(codex_binary)])
    launcher.write_text(f'#!/bin/sh\nexec {command} "$@" 2>{shlex.quote(str(said))}\n')
    launcher.chmod(0o755)
    with ScriptedCodex(launcher, tmp_path / "home", provider) as codex, codex.app_server() as server:
        codex.replies += [[say("One.")], [say("Two.")], [say("Three.")]]
        thread = server.request("thread/start", cwd=str(codex.workspace))["thread"]["id"]
        server.run_turn(thread, "Count.")
        server.request("thread/compact/start", threadId=thread)
        server.await_turn(thread)
        server.run_turn(thread, "Go on.")

    report = promptkit.replay(run)
    assert [request.index for request in report.requests if request.verdict == "matched"] == [1, 3]
    assert {request.verdict for request in report.requests} <= {"matched", "unverifiable"}
    assert "replay cannot check this run's 1 compaction request" in said.read_text()
