import json
import subprocess
import sys

import pytest

import promptkit as pk
from promptkit.compare.replay.run import check_digests
from promptkit.fixtures import EXAMPLE
from promptkit.records.rebuilt import DigestCheck
from tests.support.invented import InventedThread, body, posted, write_har
from tests.support.shared import SHARED, needs_shared, shared_cases


@pytest.fixture
def edited(tmp_path):
    """The example's history, in which the user's first words have changed."""
    path = tmp_path / "edited.jsonl"
    path.write_text(EXAMPLE.read_text("utf-8").replace("three ways", "four\\u001b ways", 1), "utf-8")
    return path


def test_with_no_arguments_the_example_matches(cli):
    result = cli("replay")
    assert result.exit_code == 0
    assert [line.split()[0] for line in result.stdout.splitlines()[:5]] == ["matched"] * 5
    assert "5 of 5 requests matched." in result.stdout


def test_an_opened_history_replays_the_path_it_came_from():
    assert pk.replay(pk.read(EXAMPLE)).summary() == "5 of 5 requests matched."


def test_a_match_loads_neither_deepdiff_nor_blame():
    script = "import sys, promptkit; assert promptkit.replay().matched; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"deepdiff", "promptkit.explain.blame"} & set(loaded.split())


def test_a_mismatch_shows_its_place_words_and_origin_once(cli, edited):
    result = cli("replay", EXAMPLE, "--history", edited)
    assert result.exit_code == 1
    assert result.stdout.count("Splitting $10.00 [-four␛-]{+three+} ways") == 1
    assert "/input/1/content  user message: changed" in result.stdout
    assert f"{edited}:4" in result.stdout
    assert "as above: /input/1/content" in result.stdout


def test_json_has_the_keys_that_scripts_rely_on(cli, edited):
    report = json.loads(cli("replay", EXAMPLE, "--history", edited, "--json").stdout)
    first = report["requests"][0]
    assert first.keys() >= {"thread", "response_id", "verdict", "differences", "unknown", "rules"}
    assert first["differences"][0].keys() >= {"pointer", "rebuilt", "recorded", "origin"}
    assert (first["differences"][0]["origin"]["kind"], report["other"]) == ("user", [])


def test_the_library_raises_only_on_request(edited):
    report = pk.replay(EXAMPLE, history=edited)
    with pytest.raises(AssertionError, match="differs  parent #1"):
        report.raise_for_mismatch()


def test_journals_that_share_thread_names_are_each_held_against_themselves(tmp_path):
    for name, words in (("a", "three ways"), ("b", "four ways")):
        with pk.Recorder(tmp_path / f"{name}.jsonl") as recorder:
            thread = recorder.thread("main")
            thread.add(words)
            request = pk.Request(model="m", input=thread.context())
            recorder.record(request, sent=pk.frame(request).body, thread=thread)
    assert [request.verdict for request in pk.replay(tmp_path).requests] == ["matched", "matched"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing"], ["no such file"]),
        (["empty"], ["an empty file", "Accepted: HAR"]),
        (["notes.txt"], ["no known format", "Accepted: HAR"]),
        (["folder"], ["no files", "Accepted: HAR"]),
        (["wire.har"], ["pass --history"]),
        (["wire.har", "--history", "wire.har"], ["found 1 har file", "Accepted: Codex rollouts"]),
        (["idle.har", "--history", EXAMPLE], ["no model request"]),
    ],
)
def test_unusable_input_says_what_was_found_and_what_is_accepted(
    cli, tmp_path, monkeypatch, arguments, words
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder").mkdir()
    (tmp_path / "empty").touch()
    (tmp_path / "notes.txt").write_text("Some notes.")
    write_har(tmp_path / "wire.har", [posted(body("a"))])
    write_har(tmp_path / "idle.har", [])
    result = cli("replay", *arguments)
    assert result.exit_code == 2
    assert [word for word in words if word not in result.stderr] == []


def test_digests_give_verdicts_with_no_capture():
    checks = [("a", "a"), ("a", "b"), ("a", None), None]
    thread = InventedThread([body("a")] * 4)
    thread.check_digest = lambda n: (
        checks[n - 1] and DigestCheck(logged=checks[n - 1][0], rebuilt=checks[n - 1][1])
    )
    verdicts = [each.verdict for each in check_digests([thread])]
    assert verdicts == ["matched", "differs", "unverifiable", "unverifiable"]


@shared_cases("recordings/claude/2.1.358/[fst]*/home")
def test_a_claude_transcript_matches_its_own_digests(case):
    report = pk.replay(case)
    assert report.matched
    assert {request.rules for request in report.requests} == {("logged-digest",)}


@shared_cases("recordings/claude/2.1.112/hello/home")
def test_a_transcript_with_no_digests_is_no_capture(case):
    with pytest.raises(pk.InputError, match="log no request digests"):
        pk.replay(case)


@pytest.mark.parametrize(
    "run", ["codex/0.177.3/trace", "claude-tap/codex-websocket-tools", "claude-tap/claude-subagent"]
)
@needs_shared
def test_traffic_that_a_folder_holds_twice_is_judged_once(run):
    folder, sources = SHARED / "recordings" / run, pk.Sources(provider_name="OpenAI")
    alone = pk.replay(folder / "wire.har", history=folder / "home", sources=sources)
    together = pk.replay(folder, sources=sources)
    assert [each.verdict for each in together.requests] == [each.verdict for each in alone.requests]
    assert len(together.other) == len(alone.other)
