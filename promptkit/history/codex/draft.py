"""A request under construction, with the account of how each part is known."""

from dataclasses import dataclass, field

from promptkit.history.codex.evidence import SavedItem
from promptkit.records.values import JsonObject


@dataclass
class Draft:
    body: JsonObject = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)
    probed: list[str] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    saved: dict[str, SavedItem] = field(default_factory=dict)
    added: dict[str, str] = field(default_factory=dict)
