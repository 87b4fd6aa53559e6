"""Ask a real Codex which tools it declares, by letting it send one request to a loopback stub."""

import contextlib
import os
import queue
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from promptkit.files.folders import cache_folder
from promptkit.files.writing import write_file
from promptkit.inventory.app_server import AppServer
from promptkit.inventory.stub import (
    Script,
    StubServer,
    function_call,
    mcp_stub_server,
    plain_answer,
    response_events,
    scratch_home,
)
from promptkit.records.errors import InputError
from promptkit.records.values import (
    Json,
    JsonObject,
    as_objects,
    as_text,
    compact,
    loads,
    value_hash,
)

STAND_IN = "promptkit_stand_in"

_SANDBOX_MODES = ("read-only", "workspace-write", "danger-full-access")
_TASK = "promptkit probe at depth"
_CHILD_TIMEOUT = 30


@dataclass(frozen=True, kw_only=True)
class ToolSetting:
    """Everything besides the binary that decides a thread's tools."""

    model: str
    provider_name: str = "OpenAI"
    sandbox: str | None = "workspace-write"
    approval_policy: Json = "never"
    multi_agent_version: str | None = None
    first_model: str | None = None
    """The model that the thread began with, where that fixed an older multi-agent version for good."""
    spawn_depth: int = 0
    dynamic_tools: Sequence[JsonObject] = ()
    catalog: str | None = None
    config: Mapping[str, Json] = field(default_factory=dict)
    """Settings for the scratch home."""
    mcp_servers: Mapping[str, Json] = field(default_factory=dict)
    """That table of `config.toml`. These servers are started."""
    stand_in_tools: int | None = None
    """Add an MCP server of our own with this many tools, to see what the presence of any server adds."""

    def key(self) -> str:
        """Equal for two settings that set Codex up alike."""
        return value_hash(asdict(self) | {"config": _config(self)})


def probe_tools(binary: Path, setting: ToolSetting) -> list[JsonObject]:
    """The tool declarations of a thread's first request. Answers are cached unless MCP servers ran."""
    files = [str(binary), *([setting.catalog] if setting.catalog else [])]
    identities = [
        (os.path.realpath(file), os.stat(file).st_size, os.stat(file).st_mtime_ns) for file in files
    ]
    key = value_hash([identities, setting.key()])
    cached = cache_folder() / "probes" / f"{key}.json"
    with contextlib.suppress(OSError, ValueError):
        return as_objects(loads(cached.read_bytes()))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        tools = declared_tools(probe_request(binary, setting, Path(folder), Path(folder)))
    if not setting.mcp_servers:
        with contextlib.suppress(InputError):
            write_file(cached, compact(tools))
    return tools


def probe_request(binary: Path, setting: ToolSetting, scratch: Path, workspace: Path) -> JsonObject:
    """The first request of a new thread in `workspace`, or of its descendant at the setting's depth."""
    caught: queue.Queue[JsonObject] = queue.Queue()
    reached: set[int] = set()

    def script(body: JsonObject) -> list[JsonObject]:
        depth, items = _depth_of(body), []
        if body["model"] != setting.model:
            items = [plain_answer(body, "Done.")]
        elif depth not in reached:
            reached.add(depth)
            items = _spawn_call(declared_tools(body), depth + 1) if depth < setting.spawn_depth else []
            if not items:
                caught.put(body)
        return response_events("resp_probe", items)

    with scripted_thread(binary, setting, script, scratch, workspace) as (codex, thread):
        if setting.first_model:
            codex.run_turn(thread, "Begin.", model=setting.first_model)
        turn = codex.run_turn(thread, f"{_TASK} 0", model=setting.model)
        try:
            body = caught.get(timeout=_CHILD_TIMEOUT if reached else 0)
        except queue.Empty:
            raise InputError(f"sent the probe no request; its turn ended as {turn}", binary) from None
    if _depth_of(body) != setting.spawn_depth:
        raise InputError("offered the probe no tool to spawn a sub-agent with", binary)
    return body


@contextlib.contextmanager
def scripted_thread(
    binary: Path, setting: ToolSetting, script: Script, scratch: Path, workspace: Path
) -> Iterator[tuple[AppServer, str]]:
    """A Codex with its home in `scratch` whose requests the script answers, and the id of a new thread."""
    with StubServer(script) as server:
        name, config = setting.provider_name, _config(setting)
        with AppServer(
            binary, scratch_home(scratch, server, provider_name=name, config=config), workspace
        ) as codex:
            host_tools = {"dynamicTools": list(setting.dynamic_tools)} if setting.dynamic_tools else {}
            yield codex, codex.request("thread/start", cwd=str(workspace), **host_tools)["thread"]["id"]


def tool_namespaces(tools: Iterable[JsonObject]) -> dict[str, str | None]:
    """The namespace of each declared tool, by the tool's name."""
    return {
        as_text(tool.get("name")): None if tool is group else group.get("name")
        for group in tools
        for tool in as_objects(group.get("tools")) or [group]
    }


def declared_tools(body: JsonObject) -> list[JsonObject]:
    lite = (item for item in as_objects(body.get("input")) if item.get("type") == "additional_tools")
    return as_objects(next(lite, body).get("tools"))


def _config(setting: ToolSetting) -> JsonObject:
    config = dict(_dotted({**setting.config, "mcp_servers": dict(setting.mcp_servers)}))
    if setting.stand_in_tools is not None:
        tools = dict.fromkeys(f"tool_{number}" for number in range(setting.stand_in_tools))
        config[f"mcp_servers.{STAND_IN}"] = mcp_stub_server(tools)
    config["model"] = setting.first_model or setting.model
    if setting.sandbox in _SANDBOX_MODES:
        config["sandbox_mode"] = setting.sandbox
    if setting.approval_policy:
        config["approval_policy"] = setting.approval_policy
    if setting.catalog:
        config["model_catalog_json"] = os.path.abspath(setting.catalog)
    if setting.multi_agent_version == "v2" and not any("multi_agent_v2" in key for key in config):
        config["features.multi_agent_v2"] = True
    return config


def _dotted(table: JsonObject, prefix: str = "") -> Iterator[tuple[str, Json]]:
    for key, value in table.items():
        name = prefix + (key if key.replace("-", "_").isidentifier() else compact(key).decode())
        yield from _dotted(value, f"{name}.") if isinstance(value, dict) else [(name, value)]


def _depth_of(body: JsonObject) -> int:
    """Each thread's task names its depth; a child that starts afresh sees only its own."""
    for item in as_objects(body.get("input")):
        _, found, rest = compact(item.get("content")).decode().partition(f"{_TASK} ")
        if found:
            return int(rest[0])
    return 0


def _spawn_call(tools: list[JsonObject], depth: int) -> list[JsonObject]:
    namespaces = tool_namespaces(tools)
    if "spawn_agent" not in namespaces:
        return []
    arguments = {"message": f"{_TASK} {depth}"}
    if b'"task_name":' in compact(tools):  # the newer tools name a child by a path
        arguments |= {"task_name": "probe", "fork_turns": "none"}
    return [
        function_call("spawn_agent", arguments, namespaces["spawn_agent"]) | {"encrypted_function_args": []}
    ]
