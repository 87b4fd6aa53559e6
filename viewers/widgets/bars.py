"""The top row, which says where one is, and the bottom row, which says what the keys do."""

from rich.segment import Segment

from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Line, line
from promptkit.viewers.model.drawing.layout import fit, spread
from promptkit.viewers.model.drawing.words import counted
from promptkit.viewers.model.keys import COMMANDS
from promptkit.viewers.model.pages.search import SearchPage
from promptkit.viewers.model.viewer import Viewer
from promptkit.viewers.widgets.frame import Drawn

_ROOM_FOR_CRUMBS = 34


class Bar(Drawn):
    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.viewer = viewer


class TopBar(Bar):
    def draw(self, width: int, height: int) -> list[Line]:
        right = [*line("  "), *self.viewer.page.summary(), *line(" ")]
        if problems := len(self.viewer.problems()):
            warning = line(
                (f" ! {counted(problems, 'warning')} (w) ", look.clickable(look.MATCH, "warnings"))
            )
            fits = Segment.get_line_length(right + warning) + _ROOM_FOR_CRUMBS <= width
            right = right + warning if fits else warning
        return [spread(self._crumbs(width - Segment.get_line_length(right) - 1), right, width)]

    def _crumbs(self, room: int) -> Line:
        """The way here. The pages furthest back give up their room first."""
        *earlier, current = (page.crumb() for page in self.viewer.pages)
        crumbs = line((current, look.STRONG))
        for crumb in reversed(earlier):
            left = room - Segment.get_line_length(crumbs) - 4
            named = line((crumb, look.clickable(look.MUTED, "back")))
            if left < 7:
                break
            crumbs = [
                *fit(named, min(left, Segment.get_line_length(named))),
                *line((" › ", look.MUTED)),
                *crumbs,
            ]
        return [*line(" "), *crumbs]


class BottomBar(Bar):
    def draw(self, width: int, height: int) -> list[Line]:
        if self.viewer.message:
            return [line(" ", (self.viewer.message, look.WARNING))]
        always = _hint("help", "help") + _hint("quit", "quit")
        hints = self.viewer.page.hinted()
        if self.viewer.page.focused.pattern and not isinstance(self.viewer.page, SearchPage):
            hints = (("find_next", "next match"), *hints)
        shown: Line = []
        for name, word in hints:
            if Segment.get_line_length(shown + _hint(name, word) + always) >= width:
                break
            shown += _hint(name, word)
        return [spread(shown, always, width)]


def _hint(name: str, word: str) -> Line:
    key = COMMANDS[name].shown.split()[0]
    return line((f" {key}", look.clickable(look.KEY, name)), (f" {word} ", look.clickable(look.MUTED, name)))
