"""A transcript step as rows of the agent-history tables, in that schema's own vocabulary."""

import re

import msgspec

from promptkit.agents.registry import agents
from promptkit.exports.source import AnsweredEntry, arguments_of
from promptkit.records.transcript import Entry
from promptkit.records.values import JsonObject, as_object, as_text

ITEM_TYPES = {
    "user": "userMessage",
    "assistant": "agentMessage",
    "reasoning": "reasoning",
    "tool_call": "toolCall",
    "tool_result": "toolResult",
    "context": "injectedContext",
    "plan": "plan",
    "checkpoint": "contextCompaction",
}
_KIND_TYPES = {"command": "commandExecution", "edit": "fileChange", "search": "webSearch"}
# Those of all agents, since a runtime of a user's own often borrows their tools.
_TOOL_TYPES = {
    name: _KIND_TYPES[kind] for agent in agents().values() for name, kind in agent.tool_kinds.items()
}
_STATUSES = {"open": "inProgress", "cancelled": "interrupted"}
_IN_CONTEXT = {
    "user": ("message", "user"),
    "assistant": ("message", "assistant"),
    "context": ("message", None),
    "reasoning": ("reasoning", None),
    "tool_call": ("function_call", None),
    "tool_result": ("function_call_output", None),
}
_MCP_NAME = re.compile(r"mcp__(.+?)(?:__(.+))?")
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:?) (-?\d{1,9})$", re.MULTILINE)


def item_row(step: AnsweredEntry) -> JsonObject:
    """The columns of `items` that the step itself can fill."""
    entry = step.entry
    row: JsonObject = {
        "item_type": ITEM_TYPES[entry.kind],
        "status": "completed",
        "created_at": entry.time,
        "completed_at": entry.time,
        "text": entry.text,
        "text_len": len(entry.text),
        "has_mermaid": "```mermaid" in entry.text,
        "paths": msgspec.json.encode(entry.files).decode() if entry.files else None,
    }
    return row | _call_columns(step) if entry.kind == "tool_call" else row


def context_row(entry: Entry) -> JsonObject | None:
    """The columns of `response_items`, for an entry that the model read or wrote."""
    if entry.kind not in _IN_CONTEXT:
        return None
    item, (item_type, role) = as_object(entry.item), _IN_CONTEXT[entry.kind]
    return {
        "ts": entry.time,
        "item_type": item["type"] if as_text(item.get("type")).startswith("custom_tool") else item_type,
        "role": role or as_text(item.get("role")) or None,
        "name": entry.label if entry.kind == "tool_call" else None,
        "call_id": entry.call_id,
        "text_len": len(entry.text),
    }


def _call_columns(step: AnsweredEntry) -> JsonObject:
    call, last = step.entry, step.results[-1] if step.results else None
    status = (last and last.status) or call.status or "completed"
    child = next((entry.child for entry in (call, *step.results) if entry.child), None)
    columns: JsonObject = {
        "item_type": "collabAgentToolCall" if child else _TOOL_TYPES.get(call.label, "toolCall"),
        "tool": call.label,
        "status": _STATUSES.get(status, status),
        "started_at": call.time,
        "completed_at": last and last.time,
        "output_bytes": sum(len(result.text.encode()) for result in step.results) if last else None,
        "agent_thread_id": child,
    }
    if last and last.time and call.time:
        columns["duration_ms"] = round((last.time - call.time).total_seconds() * 1000)
    if mcp := _MCP_NAME.fullmatch(as_text(as_object(call.item).get("namespace")) or call.label):
        columns |= {"item_type": "mcpToolCall", "server": mcp[1], "tool": mcp[2] or call.label}
        columns["mcp_error"] = status == "failed"
    elif columns["item_type"] == "commandExecution":
        exit_code = _EXIT_CODE.search(last.text[:300]) if last else None
        columns |= {"command": _command(call), "exit_code": int(exit_code[1]) if exit_code else None}
    return columns


def _command(call: Entry) -> str:
    arguments = arguments_of(call) or {}
    command = arguments.get("cmd") or arguments.get("command") or call.text
    return " ".join(map(str, command)) if isinstance(command, list) else str(command)
