"""A request while it is being rebuilt."""

from dataclasses import dataclass, field

from promptkit.agents.claude.rebuild.drafts import MessageDraft
from promptkit.agents.claude.transcript.nodes import Mark
from promptkit.records.values import JsonObject


@dataclass
class Built:
    """A body, with what it was made from."""

    body: JsonObject
    drafts: list[MessageDraft]
    logged: JsonObject
    """Its record in the request log, or an empty one."""
    prefix_place: Mark | None = None
    """The record that holds its system prompt and tools."""
    prompt_ending: str = ""
    """The last section of its system prompt, where a snapshot shows the sections."""
    unknown: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)
    alternatives: JsonObject = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
