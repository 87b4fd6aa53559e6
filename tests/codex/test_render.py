import json

import pytest

import promptkit as pk
from tests.support.rollouts import Rollout, texts
from tests.support.shared import shared_cases


def test_the_last_request_is_the_default_and_what_is_unknown_is_named(cli, tmp_path):
    result = cli("render", Rollout().turn("a", "b").turn("c", "d").save(tmp_path))

    assert texts(json.loads(result.stdout)) == ["a", "b", "c"]
    assert "unknown: /tools" in result.stderr


def test_all_prints_one_line_a_request(cli, tmp_path):
    result = cli("render", Rollout().turn("a\u2028", "b").turn("c", "d").save(tmp_path), "--all")

    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(row["index"], row["unknown"]) for row in rows] == [(1, ["/tools"]), (2, ["/tools"])]


def test_the_public_framing_moves_unknown_pointers_and_lists_its_changes(cli, tmp_path):
    path = Rollout(model="gpt-6-luna").turn("a", "b").save(tmp_path)

    row = json.loads(cli("render", path, "--framing", "responses", "--json").stdout)

    assert (row["body"]["instructions"], row["unknown"]) == ("Be useful.", ["/tools"])
    assert "dropped" in {change["action"] for change in row["changes"]}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "2 root threads"),
        (["--thread", "01a2"], "ambiguous"),
        (["--thread", "zzz"], "no thread id"),
        (["--thread", "01a20000-0001", "--request", "2"], "requests 1 to 1"),
        (["--probe"], "--probe needs --codex"),
    ],
)
def test_a_choice_that_cannot_be_met_exits_2_and_says_why(cli, tmp_path, arguments, said):
    for thread in (1, 10):
        Rollout(thread).turn("a", "b").save(tmp_path)

    result = cli("render", tmp_path, *arguments)

    assert (result.exit_code, said in result.stderr) == (2, True)


@pytest.mark.parametrize(("content", "said"), [("", "an empty file"), ("hello\n", "no known format")])
def test_unusable_input_says_what_was_found_and_what_is_accepted(cli, tmp_path, content, said):
    (tmp_path / "file").write_text(content)

    result = cli("render", tmp_path / "file")

    assert result.exit_code == 2
    assert said in result.stderr and "Accepted: Codex rollouts" in result.stderr


@shared_cases("recordings/codex/*/*/truth.json")
def test_no_recorded_request_differs_from_its_reconstruction(case):
    truth = json.loads(case.read_text())
    sources = pk.Sources(provider_name=truth["provider_name"])

    report = pk.replay(case.parent / "wire.har", history=case.parent / "home", sources=sources)

    assert len(report.requests) == truth["model_requests"]
    assert {request.verdict for request in report.requests} <= {"matched", "partial"}
