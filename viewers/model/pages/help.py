"""The pages that are about the viewer and its reading, not about a thread."""

from collections.abc import Iterable

from promptkit.records.errors import Problem, location
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import GAP, INDENT, Block, Body, Listed, line, notice, section
from promptkit.viewers.model.keys import GROUPS
from promptkit.viewers.model.navigator import Navigator
from promptkit.viewers.model.pages.page import Page


class HelpPage(Page):
    hints = (("down up", "scroll"), ("find", "find"), ("back", "back"))

    def __init__(self, viewer: Navigator) -> None:
        super().__init__(viewer, "Keys")
        rows = [
            Block(
                heading=line((f"  {command.shown:<10}", look.KEY), command.help),
                above=() if number else section(title, first=title == "Move"),
            )
            for title, group in GROUPS.items()
            for number, command in enumerate(group.values())
        ]
        mouse = "Click to select, click a selected heading to unfold it, double-click to open."
        self.main.cursor_shown = False
        self.main.show(Listed(*rows, Block(bodies=[Body(mouse, rail=INDENT)], above=section("Mouse"))))


class WarningsPage(Page):
    hints = (("copy_place", "copy place"), ("find", "find"), ("back", "back"))

    def __init__(self, viewer: Navigator, problems: Iterable[Problem]) -> None:
        super().__init__(viewer, "Warnings")
        blocks = [
            Block(
                bodies=[
                    Body(problem.cause, style=look.WARNING),
                    Body(location(problem.path, problem.line), style=look.MUTED),
                ],
                above=GAP if number else (),
                place=location(problem.path, problem.line),
            )
            for number, problem in enumerate(problems)
        ]
        self.main.show(Listed(*blocks or [notice("Nothing was skipped or repaired while reading.")]))
