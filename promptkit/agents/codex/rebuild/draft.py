"""What the files show of a request, and the request under construction."""

from dataclasses import dataclass, field
from typing import Literal

from promptkit.agents.codex.rebuild.catalogs import CatalogEntry
from promptkit.agents.codex.rebuild.setup import ThreadSetup
from promptkit.agents.codex.rollout.context import SavedItem
from promptkit.agents.codex.rollout.steps import RequestPoint
from promptkit.inventory.release import Release
from promptkit.records.draft import Draft

Addition = Literal["tools", "instructions", "aborted-output", "compaction-request"]


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestFacts:
    """What holds for a request under every hypothesis."""

    setup: ThreadSetup
    point: RequestPoint
    slug: str | None
    """The model that was asked."""
    entry: CatalogEntry
    context: list[SavedItem]
    begins_with_gap: bool
    """Whether the context began in a file that is missing."""

    @property
    def saves_prefix(self) -> bool:
        """Whether the context holds the tools and the instructions as items."""
        if any(saved.item.get("type") == "additional_tools" for saved in self.context):
            return True
        is_lite = bool((self.entry.facts or {}).get("use_responses_lite"))
        return self.begins_with_gap and self.setup.rules.records_prefix and is_lite


@dataclass
class CodexDraft(Draft):
    saved: dict[str, SavedItem] = field(default_factory=dict)
    """The items that come from history, by pointer, such as `/input/3`."""
    added: dict[str, Addition] = field(default_factory=dict)
    """The items that Codex adds when it sends a request, by pointer."""
    first_item: int = 0
    """How many input items stand before those of history."""

    def lack_pinned(self, pointer: str, pin: str, release: Release) -> None:
        """Mark a text of Codex's own that is not at hand. Its pinned hash can still recognise it."""
        self.lack([pointer], f"History does not hold Codex's text {pin}; --codex BINARY supplies it.")
        if pinned := release.sha256(pin):
            self.hashes[pointer] = pinned
