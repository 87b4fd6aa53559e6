"""What a rollout knows about a rebuilt request beyond its body, for tracing origins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from promptkit.agents.codex.rollout.context import SavedItem
from promptkit.inventory.release import Release
from promptkit.records.rebuilt import Rebuilt
from promptkit.records.values import JsonObject


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    rebuilt: Rebuilt
    saved: Mapping[str, SavedItem]
    """By pointer, such as `/input/3`. Items that Codex adds when it sends a request are absent."""
    added: Mapping[str, str]
    """Those added items by pointer: tools, instructions, aborted-output or compaction-request."""
    meta: JsonObject
    """The `session_meta` payload, which holds the base instructions."""
    meta_path: Path
    host_tools: list[JsonObject]
    release: Release
    home: Path | None
    """The Codex home that holds the rollout, if it lies in one."""
    instruction_files: Sequence[str]
