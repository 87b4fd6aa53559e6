"""Divide the surveys of related transcripts among their threads. What two files hold is the elder's."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO

from promptkit.agents.claude.transcript.header import Header, header_in
from promptkit.agents.claude.transcript.lineage import Link, distinct, relate, thread_info
from promptkit.agents.claude.transcript.survey import ClaudeSurvey, Identity, identities
from promptkit.agents.survey import AnyStep, RequestUsage, ThreadUsage, seconds
from promptkit.records.errors import Problems

Survey = ClaudeSurvey


def is_named_like_history(name: str) -> bool:
    return bool(re.fullmatch(r"agent-.*|[0-9a-f-]{36}", name))


def read_header(survey: ClaudeSurvey, stream: BinaryIO, path: str, problems: Problems) -> None:
    survey.header = header_in(stream, path)


def related(path: str, survey: ClaudeSurvey) -> set[str]:
    """Names that a file has in common with those it may repeat."""
    header = survey.header
    if header is None:
        return set()
    names = {header.session, header.id if header.is_thread else None, header.copied_from, header.first}
    return {name for name in names if name} | {boundary.key for boundary in survey.boundaries}


def divide(surveys: Mapping[str, ClaudeSurvey], problems: Problems) -> Iterator[ThreadUsage]:
    every_header = [survey.header for survey in surveys.values() if survey.header]
    headers = distinct(every_header)
    links = relate(headers, lambda header: _trail(surveys[header.path]))
    calls = _calls_by_thread(
        [header for header in every_header if not header.is_thread], surveys, links, problems
    )
    seen: set[Identity] = set()
    for header in sorted(headers, key=lambda header: (_depth(header.id, links), header.created, header.id)):
        survey, link = surveys[header.path], links[header.id]
        # A line that names a session which is not here was inherited, though its original cannot be seen.
        sessions = {None, header.session, *links}
        compactions = _own(calls.get(header.id, []), None, seen)
        unrecorded = _unrecorded(_own(survey.boundaries, sessions, seen), compactions)
        spends = _own(survey.requests(), sessions, seen) + compactions + unrecorded
        title = survey.name or survey.summary or survey.prompt
        results = _own(survey.results, sessions, seen)
        yield ThreadUsage(thread_info(header, link), title, seconds(survey.timestamp), spends, results)


def _own(steps: Iterable[AnyStep], sessions: set[str | None] | None, seen: set[Identity]) -> list[AnyStep]:
    own = []
    for step in steps:
        marks = identities(step)
        if seen.isdisjoint(marks) and (sessions is None or step.scope in sessions):
            own.append(step)
        seen.update(marks)
    return own


def _unrecorded(boundaries: list[RequestUsage], calls: list[RequestUsage]) -> list[RequestUsage]:
    """The compactions that no call accounts for. A call belongs to the boundary nearest in time."""
    if not boundaries:
        return []
    nearest = (min(boundaries, key=lambda end: abs((end.time or 0) - (call.time or 0))) for call in calls)
    recorded = {boundary.key for boundary in nearest}
    return [boundary for boundary in boundaries if boundary.key not in recorded]


def _calls_by_thread(
    files: list[Header], surveys: Mapping[str, ClaudeSurvey], links: Mapping[str, Link], problems: Problems
) -> dict[str, list[RequestUsage]]:
    calls: dict[str, list[RequestUsage]] = {}
    for file in files:
        for call in surveys[file.path].calls:
            thread = call.scope if call.scope and call.scope in links else file.session
            calls.setdefault(thread, []).append(call)
            if thread not in links:
                problems.add(f"its calls are not counted, as session {thread} is missing", file.path)
    return calls


def _trail(survey: ClaudeSurvey) -> list[tuple[str, str]]:
    steps = [spend for spend in survey.spends if spend.response_id] + survey.boundaries
    return [(step.key, f"{step.time or 0:016.3f}") for step in sorted(steps, key=lambda step: step.time or 0)]


def _depth(thread: str, links: Mapping[str, Link]) -> int:
    ancestors: set[str] = set()
    while thread in links and thread not in ancestors:
        ancestors.add(thread)
        thread = links[thread].parent or ""
    return len(ancestors)
