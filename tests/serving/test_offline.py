"""A played program stays on this machine. Its "provider" here is a second server on loopback."""

import json
import subprocess
import sys
from urllib.request import HTTPError, ProxyHandler, Request, build_opener

import pytest

from promptkit.agents.registry import agents
from promptkit.serving.player import Player
from tests.capture.traffic import write_har
from tests.serving.clients import scripted_upstream
from tests.serving.test_player import LOOP

# The name resolves only in this program, and only to the test's own server.
OWN_ADDRESS = """
import socket, sys, urllib.request
resolve = socket.getaddrinfo
socket.getaddrinfo = lambda host, *rest: resolve("127.0.0.1", *rest)
print(urllib.request.urlopen(sys.argv[1], b"{}").status)
"""


def call(player, url):
    command = [sys.executable, "-I", "-S", "-c", OWN_ADDRESS, url]
    return subprocess.run(command, env=player.environment(), capture_output=True, text=True)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_program_with_an_address_of_its_own_is_refused(tmp_path, monkeypatch, scheme):
    monkeypatch.setenv("NO_PROXY", "provider.test")
    with scripted_upstream() as provider, Player(write_har(tmp_path, *LOOP)) as player:
        done = call(player, f"{scheme}://provider.test:{provider.server_port}/v1/responses")
    assert "promptkit keeps a played run on this machine" in done.stderr
    assert (provider.bodies, player.refused_hosts, player.requests) == ([], {"provider.test"}, 0)
    assert "refused a connection to provider.test" in next(iter(player.problems)).cause


@pytest.mark.parametrize(
    ("host", "allowed"), [("localhost", []), ("tool.test", ["tool.test"]), ("tool.test", ["*"])]
)
def test_loopback_and_allowed_hosts_are_reached(tmp_path, host, allowed):
    with scripted_upstream() as tool, Player(write_har(tmp_path, *LOOP), allow_hosts=allowed) as player:
        assert call(player, f"http://{host}:{tool.server_port}/").stdout == "200\n"
    assert not player.refused_hosts


@pytest.mark.parametrize(
    ("command", "is_codex"),
    [
        ("codex exec Go", True),
        ("timeout 60 npx -y @openai/codex@0.177.3 exec Go", True),
        ("npm exec -- codex exec Go", True),
        ("env A=1 /opt/bin/codex", True),
        ("env A=1 node agent.js codex", False),
    ],
)
def test_codex_is_given_the_address_behind_a_launcher_too(command, is_codex):
    pointed = agents()["codex"].pointed_at(command.split(), "http://127.0.0.1:1/v1")
    assert pointed[: len(command.split())] == command.split()
    assert ('openai_base_url="http://127.0.0.1:1/v1"' in pointed) == is_codex


def test_a_signed_in_codex_is_told_its_account_and_the_recorded_catalog(tmp_path):
    write_har(tmp_path, *LOOP)
    (tmp_path / "models_cache.json").write_text(
        '{"fetched_at": "2026-03-01T09:00:00Z", "models": [{"slug": "m"}]}'
    )

    def get(path, **headers):
        request = Request(player.anthropic_base_url + path, headers=headers)
        return json.load(build_opener(ProxyHandler({})).open(request))

    with Player(tmp_path) as player:
        (account,) = get("/backend-api/wham/accounts/check", **{"ChatGPT-Account-Id": "a1"})["accounts"]
        assert (account["id"], account["workspace_backend_origin"]) == ("a1", "https://promptkit.invalid")
        assert get("/v1/models", originator="codex_exec") == {"models": [{"slug": "m"}]}
        with pytest.raises(HTTPError, match="404"):
            get("/v1/models")
