"""What one compaction dropped, added and kept."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from rich.style import Style

from promptkit.explain.compaction import Compaction, ContextItem, compaction
from promptkit.records.errors import InputError
from promptkit.records.thread import Thread
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Block, Body, Line, Listed, line, notice, section, titled
from promptkit.viewers.model.drawing.words import amount, joined
from promptkit.viewers.model.navigator import Navigator
from promptkit.viewers.model.open_thread import OpenThread
from promptkit.viewers.model.pages.thread_page import ThreadPage
from promptkit.wording.phrases import counted


class CompactionPage(ThreadPage):
    title = "Compaction"
    hints = (
        ("previous next", "section"),
        ("fold", "unfold"),
        ("inspect", "request after"),
        ("find", "find"),
        ("back", "back"),
    )

    def __init__(self, viewer: Navigator, thread: OpenThread) -> None:
        super().__init__(viewer, thread)
        self.number = 1
        self._asked: int | None = None
        self._compaction: Compaction | None = None

    def crumb(self) -> str:
        return f"Compaction {self.number}"

    def status(self) -> Line:
        return line((tally(self._compaction), look.MUTED)) if self._compaction else []

    def request(self) -> int | None:
        return self._compaction.next_request if self._compaction else None

    def sync(self) -> None:
        if self._asked != self.number:
            self._asked, self._compaction = self.number, None
            self.main.say("Comparing the context before and after…")
            self.thread.ask(
                (self, "compaction"), partial(numbered, number=self.number), self._show, self.main.fail
            )

    def _show(self, found: Compaction) -> None:
        self._compaction = found
        self.main.show(Listed(notice(account(found)), *item_blocks(found)))


def numbered(thread: Thread, number: int) -> Compaction:
    checkpoints = thread.checkpoints()
    if number > len(checkpoints):
        raise InputError("This journal marks a compaction, but does not hold the context around it.")
    return compaction(thread, checkpoints[number - 1])


def tally(found: Compaction) -> str:
    return f"{len(found.dropped)} dropped · {len(found.added)} added · {len(found.kept)} kept"


def account(found: Compaction) -> str:
    sentences = [
        found.request and f"Request {found.request} asked for it.",
        f"Request {found.next_request} first carried it." if found.next_request else "No request carried it.",
        found.encrypted and "The replacement is encrypted, so what it says is unknown.",
        found.rolled_back and "It was later rolled back.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def item_blocks(found: Compaction) -> Iterator[Block]:
    groups = (
        ("Dropped", "−", look.BAD, found.dropped),
        ("Added", "+", look.GOOD, found.added),
        ("Kept", "=", look.MUTED, found.kept),
    )
    for title, sign, style, items in groups:
        blocks = [_item_block(item, sign, style) for item in items]
        yield from titled(section(title, _kinds(items)), blocks or [notice("Nothing.")])


def _item_block(item: ContextItem, sign: str, style: Style) -> Block:
    size = f"{amount(len(item.text))} characters" if item.text else "no readable text"
    return Block(
        heading=line((f"{sign} {item.kind}", style + look.STRONG)),
        aside=line((size, look.MUTED)),
        bodies=[Body(item.text, rail=("│ ", style), fold=2)],
    )


def _kinds(items: Sequence[ContextItem]) -> str:
    kinds = Counter(item.kind for item in items).most_common()
    commonest = ", ".join(f"{count} {kind}" for kind, count in kinds[:2]) + (", …" if len(kinds) > 2 else "")
    return joined(counted(len(items), "item"), commonest)
