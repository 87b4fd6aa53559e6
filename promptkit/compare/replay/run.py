"""Replay: does each recorded request equal its reconstruction from history?"""

from collections.abc import Sequence
from dataclasses import replace

from promptkit.agents.discovery import Found, accepted_histories, find, histories
from promptkit.agents.registry import agents
from promptkit.compare.changes import refusing_deep_nesting
from promptkit.compare.replay.captures import captures_in, judge_captures
from promptkit.compare.replay.judge import redacted_places
from promptkit.compare.replay.pairing import SavedThreads
from promptkit.compare.replay.report import Difference, Report, Unjudged, Verdict
from promptkit.compare.rules import LOGGED_DIGEST
from promptkit.files.formats import ACCEPTED_CAPTURES, Format
from promptkit.reading import History, open_files
from promptkit.records.errors import InputError, Problems, StrPath
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread

_NO_DIGEST = "Only a capture can verify a compaction call, or a request with no logged digest."
_INCOMPLETE = "A digest covers a whole request, so it cannot verify one with unknown or redacted parts."
_NO_PLACE = "A digest shows that a request differs, but not where; replay a capture to see the place."


def replay(
    capture: StrPath | History | None = None,
    *,
    history: StrPath | History | None = None,
    sources: Sources | None = None,
) -> Report:
    """Check every request in a capture against its reconstruction.

    History comes from `history`, else from beside the capture in the same folder, else from the
    user's agent homes. A Claude Code transcript alone is checked against the digests it logged.
    With no arguments, the bundled example is replayed; with an opened History, the path it came from.
    """
    if isinstance(capture, History):
        if capture.path is None:
            raise InputError("name the capture to check against the history in your agent homes")
        capture, history = capture.path, history or capture
    problems = history.problems if isinstance(history, History) else Problems()
    return replay_reporting(capture, history, sources or Sources(), problems)


def replay_reporting(
    capture: StrPath | None, history: StrPath | History | None, sources: Sources, problems: Problems
) -> Report:
    """`replay`, with a collector that can show problems as they turn up."""
    if capture is None and isinstance(history, History):
        raise InputError("name the capture to check against this history")
    if capture is None and not isinstance(history, History):
        from promptkit.fixtures import EXAMPLE

        capture, history = history or EXAMPLE, None
    found = find(capture, problems)
    captures = captures_in(found)
    if not captures:
        digests = check_digests(open_files(found, frozenset(agents()), sources, problems))
        if not digests:
            raise _no_capture(found)
        return Report(requests=digests, problems=tuple(problems))
    evidence = _saved_threads(found, history, sources, problems)
    with refusing_deep_nesting(capture):
        results = [judged.result for judged in judge_captures(captures, evidence, problems)]
    requests = tuple(result for result in results if isinstance(result, Verdict))
    other = tuple(result for result in results if isinstance(result, Unjudged))
    if not requests and not other:
        raise InputError(f"no model request in {found.describe()}", capture)
    return Report(
        requests=requests,
        other=other,
        uncaptured=_uncaptured(requests, evidence),
        problems=tuple(problems),
    )


def _saved_threads(
    found: Found, history: StrPath | History | None, sources: Sources, problems: Problems
) -> SavedThreads:
    if isinstance(history, History):
        return SavedThreads(history.threads, search_all=True)
    in_homes = history is None and not histories() & found.files.keys()
    saved = find(history, problems) if history or in_homes else found
    threads: Sequence[Thread] = open_files(saved, histories(), sources, problems)
    if not threads and Format.JOURNAL not in saved.files:
        accepted = accepted_histories()
        if in_homes:
            cause = f"no history beside this capture or in your agent homes; pass --history with {accepted}"
            raise InputError(cause, found.roots[0])
        raise InputError(f"no history here; found {saved.describe()}. Accepted: {accepted}", saved.roots[0])
    return SavedThreads(threads, search_all=not in_homes)


def _no_capture(found: Found) -> InputError:
    hint = ""
    if agents().keys() & found.files.keys():
        hint = " These files log no request digests. To see their requests, use `promptkit render`."
    accepted = f"{ACCEPTED_CAPTURES}, or history in which the agent logged request digests"
    return InputError(
        f"no capture here; found {found.describe()}. Accepted: {accepted}.{hint}", found.roots[0]
    )


def _uncaptured(requests: Sequence[Verdict], evidence: SavedThreads) -> tuple[tuple[str, int], ...]:
    """Only threads that the capture touches count, since a home holds many others."""
    paired = {(request.thread, request.index) for request in requests}
    touched = dict.fromkeys(request.thread for request in requests if request.thread and request.index)
    return tuple(
        (thread, index)
        for thread in touched
        for index in range(1, len(evidence.by_id[thread].response_ids) + 1)
        if (thread, index) not in paired
    )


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
