"""Which Codex wrote each turn of a thread.

A Codex that resumes a thread saves no version of its own, but the fields that it adds to its lines betray it.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from promptkit.agents.codex.rollout.files import Rollouts
from promptkit.agents.codex.rollout.steps import RequestPoint, Turn
from promptkit.agents.codex.versions import CHANGES
from promptkit.apis.content import LABELS
from promptkit.inventory.lock import version_key
from promptkit.records.pointers import split
from promptkit.records.values import as_object


class VersionSign(NamedTuple):
    """A field that shows a release."""

    version: str
    """The oldest that is known to write it."""
    line: str
    pointer: str
    is_constant: bool = False
    """Whether every line of that kind has it, so that its loss shows an older release."""


SIGNS = (
    VersionSign("0.177.3", "token_usage_record", "/payload/model", is_constant=True),
    VersionSign("0.177.3", "thread_settings_applied", "/payload/thread_settings/guardian_retention"),
    VersionSign("0.177.3", "world_state", "/payload/state/model_catalog_change"),
    VersionSign("0.168.0", "output", "/metadata/sampled_through_sequence"),
    VersionSign("0.164.0", "prompt", f"/payload/{LABELS}/content_item_metadata"),
    VersionSign("0.162.0", "task_started", "/payload/turn_attribution"),
    VersionSign("0.162.0", "task_complete", "/payload/root_turn_id", is_constant=True),
    VersionSign("0.160.1", "prompt", "/metadata/user_input_order"),
    VersionSign("0.155.0", "turn_context", "/payload/disabled_plugin_ids", is_constant=True),
    VersionSign("0.153.0", "token_usage_record", "/payload"),
    VersionSign("0.151.0", "prompt", f"/payload/{LABELS}/content_item_kinds"),
    VersionSign("0.148.0", "prompt", f"/payload/{LABELS}/create_time"),
    VersionSign("0.145.0", "task_complete", "/payload/started_at"),
    VersionSign("0.144.6", "turn_context", "/payload/approvals_reviewer"),
    VersionSign("0.143.0", "world_state", "/payload"),
    VersionSign("0.139.0", "turn_context", "/payload/multi_agent_version"),
    VersionSign("0.125.0", "turn_context", "/payload/permission_profile", is_constant=True),
)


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


def _version_of(
    turn: Turn, latest: str, started_by: str, native: list[VersionSign], rollouts: Rollouts
) -> str:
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


def _shown(signs: Sequence[VersionSign], turn: Turn, rollouts: Rollouts) -> list[VersionSign]:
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
