"""A request under construction, with the account of how each part is known."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from promptkit.history.codex.evidence import SavedItem
from promptkit.records.values import Json, JsonObject


@dataclass
class Draft:
    body: JsonObject = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)
    probed: list[str] = field(default_factory=list)
    alternatives: dict[str, Json] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    saved: dict[str, SavedItem] = field(default_factory=dict)
    added: dict[str, str] = field(default_factory=dict)

    def assume(self, pointers: Iterable[str], why: str | None = None) -> None:
        self.assumed += pointers
        self.notes += [why] if why else []

    def lack(self, pointers: Iterable[str], why: str | None = None) -> None:
        self.unknown += pointers
        self.notes += [why] if why else []
