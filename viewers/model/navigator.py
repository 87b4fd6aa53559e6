"""What a page may ask of the viewer around it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from promptkit.viewers.model.library import Library
from promptkit.viewers.model.open_thread import OpenThread
from promptkit.viewers.model.steps import StepKey
from promptkit.viewers.model.workers import Workers


class Tab(IntEnum):
    """Those of the request inspector."""

    ORIGINS = 0
    DIFF = 1
    FRAMING = 2
    JSON = 3
    RECORDED = 4


@dataclass(frozen=True)
class Question:
    """A line of text that the user is asked for."""

    label: str
    answered: Callable[[str], None]
    typed: Callable[[str], None] = lambda _: None
    """Called at each change, and with nothing when the question is called off."""
    initial: str = ""


class Navigator(Protocol):
    library: Library
    workers: Workers

    def start(self, library: Library) -> None: ...
    def ask(self, question: Question) -> None: ...
    def say(self, message: str) -> None: ...
    def copy(self, text: str) -> None: ...
    def explain(self, error: Exception) -> str: ...
    def report(self, error: Exception) -> None: ...
    def show_hits(self, text: str) -> None: ...
    def show_thread(self, id: str, *, entry: int | None = None, query: str = "") -> None: ...
    def show_transcript(self, thread: OpenThread, request: int | None) -> None: ...
    def show_step(self, thread: OpenThread, keys: Sequence[StepKey], request: int | None) -> None: ...
    def show_request(self, thread: OpenThread, index: int | None, tab: Tab | None = None) -> None: ...
    def show_chart(self, thread: OpenThread, index: int | None) -> None: ...
    def show_sources(self, thread: OpenThread) -> None: ...
    def show_findings(self, thread: OpenThread) -> None: ...
    def show_compaction(self, thread: OpenThread, number: int) -> None: ...
    def show_family(self, thread: OpenThread) -> None: ...
