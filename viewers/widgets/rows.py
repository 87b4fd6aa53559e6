"""The top row, which says where one is, and the bottom row, which says what the keys do."""

from rich.segment import Segment

from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Body, Line, line
from promptkit.viewers.model.drawing.layout import fit, spread
from promptkit.viewers.model.drawing.wrapping import Wrapped
from promptkit.viewers.model.keys import COMMANDS
from promptkit.viewers.model.pages.search import SearchPage
from promptkit.viewers.widgets.frame import Drawn
from promptkit.wording.phrases import counted

_ROOM_FOR_CRUMBS, _SHORTEST_CRUMB = 34, 7
_MOST_MESSAGE_ROWS = 4


class TopRow(Drawn):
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
        crumbs = line((self.viewer.page.crumb(), look.STRONG))
        for command, page in reversed(self.viewer.trail().items()):
            left = room - Segment.get_line_length(crumbs) - len("  › ")
            if left < _SHORTEST_CRUMB:
                break
            named = line((page.crumb(), look.clickable(look.MUTED, command)))
            crumbs = (
                fit(named, min(left, Segment.get_line_length(named))) + line((" › ", look.MUTED)) + crumbs
            )
        return line(" ") + crumbs


class BottomRow(Drawn):
    """A message takes the place of the hints, and more rows if it needs them."""

    def message_rows(self, width: int) -> list[Line]:
        message = Body(self.viewer.message, style=look.WARNING, rail=(" ", look.PLAIN))
        wrapped = Wrapped(message, width, folded=False, pattern=None)
        return [wrapped.row(number) for number in range(min(len(wrapped), _MOST_MESSAGE_ROWS))]

    def draw(self, width: int, height: int) -> list[Line]:
        if self.viewer.message:
            return self.message_rows(width)
        page = self.viewer.page
        hints = page.hinted()
        if page.focused.pattern and not isinstance(page, SearchPage):
            hints = (("find_next find_previous", "match"), *hints)
        always = _hint("help", "help") + _hint("quit", "quit")
        shown: Line = []
        for names, word in hints:
            if Segment.get_line_length(shown + _hint(names, word) + always) >= width:
                break
            shown += _hint(names, word)
        return [spread(shown, always, width)]


def _hint(names: str, word: str) -> Line:
    keys = [(f" {COMMANDS[name].shown.split()[0]}", look.clickable(look.KEY, name)) for name in names.split()]
    return line(*keys, (f" {word} ", look.clickable(look.MUTED, names.split()[-1])))
