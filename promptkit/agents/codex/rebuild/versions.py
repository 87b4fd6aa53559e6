"""What differs between Codex versions and does not show in a rollout.

Each row holds from its version on, so an unknown version is read as the nearest older one. A Codex that
resumes a thread saves no version of its own, but the fields that it adds to its lines betray it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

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
    """Lite requests carry `content_item_metadata`."""
    records_prefix: bool = False
    """Whether a Lite thread saves its tools and instructions as its first items."""
    saves_first_settings: bool = False
    """Whether a settings event precedes even a thread's first request."""
    delivers_summaries_in_sequence: bool = False


_SETTINGS = ("tools", "parallel_tool_calls", "reasoning", "text")
CHANGES: dict[tuple[int, int], dict[str, object]] = {
    (0, 98): {"sends_default_effort": True},
    (0, 111): {"sends_tier": True},
    (0, 120): {"compact_endpoint_fields": _SETTINGS},
    (0, 121): {"retries_with_output": True},
    (0, 130): {"compact_endpoint_fields": (*_SETTINGS, "prompt_cache_key", "service_tier")},
    (0, 133): {"turn_context_has_summary": False},
    (0, 139): {"checks_tier": True, "knows_lite": True},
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


class Sign(NamedTuple):
    """A field that shows a release."""

    version: str
    """The oldest that is known to write it."""
    line: str
    pointer: str
    is_constant: bool = False
    """Whether every line of that kind has it, so that its loss shows an older release."""


SIGNS = (
    Sign("0.177.3", "token_usage_record", "/payload/model", is_constant=True),
    Sign("0.177.3", "thread_settings_applied", "/payload/thread_settings/guardian_retention"),
    Sign("0.177.3", "world_state", "/payload/state/model_catalog_change"),
    Sign("0.168.0", "output", "/metadata/sampled_through_sequence"),
    Sign("0.164.0", "prompt", f"/payload/{LABELS}/content_item_metadata"),
    Sign("0.162.0", "task_started", "/payload/turn_attribution"),
    Sign("0.162.0", "task_complete", "/payload/root_turn_id", is_constant=True),
    Sign("0.160.1", "prompt", "/metadata/user_input_order"),
    Sign("0.155.0", "turn_context", "/payload/disabled_plugin_ids", is_constant=True),
    Sign("0.153.0", "token_usage_record", "/payload"),
    Sign("0.151.0", "prompt", f"/payload/{LABELS}/content_item_kinds"),
    Sign("0.148.0", "prompt", f"/payload/{LABELS}/create_time"),
    Sign("0.145.0", "task_complete", "/payload/started_at"),
    Sign("0.144.6", "turn_context", "/payload/approvals_reviewer"),
    Sign("0.143.0", "world_state", "/payload"),
    Sign("0.139.0", "turn_context", "/payload/multi_agent_version"),
    Sign("0.125.0", "turn_context", "/payload/permission_profile", is_constant=True),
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
    signed = [later for sign in SIGNS if (later := version_key(sign.version)[:2]) > own]
    rows = (row for row in CHANGES if any(own) and own < row and all(row < later for later in signed))
    return tuple(f"{major}.{minor}.0" for major, minor in rows)


def resumed_by(
    points: Sequence[RequestPoint], started_by: str | None, rollouts: Rollouts
) -> list[str | None]:
    """For each request, the version that made it, where its lines show another than the thread's own."""
    turns = list(dict.fromkeys(point.turn for point in points))
    if len(turns) < 2 or not started_by or not any(version_key(started_by)):
        return [None] * len(points)
    # A release may write a field sooner than it is known to, so those of the first turn show nothing newer.
    native = _shown(SIGNS, turns[0], rollouts)
    versions, version = {turns[0]: started_by}, started_by
    for before, turn in pairwise(turns):
        if turn.version and turn.version != before.version:  # a revert begins a file with its own version
            version = turn.version
        version = versions[turn] = _version_of(turn, version, started_by, native, rollouts)
    rollouts.release()
    return [None if versions[point.turn] == started_by else versions[point.turn] for point in points]


def _version_of(turn: Turn, latest: str, started_by: str, native: list[Sign], rollouts: Rollouts) -> str:
    """`latest` is the version of the turn before."""
    known = version_key(latest)[:2]
    if newer := _shown([sign for sign in SIGNS if version_key(sign.version)[:2] > known], turn, rollouts):
        shown = [sign.version for sign in newer if sign not in native]
        return max(latest, started_by if newer[0] in native else "", *shown, key=version_key)
    due = [sign for sign in native if sign.is_constant and sign.line in turn.samples][:1]
    if due and not _shown(due, turn, rollouts):
        older = _shown(SIGNS[SIGNS.index(due[0]) :], turn, rollouts)
        return older[0].version if older else latest
    return latest


def _shown(signs: Sequence[Sign], turn: Turn, rollouts: Rollouts) -> list[Sign]:
    """Those of the signs that a turn's lines have, newest first."""
    lines = {sign.line for sign in signs} & turn.samples.keys()
    records = {line: rollouts.record(turn.samples[line]) for line in lines}
    shown = []
    for sign in signs:
        value = records.get(sign.line)
        for name in split(sign.pointer):
            value = as_object(value).get(name)
        if value is not None:
            shown.append(sign)
    return shown
