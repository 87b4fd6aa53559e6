"""What differs between Codex versions and does not show in a rollout.

Each row holds from its version on, so an unknown version is read as the nearest older one.
"""

import re
from dataclasses import dataclass, replace
from functools import cache


@dataclass(frozen=True, slots=True)
class Era:
    turn_context_has_summary: bool = True
    """False where `turn_context.summary` is a placeholder."""
    compacts_by_endpoint: bool = True
    """Remote compaction posts fewer fields to `/responses/compact`, instead of appending a trigger."""
    compact_endpoint_has_settings: bool = False
    cache_key_is_session: bool = False
    prefix_has_ids: bool = False
    drops_plan_passages: bool = False
    instructions_are_message: bool = False
    """Classic requests carry their instructions as a developer message."""
    delivers_summaries_in_sequence: bool = False


_CHANGES: dict[tuple[int, ...], dict[str, bool]] = {
    (0, 120): {"compact_endpoint_has_settings": True},
    (0, 144): {"turn_context_has_summary": False, "compacts_by_endpoint": False},
    (0, 160): {
        "turn_context_has_summary": True,
        "cache_key_is_session": True,
        "prefix_has_ids": True,
        "drops_plan_passages": True,
    },
    (0, 163): {"instructions_are_message": True},
    (0, 169): {"turn_context_has_summary": False},
    (0, 177): {"delivers_summaries_in_sequence": True},
}


@cache
def era_of(version: str | None) -> Era:
    """A missing version is the oldest; 0.0.0, which builds from source report, is the newest."""
    numbers = tuple(map(int, re.findall(r"\d+", version or "")[:3]))
    era = Era()
    for first, changes in _CHANGES.items():
        if numbers >= first or numbers == (0, 0, 0):
            era = replace(era, **changes)
    return era
