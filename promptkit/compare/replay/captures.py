"""Account for every model request in some captures, each once, however many files hold it."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit.agents.agent import Sender
from promptkit.agents.discovery import Found
from promptkit.capture.reader import read_senders_and_wires
from promptkit.compare.changes import TOO_DEEP
from promptkit.compare.replay.pairing import UNJUDGED, Paired, Pairing, SavedThreads
from promptkit.compare.replay.report import Unjudged, Verdict
from promptkit.files.formats import CAPTURES, Format
from promptkit.records.errors import Problems
from promptkit.records.values import as_objects, value_hash

if TYPE_CHECKING:
    from promptkit.records.wire import Wire

# When two captures hold one request, a difference in either stands; otherwise the fuller check does.
_WEIGHT = {"unverifiable": 0, "partial": 1, "matched": 2, "differs": 3}
_UNRECORDED_NOTE = "Some requests were sent outside `Recorder.sending`, so nothing says what they should be."
_UNSAVED_NOTE = (
    "History leaves no trace of some requests, such as one that was interrupted or refused, "
    "or sent again after its answer."
)


@dataclass(frozen=True)
class Capture:
    """One file of captured traffic."""

    format: str
    path: Path


@dataclass(frozen=True, slots=True)
class Judged:
    """What became of one wire of a capture."""

    capture: Capture
    sender: Sender
    wire: "Wire"
    result: Verdict | Unjudged


def captures_in(found: Found) -> list[Capture]:
    return [
        Capture(format, path)
        for format, paths in found.files.items()
        if format in CAPTURES or format == Format.JOURNAL
        for path in paths
    ]


def judge_captures(captures: Sequence[Capture], evidence: SavedThreads, problems: Problems) -> list[Judged]:
    """In capture order, with each format's files by their first request: trace folders have random names."""
    judged = [results for capture in captures if (results := _judge(capture, evidence, problems))]
    judged.sort(key=lambda results: (list(Format).index(Format(results[0].capture.format)), _start(results)))
    return judged[0] if len(judged) == 1 else _merged(judged)


def _start(results: list[Judged]) -> float:
    return min((each.wire.time.timestamp() for each in results if each.wire.time), default=math.inf)


def _judge(capture: Capture, evidence: SavedThreads, problems: Problems) -> list[Judged]:
    pairing = Pairing(evidence)
    results: list[Judged] = []
    waiting: dict[int, Wire] = {}
    for position, (sender, wire) in enumerate(read_senders_and_wires(capture.format, capture.path, problems)):
        try:
            paired = pairing.pair(position, wire)
            result = _result(capture, wire, paired, evidence)
            # Only what asks for no output, or was refused, cannot be a turn in disguise.
            is_inert = wire.purpose == "warmup" or wire.counts_tokens or wire.refused
            if not paired and (wire.purpose not in UNJUDGED or wire.output or not is_inert):
                waiting[position] = wire
        except RecursionError:
            wire = wire.model_copy(update={"unreadable": TOO_DEEP, "purpose": "turn"})
            result = _result(capture, wire, None, evidence)
        results.append(Judged(capture, sender, wire, result))
    for position, paired in pairing.by_order(waiting):
        result = _result(capture, waiting[position], paired, evidence)
        results[position] = replace(results[position], result=result)
    return results


def _result(
    capture: Capture, wire: "Wire", paired: Paired | None, evidence: SavedThreads
) -> Verdict | Unjudged:
    if not paired and wire.purpose in UNJUDGED:
        return Unjudged(
            purpose=wire.purpose, thread=wire.thread, response_id=wire.response_id, source=wire.source
        )
    verdict = Verdict(
        verdict="unverifiable",
        thread=paired.saved.thread.info.id if paired else wire.thread,
        index=paired.index if paired else None,
        paired_by=paired.by if paired else None,
        response_id=wire.response_id,
        source=wire.source,
        _read=wire.body,
    )
    if not (paired and (finding := paired.finding)):
        return replace(verdict, notes=(_why_unverifiable(capture, wire, evidence),))
    return replace(
        verdict,
        verdict="differs" if finding.changes else "partial" if finding.unknown else "matched",
        differences=finding.differences(paired.saved.origins.of_request(paired.index)),
        unknown=tuple(finding.unknown),
        rules=tuple(sorted(finding.rules)),
        notes=(*finding.notes, *finding.rebuilt.notes),
    )


def _why_unverifiable(capture: Capture, wire: "Wire", evidence: SavedThreads) -> str:
    if wire.unreadable:
        return f"The request at {wire.source} cannot be read: {wire.unreadable}."
    if wire.thread and not evidence.named(wire):
        return f"No history of thread {wire.thread} was found; point --history at the home that saved it."
    return _UNRECORDED_NOTE if capture.format == Format.JOURNAL and wire.request is None else _UNSAVED_NOTE


def _identity(judged: Judged) -> Hashable:
    """The same for one request in any capture of the same traffic."""
    wire, result = judged.wire, judged.result
    if isinstance(result, Verdict) and result.index:
        return result.thread, result.index
    if wire.unreadable:
        return wire.source
    return wire.thread, wire.purpose, value_hash(wire.body() | {"client_metadata": None})


def _sealed_result(wire: "Wire") -> str:
    """The encrypted result of a compaction, which tells it where a trace has no response id."""
    items = as_objects(list(wire.output))
    results = (item for item in items if item.get("type") in ("compaction", "compaction_summary"))
    return "".join(str(item.get("encrypted_content")) for item in results)


def _merged(captures: list[list[Judged]]) -> list[Judged]:
    """Each request once. Within a capture a repeat is a retry; across captures it is the same traffic."""
    merged: dict[Hashable, Judged] = {}
    by_response_id: dict[Hashable, Hashable] = {}
    for results in captures:
        attempts: Counter[Hashable] = Counter()
        earlier = dict(by_response_id)
        for judged in results:
            response = judged.result.thread, _sealed_result(judged.wire) or judged.result.response_id
            attempts[identity := _identity(judged)] += 1
            key = earlier.pop(response, (identity, attempts[identity]))
            if judged.result.response_id:
                by_response_id.setdefault(response, key)
            if _weight(judged) > _weight(merged.setdefault(key, judged)):
                merged[key] = judged
    return list(merged.values())


def _weight(judged: Judged) -> int:
    return _WEIGHT[judged.result.verdict] if isinstance(judged.result, Verdict) else -1
