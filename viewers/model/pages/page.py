"""What all pages share: panes, movement, folding, copying and finding."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from promptkit.viewers.model.drawing.blocks import Line, plain, search_pattern
from promptkit.viewers.model.drawing.pane import Pane
from promptkit.viewers.model.drawing.words import percent
from promptkit.viewers.model.navigator import Navigator, Question

if TYPE_CHECKING:
    from promptkit.viewers.model.chart import Chart

Actions = dict[str, Callable[[], None]]

_BLOCKS_PER_STEP = 500


class Page:
    """One screen: a main pane, with perhaps a list at its side and a detail of its selection."""

    hints: tuple[tuple[str, str], ...] = (("back", "back"),)
    """For the bottom row, most useful first: a command, or a pair with a space between, and a word."""
    tabs: tuple[str, ...] = ()
    tab = 0
    side_width = 26
    detail_needs_width = False
    """Whether the detail is left out on a narrow screen, where it would go below the main pane."""

    def __init__(self, viewer: Navigator, title: str) -> None:
        self.viewer = viewer
        self.main = self.focused = Pane(title, viewer.explain)
        self.side: Pane | None = None
        self.detail: Pane | None = None
        self.chart: Chart | None = None

    def crumb(self) -> str:
        """This page's name in the top row."""
        return self.main.title

    def hinted(self) -> Sequence[tuple[str, str]]:
        """The hints as the selection stands."""
        return self.hints

    def summary(self) -> Line:
        """For the right end of the top row."""
        return []

    def status(self) -> Line:
        """For the lower edge of the main pane."""
        return []

    def sync(self) -> None:
        """Bring the panes up to date with the selection and with what has been loaded."""

    def keep_up(self) -> None:
        """Read again whatever has changed on disk."""

    def actions(self) -> Actions:
        pane = self.focused
        return {
            "down": partial(pane.move, 1),
            "up": partial(pane.move, -1),
            "page_down": partial(pane.scroll, max(1, pane.height - 2)),
            "page_up": partial(pane.scroll, -max(1, pane.height - 2)),
            "top": partial(pane.to_end, -1),
            "bottom": partial(pane.to_end, 1),
            "previous": partial(self.to_section, -1),
            "next": partial(self.to_section, 1),
            "previous_section": partial(self.to_section, -1),
            "next_section": partial(self.to_section, 1),
            "focus": self._focus_next_pane,
            "open": self.open,
            "fold": pane.fold,
            "fold_all": pane.fold_all,
            "find": partial(self.viewer.ask, Question("Find", self._find)),
            "find_next": partial(self._find_again, 1),
            "find_previous": partial(self._find_again, -1),
            "copy": self._copy,
            "copy_place": lambda: self.viewer.copy(pane.place()),
        }

    def open(self) -> None:
        block = self.focused.selected()
        if self.focused is self.side:
            self.focused = self.main
        elif block and block.target:
            block.target()
        else:
            self.focused.fold()

    def to_section(self, direction: int) -> None:
        pane = self.focused
        index = pane.neighbour(pane.cursor, direction)
        while index is not None and not any(pane.document.block(index).above):
            index = pane.neighbour(index, direction)
        if index is not None:
            pane.select_at_top(index)

    def step_back(self) -> bool:
        """Undo a search or a change of pane, if there is one, before Escape leaves the page."""
        if self.focused.pattern:
            self.focused.pattern = None
        elif self.focused is not self.main:
            self.focused = self.main
        else:
            return False
        return True

    def _focus_next_pane(self) -> None:
        panes = [pane for pane in (self.main, self.detail, self.side) if pane]
        self.focused = panes[(panes.index(self.focused) + 1) % len(panes)]

    def _copy(self) -> None:
        block = self.focused.selected()
        self.viewer.copy(block.text() or plain(block.heading) if block else "")

    def _find(self, query: str) -> None:
        if self.focused is self.side:
            self.focused = self.main
        self.focused.pattern = search_pattern(query)
        if self.focused.pattern:
            self._seek(self.focused.cursor, 1)

    def _find_again(self, direction: int) -> None:
        if not self.focused.pattern:
            self.viewer.say("Press / to find something first.")
        elif not self.focused.next_match_here(direction):
            self._seek(self.focused.cursor + direction, direction)

    def _seek(self, start: int, direction: int) -> None:
        pane = self.focused
        document, pattern, count = pane.document, pane.pattern, len(pane.document)
        onward, around = range(start, count), range(start)
        if direction < 0:
            onward, around = range(start, -1, -1), range(count - 1, start, -1)

        def steps() -> Iterator[int | None]:
            for number, index in enumerate(chain(onward, around), 1):
                if pattern and document.holds(index, pattern):
                    yield index
                    return
                if not number % _BLOCKS_PER_STEP:
                    yield None
            yield -1

        def found(index: int | None) -> None:
            if index == -1:
                self.viewer.say(self.no_match())
            elif index is not None and index < len(pane.document):
                pane.select_match(index, direction)
                if index in around:
                    self.viewer.say(f"Went on from the {'start' if direction > 0 else 'end'}.")

        self.viewer.workers.stream("find", (self, "find"), steps(), found, self.viewer.report)

    def progress(self, slot: Hashable, show: Callable[[str], None]) -> Callable[[str, int, int], None]:
        """A callback through which a long step of this slot has its progress shown."""
        return lambda label, done, total: self.viewer.workers.tell(
            slot, partial(show, f"{label}… {percent(done, total)}")
        )

    def no_match(self) -> str:
        return "No match."
