"""The first page: every thread, with a preview of the selected one."""

import time
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING

from promptkit.records.errors import Problems
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Block, Body, Line, Listed, line, notice, section
from promptkit.viewers.model.drawing.pane import Pane
from promptkit.viewers.model.drawing.words import amount, joined
from promptkit.viewers.model.library import Library, Progress
from promptkit.viewers.model.navigator import Navigator, Question
from promptkit.viewers.model.pages.page import Actions, Page
from promptkit.viewers.model.steps import step_block
from promptkit.viewers.model.thread_tree import SORTS, ThreadTree
from promptkit.wording.figures import dollars
from promptkit.wording.phrases import counted

if TYPE_CHECKING:
    from promptkit.archive.listing import ListedThread

_NO_MATCH = "No title, project, model or id holds that. Enter searches the transcripts for it."
_PREVIEW_ENTRIES = 60
_RELIST_SECONDS = 5
_REST_PER_SECOND_LISTED = 20


class ThreadsPage(Page):
    hints: tuple[tuple[str, str], ...] = (
        ("open", "open"),
        ("find", "filter"),
        ("sort", "sort"),
        ("search", "search all"),
        ("fold", "fold children"),
        ("go_to", "go to id"),
    )
    detail_needs_width = True

    def __init__(self, viewer: Navigator) -> None:
        super().__init__(viewer, "Threads")
        self.detail = self._preview = Pane("Preview", viewer.explain, cursor_shown=False)
        self.main.say("Looking for threads…")
        self._threads: Sequence[ListedThread] = ()
        self._tree: ThreadTree | None = None
        self._filter, self._sort = "", "updated"
        self._folded: set[str] = set()
        self._previewed: ListedThread | None = None
        self._listed_at = self._not_before = 0.0

    def summary(self) -> Line:
        path = self.viewer.library.path
        return line((path.resolve().name if path else "your agents' history", look.MUTED))

    def status(self) -> Line:
        if self._tree is None:
            return []
        shown, count = self._tree.matching, counted(len(self._threads), "thread")
        priced = [thread.cost_usd for thread in shown if thread.cost_usd is not None]
        is_whole = len(priced) == len(shown) and all(thread.complete for thread in shown)
        totals = joined(
            f"“{self._filter}”: {len(shown):,} of {count}" if self._filter else count,
            f"{amount(sum(thread.usage.input + thread.usage.output for thread in shown))} tokens",
            dollars(sum(priced, Decimal()) if priced else None, complete=is_whole),
        )
        return line((totals, look.WARNING if self._filter else look.MUTED))

    def keep_up(self) -> None:
        workers, slot = self.viewer.workers, (self, "list")
        if time.monotonic() >= self._not_before and not workers.running(slot):
            self._listed_at, self._not_before = time.monotonic(), float("inf")
            progress = None if self._threads else self.progress(slot, self.main.say)
            workers.run("archive", slot, partial(self._find_threads, progress), self._list, self._fail)

    def sync(self) -> None:
        thread = self._selected()
        if thread != self._previewed:
            self._previewed = thread
            self._preview.show(Listed(_facts(thread)) if thread else Listed())
            self.viewer.workers.cancel(lambda slot: slot == (self, "preview"))
            if thread:
                opening = partial(_opening, thread, self.viewer.library)
                self.viewer.workers.run(
                    "preview", (self, "preview"), opening, self._preview.show, self._preview.fail
                )

    def actions(self) -> Actions:
        actions: Actions = {
            **super().actions(),
            "find": partial(
                self.viewer.ask, Question("Filter", self._accept_filter, self._set_filter, self._filter)
            ),
            "sort": self._next_sort,
            "find_next": partial(self.main.move, 1),
            "find_previous": partial(self.main.move, -1),
        }
        if self.focused is self.main:
            actions["fold"] = partial(self._fold, None)
            actions["previous"], actions["next"] = partial(self._fold, True), partial(self._fold, False)
            actions["fold_all"] = self._fold_all
            actions["copy"] = lambda: self.viewer.copy(thread.id if (thread := self._selected()) else "")
        return actions

    def open(self) -> None:
        if thread := self._selected():
            self.viewer.show_thread(thread.id)
        else:
            super().open()

    def step_back(self) -> bool:
        if self._filter:
            self._set_filter("")
        return super().step_back()

    def _find_threads(self, progress: Progress | None) -> Sequence["ListedThread"]:
        return self.viewer.library.threads(progress)

    def _selected(self) -> "ListedThread | None":
        tree = self._tree
        return tree.branches[self.main.cursor].thread if tree and self.main.document is tree else None

    def _list(self, threads: Sequence["ListedThread"]) -> None:
        now = time.monotonic()
        rest = (now - self._listed_at) * _REST_PER_SECOND_LISTED if self._threads else 0
        self._not_before = now + max(_RELIST_SECONDS, rest)
        self._threads = threads
        self._grow_tree()

    def _grow_tree(self, *, keep_selection: bool = True) -> None:
        selected = self._selected() if keep_selection else None
        self._tree = tree = ThreadTree(
            self._threads, self._filter, self._folded, lambda: self.main.width, self._sort
        )
        if not tree:
            self.main.say(_NO_MATCH if self._filter else "No thread is listed here.")
            return
        self.main.show(tree, keep_place=keep_selection)
        ids = [branch.thread.id for branch in tree.branches]
        first_match = next(index for index, branch in enumerate(tree.branches) if branch.matches)
        index = ids.index(selected.id) if selected and selected.id in ids else first_match
        if index != self.main.cursor:
            self.main.select(index)

    def _next_sort(self) -> None:
        names = list(SORTS)
        self._sort = names[(names.index(self._sort) + 1) % len(names)]
        if self._threads:
            self._grow_tree(keep_selection=False)

    def _set_filter(self, words: str) -> None:
        if words.strip() != self._filter:
            self._filter = words.strip()
            if self._threads:
                self._grow_tree(keep_selection=not self._filter)

    def _accept_filter(self, words: str) -> None:
        self._set_filter(words)
        if self._threads and not self._tree:
            self._set_filter("")
            self.viewer.show_hits(words)

    def _fold(self, folded: bool | None) -> None:
        if thread := self._selected():
            if folded is None or folded != (thread.id in self._folded):
                self._folded ^= {thread.id}
            self._grow_tree()

    def _fold_all(self) -> None:
        self._folded = set() if self._folded else {thread.id for thread in self._threads}
        if self._threads:
            self._grow_tree()

    def _fail(self, error: Exception) -> None:
        """With no history to show, offer the example."""
        from promptkit.fixtures import EXAMPLE

        offer = Block(
            heading=line(("Press Enter to open the bundled example", look.KEY)),
            bodies=[Body("A short run with a tool call, a steering message, a child thread and a fork.")],
            target=lambda: self.viewer.start(Library(EXAMPLE)),
        )
        self._threads, self._tree = (), None
        self.main.show(Listed(offer, notice(self.viewer.explain(error), above=section("No history found"))))


