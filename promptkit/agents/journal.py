"""Open promptkit's own journals as threads. Requests are rebuilt from events, never from wires."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit.apis.content import text_of
from promptkit.files.formats import Format
from promptkit.journal.reading import read_header
from promptkit.journal.records import ContextCheckpoint, RequestMade, ResponseEnded
from promptkit.journal.state import SavedJournal
from promptkit.journal.threads import Held, JournalStep, RequestState, Snapshot
from promptkit.journal.transcript import JournalTranscript
from promptkit.records.errors import InputError, Problems, PromptkitError
from promptkit.records.pointers import join
from promptkit.records.rebuilt import Rebuilt, RequestInfo
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread, ThreadInfo, namesake_id
from promptkit.records.transcript import Checkpoint, Entry, Steer, parse_time
from promptkit.records.usage import (
    ExtraUsage,
    cache_miss_of,
    extra_usage,
    passes_of,
    priced_by,
    web_searches,
)
from promptkit.records.values import JsonObject, as_object

if TYPE_CHECKING:
    from promptkit.journal.bodies import Bodies
    from promptkit.records.text import Span


def open_threads(format: str, paths: Sequence[Path], sources: Sources, problems: Problems) -> list[Thread]:
    threads: list[Thread] = []
    uses = Counter[str]()
    for path in paths:
        try:
            threads += _open_journal(os.fspath(path), uses, problems)
        except InputError as error:
            if len(paths) == 1:
                raise
            problems.add(error.cause, path, error.line)
    return threads


def _open_journal(path: str, uses: Counter[str], problems: Problems) -> Iterator[Thread]:
    header, journal = read_header(path), SavedJournal(path, problems)
    threads = journal.state.threads
    uses.update(threads.keys())
    # A runtime names its threads as it likes, so two journals may well use one name.
    ids = {name: namesake_id(name, uses[name]) for name in threads}
    for name, thread in threads.items():
        start = thread.start
        info = ThreadInfo(
            id=ids[name],
            agent=header.agent,
            format=Format.JOURNAL,
            paths=(path,),
            relation=start.relation,
            parent=None if start.relation == "root" else ids.get(start.parent or ""),
            project=start.project,
            version=header.version,
            started=parse_time(start.time),
        )
        yield JournalThread(info, journal, name, ids)


class JournalThread(Thread):
    def __init__(self, info: ThreadInfo, journal: SavedJournal, name: str, ids: dict[str, str]) -> None:
        super().__init__(info)
        self._journal, self._state, self._ids = journal, journal.state.threads[name], ids
        self._path = info.paths[0]
        self._transcript: JournalTranscript | None = None

    def entries(self) -> Iterator[Entry]:
        self._transcript = JournalTranscript(self._state, self._path)
        return self._with_ids(self._transcript.untold())

    def read_on(self) -> Sequence[Entry] | None:
        if not self._transcript or not self._journal.read_on() or self._transcript.is_outdated():
            return None
        for derived in ("_requests", "_checkpoints"):
            vars(self).pop(derived, None)
        return list(self._with_ids(self._transcript.untold()))

    def requests(self) -> Sequence[RequestInfo]:
        return self._requests

    def origins(self, rebuilt: Rebuilt) -> "Sequence[Span]":
        from promptkit.framing.layouts import as_sent, lay_out
        from promptkit.journal.origins import author_of, to_request, with_texts

        request = self._state.request(rebuilt.index)
        if request.lost:
            return ()
        with self._framing(request):
            meant = to_request(request.carried, lambda held: with_texts(held, author_of(held, self._path)))
            framed = as_sent(lay_out(meant))
        return [span for pointer, text in framed.texts.items() for span in text.spans(pointer)]

    def checkpoints(self) -> Sequence[Checkpoint]:
        return [checkpoint for checkpoint, _ in self._checkpoints]

    def context_around(self, checkpoint: Checkpoint) -> tuple[list[JsonObject], list[JsonObject]]:
        before, after = self._checkpoints[checkpoint.index - 1][1]
        return [held.value for held in before.items()], [held.value for held in after.items()]

    def steers(self) -> Sequence[Steer]:
        return [
            Steer(
                text=text_of([held.value.get("content") for held in steer.items]),
                state=steer.state,
                time=parse_time(steer.first.time),
                request=self._first_to_carry(steer.items[0]) if steer.state == "committed" else None,
            )
            for steer in self._state.steers.values()
        ]

    def _rebuild(self, index: int) -> Rebuilt:
        request, notes = self._state.request(index), []
        with self._framing(request):
            framed = self._bodies.of(request.carried)
        unknown = [] if request.carried.settings.model else ["model"]
        if request.lost:
            unknown = list(framed.body)
            notes.append("The journal has lost the record of this request.")
        if (damage := self._journal.first_damage) and damage < request.line:
            notes.append(f"Line {damage} of the journal is damaged; this request may lack what it held.")
        if request.record.continues:
            notes.append(
                f"The server made this request itself, on steering request {request.record.continues}."
            )
        return Rebuilt(
            thread=self.info.id,
            index=index,
            response_id=request.response.response_id if request.response else None,
            api=framed.api,
            body=framed.body | dict.fromkeys(unknown),
            unknown=tuple(map(join, unknown)),
            notes=tuple(notes),
        )

    def _with_ids(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        for entry in entries:
            entry.child = entry.child and self._ids.get(entry.child, entry.child)
            yield entry

    @contextmanager
    def _framing(self, request: RequestState) -> Iterator[None]:
        try:
            yield
        except PromptkitError as error:
            raise InputError(str(error), self._path, request.line) from error

    @cached_property
    def _bodies(self) -> "Bodies":
        from promptkit.journal.bodies import Bodies

        return Bodies()

    def _first_to_carry(self, held: Held) -> int | None:
        later = (request for request in self._state.requests if request.line >= held.line)
        return next((request.record.request for request in later if held in request.carried.items()), None)

    @property
    def _own_steps(self) -> list[JournalStep]:
        return self._state.steps[self._state.inherited :]

    @cached_property
    def _requests(self) -> list[RequestInfo]:
        compacted = {checkpoint.next_request for checkpoint in self.checkpoints()}
        return [
            _request_info(request, after_compaction=request.record.request in compacted)
            for request in self._state.requests
        ]

    @cached_property
    def _checkpoints(self) -> list[tuple[Checkpoint, tuple[Snapshot, Snapshot]]]:
        found: list[tuple[Checkpoint, tuple[Snapshot, Snapshot]]] = []
        made, asked = 0, None
        for step in self._own_steps:
            event = step.event
            if isinstance(event, RequestMade):
                made, asked = event.request, event.request if event.purpose == "compaction" else None
            elif isinstance(event, ContextCheckpoint) and step.around:
                checkpoint = Checkpoint(
                    index=len(found) + 1,
                    time=parse_time(event.time),
                    request=asked,
                    next_request=made + 1 if made < len(self._state.requests) else None,
                    summary=event.summary,
                    encrypted=any(_is_encrypted_summary(held.value) for held in step.around[1].items()),
                )
                found.append((checkpoint, step.around))
                asked = None
        return found


def _request_info(request: RequestState, *, after_compaction: bool) -> RequestInfo:
    settings = request.carried.settings
    parameters = settings.parameters.value
    asked = {"model": settings.model, **parameters, **as_object(parameters.get("extra_body"))}
    last = request.response or ResponseEnded(thread="", request=1)
    model, service = priced_by(last.details, asked, last.provider)
    extra = [
        ExtraUsage(kind="attempt", model=priced_by(attempt.details, asked)[0], usage=attempt.usage)
        for attempt in request.earlier
        if attempt.usage
    ]
    for attempt in (*request.earlier, last):
        extra += extra_usage(as_object(attempt.details.get("usage")))
    # A stream that broke had not yet reported all that it used.
    broken = [one for one in (*request.earlier, last) if one.status == "failed" and one.response_id]
    return RequestInfo(
        index=request.record.request,
        purpose=request.record.purpose,
        model=model,
        response_id=last.response_id,
        time=parse_time(request.record.time),
        usage=last.usage,
        after=("compaction",) if after_compaction else (),
        service=service,
        extra=tuple(extra),
        passes=passes_of(as_object(last.details.get("usage"))),
        partial=bool(broken),
        refused=last.refused and not extra and not broken,
        web_searches=sum(web_searches(one.details, one.output) for one in (*request.earlier, last)),
        cache_miss=cache_miss_of(last.details),
    )


def _is_encrypted_summary(item: JsonObject) -> bool:
    return item.get("type") == "compaction" and "encrypted_content" in item
