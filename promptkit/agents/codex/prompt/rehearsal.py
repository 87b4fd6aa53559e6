"""Take a real Codex through a scripted conversation, in a scratch home, to see what it sends.

A role is a generator for one thread. It is sent that thread's requests, and yields each response's items.
"""

import re
import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from promptkit.agents.codex.prompt.pin import scratch_folders
from promptkit.inventory.app_server import AppServer
from promptkit.inventory.probe import ToolSetting
from promptkit.inventory.stub import StubServer, response_events, scratch_home
from promptkit.records.values import Json, JsonObject, as_objects, as_text, compact

Role = Generator[list[JsonObject], JsonObject, None]

TASK, ANSWER, SKILL = "promptkit task", "promptkit answer", "promptkit-skill"
SKILL_TEXT = "---\ndescription: promptkit\n---\npromptkit steps"

_ANSWER = {
    "type": "message",
    "role": "assistant",
    "phase": "final_answer",
    "content": [{"type": "output_text", "text": ANSWER}],
}
_SEALED = {"type": "compaction", "encrypted_content": "sealed"}
_calls = count(1)


@dataclass
class Rehearsal:
    """A thread plays the role that its task names. One with no role left just answers."""

    home: Path
    workspace: Path
    roles: dict[str, Callable[[JsonObject], Role]] = field(default_factory=dict)
    requests: dict[str, list[JsonObject]] = field(default_factory=dict)
    _playing: dict[str, Role] = field(default_factory=dict)

    def respond(self, body: JsonObject) -> list[JsonObject]:
        said = (part.get("text") for item in body["input"] for part in as_objects(item.get("content")))
        name = re.findall(rf"{TASK} (\w+)", " ".join(map(as_text, said)))[-1]
        self.requests.setdefault(name, []).append(body)
        items = [_SEALED if body["input"][-1]["type"] == "compaction_trigger" else _ANSWER]
        try:
            if name in self._playing:
                items = self._playing[name].send(body)
            elif name in self.roles:
                self._playing[name] = self.roles[name](body)
                items = next(self._playing[name])
        except (StopIteration, LookupError, ValueError):  # the role is over, or this Codex cannot play it
            pass
        return response_events("resp_rehearsal", items)


@contextmanager
def rehearsal() -> Iterator[Rehearsal]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        home, workspace = scratch_folders(Path(scratch))
        skill = workspace / ".agents" / "skills" / SKILL
        skill.mkdir(parents=True)
        (skill / "SKILL.md").write_bytes(SKILL_TEXT.encode())
        yield Rehearsal(home, workspace)


def perform(binary: Path, stage: Rehearsal, setting: ToolSetting, servers: Mapping[str, Json]) -> None:
    """The thread `root` takes a turn that names a skill, is compacted, and takes another."""
    config = {
        "model": setting.model,
        "sandbox_mode": setting.sandbox,
        "approval_policy": setting.approval_policy,
        "mcp_servers": dict(servers),
    }
    with StubServer(stage.respond) as server:
        environment = scratch_home(stage.home, server, provider_name=setting.provider_name, config=config)
        with AppServer(binary, environment, stage.workspace, timeout=180) as codex:
            host_tools = {"dynamicTools": list(setting.dynamic_tools)} if setting.dynamic_tools else {}
            thread = codex.request("thread/start", cwd=str(stage.workspace), **host_tools)["thread"]["id"]
            codex.run_turn(thread, f"{TASK} root ${SKILL}")
            codex.request("thread/compact/start", threadId=thread)
            codex.await_turn(thread)
            codex.run_turn(thread, f"{TASK} after")


def function_call(name: str, arguments: JsonObject, namespace: str | None = None) -> JsonObject:
    call = {"type": "function_call", "name": name, "arguments": compact(arguments).decode()}
    return call | {"call_id": f"call_{next(_calls)}"} | ({"namespace": namespace} if namespace else {})


def custom_call(name: str, text: str) -> JsonObject:
    return {"type": "custom_tool_call", "name": name, "input": text, "call_id": f"call_{next(_calls)}"}


def output_of(call: JsonObject, body: JsonObject) -> list[str]:
    """The texts that answer a call. Raises LookupError if the request has none."""
    for item in body["input"]:
        if item.get("call_id") == call["call_id"] and "output" in item:
            output = item["output"]
            return [output] if isinstance(output, str) else [as_text(part.get("text")) for part in output]
    raise LookupError(call["call_id"])
