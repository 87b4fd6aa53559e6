"""The real Codex, played against its own recording."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from itertools import count

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from promptkit.inventory.stub import StubServer, response_events, scratch_home
from tests.support.real_codex import run_script, say

COMPACT_AT = 50_000


class Model:
    """Calls a tool with a context so full that Codex compacts it, and then answers."""

    def __init__(self):
        self._numbers, self._turns = count(1), iter([[run_script("text(6 * 7)")], [say("42.")]])

    def __call__(self, body):
        number, last = next(self._numbers), body["input"][-1:]
        if body.get("generate") is False:
            items = []
        elif last[0]["type"] == "compaction_trigger":
            items = [{"type": "compaction", "encrypted_content": "sealed"}]
        elif "CONTEXT CHECKPOINT COMPACTION" in json.dumps(last):
            items = [say("We multiplied.")]
        else:
            items = next(self._turns)
        tokens = COMPACT_AT + 1 if items and "call_id" in items[0] else 100
        prefixes = {"message": "msg", "compaction": "cmp", "custom_tool_call": "ctc"}
        items = [item | {"id": f"{prefixes[item['type']]}_{number}"} for item in items]
        usage = {"input_tokens": tokens, "output_tokens": 10, "total_tokens": tokens + 10}
        return response_events(f"resp_{number}", items, usage)


@contextmanager
def socket_stub(model):
    def answer(connection):
        with suppress(ConnectionClosed):
            for frame in connection:
                for event in model(json.loads(frame)):
                    connection.send(json.dumps(event))

    with serve(answer, "127.0.0.1", 0, max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.base_url = f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1"
        yield server


@pytest.mark.parametrize(("transport", "provider_name"), [("http", "Elsewhere"), ("websocket", "OpenAI")])
def test_codex_passes_against_its_own_recording(codex_binary, tmp_path, transport, provider_name):
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    (workspace / "AGENTS.md").write_text("# Rules\n\nCount twice.\n")
    over_socket = f"model_providers.stub.supports_websockets={json.dumps(transport == 'websocket')}"
    codex = ["--", codex_binary, "exec", "--skip-git-repo-check", "-c", over_socket, "Multiply."]

    def promptkit(*arguments):
        command = [sys.executable, "-m", "promptkit", *arguments, *codex]
        return subprocess.run(
            command, cwd=workspace, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

    with (socket_stub if transport == "websocket" else StubServer)(Model()) as server:
        config = {"model": "gpt-6-luna", "model_auto_compact_token_limit": COMPACT_AT}
        environment = scratch_home(tmp_path, server, provider_name=provider_name, config=config)
        recorded = promptkit("record", "-o", tmp_path / "native")
    assert recorded.returncode == 0, recorded.stderr

    played = promptkit("play", tmp_path / "native", "-o", tmp_path / "again")
    assert played.stdout.splitlines()[:2] == ["42.", "No differences in 3 requests."], played.stdout
    assert played.returncode == 0
    (journal,) = (tmp_path / "again").glob("journal-*")
    assert ('"transport":"websocket"' in journal.read_text()) == (transport == "websocket")

    (workspace / "AGENTS.md").write_text("# Rules\n\nCount once.\n")
    drifted = promptkit("play", tmp_path / "native")
    assert (
        drifted.returncode,
        "Count [-twice-]{+once+}" in drifted.stdout,
        "AGENTS.md" in drifted.stdout,
    ) == (1, True, True), drifted.stdout
