"""What a person reads of a saved item."""

import re

from promptkit.history.codex.messages import context_tag, labels_of
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, loads, pretty

_PLACEHOLDERS = {"input_image": "[image]", "input_audio": "[audio]", "encrypted_content": "[encrypted]"}
_FAILURE = re.compile(r'Script (?:failed|error)|(?:exited with code |Exit code: |"exit_code": ?)-?[1-9]')
_PATCHED_FILE = re.compile(r"\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)(?:\\n|$)", re.MULTILINE)
_OPENING_TAG = re.compile(r"\s*<([\w ]+)>")
_STATUS_LENGTH = 300


def content_text(content: Json) -> str:
    """A string, or the parts of a message or tool output."""
    if isinstance(content, dict):
        content = content.get("content")
    if not isinstance(content, list):
        return as_text(content)
    texts = (
        as_text(part.get("text")) or _PLACEHOLDERS.get(as_text(part.get("type")))
        for part in as_objects(content)
    )
    return "\n".join(text.removesuffix("\n") for text in texts if text)


def context_label(item: JsonObject) -> str:
    """What an injected message is, by Codex's labels, else by its opening tag."""
    kinds = [kind for kind in dict.fromkeys(labels_of(item)) if kind != "unknown"]
    tag = _OPENING_TAG.match(content_text(item.get("content")))
    return ", ".join(kinds) or context_tag(item) or (tag[1] if tag else as_text(item.get("role")))


def tools_text(tools: Json) -> str:
    """Declared tools, each with its description."""
    sections = []
    for tool in as_objects(tools):
        sections.append(
            f"{tool.get('name') or tool.get('type')}: {as_text(tool.get('description'))}".rstrip()
        )
        sections += [tools_text(tool["tools"])] if "tools" in tool else []
    return "\n\n".join(sections)


def call_text(call: JsonObject) -> str:
    given = next((call[key] for key in ("input", "arguments", "action", "revised_prompt") if key in call), "")
    return given if isinstance(given, str) else pretty(given)


def plan_text(call: JsonObject) -> str | None:
    """The checklist in a call to the plan tool."""
    arguments = parsed_object(call.get("arguments")) if call.get("name") == "update_plan" else {}
    marks = {"completed": "x", "in_progress": "~"}
    steps = as_objects(arguments.get("plan"))
    lines = [f"- [{marks.get(as_text(step.get('status')), ' ')}] {step.get('step')}" for step in steps]
    return "\n".join([as_text(arguments.get("explanation")), *lines]).strip() if lines else None


def result_status(text: str) -> str:
    if text.startswith("aborted") or "\naborted by user" in text[:_STATUS_LENGTH]:
        return "cancelled"
    return "failed" if _FAILURE.search(text, 0, _STATUS_LENGTH) else "completed"


def patched_files(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_PATCHED_FILE.findall(text))) if "*** Begin Patch" in text else ()


def parsed_object(text: Json) -> JsonObject:
    try:
        return as_object(loads(as_text(text)))
    except (ValueError, RecursionError):
        return {}
