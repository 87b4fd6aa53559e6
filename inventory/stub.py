"""A scripted Responses server on loopback, and a scratch home that points a real Codex at it.

Codex gets a fresh home, an environment with nothing of the user's but PATH, a dummy key and no
telemetry, so nothing it does reaches another machine or the user's own files.
"""

import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from typing import Self

from promptkit.inventory import mcp_stub
from promptkit.records.values import Json, JsonObject, compact, loads
from promptkit.secrets.masking import toml_value

Script = Callable[[JsonObject], Sequence[JsonObject]]
"""From a request's body to the events of its response."""

QUIET_FEATURES = ("plugins", "remote_plugin", "apps")
"""These would reach the network, so a scratch home turns them off."""

_QUIET = {
    "check_for_update_on_startup": False,
    "analytics.enabled": False,
    "feedback.enabled": False,
    **{f"features.{name}": False for name in QUIET_FEATURES},
}
_SYSTEM_VARIABLES = ("PATH", "SYSTEMROOT")
_calls = count(1)


def response_events(
    id: str, items: Sequence[JsonObject], usage: JsonObject | None = None
) -> list[JsonObject]:
    """The shortest stream that delivers these output items."""
    done = [
        {"type": "response.output_item.done", "output_index": index, "item": item}
        for index, item in enumerate(items)
    ]
    completed = {"id": id, "status": "completed", "output": list(items), "usage": usage}
    return [
        {"type": "response.created", "response": {"id": id}},
        *done,
        {"type": "response.completed", "response": completed},
    ]


def function_call(name: str, arguments: JsonObject, namespace: str | None = None) -> JsonObject:
    call = {"type": "function_call", "name": name, "arguments": compact(arguments).decode()}
    return call | {"call_id": f"call_{next(_calls)}"} | ({"namespace": namespace} if namespace else {})


def custom_call(name: str, text: str) -> JsonObject:
    return {"type": "custom_tool_call", "name": name, "input": text, "call_id": f"call_{next(_calls)}"}


def plain_answer(body: JsonObject, text: str) -> JsonObject:
    """An item that ends the turn, or the compaction, that a request belongs to."""
    if body["input"][-1]["type"] == "compaction_trigger":
        return {"type": "compaction", "encrypted_content": "sealed"}
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "phase": "final_answer", "content": content}


class StubServer(ThreadingHTTPServer):
    """Answers each POST from a script while it is open as a context manager."""

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.exchanges: list[tuple[str, str]] = []
        """The text of each request and of its response."""
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Json, client_address: Json) -> None:
        """Codex hangs up mid-request when it is stopped, which is no error."""


class _Handler(BaseHTTPRequestHandler):
    server: StubServer

    def do_POST(self) -> None:
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        events = self.server.script(loads(sent))
        stream = b"".join(
            b"event: %s\ndata: %s\n\n" % (event["type"].encode(), compact(event)) for event in events
        )
        self.server.exchanges.append((sent.decode(), stream.decode()))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(stream)))
        self.end_headers()
        self.wfile.write(stream)

    def log_message(self, format: str, *arguments: Json) -> None:
        pass


def scratch_home(
    folder: Path,
    server: StubServer,
    *,
    provider_name: str = "OpenAI",
    config: Mapping[str, Json] | None = None,
) -> dict[str, str]:
    """Make `folder/.codex`, with `config` as dotted keys, and return the environment to run Codex in."""
    provider = {
        "name": provider_name,
        "base_url": server.base_url,
        "env_key": "OPENAI_API_KEY",
        "wire_api": "responses",
        "supports_websockets": False,
    }
    settings = {**(config or {}), **_QUIET, "model_provider": "stub", "model_providers.stub": provider}
    home = folder / ".codex"
    home.mkdir(parents=True, exist_ok=True)
    lines = (f"{key} = {toml_value(value)}\n" for key, value in settings.items())
    (home / "config.toml").write_text("".join(lines), encoding="utf-8")
    return {
        **{name: os.environ[name] for name in _SYSTEM_VARIABLES if name in os.environ},
        "HOME": str(folder),
        "USERPROFILE": str(folder),
        "CODEX_HOME": str(home),
        "OPENAI_API_KEY": "dummy-key",
    }


def mcp_stub_server(results: JsonObject) -> JsonObject:
    """The settings for an MCP server with one tool for each of these results, by name."""
    arguments = ["-I", "-S", mcp_stub.__file__, compact(results).decode()]
    return {"command": sys.executable, "args": arguments, "required": True}
