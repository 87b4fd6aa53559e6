"""A Claude Code transcript behind the Thread interface."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from promptkit.agents.claude.rebuild.body import Builder
from promptkit.agents.claude.rebuild.built import Built
from promptkit.agents.claude.rebuild.request_log import digest_of
from promptkit.agents.claude.transcript import events
from promptkit.agents.claude.transcript.entries import Narrator
from promptkit.agents.claude.transcript.index import Index
from promptkit.agents.claude.transcript.lineage import Link, thread_info
from promptkit.agents.claude.transcript.points import RequestPoint, rewrites_before
from promptkit.agents.claude.transcript.records import Records
from promptkit.agents.claude.transcript.session import Transcript
from promptkit.agents.claude.transcript.tree import abandoned, context
from promptkit.agents.claude.transcript.wording import attached_files
from promptkit.records.rebuilt import DigestCheck, Rebuilt, RequestInfo
from promptkit.records.thread import Thread
from promptkit.records.transcript import Checkpoint, Entry, Steer, parse_time
from promptkit.records.values import JsonObject, as_text

if TYPE_CHECKING:
    from promptkit.records.text import Span

_RECORDS_PER_ENTRY = 4
_INSTRUCTIONS = ("instructions", "nested_memory")


class ClaudeThread(Thread):
    def __init__(self, transcript: Transcript, link: Link) -> None:
        super().__init__(thread_info(transcript.header, link))
        self._transcript = transcript
        self._lock = threading.Lock()
        self._latest: tuple[int, Built] | None = None

    def entries(self) -> Iterator[Entry]:
        transcript = self._transcript
        requests = {
            outcome: number
            for number, call in enumerate(transcript.points, 1)
            if (outcome := call.reply or call.boundary)
        }
        index, records = transcript.index, Records(transcript.problems)
        return Narrator(index, records, transcript.own_from, requests, abandoned(index)).entries()

    def opening(self, count: int) -> list[Entry]:
        header, problems = self._transcript.header, self._transcript.problems
        index = Index(header.path, header.session, problems, limit=(count + 10) * _RECORDS_PER_ENTRY)
        entries = list(islice(Narrator(index, Records(problems), 0, {}, set()).entries(), count))
        for entry in entries:
            if entry.kind == "tool_call":
                entry.status = None  # its result may lie further on
        return entries

    def requests(self) -> Sequence[RequestInfo]:
        return self._requests

    def _request_count(self) -> int:
        return len(self._transcript.points)

    def _rebuild(self, index: int) -> Rebuilt:
        call, built = self._transcript.points[index - 1], self._build(index)
        return Rebuilt(
            thread=self.info.id,
            index=index,
            response_id=call.reply.id if call.reply else None,
            api="messages",
            body=built.body,
            unknown=tuple(built.unknown),
            assumed=tuple(built.assumed),
            alternatives=built.alternatives,
            notes=tuple(built.notes),
        )

    def origins(self, rebuilt: Rebuilt) -> "Sequence[Span]":
        from promptkit.agents.claude.origins import spans_of

        return spans_of(self._build(rebuilt.index), Records(self._transcript.problems))

    def checkpoints(self) -> Sequence[Checkpoint]:
        return list(events.checkpoints(self._transcript, Records(self._transcript.problems)))

    def context_around(self, checkpoint: Checkpoint) -> tuple[list[JsonObject], list[JsonObject]]:
        transcript = self._transcript
        boundary = events.own_boundaries(transcript)[checkpoint.index - 1]
        call = RequestPoint(purpose="compaction", offset=boundary.offset, time=boundary.time, leaf=boundary)
        call = next((own for own in transcript.points if own.boundary is boundary), call)
        with self._building() as builder:
            before = context(transcript.index, boundary.before)
            after = events.replacement(transcript, boundary, builder.records)
            return builder.context_messages(before, call), builder.context_messages(after, call)

    def steers(self) -> Sequence[Steer]:
        return events.steers(self._transcript, Records(self._transcript.problems))

    def instruction_files(self) -> Sequence[str]:
        records = Records(self._transcript.problems)
        lines = [line for line in self._transcript.index.nodes if line.subtype in _INSTRUCTIONS]
        files = (file for line in lines for file in attached_files(records.attachment(line)))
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
    def _building(self) -> Iterator[Builder]:
        with self._lock:
            try:
                yield self._builder
            finally:
                self._builder.records.release()

    def _build(self, index: int) -> Built:
        with self._building() as builder:
            if not self._latest or self._latest[0] != index:
                self._latest = index, builder.build(self._transcript.points[index - 1])
            return self._latest[1]

    @cached_property
    def _builder(self) -> Builder:
        return Builder(self._transcript)

    @cached_property
    def _requests(self) -> list[RequestInfo]:
        calls = self._transcript.points
        rewrites = rewrites_before(calls)
        with self._building() as builder:
            return [
                RequestInfo(
                    index=number,
                    purpose=call.purpose,
                    model=call.reply.model if call.reply else builder.model(call),
                    response_id=call.reply.id if call.reply else None,
                    time=parse_time(call.time),
                    usage=call.usage,
                    after=after,
                )
                for number, (call, after) in enumerate(zip(calls, rewrites, strict=True), 1)
            ]
