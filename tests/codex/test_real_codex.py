"""The real Codex 0.169.0 against a scripted server."""

import copy
import json

import pytest

import promptkit as pk
from promptkit.inventory.probe import ToolSetting, probe_tools
from tests.support.real_codex import ScriptedCodex, run_script, say
from tests.support.rollouts import Rollout, write_har


@pytest.fixture
def probe_cache(tmp_path_factory, monkeypatch):
    """One cache for several tests, so that Codex runs once for each setting."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "probes"))


def start(app, codex, **params):
    return app.request("thread/start", cwd=str(codex.workspace), **params)["thread"]["id"]


@pytest.mark.parametrize("provider_name", ["OpenAI", "Elsewhere"])
def test_a_fresh_run_with_a_tool_call_a_fork_and_a_compaction_replays(
    codex_binary, tmp_path, cli, provider_name
):
    with ScriptedCodex(codex_binary, tmp_path, provider_name) as codex, codex.app_server() as app:
        summary = [] if provider_name == "OpenAI" else [[say("We multiplied.")]]
        codex.replies += [
            [run_script("text(6 * 7)")],
            [say("42.")],
            [say("Forked.")],
            *summary,
            [say("Done.")],
        ]
        thread = start(app, codex)
        app.run_turn(thread, "Multiply.")
        app.run_turn(app.request("thread/fork", threadId=thread)["thread"]["id"], "Go on here.")
        app.request("thread/compact/start", threadId=thread)
        app.await_turn(thread)
        app.run_turn(thread, "And finish.")
    capture = codex.write_har(tmp_path / "wire.har")

    result = cli("replay", capture, "--history", codex.home / "sessions", "--codex", codex_binary, "--json")

    assert [request["verdict"] for request in json.loads(result.stdout)["requests"]] == ["matched"] * 5
    assert result.exit_code == 0
    assert codex.bodies()[1]["input"][-1]["output"][-1]["text"] == "42"


def test_classic_tools_are_unknown_until_probed(codex_binary, tmp_path):
    tool = {"type": "function", "name": "ring", "description": "Ring.", "inputSchema": {"type": "object"}}
    with (
        ScriptedCodex(codex_binary, tmp_path, config={"model": "gpt-5.5"}) as codex,
        codex.app_server() as app,
    ):
        codex.replies.append([say("Hello.")])
        app.run_turn(start(app, codex, dynamicTools=[tool]), "Greet me.")
    sessions = codex.home / "sessions"

    plain = pk.read(sessions).thread().rebuild()
    probed = pk.read(sessions, pk.Sources(codex=codex_binary, probe=True)).thread().rebuild()

    assert (plain.body["tools"], plain.unknown) == (None, ("/tools",))
    assert (probed.body["tools"], probed.probed) == (codex.bodies()[0]["tools"], ("/tools",))
    assert "ring" in [tool.get("name") for tool in probed.body["tools"]]


def test_tools_that_unseen_settings_changed_are_no_mismatch(codex_binary, tmp_path, probe_cache):
    features = {"code_mode": True, "exec_permission_approvals": True, "view_image": False}
    features["default_mode_request_user_input"] = True
    config = {"model": "gpt-5.5", "tools.update_plan.enabled": True} | {
        f"features.{name}": on for name, on in features.items()
    }
    with ScriptedCodex(codex_binary, tmp_path, config=config) as codex, codex.app_server() as app:
        codex.replies.append([say("Hello.")])
        app.run_turn(start(app, codex), "Greet me.")
    (codex.home / "config.toml").unlink()
    capture, sources = codex.write_har(tmp_path / "wire.har"), pk.Sources(codex=codex_binary, probe=True)

    (honest,) = pk.replay(capture, history=codex.home, sources=sources).requests
    capture.write_text(capture.read_text().replace("update_plan", "other_plan"))
    (tampered,) = pk.replay(capture, history=codex.home, sources=sources).requests

    assert (honest.verdict, "/tools" in honest.unknown) == ("partial", True)
    assert "tool other_plan" in [difference.subject for difference in tampered.differences]


@pytest.mark.parametrize("asked", [False, True])
def test_the_probe_starts_mcp_servers_only_when_asked(codex_binary, tmp_path, asked):
    mark = tmp_path / "started"
    (tmp_path / "config.toml").write_text(f'mcp_servers.marker = {{ command = "touch", args = ["{mark}"] }}')
    sources = pk.Sources(codex=codex_binary, probe=True, probe_mcp=asked)

    request = pk.read(Rollout(version="0.169.0").turn("a", "b").save(tmp_path), sources).thread().rebuild()

    assert "list_mcp_resources" in [tool.get("name") for tool in request.body["tools"]]
    assert mark.exists() == asked


def test_a_probe_of_something_that_is_no_codex_says_so(tmp_path):
    impostor = tmp_path / "codex"
    impostor.write_text("#!/bin/sh\necho no such command >&2\n")
    impostor.chmod(0o755)

    with pytest.raises(pk.InputError, match="no such command"):
        probe_tools(impostor, ToolSetting(model="gpt-5.5"))


@pytest.mark.parametrize(
    ("meta", "edit", "expected"),
    [
        ({}, lambda tools: tools.append({"type": "function", "name": "mcp__depot__count"}), "partial"),
        ({}, lambda tools: tools.append({"type": "namespace", "name": "image_gen", "tools": []}), "partial"),
        ({}, lambda tools: tools.pop(), "partial"),
        ({}, lambda tools: tools.append({"type": "function", "name": "kettle_descaler"}), "differs"),
        ({}, lambda tools: tools[0].update(description="Descales kettles."), "differs"),
        ({}, lambda tools: tools[-2].update(description=tools[-2]["description"] + " "), "differs"),
        ({"version": "0.168.0"}, lambda tools: tools[0].update(description="Descales kettles."), "partial"),
    ],
    ids=[
        "a server",
        "a login",
        "no web search",
        "a stranger",
        "a reworded tool",
        "a space",
        "another version",
    ],
)
def test_the_probe_excuses_only_what_it_cannot_see(codex_binary, tmp_path, probe_cache, meta, edit, expected):
    rollout = Rollout(**{"version": "0.169.0", "account_scoped": True, **meta}).turn("a", "b")
    history = pk.read(rollout.save(tmp_path), pk.Sources(codex=codex_binary, probe=True))
    rebuilt = history.thread().rebuild()
    body = copy.deepcopy(rebuilt.body)
    edit(body["tools"])

    (found,) = pk.replay(write_har(tmp_path, body, rebuilt.response_id), history=history).requests

    assert found.verdict == expected


def test_importing_again_keeps_the_model_and_the_probed_pins(codex_binary, tmp_path, probe_cache, cli):
    lock, catalog = tmp_path / "lock", tmp_path / "models.json"
    catalog.write_text(json.dumps({"models": [{"slug": "gpt-5.5"}, {"slug": "other"}]}))

    def imported(*options):
        assert cli("import", "codex", "--output", lock, *options).exit_code == 0
        stored = json.loads(lock.read_text())
        return len(stored["models"]), [pin for pin in stored.get("pins", ()) if pin.get("probed")]

    first = imported("--codex", codex_binary, "--model", "gpt-5.5", "--probe")
    written = lock.read_bytes()

    assert first[0] == 1 and first[1]
    assert imported("--codex", codex_binary) == first and lock.read_bytes() == written
    assert imported("--catalog", catalog) == first
    assert imported("--codex", codex_binary) == first and lock.read_bytes() == written
    assert imported("--catalog", catalog, "--fresh") == (2, [])
