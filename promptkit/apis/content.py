"""What a person reads of content. The three APIs and the agents' protocols shape it much alike."""

import re

from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, compact, loads

ENCRYPTED = "[encrypted]"
LABELS = "internal_chat_message_metadata_passthrough"
"""The key under which a Responses item carries its labels, which the model does not read."""

_MEDIUM = re.compile("image|audio|file|document|resource|mention|skill|tool_reference")
_FILE_KEYS = ("path", "file_path", "notebook_path", "uri")
_MARKS = {"completed": "x", "in_progress": "~", "inProgress": "~"}


def content_kinds(item: JsonObject) -> list[str]:
    """What an item's labels say each of its parts is, such as `user.text` for one that was typed."""
    kinds = as_object(item.get(LABELS)).get("content_item_kinds")
    return list(map(as_text, kinds)) if isinstance(kinds, list) else []


def as_blocks(content: Json) -> Json:
    """A string as one text block, and anything else as it is."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def blocks_of(content: Json) -> list[JsonObject]:
    return as_objects(as_blocks(content))


def text_of(content: Json) -> str:
    """A string, a block or a list of them as text. Media are named in brackets; the unfamiliar is JSON."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if not isinstance(content, dict):
        return as_shown(content)
    if "text" in content or "refusal" in content:
        return as_text(content.get("text") or content.get("refusal"))
    kind = as_text(content.get("type")).lower()
    if kind.endswith("thinking") or kind == "encrypted_content":
        return as_text(content.get("thinking")) or ENCRYPTED
    if _MEDIUM.search(kind):
        return _medium_text(kind, content)
    return as_shown({name: value for name, value in content.items() if not name.startswith("encrypted")})


def as_shown(value: Json) -> str:
    """A tool's input or raw output: text as it is, anything else as JSON."""
    if value in (None, {}):
        return ""
    return value if isinstance(value, str) else compact(value).decode()


def files_of(content: Json) -> tuple[str, ...]:
    """The paths or URIs that an object, or a list of them, refers to."""
    blocks = as_objects(content if isinstance(content, list) else [content])
    holders = [as_object(block.get("resource")) or block for block in blocks]
    return tuple(filter(None, (as_text(holder.get(key)) for holder in holders for key in _FILE_KEYS)))


def checklist(steps: Json) -> str:
    """A plan with a line for each step, under whichever keys an agent gives its text and status."""
    lines = []
    for step in as_objects(steps):
        status = "completed" if step.get("completed") else as_text(step.get("status"))
        text = as_text(step.get("step") or step.get("content") or step.get("text"))
        lines.append(f"[{_MARKS.get(status, ' ')}] {text}")
    return "\n".join(lines)


def parsed_object(text: Json) -> JsonObject:
    """The object in a field that holds JSON as a string, or else an empty one."""
    try:
        return as_object(loads(as_text(text)))
    except (ValueError, RecursionError):
        return {}


def _medium_text(kind: str, block: JsonObject) -> str:
    kind = kind.removeprefix("input").removeprefix("local").lstrip("_")  # Codex echoes localImage as image
    resource, source = as_object(block.get("resource")), as_object(block.get("source"))
    name = block.get("name") or block.get("tool_name") or resource.get("uri") or source.get("media_type")
    heading = f"[{kind}: {name}]" if as_text(name) else f"[{kind}]"
    return text_of([heading, as_text(resource.get("text"))])
