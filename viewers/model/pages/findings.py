"""What is worth a look in one thread: steering messages, compactions and cache breaks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from promptkit.explain.cache import cache_break
from promptkit.explain.compaction import compaction
from promptkit.explain.steering import steering
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.thread import Thread
from promptkit.viewers.model.comparisons import cache_block
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import INDENT, Block, Body, Line, Listed, line, notice, section
from promptkit.viewers.model.drawing.words import local_time
from promptkit.viewers.model.open_thread import OpenThread
from promptkit.viewers.model.pages.compaction import account, tally
from promptkit.viewers.model.pages.inspector import Tab
from promptkit.viewers.model.pages.thread_page import ThreadPage

if TYPE_CHECKING:
    from promptkit.viewers.model.viewer import Viewer

Finding = tuple[Block, int | None]
"""A block, and the request that it is about."""


class FindingsPage(ThreadPage):
    title = "Findings"
    hints = (
        ("open", "open"),
        ("previous next", "section"),
        ("chart", "context"),
        ("transcript", "transcript"),
        ("back", "back"),
    )

    def __init__(self, viewer: "Viewer", thread: OpenThread) -> None:
        super().__init__(viewer, thread)
        self._findings: list[Finding] = []
        self._shown: list[Finding] = []
        self._asked: Sequence[RequestInfo] | None = None
        self._checked = 0

    def status(self) -> Line:
        if not self.viewer.workers.running((self, "findings")):
            return []
        return line((f"checking… {self._checked:,} of {len(self.requests):,} requests", look.WARNING))

    def request(self) -> int | None:
        return self._shown[self.main.cursor][1] if self.main.cursor < len(self._shown) else None

    def sync(self) -> None:
        if self.thread.requests is None:
            self.main.say(self.why_no_requests())
        elif not self.viewer.workers.running((self, "findings")):
            self._draw()
            if self._asked is not self.thread.requests:
                self._asked, self._findings = self.thread.requests, []
                self.thread.ask_each((self, "findings"), self._search, self._add, self._fail)
        elif len(self._findings) >= len(self._shown):  # a second search shows once it has caught up
            self._draw()

    def _draw(self) -> None:
        if self._findings != self._shown:
            self._shown = self._findings.copy()
            self.main.show(Listed(*(block for block, _ in self._shown)), keep_place=True)

    def _add(self, finding: Finding | None) -> None:
        if finding:
            self._findings.append(finding)

    def _fail(self, error: Exception) -> None:
        self._add((notice(self.viewer.explain(error), look.BAD), None))

    def _search(self, thread: Thread) -> Iterator[Finding | None]:
        """The findings, section by section. None lets other jobs have their turn."""
        no_breaks = "None shows in the parts of the requests that are known."
        if len(thread.requests()) < 2:
            no_breaks = "There are no two requests to compare."
        sections = (
            ("Steering", self._steers, "No message sent during a turn is on record."),
            ("Compactions", self._compactions, "No replacement of the context is on record."),
            ("Cache breaks", self._breaks, no_breaks),
        )
        for number, (title, findings, none) in enumerate(sections):
            above = section(title, first=not number)
            for finding in findings(thread):
                yield finding and (replace(finding[0], above=above), finding[1])
                above = [] if finding else above
            if above:
                yield notice(none, above=above), None

    def _steers(self, thread: Thread) -> Iterator[Finding]:
        for steer in steering(thread):
            if steer.request:
                outcome = (f"✓ Reached the model in request {steer.request}", look.GOOD)
            elif not thread.requests():
                outcome = ("? No request is on record to tell if it reached the model", look.WARNING)
            else:
                outcome = ("✗ No request carried it", look.BAD)
            opens = partial(self.viewer.show_request, self.thread, steer.request, Tab.DIFF)
            block = Block(
                heading=line(outcome),
                aside=line((f"{steer.state}  {local_time(steer.time, '%H:%M:%S')}", look.MUTED)),
                bodies=[Body(steer.text, rail=INDENT, fold=3)],
                target=opens if steer.request else None,
            )
            yield block, steer.request

    def _compactions(self, thread: Thread) -> Iterator[Finding]:
        for checkpoint in thread.checkpoints():
            found = compaction(thread, checkpoint)
            block = Block(
                heading=line((f"◆ Compaction {found.index}", look.CHECKPOINT), f"  {tally(found)}"),
                aside=line((local_time(found.time, "%H:%M:%S"), look.MUTED)),
                bodies=[Body(account(found), style=look.MUTED, rail=INDENT)],
                target=partial(self.viewer.show_compaction, self.thread, found.index),
            )
            yield block, found.next_request

    def _breaks(self, thread: Thread) -> Iterator[Finding | None]:
        for index in range(2, len(thread.requests()) + 1):
            answer = cache_break(thread, index)
            self._checked = index
            opens = partial(self.viewer.show_request, self.thread, index, Tab.DIFF)
            yield None if answer.state == "intact" else (replace(cache_block(answer), target=opens), index)
