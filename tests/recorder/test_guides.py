"""The examples in the guides run as they are printed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import promptkit as pk
from promptkit.cli.main import main
from tests.recorder import servers
from tests.recorder.servers import (
    CALL,
    completed,
    created,
    cut_by_steer,
    response,
    says,
    socket_server,
    steer_event,
    whole,
)
from tests.support.journals import faults, verdicts, wires

DOCS = Path(__file__).parents[2] / "docs"
RECORDING, BUILDING = (DOCS / "library.md").read_text("utf-8").split("\n## Building requests\n")


def blocks(text, language):
    return re.findall(rf"^```{language}(?: (\S+))?\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def model(body):
    """Calls the first tool once, and otherwise just answers."""
    id = f"r{abs(hash(str(body)))}"
    if "max_tokens" in body:
        return whole(servers.message(id, "Fine."))
    if body.get("tools") and body["input"][-1].get("role") == "user":
        return whole(response(id, CALL | {"name": body["tools"][0]["name"]}))
    usage = {"input_tokens": 9, "output_tokens": 2, "total_tokens": 11}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    return whole(
        response(id, says("Fine."), created_at=1, model=body["model"], status="completed", usage=usage)
    )


@pytest.fixture
def workspace(tmp_path, monkeypatch, server):
    server.script = model
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    for provider, base in (("OPENAI", "/v1"), ("ANTHROPIC", "")):
        monkeypatch.setenv(f"{provider}_BASE_URL", server.url + base)
        monkeypatch.setenv(f"{provider}_API_KEY", "dummy")
    for name, text in (block for kind in ("jinja", "markdown", "js") for block in blocks(RECORDING, kind)):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, "utf-8")
    return tmp_path


def test_the_library_guide_runs_from_top_to_bottom_twice(workspace, monkeypatch, caplog):
    steered = [
        steer_event("accepted", "s1"),
        cut_by_steer("r1"),
        created("r2"),
        completed("r2", says("Fine.")),
    ]
    namespace = {}
    with socket_server(*[[created("r1")], steered] * 2) as (socket_url, _):
        for _, code in blocks(RECORDING, "python") * 2:
            with monkeypatch.context() as patch:
                if ".connect()" in code:
                    patch.setenv("OPENAI_BASE_URL", socket_url)
                exec(compile(code, "docs/library.md", "exec"), namespace)

    hooked = [workspace / "agents.jsonl", workspace / "pydantic.jsonl"]
    journals = sorted({*workspace.glob("*.jsonl")} - {*hooked})
    assert len(journals) >= 5 and not [record for record in caplog.records if record.name == "promptkit"]
    for journal in journals:
        assert (set(verdicts(journal)), faults(journal)) == ({"matched"}, []), journal.name
    bodies = [wire.body() for wire in wires(workspace / "threads.jsonl")]
    assert [len(body["input"]) for body in bodies] == [1, 4, 6, 6] * 2
    for journal in hooked:
        assert [thread.info.id for thread in pk.read(journal).threads] == ["helper", "helper~2"]
        arguments = [
            "blame",
            str(journal),
            "--thread",
            "helper",
            "--sources",
            "prompts",
            "--find",
            "whole cents",
        ]
        assert "helper.md:1" in CliRunner().invoke(main, arguments).output


@pytest.mark.skipif(
    not shutil.which("node") or sys.platform == "win32", reason="needs Node and a POSIX shell"
)
def test_the_node_recipe_is_recorded_played_and_blamed(workspace, server, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    ((_, commands),) = blocks(RECORDING, "sh")

    done = subprocess.run(["sh", "-ec", commands], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert (done.stdout.count("Fine."), len(server.bodies)) == (2, 1)
    assert "prompts/helper.md:1" in done.stdout


def test_the_examples_of_building_requests_print_what_is_shown(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ((name, template),) = blocks(BUILDING, "jinja")
    Path(name).parent.mkdir()
    Path(name).write_text(template, "utf-8")
    exec("".join(code for _, code in blocks(BUILDING, "python")), {})
    assert capsys.readouterr().out == "".join(text for _, text in blocks(BUILDING, "text"))


def test_the_journal_in_the_format_guide_is_valid_and_replays(tmp_path):
    (_, text), *_ = blocks((DOCS / "journal.md").read_text("utf-8"), "jsonl")
    (path := tmp_path / "run.jsonl").write_text(text, "utf-8")
    assert (verdicts(path), faults(path)) == (["matched"], [])
