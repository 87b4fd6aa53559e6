"""The whole viewer without a screen: a stack of pages, and the commands that act on them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from promptkit.records.errors import Problem, PromptkitError
from promptkit.viewers.model.library import Library
from promptkit.viewers.model.navigator import Question, Tab
from promptkit.viewers.model.open_thread import Opened, OpenThread
from promptkit.viewers.model.pages.help import HelpPage, WarningsPage
from promptkit.viewers.model.pages.page import Actions, Page
from promptkit.viewers.model.pages.search import SearchPage
from promptkit.viewers.model.pages.thread_page import ThreadPage
from promptkit.viewers.model.pages.threads import FamilyPage, ThreadsPage
from promptkit.viewers.model.pages.transcript import TranscriptPage
from promptkit.viewers.model.steps import StepKey
from promptkit.viewers.model.workers import Workers
from promptkit.wording.phrases import counted
from promptkit.wording.printable import printable

SomePage = TypeVar("SomePage", bound=ThreadPage)


class Viewer:
    """Pages that explain requests are imported when first shown, since they bring in pydantic."""

    def __init__(self, library: Library, thread_id: str | None = None) -> None:
        self.workers = Workers()
        self.message = ""
        """For the bottom row, until the next command."""
        self.question: Question | None = None
        self.clipboard: Callable[[str], None] = lambda _: None
        self.faults: dict[str, Exception] = {}
        """Exceptions that no input should cause. Each was shown in its pane."""
        self.pages: list[Page] = []
        self.start(library, thread_id)

    @property
    def page(self) -> Page:
        return self.pages[-1]

    def start(self, library: Library, thread_id: str | None = None) -> None:
        """Begin at the list of threads or, for a named thread or a single run, at its transcript."""
        self.workers.cancel(lambda _: True)
        self.library = library
        self.pages = [ThreadsPage(self)]
        if opened := library.open(thread_id) if thread_id else library.only_run():
            self._push_thread(opened)

    def trail(self) -> dict[str, Page]:
        """The lists and transcripts on the way to this page, each by the command that returns to it."""
        return {
            f"return_{position}": page
            for position, page in enumerate(self.pages[:-1])
            if isinstance(page, ThreadsPage | SearchPage | TranscriptPage)
        }

    def actions(self) -> Actions:
        return {
            "back": self.back,
            "help": lambda: self._push_once(HelpPage(self)),
            "warnings": lambda: self._push_once(WarningsPage(self, self.problems())),
            "threads": partial(self._pop_to, 0),
            **{
                command: partial(self._pop_to, self.pages.index(page))
                for command, page in self.trail().items()
            },
            "search": partial(self.ask, Question("Search all threads", self.show_hits)),
            "go_to": partial(self.ask, Question("Thread id", self.show_thread)),
            **self.page.actions(),
        }

    def run(self, command: str) -> None:
        """Carry out a command of `keys.COMMANDS`, if it means something on this page."""
        self.message = ""
        with self._contained():
            if action := self.actions().get(command):
                action()
        self.sync()

    def sync(self) -> None:
        with self._contained():
            self.workers.deliver()
            self.page.sync()

    def keep_up(self) -> None:
        """Start whatever reading is due. Call it after each drawing, and now and then."""
        self.page.keep_up()

    def ask(self, question: Question) -> None:
        self.question = question

    def answer(self, text: str) -> None:
        question, self.question = self.question, None
        if question and text.strip():
            with self._contained():
                question.answered(text)
        self.sync()

    def say(self, message: str) -> None:
        self.message = message

    def copy(self, text: str) -> None:
        if text:
            self.clipboard(printable(text))
        self.say(f"Copied {counted(len(text), 'character')}." if text else "There is nothing to copy here.")

    def explain(self, error: Exception) -> str:
        if isinstance(error, PromptkitError | OSError):
            return str(error)
        self.faults.setdefault(repr(error), error)
        return f"promptkit failed here, which is a bug: {error!r}"

    def report(self, error: Exception) -> None:
        self.say(self.explain(error))

    def problems(self) -> list[Problem]:
        """Those of the thread on screen or, with none, of the listing."""
        threads = self._threads()
        return threads[-1].problems() if threads else list(self.library.problems)

    def back(self) -> None:
        if self.question:
            question, self.question = self.question, None
            question.typed("")
        elif not self.page.step_back() and len(self.pages) > 1:
            self._pop_to(len(self.pages) - 2)

    def show_thread(self, id: str, *, entry: int | None = None, query: str = "") -> None:
        """Open a thread's transcript, perhaps at a search hit."""

        def show(opened: Opened) -> None:
            self.say("")
            page = self._push_thread(opened)
            if entry is not None:
                page.seek_entry(entry, query)

        self.say("Opening…")
        self.workers.run("open", "open", partial(self.library.open, id.strip()), show, self.report)

    def show_transcript(self, thread: OpenThread, request: int | None) -> None:
        page = self._thread_page(TranscriptPage, thread)
        if request:
            page.seek_request(request)

    def show_step(self, thread: OpenThread, keys: Sequence[StepKey], request: int | None) -> None:
        """A transcript of its own, so that going back returns to the list. With no such step, the request."""
        if (index := thread.transcript.step_of_keys(keys)) is None:
            self.show_request(thread, request, Tab.ORIGINS)
            return
        page = TranscriptPage(self, thread)
        self.pages.append(page)
        page.seek_step(index)

    def show_request(self, thread: OpenThread, index: int | None, tab: Tab | None = None) -> None:
        from promptkit.viewers.model.pages.inspector import InspectorPage

        self._thread_page(InspectorPage, thread).show(index, tab)

    def show_chart(self, thread: OpenThread, index: int | None) -> None:
        from promptkit.viewers.model.pages.chart import ChartPage

        self._thread_page(ChartPage, thread).show(index)

    def show_sources(self, thread: OpenThread) -> None:
        from promptkit.viewers.model.pages.sources import SourcesPage

        self._thread_page(SourcesPage, thread)

    def show_hits(self, text: str) -> None:
        self._push_once(SearchPage(self, text.strip()))

    def show_family(self, thread: OpenThread) -> None:
        self._push_once(FamilyPage(self, thread.info.id))

    def show_findings(self, thread: OpenThread) -> None:
        from promptkit.viewers.model.pages.findings import FindingsPage

        self._thread_page(FindingsPage, thread)

    def show_compaction(self, thread: OpenThread, number: int) -> None:
        from promptkit.viewers.model.pages.compaction import CompactionPage

        self._thread_page(CompactionPage, thread).number = number

    @contextmanager
    def _contained(self) -> Iterator[None]:
        """A failure costs its command, and not the reader's place in everything else."""
        try:
            yield
        except Exception as error:
            self.report(error)

    def _push_thread(self, opened: Opened) -> TranscriptPage:
        """A thread that is already on the way here is not read, or held in memory, a second time."""
        id = opened[0].info.id
        thread = next((thread for thread in self._threads() if thread.info.id == id), None)
        thread = thread or OpenThread(
            opened, partial(self.library.open, id), self.workers, self.library.listed.get(id)
        )
        page = TranscriptPage(self, thread)
        self.pages.append(page)
        return page

    def _thread_page(self, kind: type[SomePage], thread: OpenThread) -> SomePage:
        """Go back to the thread's page of this kind if it is on the way here, so the stack stays short."""
        for position, page in reversed(list(enumerate(self.pages))):
            if isinstance(page, kind) and page.thread is thread:
                self._pop_to(position)
                return page
        page = kind(self, thread)
        self.pages.append(page)
        return page

    def _push_once(self, page: Page) -> None:
        if type(page) is type(self.page):
            self._pop_to(len(self.pages) - 2)
        self.pages.append(page)

    def _pop_to(self, position: int) -> None:
        """Leave the later pages. A job's slot starts with its owner, and ends with the owner's last page."""
        owners = {*self.pages, *self._threads()}
        del self.pages[position + 1 :]
        gone = owners - {*self.pages, *self._threads()}
        self.workers.cancel(lambda slot: isinstance(slot, tuple) and slot[0] in gone)

    def _threads(self) -> list[OpenThread]:
        return [page.thread for page in self.pages if isinstance(page, ThreadPage)]
