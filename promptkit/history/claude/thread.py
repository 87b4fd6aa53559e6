"""A Claude Code transcript behind the Thread interface."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Literal

from promptkit.files.formats import Format
from promptkit.history.claude.entries import Narrator
from promptkit.history.claude.index import Index
from promptkit.history.claude.lineage import Link
from promptkit.history.claude.records import Records
from promptkit.history.claude.transcript import Transcript
from promptkit.history.claude.tree import abandoned
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.thread import Thread, ThreadInfo
from promptkit.records.transcript import Entry, parse_time

_RECORDS_PER_ENTRY = 4


class ClaudeThread(Thread):
    def __init__(self, transcript: Transcript, link: Link) -> None:
        head = transcript.head
        super().__init__(
            ThreadInfo(
                id=head.id,
                agent="claude",
                format=Format.CLAUDE,
                paths=(head.path,),
                relation=link.relation,
                parent=link.parent,
                project=head.project,
                version=head.version,
                started=parse_time(head.created),
            )
        )
        self._transcript = transcript

    def entries(self) -> Iterator[Entry]:
        transcript = self._transcript
        requests = {call.reply: number for number, call in enumerate(transcript.calls, 1) if call.reply}
        records = Records(transcript.problems)
        return Narrator(
            transcript.index, records, transcript.own_from, requests, abandoned(transcript.index)
        ).entries()

    def opening(self, count: int) -> list[Entry]:
        head, problems = self._transcript.head, self._transcript.problems
        index = Index(head.path, head.session, problems, limit=(count + 10) * _RECORDS_PER_ENTRY)
        entries = list(islice(Narrator(index, Records(problems), 0, {}, set()).entries(), count))
        for entry in entries:
            if entry.kind == "tool_call":
                entry.status = None  # its result may lie further on
        return entries

    def requests(self) -> Sequence[RequestInfo]:
        return self._requests

    @cached_property
    def _requests(self) -> list[RequestInfo]:
        return []
