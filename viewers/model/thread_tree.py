"""Listed threads as a tree of roots, forks and children."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import set_cell_size

from promptkit.archive.tree import Tree
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Block, Body, Document, line
from promptkit.viewers.model.drawing.words import joined, local_time
from promptkit.wording.figures import dollars
from promptkit.wording.printable import one_line

if TYPE_CHECKING:
    from promptkit.archive.listing import ListedThread

_ONE_ROW_WIDTH = 96
_WIDEST_COLUMN = 17
_DEEPEST_DRAWN = 8
_RELATIONS = {"fork": ("fork ", look.CODE), "spawn": ("child ", look.CHECKPOINT)}


class Branch(NamedTuple):
    thread: "ListedThread"
    guides: str
    """The lines that tie it to its parent and siblings."""
    below: str
    """How those lines go on beneath it."""
    matches: bool
    folded: int
    """How many children are hidden."""


class ThreadTree(Document):
    """The threads that hold every word of a filter, with their ancestors."""

    def __init__(
        self, threads: Sequence["ListedThread"], words: str, folded: Collection[str], width: Callable[[], int]
    ) -> None:
        self._width = width
        self._project_width = _column_width(
            project_name(project) for project in {thread.project for thread in threads}
        )
        self._model_width = _column_width(_model(thread) for thread in threads)
        matching = {thread.id for thread in threads if _matches(thread, words.lower().split())}
        self.match_count = len(matching)
        tree = Tree(threads, matching)
        self.branches: list[Branch] = []
        pending = [(root, "", "") for root in reversed(tree.roots)]
        while pending:
            thread, guides, below = pending.pop()
            own = sorted(tree.children[thread.id], key=_started, reverse=True)
            hidden = len(own) if thread.id in folded and not words else 0
            shown = [] if hidden else own
            self.branches.append(
                Branch(thread, guides, below + "│ " * bool(shown), thread.id in matching, hidden)
            )
            below = below[: 2 * _DEEPEST_DRAWN]
            for number, child in enumerate(shown):
                pending.append(
                    (child, below + ("├ " if number else "└ "), below + ("│ " if number else "  "))
                )

    def __len__(self) -> int:
        return len(self.branches)

    def block(self, index: int) -> Block:
        thread, guides, below, matches, folded = self.branches[index]
        heading = line(
            (guides, look.FAINT),
            _RELATIONS.get(thread.relation, ""),
            (f"+{folded} " if folded else "", look.KEY),
            (one_line(thread.title or thread.id, 200), look.PLAIN if matches else look.MUTED),
        )
        project, model = project_name(thread.project), _model(thread)
        time, cost = (
            _when(thread.updated or thread.started),
            dollars(thread.cost_usd, complete=thread.complete),
        )
        if self._width() < _ONE_ROW_WIDTH:
            facts = one_line(joined(project, model, time, cost), max(10, self._width() - len(below) - 2))
            body = Body(facts, style=look.MUTED, rail=(below.ljust(len(guides) + 2), look.FAINT))
            return Block(heading=heading, bodies=[body], place=thread.paths[0])
        aside = line(
            (f" {_column(project, self._project_width)}", look.ACCENT),
            (f"  {_column(model, self._model_width)}  {time:>12}", look.MUTED),
            f" {cost:>9}",
        )
        return Block(heading=heading, aside=aside, place=thread.paths[0])


def project_name(project: str | None) -> str:
    """A folder's last name, whichever system wrote the path."""
    return PureWindowsPath(project or "").name


def _matches(thread: "ListedThread", words: Sequence[str]) -> bool:
    facts = joined(thread.title, thread.project, thread.model, thread.agent, thread.id).lower()
    return all(word in facts for word in words)


def _model(thread: "ListedThread") -> str:
    """The model's name without a date at its end."""
    return re.sub(r"-\d{8}$", "", thread.model or thread.agent)


def _started(thread: "ListedThread") -> float:
    return thread.started.timestamp() if thread.started else 0


def _column_width(cells: Iterable[str]) -> int:
    return min(max([1, *map(len, cells)]), _WIDEST_COLUMN)


def _column(text: str, width: int) -> str:
    return set_cell_size(one_line(text, width), width)


def _when(time: datetime | None) -> str:
    this_year = time is not None and time.year == datetime.now().year
    return local_time(time, "%b %d %H:%M" if this_year else "%Y-%m-%d")
