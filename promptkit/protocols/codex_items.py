"""Codex's thread items. The app-server spells their names in camel case, `exec --json` in snake case."""

import re
from collections import Counter
from dataclasses import dataclass

from promptkit.apis.content import as_shown, checklist, files_of, text_of
from promptkit.protocols.rpc import error_text
from promptkit.protocols.transcript import LogTranscript
from promptkit.records.transcript import EntryKind
from promptkit.records.values import JsonObject, as_object, as_objects, as_text

_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_STATUSES = {"failed": "failed", "declined": "cancelled", "interrupted": "cancelled"}
_NOTES: dict[str, tuple[EntryKind, str]] = {
    "hook_prompt": ("context", "fragments"),
    "function_call_output": ("context", "output"),
    "entered_review_mode": ("notice", "review"),
    "exited_review_mode": ("notice", "review"),
    "error": ("warning", "message"),  # as an item it is never fatal
}


@dataclass(frozen=True, slots=True)
class _ToolCall:
    label: str
    input: str
    output: str = ""
    files: tuple[str, ...] = ()
    child: str = ""


def snake_keys(camel: JsonObject) -> JsonObject:
    return {_snake(name): value for name, value in camel.items()}


def read_item(transcript: LogTranscript, raw: JsonObject, unknown: Counter[str], *, finished: bool) -> None:
    item = snake_keys(raw)
    kind, id = _snake(as_text(item.get("type"))), as_text(item.get("id"))
    if tool := _tool(kind, item):
        transcript.call(id, tool.label, tool.input, tool.files, tool.child)
        status = _snake(as_text(item.get("status")))
        if finished and status != "in_progress":
            transcript.finish(id, _STATUSES.get(status, "completed"), tool.output)
    elif kind == "todo_list":
        transcript.plan(checklist(item.get("items")))
    elif finished:
        _read_message(transcript, kind, item, unknown)


def _read_message(transcript: LogTranscript, kind: str, item: JsonObject, unknown: Counter[str]) -> None:
    id = as_text(item.get("id"))
    if kind == "user_message":
        transcript.deliver(text_of(item.get("content")), files_of(item.get("content")))
    elif kind == "agent_message":
        transcript.write("assistant", id, as_text(item.get("text")))
    elif kind == "reasoning":
        transcript.write("reasoning", id, text_of([item.get(key) for key in ("text", "summary", "content")]))
    elif kind == "plan":
        transcript.write("plan", id, as_text(item.get("text")))
    elif kind == "context_compaction":
        transcript.compaction()
    elif kind == "sub_agent_activity":
        text = f"{as_text(item.get('agent_path'))} {as_text(item.get('kind'))}"
        transcript.add("notice", text, label="sub-agent", child=as_text(item.get("agent_thread_id")) or None)
    elif kind in _NOTES:
        shown_as, key = _NOTES[kind]
        transcript.add(shown_as, text_of(item.get(key)), label=kind.replace("_", " "))
    else:
        unknown[f"item {as_text(item.get('type'))}"] += 1


def _tool(kind: str, item: JsonObject) -> _ToolCall | None:
    name = as_text(item.get("tool"))
    match kind:
        case "command_execution":
            files = files_of(item.get("command_actions"))
            return _ToolCall(
                "command", as_text(item.get("command")), as_text(item.get("aggregated_output")), files
            )
        case "file_change":
            changes = as_objects(item.get("changes"))
            return _ToolCall("file change", "\n".join(map(_change, changes)), files=files_of(changes))
        case "mcp_tool_call":
            result = as_object(item.get("result"))
            output = error_text(item["error"]) if item.get("error") else text_of(result.get("content"))
            return _ToolCall(f"{as_text(item.get('server'))}.{name}", as_shown(item.get("arguments")), output)
        case "dynamic_tool_call":
            return _ToolCall(name, as_shown(item.get("arguments")), text_of(item.get("content_items")))
        case "collab_agent_tool_call" | "collab_tool_call":
            child = text_of(item.get("receiver_thread_ids")).partition("\n")[0]
            return _ToolCall(
                name, as_text(item.get("prompt")), as_shown(item.get("agents_states")), child=child
            )
        case "web_search":
            return _ToolCall("web search", as_text(item.get("query")), as_shown(item.get("results")))
        case "image_view" | "image_generation" | "sleep":
            given = item.get("path") or item.get("revised_prompt") or item.get("duration_ms")
            files = files_of([item, {"path": item.get("saved_path")}])
            return _ToolCall(kind.replace("_", " "), as_shown(given), files=files)
    return None


def _change(change: JsonObject) -> str:
    kind = as_text(change.get("kind")) or as_text(as_object(change.get("kind")).get("type"))
    return f"{kind} {as_text(change.get('path'))}\n{as_text(change.get('diff'))}".rstrip("\n")


def _snake(name: str) -> str:
    return _CAPITAL.sub("_", name).lower()
