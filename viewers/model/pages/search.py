"""The hits of a search across all threads."""

from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from promptkit.records.errors import location
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import (
    INDENT,
    Block,
    Body,
    Line,
    Listed,
    line,
    search_pattern,
    section,
)
from promptkit.viewers.model.drawing.words import joined, local_time
from promptkit.viewers.model.navigator import Navigator
from promptkit.viewers.model.pages.page import Page
from promptkit.viewers.model.thread_tree import project_name
from promptkit.wording.phrases import counted
from promptkit.wording.printable import one_line

if TYPE_CHECKING:
    from promptkit.archive.search.hits import Hit

_MOST_HITS = 1000


class SearchPage(Page):
    hints = (("open", "open"), ("previous next", "thread"), ("search", "search again"), ("back", "back"))

    def __init__(self, viewer: Navigator, text: str) -> None:
        super().__init__(viewer, "Hits")
        self._text = text
        self._hits = Listed()
        self._slot = (self, "search")
        self._searching = True
        self._last_thread = ""
        self.main.say("Searching…")
        self.main.pattern = search_pattern(text.lower())
        hits = islice(viewer.library.hits(text, self.progress(self._slot, self._show_progress)), _MOST_HITS)
        viewer.workers.stream("archive", self._slot, hits, self._add, self._fail)

    def crumb(self) -> str:
        return f"Search “{self._text}”"

    def status(self) -> Line:
        more = "searching… " if self._searching else "the first " if len(self._hits) == _MOST_HITS else ""
        return line((more + counted(len(self._hits), "hit"), look.MUTED))

    def sync(self) -> None:
        if self._searching and not self.viewer.workers.running(self._slot):
            self._searching = False
            if not self._hits:
                self.main.pattern = None
                self.main.say(f"No thread holds “{self._text}”.")

    def step_back(self) -> bool:
        return False

    def _show_progress(self, text: str) -> None:
        if not self._hits:
            self.main.say(text)

    def _fail(self, error: Exception) -> None:
        self._searching = False
        self.main.fail(error)

    def _add(self, hit: "Hit") -> None:
        above = []
        if hit.thread != self._last_thread:
            self._last_thread = hit.thread
            listed = self.viewer.library.listed.get(hit.thread)
            title, project = (listed.title, project_name(listed.project)) if listed else ("", "")
            room = max(1, self.main.width * 2 // 3)
            above = section(one_line(title or hit.thread, room), project, first=not self._hits)
        kind = joined(hit.kind.replace("_", " "), hit.label, "rolled back" if hit.rolled_back else "")
        block = Block(
            heading=line((kind, look.ACCENT)),
            aside=line((local_time(hit.time, "%b %d %H:%M"), look.MUTED)),
            bodies=[Body(hit.excerpt, rail=INDENT)],
            above=above,
            target=partial(self.viewer.show_thread, hit.thread, entry=hit.entry, query=self._text.lower()),
            place=location(hit.path, hit.line),
        )
        self._hits.blocks.append(block)
        if len(self._hits) == 1:
            self.main.show(self._hits)
