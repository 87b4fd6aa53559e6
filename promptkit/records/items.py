"""Transcript entries for the items of the Responses, Messages and Chat Completions APIs."""

import re
from collections.abc import Iterator

from promptkit.records.rebuilt import Api
from promptkit.records.transcript import Entry, EntryKind
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, compact

_ROLES: dict[str, EntryKind] = {"user": "user", "assistant": "assistant"}
_INJECTED = re.compile(r"\s*<([a-z][\w -]*)>.*</\1>\s*|# (AGENTS\.md) instructions.*", re.DOTALL)
_CALL_INPUTS = ("arguments", "input", "action", "code", "queries", "operation")


def item_entries(api: Api, item: JsonObject, *, from_agent: bool) -> list[Entry]:
    """The entries of one input item or message. An agent's tagged user text counts as context."""
    is_message = api != "responses" or item.get("type", "message") == "message"
    entries = list(_message_entries(item) if is_message else _response_item_entries(item))
    for entry in entries:
        entry.item = item
        if from_agent and entry.kind == "user" and (tagged := _INJECTED.fullmatch(entry.text)):
            entry.kind, entry.label = "context", tagged[1] or tagged[2]
    return entries


def output_items(api: Api, output: tuple[Json, ...]) -> list[JsonObject]:
    """A response's output in the form that the next request would carry it in."""
    if api == "messages":
        return [{"role": "assistant", "content": list(output)}] if output else []
    return [as_object(part.get("message")) if api == "chat" else part for part in as_objects(list(output))]


def text_of(content: Json) -> str:
    """The readable text of a string, a content part or a list of them."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if not isinstance(content, dict):
        return "" if content is None else str(content)
    kind = as_text(content.get("type"))
    if "text" in content or "refusal" in content:
        return as_text(content.get("text") or content.get("refusal"))
    if any(medium in kind for medium in ("image", "file", "document", "audio")):
        return f"[{kind.removeprefix('input_')}]"
    readable = {name: value for name, value in content.items() if not name.startswith("encrypted")}
    return compact(readable).decode()


def _message_entries(message: JsonObject) -> Iterator[Entry]:
    role, content = as_text(message.get("role")), message.get("content")
    if role == "tool":
        yield _result(text_of(content), message.get("tool_call_id"))
        return
    if thought := as_text(message.get("reasoning_content") or message.get("reasoning")):
        yield Entry(kind="reasoning", text=thought)
    for part in as_objects(content) or [{"text": content or message.get("refusal")}]:
        if entry := _part_entry(role, part):
            yield entry
    for call in as_objects(message.get("tool_calls")):
        yield _call(as_object(call.get("function") or call.get("custom")), call.get("id"))


def _part_entry(role: str, part: JsonObject) -> Entry | None:
    kind = as_text(part.get("type"))
    if kind.endswith("tool_use"):
        return _call(part, part.get("id"))
    if kind.endswith("tool_result"):
        return _result(text_of(part.get("content")), part.get("tool_use_id"), bool(part.get("is_error")))
    if kind.endswith("thinking"):
        return Entry(kind="reasoning", text=as_text(part.get("thinking")) or "[encrypted]")
    if kind == "compaction":
        return Entry(kind="checkpoint", text=as_text(part.get("content")))
    text = text_of(part)
    label = "" if role in _ROLES else role
    return Entry(kind=_ROLES.get(role, "context"), text=text, label=label) if text else None


def _response_item_entries(item: JsonObject) -> Iterator[Entry]:
    kind, call_id = as_text(item.get("type")), item.get("call_id") or item.get("id")
    if kind == "reasoning":
        text = text_of(item.get("summary")) or text_of(item.get("content"))
        yield Entry(kind="reasoning", text=text or "[encrypted]")
    elif kind.endswith("_call"):
        yield _call(item, call_id)
        if results := item.get("output") or item.get("outputs") or item.get("results"):  # hosted tools
            yield _result(text_of(results), call_id, item.get("status") == "failed")
    elif kind.endswith("_output"):
        yield _result(text_of(item.get("output", item.get("tools"))), call_id)
    elif kind in ("compaction", "compaction_summary"):
        yield Entry(kind="checkpoint", text="[encrypted]")
    elif kind == "additional_tools":
        names = (as_text(tool.get("name") or tool.get("type")) for tool in as_objects(item.get("tools")))
        yield Entry(kind="context", label="tools", text=", ".join(names))
    else:
        yield Entry(kind="context", label=kind, text=text_of(item.get("content") or item))


def _call(call: JsonObject, id: Json) -> Entry:
    given = next((call[name] for name in _CALL_INPUTS if call.get(name) is not None), "")
    return Entry(
        kind="tool_call",
        text=given if isinstance(given, str) else compact(given).decode(),
        label=as_text(call.get("name")) or as_text(call.get("type")).removesuffix("_call"),
        call_id=as_text(id) or None,
    )


def _result(text: str, id: Json, failed: bool = False) -> Entry:
    status = "failed" if failed else "completed"
    return Entry(kind="tool_result", text=text, call_id=as_text(id) or None, status=status)
