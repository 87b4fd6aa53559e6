"""Tell when a newer Codex took a thread over. It saves no version of its own, but its lines betray it."""

from collections.abc import Iterable, Iterator

from promptkit.agents.codex.rollout.steps import RequestPoint
from promptkit.inventory.lock import version_key

_FIRST_WITH_USAGE_RECORDS, _FIRST_WITH_SEQUENCES = "0.153.0", "0.168.0"


def upgrades(calls: Iterable[RequestPoint], started_by: str | None) -> Iterator[str | None]:
    """For each call, the oldest version that can have made it, if that is newer than the thread's."""
    known, upgrade = version_key(started_by or ""), None
    for call in calls:
        shown = _FIRST_WITH_SEQUENCES if call.sequence is not None else None
        shown = shown or (_FIRST_WITH_USAGE_RECORDS if call.response_id else None)
        if shown and any(known) and version_key(shown) > known:
            known, upgrade = version_key(shown), shown
        yield upgrade
