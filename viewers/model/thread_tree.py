"""Listed threads as a tree of roots, forks and children."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import set_cell_size

from promptkit.archive.tree import Tree
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Block, Document, Line, line
from promptkit.viewers.model.drawing.layout import spread
from promptkit.viewers.model.drawing.words import amount, joined, local_time
from promptkit.wording.figures import dollars
from promptkit.wording.printable import one_line

if TYPE_CHECKING:
    from promptkit.archive.listing import ListedThread

_WIDTHS_FROM = {"project": 72, "tokens": 88, "model": 100, "requests": 120}
"""The width of pane from which each column that can be left out is shown."""
_WIDEST_COLUMN = 17
_DEEPEST_DRAWN = 8
_RELATIONS = {"fork": ("fork ", look.CODE), "spawn": ("child ", look.CHECKPOINT)}


SORTS: dict[str, Callable[["ListedThread"], float | Decimal] | None] = {
    "updated": None,  # the listing's own order
    "cost": lambda thread: thread.cost_usd or 0,
    "tokens": lambda thread: thread.usage.input + thread.usage.output,
    "requests": lambda thread: thread.requests,
}


class Branch(NamedTuple):
    thread: "ListedThread"
    guides: str
    """The lines that tie it to its parent and siblings."""
    matches: bool
    folded: int
    """How many children are hidden."""


class ThreadTree(Document):
    """The threads that hold every word of a filter, with their ancestors."""

    def __init__(
        self,
        threads: Sequence["ListedThread"],
        words: str,
        folded: Collection[str],
        width: Callable[[], int],
        sort: str,
    ) -> None:
        self._width, self._sort = width, sort
        self._project_width = _column_width(
            project_name(project) for project in {thread.project for thread in threads}
        )
        self._model_width = _column_width(_model(thread) for thread in threads)
        matching = {thread.id for thread in threads if _matches(thread, words.lower().split())}
        self.matching = [thread for thread in threads if thread.id in matching]
        tree, weigh = Tree(threads, matching), SORTS[sort]
        if weigh:
            families = Counter[str]()
            for thread in self.matching:
                families[thread.root] += round(weigh(thread) * 10_000)
            tree.roots.sort(key=lambda root: -families[root.root])
        self.branches: list[Branch] = []
        pending = [(root, "", "") for root in reversed(tree.roots)]
        while pending:
            thread, guides, below = pending.pop()
            own = sorted(tree.children[thread.id], key=weigh or _started, reverse=not weigh)
            hidden = len(own) if thread.id in folded and not words else 0
            shown = [] if hidden else own
            self.branches.append(Branch(thread, guides, thread.id in matching, hidden))
            below = below[: 2 * _DEEPEST_DRAWN]
            for number, child in enumerate(shown):
                pending.append(
                    (child, below + ("├ " if number else "└ "), below + ("│ " if number else "  "))
                )

    def __len__(self) -> int:
        return len(self.branches)

    def block(self, index: int) -> Block:
        thread, guides, matches, folded = self.branches[index]
        heading = line(
            (guides, look.FAINT),
            _RELATIONS.get(thread.relation, ""),
            (f"+{folded} " if folded else "", look.KEY),
            (one_line(thread.title or thread.id, 200), look.PLAIN if matches else look.MUTED),
        )
        cells = {
            "project": project_name(thread.project),
            "model": _model(thread),
            "updated": _when(thread.updated or thread.started),
            "requests": f"{thread.requests:,}",
            "tokens": amount(thread.usage.input + thread.usage.output),
            "cost": dollars(thread.cost_usd, complete=thread.complete),
        }
        styles = {"project": look.ACCENT, "cost": look.PLAIN}
        aside = line(
            *((self._cell(name, cells[name]), styles.get(name, look.MUTED)) for name in self._columns())
        )
        return Block(heading=heading, aside=aside, place=thread.paths[0])

    def header(self) -> Line:
        names = (
            (
                self._cell(name, f"▼{name.upper()}" if name == self._sort else name.upper()),
                look.clickable(look.STRONG, "sort"),
            )
            for name in self._columns()
        )
        return spread(line(("THREAD", look.STRONG)), line(*names), self._width())

    def _columns(self) -> list[str]:
        names = ("project", "model", "updated", "requests", "tokens", "cost")
        return [name for name in names if name == self._sort or self._width() >= _WIDTHS_FROM.get(name, 0)]

    def _cell(self, name: str, text: str) -> str:
        if name in ("project", "model"):
            return " " + _column(text, self._project_width if name == "project" else self._model_width)
        return text.rjust({"updated": 13, "tokens": 8}.get(name, 10))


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
    return min(max([len("PROJECT"), *map(len, cells)]), _WIDEST_COLUMN)


def _column(text: str, width: int) -> str:
    return set_cell_size(one_line(text, width), width)


def _when(time: datetime | None) -> str:
    this_year = time is not None and time.year == datetime.now().year
    return local_time(time, "%b %d %H:%M" if this_year else "%Y-%m-%d")
