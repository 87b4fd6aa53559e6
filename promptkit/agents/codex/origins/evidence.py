"""What a rollout knows about a rebuilt request beyond its body, for tracing origins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from promptkit.agents.codex.rebuild.setup import Setup
from promptkit.agents.codex.rollout.context import SavedItem
from promptkit.records.rebuilt import Rebuilt
from promptkit.records.values import JsonObject


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    rebuilt: Rebuilt
    saved: Mapping[str, SavedItem]
    """By pointer, such as `/input/3`. Items that Codex adds when it sends a request are absent."""
    added: Mapping[str, str]
    """Those added items by pointer: tools, instructions, aborted-output or compaction-request."""
    setup: Setup
    models: tuple[str, ...]
    """Those that the thread has used, the request's own first."""
    host_tools: list[JsonObject]
    instruction_files: Sequence[str]
