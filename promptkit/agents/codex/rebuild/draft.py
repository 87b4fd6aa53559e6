"""A request under construction, with the evidence for its origins."""

from dataclasses import dataclass, field

from promptkit.agents.codex.rollout.context import SavedItem
from promptkit.records import draft


@dataclass
class Draft(draft.Draft):
    saved: dict[str, SavedItem] = field(default_factory=dict)
    added: dict[str, str] = field(default_factory=dict)
