"""Tell a person's messages from those that Codex writes in the user's role."""

import re

from promptkit.apis.content import LABELS
from promptkit.records.values import JsonObject, as_object, as_objects, as_text

DEVELOPER_INSTRUCTIONS = "generic.developer_instructions"

_CONTEXT_OPENING = re.compile(
    r"\s*(?:# (AGENTS\.md) instructions|<(environment_context|user_instructions|skill|turn_aborted"
    r"|subagent_notification|user_shell_command|user_action|hook_prompt|goal_context|recommended_plugins"
    r"|codex_internal_context)[\s>])"
)


def labels_of(item: JsonObject) -> list[str]:
    kinds = as_object(item.get(LABELS)).get("content_item_kinds")
    return [as_text(kind) for kind in kinds] if isinstance(kinds, list) else []


def labelled_as_typed(kinds: list[str]) -> bool | None:
    """What Codex's own labels say, or None where they say nothing."""
    if all(kind == "unknown" for kind in kinds):
        return None
    return any(kind.startswith("user.") for kind in kinds)


def context_tag(item: JsonObject) -> str | None:
    """The tag that opens a message of injected context. A person can type one too, so labels come first."""
    for part in as_objects(item.get("content")):
        if found := _CONTEXT_OPENING.match(as_text(part.get("text"))):
            return found[1] or found[2]
    return None


def looks_typed(item: JsonObject) -> bool:
    if item.get("role") != "user":
        return False
    labelled = labelled_as_typed(labels_of(item))
    return context_tag(item) is None if labelled is None else labelled


def message_text(item: JsonObject) -> str:
    return "".join(as_text(part.get("text")) for part in as_objects(item.get("content")))
