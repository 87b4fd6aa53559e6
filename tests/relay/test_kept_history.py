"""What `record` keeps of an agent's home after a run."""

import json
import os
import time
import tomllib
from datetime import UTC, datetime

import pytest

import promptkit as pk
from promptkit.agents.agent import RecordedRun
from promptkit.agents.codex.config import kept_settings
from promptkit.agents.registry import agents
from promptkit.records.errors import Problems
from promptkit.secrets.placeholders import MASK
from tests.exports.homes import FORK, ROOT, prompt, write_codex_home, write_session

CATALOG = {"fetched_at": "2026-03-01T09:00:00Z", "models": [{"slug": "m"}]}


@pytest.fixture
def keep(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    monkeypatch.chdir(tmp_path)
    started = time.time() - 10

    def keep(agent, *command, threads=(), traces=()):
        problems, run = Problems(), RecordedRun(command, tmp_path / "run", threads, traces, started)
        agents()[agent].keep_history(run, problems)
        return sorted(path.stem for path in run.folder.glob("projects/*/*.jsonl")), list(problems)

    return keep


def session(folder, id, *said, cwd=None):
    """Each prompt with how many seconds ago it was typed."""
    times = [datetime.fromtimestamp(time.time() - ago, UTC).isoformat() for _, ago in said]
    lines = [
        prompt(text) | {"timestamp": at, "cwd": cwd or os.getcwd()}
        for (text, _), at in zip(said, times, strict=True)
    ]
    write_session(folder / "claude" / "projects" / "-repo", id, lines)


def test_a_run_that_names_no_session_keeps_the_one_that_began_here(keep, tmp_path):
    session(tmp_path, ROOT, ("Count.", 5))
    session(tmp_path, FORK, ("Earlier.", 99), ("Still at work.", 5))
    session(tmp_path, "elsewhere", ("Count.", 5), cwd="/elsewhere")
    assert keep("claude", "sh", "-c", "claude -p Count.") == ([ROOT], [])


def test_a_continued_session_is_kept(keep, tmp_path):
    session(tmp_path, ROOT, ("Earlier.", 99), ("Go on.", 5))
    assert keep("claude", "claude", "--continue", "-p") == ([ROOT], [])


def test_of_sessions_that_began_together_only_the_commands_own_is_kept(keep, tmp_path):
    session(tmp_path, ROOT, ("Count.", 5))
    session(tmp_path, FORK, ("Something private.", 5))
    kept, (problem,) = keep("claude", "claude", "-p")
    assert kept == []
    assert f"none is copied: {ROOT}, {FORK}" in problem.cause
    assert keep("claude", "claude", "-p", "Count.") == ([ROOT], [])


def test_a_session_whose_process_is_still_running_is_not_the_runs(keep, tmp_path):
    session(tmp_path, ROOT, ("Count.", 5))
    session(tmp_path, FORK, ("Something private.", 5))
    (tmp_path / "claude" / "sessions").mkdir()
    (tmp_path / "claude" / "sessions" / "7.json").write_text(json.dumps({"pid": 7, "sessionId": FORK}))
    assert keep("claude", "claude") == ([ROOT], [])


@pytest.mark.parametrize(
    "user", [json.dumps({"device_id": "d", "session_id": ROOT}), f"user_a_session_{ROOT}"]
)
def test_dumped_requests_name_the_sessions(keep, tmp_path, user):
    session(tmp_path, ROOT, ("Earlier.", 99), ("Picked from the list.", 5))
    session(tmp_path, FORK, ("Something private.", 5))
    said = json.dumps({"metadata": {"user_id": f"session_{FORK}"}})
    request = tmp_path / "1.request.json"
    request.write_text(json.dumps({"messages": [{"content": said}], "metadata": {"user_id": user}}))
    assert keep("claude", "claude", traces=[request]) == ([ROOT], [])


@pytest.fixture
def home(tmp_path):
    home = write_codex_home(tmp_path / "codex")
    rollout = home / "sessions" / "run.jsonl"
    text = rollout.read_text().replace(
        '"cli_version"', f'"cwd": {json.dumps(str(tmp_path / "shop"))}, "cli_version"'
    )
    rollout.with_name(f"rollout-{ROOT}.jsonl").write_text(text)
    rollout.unlink()
    with (home / "config.toml").open("a") as config:
        config.write(
            '[mcp_servers.stock]\ncommand = "private"\nenv = {A = "private"}\n[features]\na = true\n'
        )
    (home / "work.config.toml").write_text('service_tier = "flex"\nfeatures.b = true\nnotify = ["private"]\n')
    (home / "models_cache.json").write_text(json.dumps(CATALOG | {"identity": "private"}))
    (home / "agents").mkdir()
    (home / "agents" / "clerk.toml").write_text('name = "clerk"\nmodel = "m"\nnotify = ["private"]\n')
    for path in home.rglob("*.*"):
        os.utime(path, (1000, 1000))
    return home


def settings(folder):
    return tomllib.loads((folder / "config.toml").read_text())


def test_record_and_export_keep_the_same_settings_and_the_fetched_catalog(keep, home, tmp_path):
    keep("codex", "codex", threads=[ROOT])
    pk.export(home, tmp_path / "copy", format="native")
    for folder in (tmp_path / "run", tmp_path / "copy"):
        assert settings(folder) == {
            "features": {"a": True},
            "model_verbosity": "low",
            "tool_output_token_limit": 9000,
            "model_providers": {"my.gate": {"name": "Gate"}},
            "mcp_servers": {"stock": {}},
        }
        assert json.loads((folder / "models_cache.json").read_text()) == CATALOG
        assert tomllib.loads((folder / "agents" / "clerk.toml").read_text()) == {
            "name": "clerk",
            "model": "m",
        }
        files = [path for path in folder.rglob("*.*") if path.suffix != ".jsonl"]
        assert {(path.stat().st_mtime, "private" in path.read_text()) for path in files} == {(1000, False)}
    assert (tmp_path / "copy" / "work.config.toml").exists()


@pytest.mark.parametrize(("trust", "verbosity"), [("trusted", "high"), ("untrusted", "low")])
def test_the_profile_the_project_and_the_flags_are_laid_over_the_home(keep, home, tmp_path, trust, verbosity):
    (tmp_path / "shop" / ".codex").mkdir(parents=True)
    (tmp_path / "shop" / ".codex" / "config.toml").write_text('model_verbosity = "high"\nmodel = "a"\n')
    with (home / "config.toml").open("a") as config:
        config.write(f'[projects.{json.dumps(str(tmp_path / "shop"))}]\ntrust_level = "{trust}"\n')
    keep("codex", "codex", "-p", "work", "-cmodel=b", "--disable=a", "--search", threads=[ROOT])
    kept = settings(tmp_path / "run")
    assert (kept["model_verbosity"], kept["service_tier"], kept["model"]) == (verbosity, "flex", "b")
    assert (kept["features"], kept["web_search"]) == ({"a": False, "b": True}, "live")


def test_settings_that_differ_from_an_earlier_runs_are_dated_from_this_one(keep, home, tmp_path):
    for flags, is_old in (([], True), ([], True), (["-c", "model_verbosity=high"], False)):
        keep("codex", "codex", *flags, threads=[ROOT])
        assert ((tmp_path / "run" / "config.toml").stat().st_mtime == 1000) == is_old
    keep("codex", "codex", "-c", "model_verbosity=high", threads=[ROOT])
    assert (tmp_path / "run" / "config.toml").stat().st_mtime > 1000


def test_only_an_address_that_marks_azure_is_kept():
    urls = {
        "a": "https://me:private@shop.openai.azure.com/openai/private?key=private",
        "b": "https://private.test",
    }
    kept = kept_settings({"model_providers": {id: {"base_url": url} for id, url in urls.items()}})
    assert kept == {"model_providers": {"a": {"base_url": "https://shop.openai.azure.com/openai"}, "b": {}}}


def test_a_kept_session_loses_the_headers_of_a_failed_reply(keep, tmp_path):
    failure = {"type": "system", "subtype": "api_error", "error": {"headers": {"x-gate": "letmein"}}}
    saved = write_session(tmp_path / "claude" / "projects" / "-repo", ROOT, [prompt("Go."), failure])
    keep("claude", "claude", threads=[ROOT])
    kept = tmp_path / "run" / "projects" / "-repo" / saved.name
    assert kept.read_text() == saved.read_text().replace("letmein", MASK)
