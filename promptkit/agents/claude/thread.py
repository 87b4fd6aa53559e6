"""A Claude Code transcript behind the Thread interface."""

import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit.agents.claude.rebuild.body import RequestBuilder
from promptkit.agents.claude.rebuild.drafts import RequestDraft
from promptkit.agents.claude.rebuild.messages import prompts_that_move_lines
from promptkit.agents.claude.rebuild.request_log import digest_of
from promptkit.agents.claude.transcript import events
from promptkit.agents.claude.transcript.entries import EntryMarks, Narrator
from promptkit.agents.claude.transcript.index import Index
from promptkit.agents.claude.transcript.lineage import thread_info
from promptkit.agents.claude.transcript.points import RequestPoint, Rewrites, rewrites_before
from promptkit.agents.claude.transcript.requests import FoundRequest
from promptkit.agents.claude.transcript.session import Family, ThreadFiles
from promptkit.agents.claude.transcript.tree import abandoned, context
from promptkit.agents.claude.transcript.wording import attached_files, attachment_of
from promptkit.files.places import RecordReader
from promptkit.records.errors import Problems
from promptkit.records.rebuilt import DigestCheck, Rebuilt, RequestInfo
from promptkit.records.thread import Thread
from promptkit.records.transcript import Checkpoint, Entry, Steer, parse_time, unix_time
from promptkit.records.usage import OUTPUT, usage_of
from promptkit.records.values import JsonObject, as_text

if TYPE_CHECKING:
    from promptkit.agents.claude.origins.spans import SpanFinder
    from promptkit.records.text import Span

_RECORDS_PER_ENTRY = 4
_INSTRUCTIONS = ("instructions", "nested_memory")
_LONGEST_WAIT_SECONDS, _FEWEST_TOKENS_A_SECOND = 60, 20


def open_threads(paths: Sequence[Path], problems: Problems) -> list[Thread]:
    family = Family(paths, problems)
    return [ClaudeThread(ThreadFiles(id, family)) for id in family.threads]


