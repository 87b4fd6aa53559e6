"""What the pages about one thread share."""

import re
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from promptkit.records.rebuilt import RequestInfo
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Line, line
from promptkit.viewers.model.drawing.words import joined
from promptkit.viewers.model.navigator import Navigator, Question
from promptkit.viewers.model.open_thread import OpenThread
from promptkit.viewers.model.pages.page import Actions, Page
from promptkit.wording.phrases import counted

_NARROW = 100
_NUMBER = re.compile(r"\s*\d{1,6}\s*")
_NO_REQUESTS = (
    "This thread holds no model request of its own. A protocol log records what an agent told its "
    "client, not what it sent to the model; a fork that was never continued has only inherited requests."
)


class ThreadPage(Page):
    title: ClassVar[str]

    def __init__(self, viewer: Navigator, thread: OpenThread) -> None:
        super().__init__(viewer, self.title)
        self.thread = thread

    @property
    def requests(self) -> Sequence[RequestInfo]:
        return self.thread.requests or ()

    def request(self) -> int | None:
        """The request that the selection belongs to, which other pages open on."""
        return None

    def summary(self) -> Line:
        info, requests = self.thread.info, self.thread.requests
        agent = f"{info.agent} {info.version or ''}".strip() if self.main.width > _NARROW else None
        model = requests[-1].model if requests else None
        count = counted(len(requests), "request") if requests else None
        costs = self.thread.costs
        cost = self.thread.cost(costs) if costs and costs.report.cost_usd else None
        return line((joined(agent, model, count, cost), look.MUTED))

    def keep_up(self) -> None:
        self.thread.keep_up()

    def actions(self) -> Actions:
        viewer, thread = self.viewer, self.thread
        return {
            **super().actions(),
            "transcript": lambda: viewer.show_transcript(thread, self.request()),
            "inspect": lambda: viewer.show_request(thread, self.request()),
            "chart": lambda: viewer.show_chart(thread, self.request()),
            "sources": partial(viewer.show_sources, thread),
            "findings": partial(viewer.show_findings, thread),
            "go_to": partial(viewer.ask, Question("Request number or thread id", self._go_to)),
            "parent": self._open_parent,
            "family": partial(viewer.show_family, thread),
            "follow": self._toggle_following,
        }

    def go_to_request(self, index: int) -> None:
        self.viewer.show_request(self.thread, index)

    def why_no_requests(self) -> str:
        if self.thread.requests is not None:
            return _NO_REQUESTS
        return self.viewer.explain(self.thread.failure) if self.thread.failure else "Reading the thread…"

    def why_no_costs(self) -> str:
        if self.thread.costs_failure:
            return self.viewer.explain(self.thread.costs_failure)
        if self.thread.costs and not self.thread.costs.sources:
            return "History holds no token counts for this thread."
        return "Counting the tokens…"

    def request_number(self, answer: str) -> int | None:
        """The request that the user named, or None once they have been told which there are."""
        if _NUMBER.fullmatch(answer) and 1 <= int(answer) <= len(self.requests):
            return int(answer)
        count = len(self.requests)
        self.viewer.say(f"This thread has requests 1 to {count}." if count else self.why_no_requests())
        return None

    def _go_to(self, answer: str) -> None:
        if not _NUMBER.fullmatch(answer):
            self.viewer.show_thread(answer)
        elif self.thread.requests is None:
            self.go_to_request(max(1, int(answer)))
        elif index := self.request_number(answer):
            self.go_to_request(index)

    def _open_parent(self) -> None:
        if self.thread.info.parent:
            self.viewer.show_thread(self.thread.info.parent)
        else:
            self.viewer.say("This thread has no parent.")

    def _toggle_following(self) -> None:
        self.thread.following = not self.thread.following
        self.viewer.say("Following the file." if self.thread.following else "No longer following the file.")
