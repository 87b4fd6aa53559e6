"""Transcript entries for the messages, blocks and tool calls that the three APIs shape alike."""

import re
from collections.abc import Iterator
from itertools import groupby

from promptkit.apis.content import checklist, files_of, parsed_object, text_of
from promptkit.records.transcript import Entry, EntryKind
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, compact

_ROLES: dict[str, EntryKind] = {"user": "user", "assistant": "assistant"}
_CALL_INPUTS = ("arguments", "input", "action", "code", "queries", "operation", "revised_prompt")
_PATCHED_FILE = re.compile(r"\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)(?:\\n|$)", re.MULTILINE)
_INTERRUPTED_TOOL = "[Request interrupted by user for tool use]"


def block_entries(role: str, block: JsonObject) -> list[Entry]:
    """The entries of one block of a message."""
    kind = as_text(block.get("type"))
    if kind.endswith("tool_use"):
        return call_entries(block, block.get("id"))
    if kind.endswith("tool_result"):
        return [
            result_entry(text_of(block.get("content")), block.get("tool_use_id"), bool(block.get("is_error")))
        ]
    if kind.endswith("thinking"):
        return [Entry(kind="reasoning", text=text_of(block))]
    if kind == "compaction":
        return [Entry(kind="checkpoint", text=as_text(block.get("content")))]
    text = text_of(block)
    if role not in _ROLES:
        return [Entry(kind="context", text=text, label=role)] if text else []
    if role == "assistant" and "text" not in block and "refusal" not in block:  # the provider's, not speech
        return [Entry(kind="notice", text=text, label=kind)]
    return [Entry(kind=_ROLES[role], text=text)] if text.strip() else []


def call_entries(call: JsonObject, id: Json) -> list[Entry]:
    """A tool call, and then the plan if it is a call to an agent's plan tool."""
    given = next((call[name] for name in _CALL_INPUTS if call.get(name) is not None), "")
    name = as_text(call.get("name")) or as_text(call.get("type")).removesuffix("_call")
    text = given if isinstance(given, str) else compact(given).decode()
    patched = _PATCHED_FILE.findall(text) if "*** Begin Patch" in text else ()
    files = tuple(dict.fromkeys((*files_of(given), *patched)))
    entry = Entry(kind="tool_call", text=text, label=name, call_id=as_text(id) or None, files=files)
    plan = _plan(name, given)
    return [entry, Entry(kind="plan", text=plan)] if plan else [entry]


def message_entries(message: JsonObject) -> Iterator[Entry]:
    role, content = as_text(message.get("role")), message.get("content")
    if role == "tool":
        yield result_entry(text_of(content), message.get("tool_call_id"))
        return
    if thought := as_text(message.get("reasoning_content") or message.get("reasoning")):
        yield Entry(kind="reasoning", text=thought)
    blocks = as_objects(content) or [{"text": content or message.get("refusal")}]
    for block in _with_texts_joined(blocks) if role == "assistant" else blocks:
        yield from block_entries(role, block)
    for call in as_objects(message.get("tool_calls")):
        yield from call_entries(as_object(call.get("function") or call.get("custom")), call.get("id"))


def _with_texts_joined(blocks: list[JsonObject]) -> Iterator[JsonObject]:
    """A reply with citations is cut into a block for each, in the middle of its sentences."""
    for is_text, run in groupby(blocks, key=lambda block: "text" in block):
        if is_text:
            yield {"text": "".join(map(text_of, run))}
        else:
            yield from run


def _plan(tool: str, given: Json) -> str:
    if tool == "TodoWrite":
        return checklist(as_object(given).get("todos"))
    if tool == "ExitPlanMode":
        return as_text(as_object(given).get("plan"))
    if tool == "update_plan":
        arguments = parsed_object(given)
        steps = checklist(arguments.get("plan"))
        return steps and text_of([arguments.get("explanation"), steps])
    return ""


def result_entry(text: str, id: Json, failed: bool = False) -> Entry:
    status = "cancelled" if text.endswith(_INTERRUPTED_TOOL) else "failed" if failed else "completed"
    return Entry(kind="tool_result", text=text, call_id=as_text(id) or None, status=status)
