"""The examples in the guides run as they are printed."""

import re
from pathlib import Path

import pytest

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
from tests.support.journals import faults, verdicts

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    text = (DOCS / page).read_text("utf-8")
    return re.findall(rf"^```{language}(?: (\S+))?\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def model(body):
    """Calls the first tool once, and otherwise just answers."""
    id = f"r{abs(hash(str(body)))}"
    if "max_tokens" in body:
        return whole(servers.message(id, "Fine."))
    if body.get("tools") and body["input"][-1].get("role") == "user":
        return whole(response(id, CALL | {"name": body["tools"][0]["name"]}))
    return whole(response(id, says("Fine.")))


@pytest.fixture
def workspace(tmp_path, monkeypatch, server):
    server.script = model
    monkeypatch.chdir(tmp_path)
    for provider, base in (("OPENAI", "/v1"), ("ANTHROPIC", "")):
        monkeypatch.setenv(f"{provider}_BASE_URL", server.url + base)
        monkeypatch.setenv(f"{provider}_API_KEY", "dummy")
    for name, text in blocks("library.md", "jinja") + blocks("library.md", "markdown"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, "utf-8")
    return tmp_path


def test_the_library_guide_runs_from_top_to_bottom(workspace, monkeypatch, caplog):
    steered = [
        steer_event("accepted", "s1"),
        cut_by_steer("r1"),
        created("r2"),
        completed("r2", says("Fine.")),
    ]
    namespace = {}
    with socket_server([created("r1")], steered) as (socket_url, _):
        for _, code in blocks("library.md", "python"):
            with monkeypatch.context() as patch:
                if ".connect()" in code:
                    patch.setenv("OPENAI_BASE_URL", socket_url)
                exec(compile(code, "docs/library.md", "exec"), namespace)

    journals = sorted(workspace.glob("*.jsonl"))
    assert len(journals) >= 5 and not caplog.records
    for journal in journals:
        assert (set(verdicts(journal)), faults(journal)) == ({"matched"}, []), journal.name


def test_the_journal_in_the_format_guide_is_valid_and_replays(tmp_path):
    (_, text), *_ = blocks("journal.md", "jsonl")
    (path := tmp_path / "run.jsonl").write_text(text, "utf-8")
    assert (verdicts(path), faults(path)) == (["matched"], [])
