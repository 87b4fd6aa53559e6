"""What a person reads of a saved item."""

import re

from promptkit.agents.codex.messages import context_tag, labels_of
from promptkit.apis.content import text_of
from promptkit.records.values import Json, JsonObject, as_objects, as_text

_FAILURE = re.compile(r'Script (?:failed|error)|(?:exited with code |Exit code: |"exit_code": ?)-?[1-9]')
_OPENING_TAG = re.compile(r"\s*<([\w ]+)>")
_STATUS_LENGTH = 300


def content_text(content: Json) -> str:
    """A string, or the parts of a message or tool output."""
    if isinstance(content, dict):  # an output of the oldest versions
        content = content.get("content")
    if isinstance(content, list):
        content = [text_of(part).removesuffix("\n") for part in content]
    return text_of(content)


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


def result_status(text: str) -> str:
    if text.startswith("aborted") or "\naborted by user" in text[:_STATUS_LENGTH]:
        return "cancelled"
    return "failed" if _FAILURE.search(text, 0, _STATUS_LENGTH) else "completed"
