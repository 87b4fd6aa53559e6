"""Divide the surveys of related rollouts among their threads.

A copy is told by lineage and turn. Figures decide only in files too old to name their turns, and
only against an ancestor, since siblings can have equal figures of their own.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from promptkit.agents.codex.header import (
    Header,
    files_by_thread,
    header_of,
    meta_in,
    spawn_of,
    thread_info,
    turn_predates,
)
from promptkit.agents.codex.rollout.survey import CodexSurvey
from promptkit.agents.survey import AnyStep, RequestUsage, Step, ThreadUsage, seconds
from promptkit.records.errors import Problems
from promptkit.records.values import as_text

Survey = CodexSurvey


def is_named_like_history(name: str) -> bool:
    return name.startswith("rollout-")


def read_header(survey: CodexSurvey, stream: BinaryIO, path: str, problems: Problems) -> None:
    stream.seek(0)
    survey.set_meta(meta_in(stream, path, problems))


def related(path: str, survey: CodexSurvey) -> set[str]:
    """Names that a file has in common with those it may repeat. A fresh sub-agent repeats none."""
    header = header_of(survey.meta, Path(path))
    names = {header.thread, header.rollout, header.base and header.base.rollout, header.copied_from}
    if header.base:
        names.add(header.parent)
    return {name for name in names if name}


def divide(surveys: Mapping[str, CodexSurvey], problems: Problems) -> Iterator[ThreadUsage]:
    by_path = {Path(path): survey for path, survey in surveys.items()}
    threads = files_by_thread(header_of(survey.meta, path) for path, survey in by_path.items())
    counted: set[str] = set()
    for files in threads.values():
        newest = by_path[files[-1].path]
        share = ThreadUsage(
            thread_info(files),
            _title([by_path[file.path] for file in files]),
            seconds(newest.timestamp),
            [],
            [],
        )
        for file in files:
            survey = by_path[file.path]
            past = _Past(file, [by_path[elder.path] for elder in _elders(file, threads)])
            _report_missing_parent(file, survey, threads, problems)
            share.results += past.own(survey.results)
            for spend in past.own_requests(survey):
                if not spend.response_id:
                    share.requests.append(spend)
                elif spend.response_id not in counted:
                    share.requests.append(spend)
                    counted.add(spend.response_id)
        yield share


class _Past:
    """What happened before a file began."""

    def __init__(self, file: Header, elders: list[CodexSurvey]) -> None:
        self._file = file
        self._turns = {turn for elder in elders for turn in elder.turns}
        self._keys = {key for elder in elders for key in elder.totals}
        if file.copied_from:
            self._keys.update(step.key for elder in elders for step in (*elder.requests(), *elder.results))

    def own(self, steps: list[AnyStep]) -> list[AnyStep]:
        return [step for step in steps if not self._holds(step)] if self._file.copied_from else list(steps)

    def _holds(self, step: Step) -> bool:
        file = self._file
        if file.own_from_ordinal is not None and step.ordinal is not None:
            return step.ordinal < file.own_from_ordinal
        if step.scope is None:
            return step.key in self._keys
        return step.scope in self._turns or bool(turn_predates(step.scope, file.thread))

    def own_requests(self, survey: CodexSurvey) -> list[RequestUsage]:
        spends = self.own(survey.requests())
        if self._file.base and spends and spends[0].key in self._keys:
            # The first request was cut short, and Codex re-sent the count that the file inherited.
            spends[0] = replace(spends[0], tokens=None)
        return spends


def _elders(file: Header, threads: Mapping[str, list[Header]]) -> list[Header]:
    """The files that this one can repeat. Older siblings stand in for a parent that is missing."""
    own = threads[file.thread]
    elders, visited, child = own[: own.index(file)], {file.thread}, own[0]
    while (source := child.copied_from or (child.parent if child.base else None)) and source not in visited:
        visited.add(source)
        if source not in threads:
            siblings = [files[0] for files in threads.values() if files[0].copied_from == source]
            return elders + (siblings[: siblings.index(child)] if child in siblings else [])
        elders += threads[source]
        child = threads[source][0]
    return elders


def _report_missing_parent(
    file: Header, survey: CodexSurvey, threads: Mapping[str, list[Header]], problems: Problems
) -> None:
    path = str(file.path)
    if file.copied_from and file.copied_from not in threads and file.own_from_ordinal is None:
        datable = any(turn_predates(turn, file.thread) is not None for turn in survey.turns)
        if not datable:
            problems.add(
                f"its parent {file.copied_from} is missing, so what it copied may count as its own", path
            )


def _title(surveys: list[CodexSurvey]) -> str:
    """The name the user gave, else a sub-agent's task name, else the first prompt."""
    task = as_text(spawn_of(surveys[0].meta).get("agent_path"))
    titles = [*(survey.name for survey in reversed(surveys)), task, *(survey.prompt for survey in surveys)]
    return next(filter(None, titles), "")
