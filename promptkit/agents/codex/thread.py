"""A Codex thread."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from promptkit.agents.codex.header import Header, thread_info
from promptkit.agents.codex.origins.evidence import Evidence
from promptkit.agents.codex.rebuild.body import Rebuilder
from promptkit.agents.codex.rebuild.models import model_called
from promptkit.agents.codex.rebuild.setup import Setup
from promptkit.agents.codex.rebuild.upgrades import upgrades
from promptkit.agents.codex.rollout.context import Context
from promptkit.agents.codex.rollout.lineage import Relatives, read_timeline
from promptkit.agents.codex.rollout.lines import Rollouts
from promptkit.agents.codex.rollout.steps import Step, context_steps
from promptkit.agents.codex.rollout.timeline import Timeline
from promptkit.agents.codex.rollout.transcript import content_text, transcript
from promptkit.records.errors import Problems
from promptkit.records.rebuilt import Rebuilt, RequestInfo
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.transcript import Checkpoint, Entry, Steer, parse_time
from promptkit.records.usage import codex_usage
from promptkit.records.values import JsonObject, as_objects, as_text

if TYPE_CHECKING:
    from promptkit.records.text import Span

_LINES_PER_ENTRY = 4


class CodexThread(Thread):
    def __init__(
        self, files: list[Header], relatives: Relatives, sources: Sources, problems: Problems
    ) -> None:
        super().__init__(thread_info(files))
        self._files, self._relatives, self._sources = files, relatives, sources
        self._rollouts = Rollouts(problems)
        self._rebuilders: dict[str | None, Rebuilder] = {}

    def entries(self) -> Iterator[Entry]:
        return transcript(self._timeline, self._rollouts)

    def opening(self, count: int) -> list[Entry]:
        start = read_timeline(
            self._files[:1], self._relatives, self._rollouts, line_limit=count * _LINES_PER_ENTRY
        )
        return list(islice(transcript(start, self._rollouts), count))

    def requests(self) -> Sequence[RequestInfo]:
        return self._requests

    def _request_count(self) -> int:
        return len(self._timeline.calls.own)

    def _rebuild(self, index: int) -> Rebuilt:
        call = self._timeline.calls.own[index - 1]
        return self._rebuilder(index).draft(call).finish(self.info.id, index, call.response_id, "responses")

    def origins(self, rebuilt: Rebuilt) -> "Sequence[Span]":
        from promptkit.agents.codex.origins.attribution import attribute

        call, rebuilder = self._timeline.calls.own[rebuilt.index - 1], self._rebuilder(rebuilt.index)
        draft, setup = rebuilder.draft(call), rebuilder.setup
        return attribute(
            Evidence(
                rebuilt=rebuilt,
                saved=draft.saved,
                added=draft.added,
                meta=setup.meta,
                meta_path=setup.header.path,
                host_tools=setup.host_tools(call, self._rollouts),
                release=setup.release,
                home=setup.home,
                instruction_files=self._instruction_files,
            )
        )

    def checkpoints(self) -> Sequence[Checkpoint]:
        return list(self._checkpoints)

    def context_around(self, checkpoint: Checkpoint) -> tuple[list[JsonObject], list[JsonObject]]:
        step = self._checkpoints[checkpoint]
        head = step.call.head if step.call else step.previous
        before, after = (Context(self._rollouts).at(end) for end in (head, step))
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
    def _setup(self) -> Setup:
        return Setup(self._files[0], self._sources, self._rollouts.problems)

    @cached_property
    def _upgrades(self) -> list[str | None]:
        return list(upgrades(self._timeline.calls.own, self.info.version))

    def _rebuilder(self, index: int) -> Rebuilder:
        upgrade = self._upgrades[index - 1]
        if upgrade not in self._rebuilders:
            problems = self._rollouts.problems
            setup = Setup(self._files[0], self._sources, problems, upgrade) if upgrade else self._setup
            self._rebuilders[upgrade] = Rebuilder(setup, self._timeline, self._rollouts)
        return self._rebuilders[upgrade]

    @cached_property
    def _instruction_files(self) -> Sequence[str]:
        return self.instruction_files()

    @cached_property
    def _requests(self) -> list[RequestInfo]:
        return [
            RequestInfo(
                index=index,
                purpose="compaction" if call.compaction else "turn",
                model=model_called(call, self._setup),
                response_id=call.response_id,
                time=parse_time(call.timestamp),
                usage=codex_usage(call.usage) if call.usage else None,
                after=call.after,
            )
            for index, call in enumerate(self._timeline.calls.own, 1)
        ]

    @cached_property
    def _checkpoints(self) -> dict[Checkpoint, Step]:
        own = [step for step in self._timeline.steps if step.kind == "checkpoint" and not step.inherited]
        checkpoints = {}
        for index, step in enumerate(own, 1):
            saved = self._rollouts.payload(step.place)
            replacement = as_objects(saved.get("replacement_history"))
            checkpoint = Checkpoint(
                index=index,
                time=parse_time(step.timestamp),
                request=step.call.index if step.call else None,
                next_request=self._first_to_carry(step),
                summary=as_text(saved.get("message")) or None,
                encrypted=any(as_text(item.get("type")).startswith("compaction") for item in replacement),
                rolled_back=step.rolled_back,
            )
            checkpoints[checkpoint] = step
        self._rollouts.release()
        return checkpoints

    def _first_to_carry(self, step: Step) -> int | None:
        """If the next request lacks a step, it was undone or compacted away, and no later one has it."""
        following = self._timeline.calls.own[step.calls_before : step.calls_before + 1]
        return next((call.index for call in following if step in context_steps(call.head)), None)
