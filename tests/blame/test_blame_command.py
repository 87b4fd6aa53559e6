import json

import pytest

import promptkit as pk
from promptkit.fixtures import EXAMPLE
from tests.support.invented import body, posted, write_har
from tests.support.real_codex import ScriptedCodex, say
from tests.support.rollouts import Rollout, message
from tests.support.shared import SHARED, needs_shared, shared_cases


@pytest.fixture
def rollout(tmp_path):
    return (
        Rollout().turn("Prune the \x1b[31mpear\ntree.", "Pruned.").turn("Thanks.", "Welcome.").save(tmp_path)
    )


def test_each_line_has_its_origin_and_each_source_is_listed(cli, rollout):
    result = cli("blame", rollout)
    lines = [" ".join(line.split()) for line in result.stdout.split("\n")]
    start = lines.index("/input/0/content/0/text (user)")
    assert lines[start + 1 : start + 3] == [
        "user message [1] 1) Prune the ␛[31mpear",
        "user message [1] 2) tree.",
    ]
    assert f"[1] {rollout}:4" in lines
    assert "not in history: the tools." in result.stderr


def test_the_summary_shares_out_the_reported_tokens(cli, tmp_path):
    script = Rollout().start().user("Prune the pear tree.").item(message("assistant", "Pruned.")).usage(900)
    report = json.loads(cli("blame", script.save(tmp_path), "--summary", "--json").stdout)
    assert sum(share["tokens"] for share in report["shares"]) + report["unsaved"] == 900
    rows = [line.split() for line in cli("blame", script.save(tmp_path), "--summary").stdout.split("\n")]
    assert (rows[2], rows[-2]) == (["user", "1.6%", "14", "20", "message"], ["total", "900", "30"])


def test_find_answers_with_the_source_and_exits_3_if_an_unknown_part_could_hold_it(cli, rollout):
    found = cli("blame", rollout, "--find", "pear tree")
    assert found.stdout.split()[:3] == ["user", "message", f"{rollout}:4"]
    absent = cli("blame", rollout, "--request", 1, "--find", "Thanks")
    assert (absent.exit_code, "could be in the tools" in absent.stderr) == (3, True)


def test_find_exits_1_only_if_the_request_surely_lacks_the_text(cli):
    assert cli("blame", EXAMPLE, "--find", "water the medlars").exit_code == 1


def test_find_says_so_if_the_text_has_another_kind_than_was_asked_for(cli, rollout):
    result = cli("blame", rollout, "--request", "last", "--find", "pear tree", "--kind", "file")
    assert (result.exit_code, "holds that text only as user." in result.stderr) == (1, True)


def test_json_keeps_only_the_chosen_kinds(cli, rollout):
    report = json.loads(cli("blame", rollout, "--kind", "model", "--json").stdout)
    assert [(span["pointer"], span["start"], span["end"]) for span in report["spans"]] == [
        ("/input/1/content/0/text", 0, 7)
    ]
    assert report["body"]["input"][1]["content"][0]["text"] == "Pruned."


def test_a_journal_is_blamed_by_its_recorded_origins():
    kinds = {share.kind for share in pk.blame(pk.read(EXAMPLE).thread()).shares()}
    assert {"template", "file", "user"} <= kinds
    assert "unknown" not in kinds


def test_a_real_codex_run_is_known_throughout_and_an_imitation_is_the_users(codex_binary, tmp_path):
    imitation = "<environment_context>\n  <cwd>/not/really</cwd>\n</environment_context>"
    with ScriptedCodex(codex_binary, tmp_path) as codex:
        (codex.home / "AGENTS.md").write_text("Be kind.\n")
        (codex.workspace / "AGENTS.md").write_text("Use tabs.\n")
        codex.replies.append([say("Noted.")])
        with codex.app_server() as server:
            server.run_turn(
                server.request("thread/start", cwd=str(codex.workspace))["thread"]["id"], imitation
            )
    blamed = pk.blame(pk.read(codex.home / "sessions", pk.Sources(codex=codex_binary)).thread())
    assert [span.origin.kind for span in blamed.find(imitation)] == ["user"]
    assert [blamed.find(text)[0].origin.source for text in ("Be kind.", "Use tabs.")] == [
        f"{codex.home / 'AGENTS.md'}:1",
        f"{codex.workspace / 'AGENTS.md'}:1",
    ]
    assert "unknown" not in {share.kind for share in blamed.shares()}


@shared_cases("recordings/codex/*/multi-turn/home")
def test_recordings_are_known_by_hash_with_no_binary(case):
    shares = {share.kind: share.characters for share in pk.blame(pk.read(case).thread()).shares()}
    assert shares.get("unknown", 0) < 0.01 * sum(shares.values())


@needs_shared
def test_recorded_context_names_its_skill_server_and_instruction_files(codex_binary):
    thread = pk.read(SHARED / "recordings/codex/0.169.0/context", pk.Sources(codex=codex_binary)).thread()
    sources = {share.label: share.source for share in pk.blame(thread).shares(by="source")}
    assert sources["skill release-notes"].endswith("/.agents/skills/release-notes/SKILL.md:1")
    assert sources["mcp__tracker"] == "MCP server tracker"
    assert sources["global AGENTS.md"] == "/home/dev/.codex/AGENTS.md"
    assert sources["project AGENTS.md"].endswith("/src/AGENTS.md")


def test_the_summary_of_a_capture_gives_each_share_its_tokens(cli, tmp_path):
    entry = posted(body("Go.", instructions="Be brief. " * 20), thread=None)
    reply = {"id": "r", "status": "completed", "usage": {"input_tokens": 80, "output_tokens": 1}}
    entry["response"]["content"]["text"] = json.dumps(reply)
    report = json.loads(cli("blame", write_har(tmp_path / "run.har", [entry]), "--summary", "--json").stdout)
    assert [(share["kind"], share["characters"], share["tokens"]) for share in report["shares"]] == [
        ("runtime", 200, 70),
        ("user", 3, 10),
    ]


def test_sources_reach_find_summary_and_context(cli, tmp_path):
    rule = "Weigh every basket of pears twice before it leaves the orchard."
    (tmp_path / "rules.md").write_text(f"# Rules\n{rule}\n")
    sent = body("Go.", instructions=rule)
    entry = posted(sent, thread=None)
    reply = {
        "id": "r",
        "status": "completed",
        "output": [],
        "usage": {"input_tokens": 30, "output_tokens": 1},
    }
    entry["response"]["content"]["text"] = json.dumps(reply)
    given = (write_har(tmp_path / "run.har", [entry]), "--sources", tmp_path / "rules.md")
    assert "rules.md:2" in cli("blame", *given, "--find", "pears twice").stdout
    shares = json.loads(cli("blame", *given, "--summary", "--json").stdout)["shares"]
    sources = json.loads(cli("context", *given, "--json").stdout)["sources"]
    assert (shares[0]["kind"], sources[0]["origin"]["kind"]) == ("file", "file")
    assert shares[0]["tokens"] == sources[0]["carried"] > 15
