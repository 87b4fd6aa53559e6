"""A request under construction, with the evidence for its origins."""

from dataclasses import dataclass, field

from promptkit.agents.codex.rollout.context import SavedItem
from promptkit.inventory.release import Release
from promptkit.records.draft import Draft


@dataclass
class CodexDraft(Draft):
    saved: dict[str, SavedItem] = field(default_factory=dict)
    added: dict[str, str] = field(default_factory=dict)
    first_item: int = 0
    """How many input items stand before those of history."""

    def lack_pinned(self, pointer: str, pin: str, release: Release) -> None:
        """A text of Codex's own that is not at hand. Its pinned hash can still recognise it."""
        self.lack([pointer], f"History does not hold Codex's text {pin}; --codex BINARY supplies it.")
        if pinned := release.sha256(pin):
            self.hashes[pointer] = pinned
