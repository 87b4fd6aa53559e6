"""What differs between Codex versions and does not show in a rollout.

Each row holds from its version on, so an unknown version is read as the nearest older one. A Codex that
resumes a thread saves no version of its own, but the fields that it adds to its lines betray it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from promptkit.agents.codex.rollout.files import Rollouts
from promptkit.agents.codex.rollout.steps import RequestPoint, Turn
from promptkit.apis.content import LABELS
from promptkit.inventory.lock import version_key
from promptkit.records.pointers import split
from promptkit.records.values import as_object


@dataclass(frozen=True, slots=True)
class VersionRules:
    sends_default_effort: bool = False
    turn_context_has_summary: bool = True
    """False where `turn_context.summary` is a placeholder."""
    restates_shell_output: bool = True
    """Shell and patch results are saved as JSON and sent as text."""
    compacts_by_endpoint: bool = True
    """Remote compaction posts fewer fields to `/responses/compact`, instead of appending a trigger."""
    compact_endpoint_fields: tuple[str, ...] = ()
    """What that endpoint gets besides the model, the instructions and the input."""
    retries_with_output: bool = False
    """Whether a retry carries the items that were finished before the stream broke."""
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
    """Whether a model that no catalog lists is asked for reasoning and parallel calls."""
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
    """Lite requests carry `content_item_metadata`."""
    saves_first_settings: bool = False
    """Whether a settings event precedes even a thread's first request."""
    delivers_summaries_in_sequence: bool = False


_SETTINGS = ("tools", "parallel_tool_calls", "reasoning", "text")
CHANGES: dict[tuple[int, int], dict[str, object]] = {
    (0, 98): {"sends_default_effort": True},
    (0, 111): {"sends_tier": True},
    (0, 120): {"compact_endpoint_fields": _SETTINGS},
    (0, 121): {"retries_with_output": True},
    (0, 130): {"compact_endpoint_fields": (*_SETTINGS, "prompt_cache_key")},
    (0, 134): {"turn_context_has_summary": False},
    (0, 139): {"checks_tier": True, "knows_lite": True},
    (0, 140): {"compacts_by_endpoint": False},
    (0, 144): {"restates_shell_output": False},
    (0, 145): {"cache_key_is_session": True},
    (0, 148): {"stores_at_azure": False},
    (0, 151): {
        "labels_content": True,
        "drops_empty_parts": True,
        "takes_tier_per_turn": True,
        "ultra_is_supported_effort": True,
    },
    (0, 152): {"drops_plan_passages": True},
    (0, 155): {"turn_context_has_summary": True},
    (0, 160): {"unknown_models_reason": True},
    (0, 162): {"turn_context_has_summary": False, "instructions_are_message": True},
    (0, 164): {"labels_provenance": True, "saves_first_settings": True},
    (0, 177): {"delivers_summaries_in_sequence": True},
}
# Newest first: the oldest release known to write a field, the kind of line that has it, and its place there.
SIGNS = (
    ("0.177.3", "token_usage_record", "/payload/model"),
    ("0.177.3", "thread_settings_applied", "/payload/thread_settings/guardian_retention"),
    ("0.177.3", "world_state", "/payload/state/model_catalog_change"),
    ("0.168.0", "output", "/metadata/sampled_through_sequence"),
    ("0.164.0", "prompt", f"/payload/{LABELS}/content_item_metadata"),
    ("0.162.0", "task_started", "/payload/turn_attribution"),
    ("0.162.0", "task_complete", "/payload/root_turn_id"),
    ("0.160.1", "prompt", "/metadata/user_input_order"),
    ("0.155.0", "turn_context", "/payload/disabled_plugin_ids"),
    ("0.153.0", "token_usage_record", "/payload"),
    ("0.151.0", "prompt", f"/payload/{LABELS}/content_item_kinds"),
    ("0.148.0", "prompt", f"/payload/{LABELS}/create_time"),
    ("0.145.0", "task_complete", "/payload/started_at"),
    ("0.144.6", "turn_context", "/payload/approvals_reviewer"),
    ("0.143.0", "world_state", "/payload"),
    ("0.139.0", "turn_context", "/payload/multi_agent_version"),
    ("0.125.0", "turn_context", "/payload/permission_profile"),
)


@cache
def version_rules(version: str | None) -> VersionRules:
    """A missing version is the oldest; 0.0.0, which builds from source report, is the newest."""
    numbers = version_key(version or "")
    rules = VersionRules()
    for first, changes in CHANGES.items():
        if numbers >= first or numbers == (0, 0, 0):
            rules = replace(rules, **changes)  # type: ignore[arg-type]
    return rules


@cache
def lookalikes(version: str | None) -> tuple[str, ...]:
    """The later versions with other rules whose lines have no field that this one's lack."""
    own = version_key(version or "")[:2]
    signed = [later for sign in SIGNS if (later := version_key(sign[0])[:2]) > own]
    rows = (row for row in CHANGES if any(own) and own < row and all(row < later for later in signed))
    return tuple(f"{major}.{minor}.0" for major, minor in rows)


def upgrades(
    points: Sequence[RequestPoint], started_by: str | None, rollouts: Rollouts
) -> Iterator[str | None]:
    """For each request, the version that made it, as far as its lines show one newer than the thread's."""
    known, upgrade, turn = version_key(started_by or ""), None, None
    native: set[tuple[str, str, str]] = set()
    for point in points:
        if point.turn is not turn and any(known):
            signs = {sign for sign in SIGNS if version_key(sign[0])[:2] > known[:2]} - native
            shown = _shown(signs, point.turn, rollouts)
            if turn is None:  # a release may write a field sooner than it is known to
                native, shown = shown, set()
            newest = max([point.turn.version or "", *(sign[0] for sign in shown)], key=version_key)
            if version_key(newest) > known:
                known, upgrade = version_key(newest), newest
        turn = point.turn
        yield upgrade
    rollouts.release()


def _shown(signs: set[tuple[str, str, str]], turn: Turn, rollouts: Rollouts) -> set[tuple[str, str, str]]:
    records = {
        kind: rollouts.record(turn.samples[kind])
        for kind in {sign[1] for sign in signs} & turn.samples.keys()
    }
    shown = set()
    for sign in signs:
        value = records.get(sign[1])
        for name in split(sign[2]):
            value = as_object(value).get(name)
        if value is not None:
            shown.add(sign)
    return shown
