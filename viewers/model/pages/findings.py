"""What is worth a look in one thread: what cost the most, then compactions and steering messages."""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import NamedTuple

from promptkit.explain.compaction import compaction
from promptkit.explain.steering import steering
from promptkit.exports.markdown import code, fenced
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.thread import Thread, ThreadInfo
from promptkit.secrets.replacing import Secrets
from promptkit.viewers.model.comparisons import cache_block
from promptkit.viewers.model.costs import Costs, name_of, step_of
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import (
    INDENT,
    Block,
    Body,
    Line,
    Listed,
    line,
    notice,
    plain,
    section,
)
from promptkit.viewers.model.drawing.words import amount, joined, local_time
from promptkit.viewers.model.navigator import Navigator, Tab
from promptkit.viewers.model.open_thread import OpenThread
from promptkit.viewers.model.pages.compaction import account, tally
from promptkit.viewers.model.pages.page import Actions
from promptkit.viewers.model.pages.thread_page import ThreadPage
from promptkit.wording.figures import dollars
from promptkit.wording.phrases import counted

_LEADING = 10


class FindingRow(NamedTuple):
    block: Block
    request: int | None = None
    command: str = ""
    """The promptkit command that shows it too, without its path and thread."""
    cost: Decimal = Decimal()


class FindingsPage(ThreadPage):
    title = "Findings"
    hints = (
        ("open", "open"),
        ("previous next", "section"),
        ("copy", "copy as Markdown"),
        ("sources", "costs"),
        ("chart", "context"),
        ("transcript", "transcript"),
        ("back", "back"),
    )

    def __init__(self, viewer: Navigator, thread: OpenThread) -> None:
        super().__init__(viewer, thread)
        self._findings: list[FindingRow] = []
        self._shown: list[FindingRow] = []
        self._asked: Sequence[RequestInfo] | None = None

    def status(self) -> Line:
        if not self.viewer.workers.running((self, "findings")):
            return []
        return line(("checking…", look.WARNING))

    def request(self) -> int | None:
        return self._shown[self.main.cursor].request if self.main.cursor < len(self._shown) else None

    def actions(self) -> Actions:
        return {**super().actions(), "copy": self._copy_finding}

    def sync(self) -> None:
        if self.thread.requests is None:
            self.main.say(self.why_no_requests())
        elif not self.viewer.workers.running((self, "findings")):
            self._draw()
            if self._asked is not self.thread.requests:
                self._asked, self._findings = self.thread.requests, []
                self.thread.ask_each((self, "findings"), self._search, self._add, self._fail)
        elif len(self._findings) >= len(self._shown):  # a second search shows once it has caught up
            self._draw()

    def _draw(self) -> None:
        if self._findings != self._shown:
            self._shown = self._findings.copy()
            self.main.show(Listed(*(finding.block for finding in self._shown)), keep_place=True)

    def _add(self, finding: FindingRow) -> None:
        self._findings.append(finding)

    def _fail(self, error: Exception) -> None:
        self._add(FindingRow(notice(self.viewer.explain(error), look.BAD)))

    def _copy_finding(self) -> None:
        finding = self._shown[self.main.cursor] if self.main.cursor < len(self._shown) else None
        self.viewer.copy(
            _markdown(finding, self.thread.info, self.viewer.library.path)
            if finding and finding.command
            else ""
        )

    def _search(self, thread: Thread) -> Iterator[FindingRow]:
        costs = self.thread.costs_of(thread)
        ranked = sorted([*self._losses(costs), *self._results(costs)], key=lambda finding: -finding.cost)
        sections: list[tuple[str, Iterable[FindingRow], str]] = [
            ("Most expensive", ranked[:_LEADING], "No cache loss or tool result is on record."),
            ("Compactions", self._compactions(thread), "No replacement of the context is on record."),
            ("Steering", self._steers(thread), "No message sent during a turn is on record."),
            ("Less expensive", ranked[_LEADING:], ""),
        ]
        for number, (title, findings, none) in enumerate(sections):
            above = section(title, first=not number)
            for finding in findings:
                yield finding._replace(block=replace(finding.block, above=above))
                above = []
            if above and none:
                yield FindingRow(notice(none, above=above))

    def _losses(self, costs: Costs) -> Iterator[FindingRow]:
        for answer in costs.cache:
            if answer.state in ("broken", "missed"):
                opens = partial(self.viewer.show_request, self.thread, answer.index, Tab.DIFF)
                block = replace(cache_block(answer), target=opens)
                yield FindingRow(
                    block, answer.index, f"cache --request {answer.index}", answer.lost_usd or Decimal()
                )

    def _results(self, costs: Costs) -> Iterator[FindingRow]:
        for charge in [charge for charge in costs.charges if charge.role == "result" and charge.call_id][
            :_LEADING
        ]:
            first = charge.first_request
            told = f"{charge.tokens:,} tokens, sent with {counted(charge.requests, 'request')}"
            block = Block(
                heading=line((f"▸ {name_of(charge)}", look.ORIGINS["tool"] + look.STRONG)),
                aside=line(
                    (joined(f"{amount(charge.carried)} carried", dollars(charge.cost_usd)), look.MUTED)
                ),
                bodies=[Body(f"{told}, from request {first} on.", rail=INDENT)],
                target=partial(self.viewer.show_step, self.thread, step_of(charge), first),
            )
            yield FindingRow(block, first, "context", charge.cost_usd or Decimal())

    def _steers(self, thread: Thread) -> Iterator[FindingRow]:
        for steer in steering(thread):
            if steer.request:
                outcome = (f"✓ Reached the model in request {steer.request}", look.GOOD)
            elif not thread.requests():
                outcome = ("? No request is on record to tell if it reached the model", look.WARNING)
            else:
                outcome = ("✗ No request carried it", look.BAD)
            opens = partial(self.viewer.show_request, self.thread, steer.request, Tab.DIFF)
            block = Block(
                heading=line(outcome),
                aside=line((f"{steer.state}  {local_time(steer.time, '%H:%M:%S')}", look.MUTED)),
                bodies=[Body(steer.text, rail=INDENT, fold=3)],
                target=opens if steer.request else None,
            )
            yield FindingRow(block, steer.request, "steering")

    def _compactions(self, thread: Thread) -> Iterator[FindingRow]:
        for checkpoint in thread.checkpoints():
            found = compaction(thread, checkpoint)
            block = Block(
                heading=line((f"◆ Compaction {found.index}", look.CHECKPOINT), f"  {tally(found)}"),
                aside=line((local_time(found.time, "%H:%M:%S"), look.MUTED)),
                bodies=[Body(account(found), style=look.MUTED, rail=INDENT)],
                target=partial(self.viewer.show_compaction, self.thread, found.index),
            )
            yield FindingRow(block, found.next_request, "compaction")
            del found  # it holds two whole contexts, and the next one will too


def _markdown(finding: FindingRow, info: ThreadInfo, path: Path | None) -> str:
    """For a bug report, so without secrets and without the user's own folder."""
    block, (name, *flags) = finding.block, finding.command.split()
    place = _as_typed(Path(os.path.abspath(path))) if path else ""
    command = " ".join(filter(None, ["promptkit", name, place, "--thread", shlex.quote(info.id), *flags]))
    told = "\n".join(filter(None, [joined(plain(block.heading), plain(block.aside)), block.text().rstrip()]))
    facts = [f"- Thread: {code(info.id)} ({code(joined(info.agent, info.version))})"]
    facts += [f"- Request: {finding.request}"] if finding.request else []
    told = told.replace(str(Path.home()) + os.sep, f"~{os.sep}")
    text = "\n\n".join([fenced(told), "\n".join(facts), "To reproduce:", fenced(command)])
    return Secrets().hide(text) + "\n"


def _as_typed(path: Path) -> str:
    """A shell expands `~` only outside quotes."""
    if path.is_relative_to(Path.home()):
        return f"~/{shlex.quote(path.relative_to(Path.home()).as_posix())}"
    return shlex.quote(str(path))
