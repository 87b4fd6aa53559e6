"""Divide the surveys of related rollouts among their threads.

A copy is told by lineage and turn. Figures decide only in files too old to name their turns, and
only against an ancestor, since siblings can have equal figures of their own.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, TypeVar

from msgspec.structs import replace

from promptkit.agents.codex.rebuild.setup import ThreadSetup
from promptkit.agents.codex.rollout.header import (
    RolloutHeader,
    files_by_thread,
    header_of,
    meta_in,
    spawn_of,
    thread_info,
    turn_predates,
)
from promptkit.agents.codex.rollout.requests import SavedRequest
from promptkit.agents.codex.rollout.survey import CodexSurvey
from promptkit.agents.survey import RequestUsage, SurveyedStep, ThreadUsage, seconds
from promptkit.records.errors import Problems
from promptkit.records.usage import Service, Tokens
from promptkit.records.values import as_text

Survey = CodexSurvey

_Step = TypeVar("_Step", bound=SurveyedStep)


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
    headers = (header_of(survey.meta, path) for path, survey in by_path.items())
    threads = files_by_thread(headers, lambda path: by_path[path].work())
    counted: set[tuple[str, Tokens | None]] = set()
    for files in threads.values():
        own = [by_path[file.path] for file in files]
        usage = ThreadUsage(thread_info(files), _title(own), seconds(own[-1].timestamp), [], [])
        billing = _Billing(ThreadSetup(files[0], own[0].meta, problems))
        for file, survey in zip(files, own, strict=True):
            elders = _elders(file, threads)
            past = _Past(file, [by_path[elder.path] for elder in elders])
            _report_missing_parent(file, survey, threads, problems)
            usage.is_damaged |= _report_joined(file, survey, problems)
            usage.results += past.own(survey.results)
            # A gateway may give all its responses one id, so only another file can repeat one.
            found = [one for one in past.own_requests(survey) if (one.response_id, one.tokens) not in counted]
            if len(by_path) > 1:
                counted.update((one.response_id, one.tokens) for one in found if one.response_id)
            tier = _inherited_tier(file, elders, by_path)
            usage.requests += [billing.of(one, tier) for one in found if not one.failed]
            usage.requests += past.own(survey.lost)
        usage.depends_on = billing.files_read()
        yield usage


class _Billing:
    """Gives requests the model and the service that they were sent with, asking once for each kind."""

    def __init__(self, setup: ThreadSetup) -> None:
        self._setup = setup
        self._known: dict[tuple[str | None, ...], tuple[str | None, Service | None]] = {}

    def of(self, request: SavedRequest, inherited_tier: str | None) -> RequestUsage:
        request.chosen_tier = request.chosen_tier or inherited_tier
        kind = (request.model, request.next_model, request.provider, request.chosen_tier)
        if kind not in self._known:
            self._known[kind] = self._setup.billed_as(request)
        request.model, request.service = self._known[kind]
        return request

    def files_read(self) -> tuple[str, ...]:
        is_unstated = self._setup.may_not_save_tier and any(tier is None for *_, tier in self._known)
        return (os.path.join(self._setup.home, "config.toml"),) if is_unstated and self._setup.home else ()


def _inherited_tier(
    file: RolloutHeader, elders: list[RolloutHeader], surveys: Mapping[Path, CodexSurvey]
) -> str | None:
    """The tier in force at the point of another file from which this one goes on."""
    base = next((elder for elder in elders if file.base and elder.rollout == file.base.rollout), None)
    if base is None or file.base is None:
        return None
    before = [tier for ordinal, tier in surveys[base.path].tiers if ordinal < file.base.end_ordinal]
    return before[-1] if before else _inherited_tier(base, [one for one in elders if one != base], surveys)


class _Past:
    """What happened before a file began."""

    def __init__(self, file: RolloutHeader, elders: list[CodexSurvey]) -> None:
        self._file = file
        self._turns = {turn for elder in elders for turn in elder.turns}
        self._keys = {key for elder in elders for key in elder.totals}
        if file.copied_from:
            self._keys.update(
                step.key for elder in elders for step in (*elder.found, *elder.lost, *elder.results)
            )

    def own(self, steps: list[_Step]) -> list[_Step]:
        may_copy = self._file.copied_from or self._file.own_from_ordinal is not None
        return [step for step in steps if not self._holds(step)] if may_copy else list(steps)

    def _holds(self, step: SurveyedStep) -> bool:
        file = self._file
        if file.own_from_ordinal is not None and step.ordinal is not None:
            return step.ordinal < file.own_from_ordinal
        if not file.copied_from:
            return False
        if step.scope is None:
            return step.key in self._keys
        return step.scope in self._turns or bool(turn_predates(step.scope, file.id))

    def own_requests(self, survey: CodexSurvey) -> list[SavedRequest]:
        requests = self.own(survey.found)
        if self._file.base and requests and requests[0].key in self._keys:
            # The first request was cut short, and Codex re-sent the count that the file inherited.
            requests[0] = replace(requests[0], tokens=None)
        return requests


def _elders(file: RolloutHeader, threads: Mapping[str, list[RolloutHeader]]) -> list[RolloutHeader]:
    """The files that this one can repeat. Older siblings stand in for a parent that is missing."""
    own = threads[file.id]
    elders, visited, child = own[: own.index(file)], {file.id}, own[0]
    while (source := child.copied_from or (child.parent if child.base else None)) and source not in visited:
        visited.add(source)
        if source not in threads:
            siblings = [files[0] for files in threads.values() if files[0].copied_from == source]
            return elders + (siblings[: siblings.index(child)] if child in siblings else [])
        elders += threads[source]
        child = threads[source][0]
    return elders


def _report_missing_parent(
    file: RolloutHeader, survey: CodexSurvey, threads: Mapping[str, list[RolloutHeader]], problems: Problems
) -> None:
    path = str(file.path)
    if file.copied_from and file.copied_from not in threads and file.own_from_ordinal is None:
        datable = any(turn_predates(turn, file.id) is not None for turn in survey.turns)
        if not datable:
            problems.add(
                f"its parent {file.copied_from} is missing, so what it copied may count as its own", path
            )


def _report_joined(file: RolloutHeader, survey: CodexSurvey, problems: Problems) -> bool:
    """Codex never writes two threads into one file, but a fork may copy an ancestor's header anywhere."""
    late = (id for id, is_late in survey.headers.items() if is_late and id != file.thread)
    joined = [id for id in late if not (file.parent and turn_predates(id, file.thread))]
    for id in joined:
        cause = (
            f"goes on with thread {id}, which is counted as part of {file.id}; give each a file of its own"
        )
        problems.add(cause, str(file.path))
    return bool(joined)


def _title(surveys: list[CodexSurvey]) -> str:
    """The name the user gave, else a sub-agent's task name, else the first prompt."""
    task = as_text(spawn_of(surveys[0].meta).get("agent_path"))
    titles = [*(survey.name for survey in reversed(surveys)), task, *(survey.prompt for survey in surveys)]
    return next(filter(None, titles), "")