class ClaudeThread(Thread):
    def __init__(self, transcript: ThreadFiles) -> None:
        super().__init__(thread_info(transcript.parts, transcript.link))
        self._transcript = transcript
        self._lock = threading.Lock()
        self._latest: tuple[int, RequestDraft] | None = None
        self._narrator: Narrator | None = None

    def entries(self) -> Iterator[Entry]:
        self._narrator = Narrator(
            self._transcript.index, RecordReader(self._transcript.problems), self._marks()
        )
        return self._narrator.entries()

    def read_on(self) -> Sequence[Entry] | None:
        with self._lock:
            if not self._narrator or not self._transcript.read_on():
                return None
            self._latest = None
            for answer in ("_builder", "_span_finder", "_requests"):
                vars(self).pop(answer, None)
            return self._narrator.go_on(self._marks())

    def _marks(self) -> EntryMarks:
        transcript = self._transcript
        points = enumerate(transcript.points, 1)
        requests = {outcome: number for number, point in points if (outcome := point.reply or point.boundary)}
        return EntryMarks(transcript.own_from, requests, abandoned(transcript.index))

    def opening(self, count: int) -> list[Entry]:
        problems = self._transcript.problems
        index = Index(self._transcript.parts, problems, limit=(count + 10) * _RECORDS_PER_ENTRY)
        entries = list(islice(Narrator(index, RecordReader(problems), EntryMarks()).entries(), count))
        for entry in entries:
            if entry.kind == "tool_call":
                entry.status = None  # its result may lie further on
        return entries

    def requests(self) -> Sequence[RequestInfo]:
        return self._requests

    def side_requests(self) -> Sequence[RequestInfo]:
        return [
            _request_info(number, request, request.model, unix_time(request.time))
            for number, request in enumerate(self._transcript.side_requests, 1)
        ]

    def extending(self) -> Collection[int]:
        moving = set(prompts_that_move_lines(self._transcript.index.nodes))
        with self._building() as builder:
            pairs = enumerate(pairwise(self._transcript.points), 2)
            return {number for number, (before, point) in pairs if builder.only_adds(before, point, moving)}

    def _request_count(self) -> int:
        return len(self._transcript.points)

    def _rebuild(self, index: int) -> Rebuilt:
        response_id = self._transcript.points[index - 1].request.response_id
        return self._build(index).finish(self.info.id, index, response_id, "messages")

    def origins(self, rebuilt: Rebuilt, *, replies: bool = True) -> "Sequence[Span]":
        draft = self._build(rebuilt.index)
        with self._building():
            return self._span_finder.spans(draft, replies=replies)

    def input_origins(self, rebuilt: Rebuilt) -> "Sequence[Span]":
        return self.origins(rebuilt, replies=False)

    def checkpoints(self) -> Sequence[Checkpoint]:
        return list(events.checkpoints(self._transcript, RecordReader(self._transcript.problems)))

    def context_around(self, checkpoint: Checkpoint) -> tuple[list[JsonObject], list[JsonObject]]:
        transcript = self._transcript
        boundary = events.own_boundaries(transcript)[checkpoint.index - 1]
        points = transcript.all_points
        point = next((point for point in points if point.boundary is boundary), None)
        point = point or next((point for point in points if point.order > boundary.order), None)
        with self._building() as builder:
            before = context(transcript.index, boundary.before)
            after = events.replacement(transcript, boundary, builder.records)
            return builder.context_messages(before, point), builder.context_messages(after, point)

    def steers(self) -> Sequence[Steer]:
        return events.steers(self._transcript, RecordReader(self._transcript.problems))

    def instruction_files(self) -> Sequence[str]:
        records = RecordReader(self._transcript.problems)
        lines = [line for line in self._transcript.index.nodes if line.subtype in _INSTRUCTIONS]
        files = (file for line in lines for file in attached_files(attachment_of(records.at(line))))
        return list(dict.fromkeys(files))

    def check_digest(self, index: int) -> DigestCheck | None:
        rebuilt = self.rebuild(index)
        logged = self._build(index).logged
        if not (digest := as_text(logged.get("requestDigest"))):
            return None
        return DigestCheck(
            logged=digest, rebuilt=None if rebuilt.unknown else digest_of(rebuilt.body, logged)
        )

    @contextmanager
    def _building(self) -> Iterator[RequestBuilder]:
        with self._lock:
            try:
                yield self._builder
            finally:
                self._builder.records.release()

    def _build(self, index: int) -> RequestDraft:
        with self._building() as builder:
            if not self._latest or self._latest[0] != index:
                self._latest = index, builder.build(self._transcript.points[index - 1])
            return self._latest[1]

    @cached_property
    def _builder(self) -> RequestBuilder:
        return RequestBuilder(self._transcript)

    @cached_property
    def _span_finder(self) -> "SpanFinder":
        from promptkit.agents.claude.origins.spans import SpanFinder

        return SpanFinder(self._transcript, self._builder.records)

    @cached_property
    def _requests(self) -> list[RequestInfo]:
        points = self._transcript.points
        with self._building() as builder:
            return [
                _request_info(
                    number,
                    point.request,
                    point.request.model if point.request.answered else builder.model(point),
                    _sent_at(point),
                    after,
                    reported=parse_time(point.time),
                )
                for number, (point, after) in enumerate(zip(points, rewrites_before(points), strict=True), 1)
            ]


def _sent_at(point: RequestPoint) -> datetime | None:
    """Without a log, a request follows its last line, unless its reply cannot have taken that long."""
    time, tokens = parse_time(point.time), point.request.tokens
    ready = parse_time(point.leaf.time) if point.reply and point.leaf and not point.logged else None
    if not (time and ready and tokens):
        return time
    longest = timedelta(seconds=_LONGEST_WAIT_SECONDS + tokens[OUTPUT] / _FEWEST_TOKENS_A_SECOND)
    return time - min(max(time - ready, timedelta()), longest)


def _request_info(
    number: int,
    request: FoundRequest,
    model: str | None,
    time: datetime | None,
    after: Rewrites = (),
    reported: datetime | None = None,
) -> RequestInfo:
    return RequestInfo(
        index=number,
        purpose=request.purpose,
        model=model,
        response_id=request.response_id,
        time=time,
        usage=usage_of(request.tokens) if request.tokens else None,
        after=after,
        service=request.service,
        extra=request.extra,
        passes=request.passes,
        web_searches=request.web_searches,
        partial=request.partial,
        refused=request.refused,
        cache_miss=request.cache_miss,
        reported=reported,
    )