class FamilyPage(ThreadsPage):
    """One thread among its relatives, with the cursor on its first fork or child."""

    hints = (("open", "open"), ("find", "filter"), ("back", "back"))

    def __init__(self, viewer: Navigator, id: str) -> None:
        super().__init__(viewer)
        self.main.title, self._id = "Family", id

    def _find_threads(self, progress: Progress | None) -> Sequence["ListedThread"]:
        return self.viewer.library.family(self._id, progress)

    def _list(self, threads: Sequence["ListedThread"]) -> None:
        is_first = self._tree is None
        super()._list(threads)
        if is_first and self._tree:
            family = [branch.thread for branch in self._tree.branches]
            children = [index for index, thread in enumerate(family) if thread.parent == self._id]
            self.main.select(children[0] if children else [thread.id for thread in family].index(self._id))
            if not children:
                self.viewer.say("This thread has no fork or child.")

    def _fail(self, error: Exception) -> None:
        self.main.fail(error)


def _facts(thread: "ListedThread") -> Block:
    usage = thread.usage
    tokens = f"{amount(usage.input)} tokens in · {amount(usage.output)} out" if usage.input else None
    rows = [
        f"id {thread.id}",
        thread.project,
        joined(f"{thread.agent} {thread.version or ''}".strip(), counted(thread.requests, "request"), tokens),
    ]
    return notice("\n".join(filter(None, rows)))


def _opening(thread: "ListedThread", library: Library) -> Listed:
    entries = thread.open(library.sources, problems=Problems()).opening(_PREVIEW_ENTRIES)
    said = [entry for entry in entries if entry.kind in ("user", "assistant", "error")]
    own = [entry for entry in said if not entry.inherited]
    return Listed(_facts(thread), *(step_block(entry, (), settled=False) for entry in own or said))
