"""`context` and `cache` on the bundled history, and the pages that show them."""

import json
import re
import shlex
from decimal import Decimal
from pathlib import Path

import pytest

from promptkit.fixtures import EXAMPLE, HISTORY
from tests.support.invented import body, posted, write_har

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def answer(cli):
    return lambda command, *flags: json.loads(cli(command, HISTORY, *flags, "--json").stdout)


def test_the_tutorial_prints_what_it_shows(cli, monkeypatch):
    monkeypatch.chdir(HISTORY)
    monkeypatch.setenv("COLUMNS", "80")
    page = (DOCS / "tutorial-cost.md").read_text("utf-8")
    steps = re.findall(r"^```console\n\$ promptkit (.*?)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert len(steps) == 6
    for command, shown in steps:
        result = cli(*shlex.split(command))
        assert (result.exit_code, result.stdout[: len(shown)]) == (0, shown), command


def test_the_example_on_the_context_page_runs(capsys):
    (code,) = re.findall(
        r"^```python\n(.*?)^```", (DOCS / "context.md").read_text("utf-8"), re.DOTALL | re.MULTILINE
    )
    exec(code, {})
    assert capsys.readouterr().out.split("\n")[1:4] == [
        "['design', 'slide-deck', 'pdf-forms', 'db-migrations']",
        "git log -p billing",
        "[(14, 'expired'), (21, 'tools changed'), (24, 'compaction')]",
    ]


@pytest.mark.parametrize(
    "filters",
    [
        (),
        ("--agent", "codex"),
        ("--model", "opus"),
        ("--since", "2026-07-14T11:00Z", "--until", "2026-07-15T23:00Z"),
    ],
)
def test_the_sources_add_up_to_usage_under_its_filters_and_from_the_cache(answer, filters):
    usage, report = answer("usage", *filters), answer("context", *filters)
    parts = [*report["sources"], report["unsaved"], report["unexplained"]]
    assert sum(part["carried"] for part in parts) == usage["total"]["input"] > 0
    assert sum(Decimal(part["cost_usd"]) for part in (*parts, report["output"])) == Decimal(
        usage["priced_cost_usd"]
    )
    assert answer("context", *filters) == report


def test_prices_of_your_own_reach_both_commands(answer, tmp_path):
    answer("context")
    prices = tmp_path / "prices.toml"
    prices.write_text('[[price]]\nmodel = "gpt-5.5"\ninput = 11\ncached_input = 1\noutput = 0\n')
    flags = ("--thread", "019f", "--prices", prices)
    assert answer("context", *flags)["output"]["cost_usd"] == "0"
    assert answer("cache", *flags)["requests"][3]["lost_usd"] == "0.02589"


def test_several_threads_or_a_filter_give_the_summary_of_causes(answer):
    causes = [(cause["cause"], cause["requests"]) for cause in answer("cache")["causes"]]
    assert causes == [("tools changed", 1), ("expired", 1), ("compaction", 1), ("reasoning dropped", 1)]
    assert answer("cache", "--since", "2026-07-16")["lost_tokens"] == 2_589
    assert len(answer("cache", "--thread", "5c1d", "--summary")["causes"]) == 3


def test_the_summary_is_the_same_before_and_after_context_has_filled_the_cache(
    cli, answer, tmp_path, monkeypatch
):
    alone = answer("cache")
    assert answer("context")["sources"]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    answer("context")
    assert answer("cache") == alone


def test_usage_that_a_protocol_log_gives_by_turn_is_unsaved(cli, tmp_path):
    events = [
        {"type": "thread.started", "thread_id": "t"},
        {"type": "turn.started"},
        {"type": "turn.completed", "usage": {"input_tokens": 900, "output_tokens": 5}},
    ]
    (tmp_path / "exec.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    assert json.loads(cli("context", tmp_path, "--json").stdout)["unsaved"]["carried"] == 900


def test_several_threads_name_the_costliest(cli):
    assert (
        "The costliest threads: 5c1d7e42 $1.88, 019f6a5d $0.20, b83f20a9 $0.11."
        in cli("context", HISTORY).stdout
    )


def test_a_request_that_holds_nothing_has_no_table(cli, tmp_path):
    result = cli("context", write_har(tmp_path / "run.har", [posted(body())]), "--request", 1)
    assert (result.exit_code, result.stdout) == (
        0,
        "Request 1 held about 0 tokens. History lacks its usage.\n",
    )


@pytest.mark.parametrize("flags", [("context",), ("context", "--full"), ("context", "--unused"), ("cache",)])
@pytest.mark.parametrize("path", [HISTORY, EXAMPLE])
def test_every_screen_fits_80_columns(cli, monkeypatch, flags, path):
    monkeypatch.setenv("COLUMNS", "80")
    assert 0 < max(map(len, cli(*flags, path).stdout.split("\n"))) <= 80


@pytest.mark.parametrize(
    "flags",
    [
        ("context", "--request", "0"),
        ("context", "--request", "2", "--since", "3d"),
        ("cache", "--request", "2", "--summary"),
    ],
)
def test_flags_that_make_no_sense_are_refused(cli, flags):
    assert cli(*flags, HISTORY, "--thread", "5c1d").exit_code == 2
