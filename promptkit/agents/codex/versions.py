"""What differs between Codex versions and does not show in a rollout.

Each row holds from its version on, so an unknown version is read as the nearest older one.
"""

from dataclasses import dataclass, replace
from functools import cache

from promptkit.inventory.lock import version_key


@dataclass(frozen=True, slots=True)
class VersionRules:
    sends_default_effort: bool = False
    turn_context_has_summary: bool = True
    """False where `turn_context.summary` is a placeholder."""
    restates_shell_output: bool = True
    """Shell and patch results are saved as JSON, and sent as text in a request that offers the patch tool."""
    compacts_by_endpoint: bool = True
    """Remote compaction posts fewer fields to `/responses/compact`, instead of appending a trigger."""
    compact_endpoint_fields: tuple[str, ...] = ()
    """What that endpoint gets besides the model, the instructions and the input."""
    retries_with_output: bool = False
    """Whether a retry carries the items that were finished before the stream broke."""
    rollback_loses_checkpoint: bool = False
    """Whether undoing the turn of a thread's only compaction loses all that the compaction had kept."""
    rollback_trims_context: bool = False
    """Whether context updates are undone with the message that they led up to."""
    sends_tier: bool = False
    checks_tier: bool = False
    """Whether a tier that the model's catalog entry does not offer is left out."""
    knows_lite: bool = False
    stores_at_azure: bool = True
    """Azure is asked to store responses, and gets the ids of the model's own items back."""
    takes_tier_per_turn: bool = False
    """Whether a client can choose a service tier for one turn, which is not saved."""
    cache_key_is_session: bool = False
    unknown_models_reason: bool = False
    """Whether a model that no catalog lists is asked for reasoning."""
    unknown_models_call_in_parallel: bool = False
    labels_content: bool = False
    """Requests carry `content_item_kinds`, and the items that Codex adds get ids."""
    drops_empty_parts: bool = False
    """Whether a tool output loses its empty text parts."""
    drops_plan_passages: bool = False
    ultra_is_supported_effort: bool = False
    """Whether `ultra` becomes the highest effort that the model has, and not always `max`."""
    instructions_are_message: bool = False
    """Classic requests carry their instructions as a developer message."""
    labels_provenance: bool = False
    """Each part of a message has its author in `content_item_metadata`, which Lite requests carry."""
    records_prefix: bool = False
    """Whether a Lite thread saves its tools and instructions as its first items."""
    saves_first_settings: bool = False
    """Whether a settings event precedes even a thread's first request."""
    delivers_summaries_in_sequence: bool = False


_SETTINGS = ("tools", "parallel_tool_calls", "reasoning", "text")
CHANGES: dict[tuple[int, int], dict[str, object]] = {
    (0, 98): {"sends_default_effort": True},
    (0, 111): {"sends_tier": True},
    (0, 113): {"rollback_loses_checkpoint": True},
    (0, 115): {"compact_endpoint_fields": _SETTINGS},
    (0, 117): {"rollback_trims_context": True},
    (0, 121): {"retries_with_output": True},
    (0, 130): {"compact_endpoint_fields": (*_SETTINGS, "prompt_cache_key", "service_tier")},
    (0, 131): {"checks_tier": True},
    (0, 133): {"turn_context_has_summary": False},
    (0, 139): {"knows_lite": True},
    (0, 140): {"compacts_by_endpoint": False},
    (0, 144): {"restates_shell_output": False},
    (0, 145): {"cache_key_is_session": True, "unknown_models_reason": True},
    (0, 148): {"stores_at_azure": False, "unknown_models_call_in_parallel": True},
    (0, 151): {
        "labels_content": True,
        "drops_empty_parts": True,
        "takes_tier_per_turn": True,
        "ultra_is_supported_effort": True,
    },
    (0, 152): {"drops_plan_passages": True},
    (0, 155): {"turn_context_has_summary": True},
    (0, 162): {"turn_context_has_summary": False, "instructions_are_message": True},
    (0, 164): {"labels_provenance": True, "saves_first_settings": True, "records_prefix": True},
    (0, 177): {"delivers_summaries_in_sequence": True},
}


_UNSEEN_FROM = {(0, 98): (0, 78), (0, 130): (0, 129), (0, 177): (0, 174)}
"""For some rows, the first of the releases before them that were never recorded, and may follow them too."""


def next_rules_if_unseen(version: str | None) -> VersionRules | None:
    """The rules of the next row, if this release may already follow them."""
    own = version_key(version or "")
    rows = (row for row, first in _UNSEEN_FROM.items() if first <= own < row)
    return next((version_rules(f"{major}.{minor}.0") for major, minor in rows), None)


@cache
def version_rules(version: str | None) -> VersionRules:
    """A missing version is the oldest; 0.0.0, which builds from source report, is the newest."""
    numbers = version_key(version or "")
    rules = VersionRules()
    for first, changes in CHANGES.items():
        if numbers >= first or numbers == (0, 0, 0):
            rules = replace(rules, **changes)  # type: ignore[arg-type]
    return rules
