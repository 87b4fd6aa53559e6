"""A Codex thread."""

import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit.agents.codex.home import HISTORY_FOLDERS, home_of
from promptkit.agents.codex.rebuild.body import Rebuilder
from promptkit.agents.codex.rebuild.draft import CodexDraft
from promptkit.agents.codex.rebuild.setup import ThreadSetup
from promptkit.agents.codex.rebuild.tools import host_tools
from promptkit.agents.codex.rollout.context import ContextLoader, shown_settings
from promptkit.agents.codex.rollout.files import Rollouts
from promptkit.agents.codex.rollout.header import (
    RolloutHeader,
    files_by_thread,
    read_header,
    read_meta,
    thread_info,
)
from promptkit.agents.codex.rollout.lineage import Relatives, read_timeline
from promptkit.agents.codex.rollout.steps import RolloutStep, context_steps, only_adds
from promptkit.agents.codex.rollout.timeline import Timeline
from promptkit.agents.codex.rollout.transcript import RolloutTranscript, content_text
from promptkit.agents.codex.rollout.upgrades import resumed_by
from promptkit.files.folders import walk
from promptkit.inventory.release import installed_codex
from promptkit.records.errors import InputError, Problems
from promptkit.records.rebuilt import Rebuilt, RequestInfo
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.transcript import Checkpoint, Entry, Steer, parse_time, unix_time
from promptkit.records.usage import usage_of
from promptkit.records.values import JsonObject, as_objects, as_text

if TYPE_CHECKING:
    from promptkit.records.text import Span

_LINES_PER_ENTRY = 4


