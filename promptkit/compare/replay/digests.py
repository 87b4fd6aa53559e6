"""Replay with no capture: check each reconstruction against the digest that the agent logged."""

from collections.abc import Sequence
from dataclasses import replace

from promptkit.compare.replay.judge import redacted_places
from promptkit.compare.replay.report import Difference, Verdict
from promptkit.compare.rules import LOGGED_DIGEST
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.thread import Thread

_NO_DIGEST = "Only a capture can verify a compaction call, or a request with no logged digest."
_INCOMPLETE = "A digest covers a whole request, so it cannot verify one with unknown or redacted parts."
_NO_PLACE = "A digest shows that a request differs, but not where; replay a capture to see the place."


def check_digests(threads: Sequence[Thread]) -> tuple[Verdict, ...]:
    """A verdict for each request, or none at all if no digest was logged."""
    verdicts = tuple(_verdict(thread, request) for thread in threads for request in thread.requests())
    return verdicts if any(verdict.paired_by for verdict in verdicts) else ()


def _verdict(thread: Thread, request: RequestInfo) -> Verdict:
    check = thread.check_digest(request.index)
    verdict = Verdict(
        verdict="unverifiable",
        thread=thread.info.id,
        index=request.index,
        response_id=request.response_id,
        source=thread.info.paths[0],
    )
    if check is None:
        return replace(verdict, notes=(_NO_DIGEST,))
    verdict = replace(verdict, paired_by="record", rules=(LOGGED_DIGEST,))
    if check.rebuilt == check.logged:
        return replace(verdict, verdict="matched")
    rebuilt = thread.rebuild(request.index)
    unknown = (*rebuilt.unknown, *redacted_places(rebuilt.body))
    if unknown or check.rebuilt is None:
        return replace(verdict, unknown=unknown, notes=(_INCOMPLETE, *rebuilt.notes))
    difference = Difference(
        kind="changed",
        pointer="",
        recorded_pointer="",
        rebuilt=check.rebuilt,
        recorded=check.logged,
        subject="digest",
    )
    return replace(verdict, verdict="differs", differences=(difference,), notes=(_NO_PLACE,))
