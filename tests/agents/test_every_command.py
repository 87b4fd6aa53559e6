"""An agent that meets the interface is served by every command, with no code of its own elsewhere."""

import json
from pathlib import Path

import pytest

from promptkit.agents import registry
from tests.agents.files import state_of, write_lines
from tests.agents.opencode_databases import Database, text, tokens
from tests.agents.pi_sessions import PiSession

QUESTION, ANSWER, SECOND = "How many quinces are left?", "Eleven.", "And medlars?"


def toy():
    lines = [
        {"toy": "thread-one", "at": "2026-11-02T09:00:00Z"},
        {"role": "user", "says": QUESTION},
        {"role": "assistant", "says": ANSWER, "tokens": [100, 5]},
        {"role": "user", "says": SECOND},
        {"role": "assistant", "says": "None.", "tokens": [120, 7]},
    ]
    return write_lines(Path.home() / ".toy" / "logs" / "one.log", lines)


def pi():
    session = PiSession("thread-one")
    session.system()
    session.user(QUESTION)
    session.reply(ANSWER, tokens=(100, 0, 0, 5))
    session.user(SECOND)
    session.reply("None.", tokens=(120, 0, 0, 7))
    return session.write()


def opencode():
    database = Database()
    database.session("thread-one", version=2)
    database.step("thread-one", "user", text=QUESTION)
    database.step("thread-one", "assistant", content=[text(ANSWER)], tokens=tokens(100, output=5))
    database.step("thread-one", "user", text=SECOND)
    database.step("thread-one", "assistant", content=[text("None.")], tokens=tokens(120, output=7))
    return database.close()


@pytest.fixture(params=[toy, pi, opencode])
def agent(request, monkeypatch):
    """The name and the file of an agent with one thread in its usual home, which must not change."""
    monkeypatch.setattr(registry, "MODULES", (*registry.MODULES, "tests.agents.toy.agent"))
    registry.agents.cache_clear()
    path = request.param()
    before = state_of(Path.home())
    yield request.param.__name__, path
    registry.agents.cache_clear()
    assert state_of(Path.home()) == before


def test_it_is_found_listed_counted_and_searched_with_no_path(agent, cli):
    (listed,) = json.loads(cli("ls", "--agent", agent[0], "--json").stdout)["threads"]
    assert (listed["id"], listed["agent"]) == ("thread-one", agent[0])
    total = json.loads(cli("usage", "--json").stdout)["total"]
    assert (total["input"], total["output"]) == (220, 12)
    assert [hit["thread"] for hit in json.loads(cli("search", "quinces", "--json").stdout)["hits"]] == [
        "thread-one"
    ]


def test_it_is_shown_and_blamed(agent, cli):
    assert ANSWER in cli("show", agent[1]).stdout
    found = json.loads(cli("blame", agent[1], "--find", "medlars", "--json").stdout)
    assert [span["origin"]["kind"] for span in found["spans"]] == ["user"]


def test_its_tokens_are_accounted_for(agent, cli):
    report = json.loads(cli("context", "--json").stdout)
    assert (
        sum(row["carried"] for row in (*report["sources"], report["unsaved"], report["unexplained"])) == 220
    )
    assert cli("cache", agent[1]).exit_code == 0


@pytest.mark.parametrize("format", ["markdown", "atif", "parquet", "native"])
def test_it_is_exported_anywhere_but_into_its_home(agent, cli, tmp_path, format):
    assert cli("export", agent[1], "--format", format, "--redact", "-o", tmp_path / "out").exit_code == 0
    if format == "native":
        assert ANSWER in cli("show", tmp_path / "out").stdout
    elif format != "parquet":
        assert ANSWER in next((tmp_path / "out").iterdir()).read_text()
    refused = cli("export", agent[1], "--format", format, "-o", agent[1].parent / "out")
    assert refused.exit_code == 2 and "belongs to an agent" in refused.stderr