class CodexThread(Thread):
    def __init__(
        self, files: list[RolloutHeader], relatives: Relatives, sources: Sources, problems: Problems
    ) -> None:
        super().__init__(thread_info(files))
        self._files, self._relatives, self._sources = files, relatives, sources
        self._rollouts = Rollouts(problems)
        self._rebuilders: dict[tuple[str | None, str | None], Rebuilder] = {}
        self._transcript: RolloutTranscript | None = None
        self._last_draft: dict[int, CodexDraft] = {}

    def entries(self) -> Iterator[Entry]:
        self._transcript = RolloutTranscript(self._timeline, self._rollouts)
        return self._transcript.entries()

    def read_on(self) -> Sequence[Entry] | None:
        added = self._transcript.read_on() if self._transcript else None
        self._rebuilders, self._last_draft = {}, {}
        for answer in ("_versions", "_requests", "_checkpoints"):
            vars(self).pop(answer, None)
        return added

    def opening(self, count: int) -> list[Entry]:
        start = read_timeline(
            self._files[:1], self._relatives, self._rollouts, line_limit=count * _LINES_PER_ENTRY
        )
        return list(islice(RolloutTranscript(start, self._rollouts).entries(), count))

    def requests(self) -> Sequence[RequestInfo]:
        return self._requests

    def extending(self) -> Collection[int]:
        return {
            index
            for index, (before, point) in enumerate(pairwise(self._timeline.points), 2)
            if self._versions[index - 2] == self._versions[index - 1] and only_adds(before, point)
        }

    def _request_count(self) -> int:
        return len(self._timeline.points)

    def _rebuild(self, index: int) -> Rebuilt:
        point = self._timeline.points[index - 1]
        draft = self._rebuilder(index).draft(point)
        self._last_draft = {index: draft}  # its origins are often asked for next
        return draft.finish(self.info.id, index, point.request.response_id, "responses")

    def origins(self, rebuilt: Rebuilt, *, replies: bool = True) -> "Sequence[Span]":
        from promptkit.agents.codex.origins.attribution import attribute

        point, rebuilder = self._timeline.points[rebuilt.index - 1], self._rebuilder(rebuilt.index)
        return attribute(
            rebuilt.body,
            self._last_draft.get(rebuilt.index) or rebuilder.draft(point),
            rebuilder.setup,
            models=self._timeline.models,
            host_tools=host_tools(point, rebuilder.setup, self._rollouts),
            instruction_files=self._instruction_files,
            replies=replies,
        )

    def input_origins(self, rebuilt: Rebuilt) -> "Sequence[Span]":
        return self.origins(rebuilt, replies=False)

    def checkpoints(self) -> Sequence[Checkpoint]:
        return list(self._checkpoints)

    def context_around(self, checkpoint: Checkpoint) -> tuple[list[JsonObject], list[JsonObject]]:
        step = self._checkpoints[checkpoint]
        head = step.point.head if step.point else step.previous
        before, after = (ContextLoader(self._rollouts).at(end) for end in (head, step))
        return [saved.item for saved in before], [saved.item for saved in after]

    def steers(self) -> Sequence[Steer]:
        steers = [
            Steer(
                text=content_text(self._rollouts.payload(step.place).get("content")),
                state="committed",
                time=parse_time(step.timestamp),
                request=self._first_to_carry(step),
            )
            for step in self._timeline.steps
            if step.steers and not step.inherited
        ]
        self._rollouts.release()
        return steers

    @cached_property
    def _timeline(self) -> Timeline:
        return read_timeline(self._files, self._relatives, self._rollouts)

    @cached_property
    def _meta(self) -> JsonObject:
        return read_meta(self._files[0].path, self._rollouts.problems)

    @cached_property
    def _versions(self) -> list[str | None]:
        return resumed_by(self._timeline.points, self.info.version, self._rollouts)

    def _rebuilder(self, index: int) -> Rebuilder:
        """One for each version and provider that has served the thread."""
        key = version, provider = self._versions[index - 1], self._timeline.points[index - 1].request.provider
        if key not in self._rebuilders:
            sources = self._sources
            if not sources.codex:
                sources = replace(sources, codex=installed_codex(version or self.info.version))
            shown = cache(partial(shown_settings, self._timeline.points[0], self._rollouts))
            meta = self._meta | ({"model_provider": provider} if provider else {})
            setup = ThreadSetup(self._files[0], meta, self._rollouts.problems, sources, version, shown)
            self._rebuilders[key] = Rebuilder(setup, self._timeline, self._rollouts)
        return self._rebuilders[key]

    @cached_property
    def _instruction_files(self) -> Sequence[str]:
        return self.instruction_files()

    @cached_property
    def _requests(self) -> list[RequestInfo]:
        setup = ThreadSetup(self._files[0], self._meta, self._rollouts.problems)  # as the survey has it
        requests = []
        for index, point in enumerate(self._timeline.points, 1):
            request = point.request
            model, service = setup.billed_as(request)
            info = RequestInfo(
                index=index,
                purpose="compaction" if request.compaction else "turn",
                model=model,
                response_id=request.response_id,
                time=parse_time(point.timestamp),
                usage=usage_of(request.tokens) if request.tokens else None,
                after=point.after,
                service=service,
                refused=request.failed,
                web_searches=request.web_searches,
                reported=unix_time(request.time),
            )
            requests.append(info)
        return requests

    @cached_property
    def _checkpoints(self) -> dict[Checkpoint, RolloutStep]:
        own = [step for step in self._timeline.steps if step.kind == "checkpoint" and not step.inherited]
        checkpoints = {}
        for index, step in enumerate(own, 1):
            saved = self._rollouts.payload(step.place)
            replacement = as_objects(saved.get("replacement_history"))
            checkpoint = Checkpoint(
                index=index,
                time=parse_time(step.timestamp),
                request=step.point.index if step.point else None,
                next_request=self._first_to_carry(step),
                summary=as_text(saved.get("message")) or None,
                encrypted=any(as_text(item.get("type")).startswith("compaction") for item in replacement),
                rolled_back=step.rolled_back,
            )
            checkpoints[checkpoint] = step
        self._rollouts.release()
        return checkpoints

    def _first_to_carry(self, step: RolloutStep) -> int | None:
        """If the next request lacks a step, it was undone or compacted away, and no later one has it."""
        following = self._timeline.points[step.requests_before : step.requests_before + 1]
        return next((point.index for point in following if step in context_steps(point.head)), None)


def open_threads(paths: Sequence[Path], sources: Sources, problems: Problems) -> list[Thread]:
    if sources.probe and not (sources.codex or shutil.which("codex")):
        raise InputError("--probe needs --codex BINARY, the Codex to run, since none is on PATH")
    headers = []
    for path in paths:
        try:
            headers.append(read_header(path, problems))
        except InputError as error:
            problems.add(error.cause, path)
    threads = files_by_thread(headers)
    relatives = _Relatives([file for files in threads.values() for file in files], problems)
    return [CodexThread(files, relatives, sources, problems) for files in threads.values()]


class _Relatives:
    """Finds a file among those opened, else by name in the home or folder of the file that needs it."""

    def __init__(self, opened: list[RolloutHeader], problems: Problems) -> None:
        self._opened = {header.rollout: header for header in opened}
        self._problems = problems

    def rollout(self, id: str, near: Path) -> RolloutHeader | None:
        if id in self._opened:
            return self._opened[id]
        home = home_of(near)
        if home:
            candidates = (Path(file) for name in HISTORY_FOLDERS for file in walk(home / name, Problems()))
        else:
            candidates = near.absolute().parent.iterdir()
        named = (
            read_header(path, self._problems) for path in candidates if id in path.name and path.is_file()
        )
        return next((header for header in named if header.rollout == id), None)

    def older_siblings(self, file: RolloutHeader) -> list[RolloutHeader]:
        siblings = [other for other in self._opened.values() if other.copied_from == file.copied_from]
        return siblings[: siblings.index(file)] if file in siblings else []
