"""The request inspector: one request at a time, in five tabs."""

from collections.abc import Sequence
from functools import partial

from promptkit.compare.replay.report import Verdict
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.thread import Thread
from promptkit.records.values import pretty
from promptkit.viewers.model.bodies import framing_document, json_document, recorded_document
from promptkit.viewers.model.comparisons import diff_document
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Document, Line, Listed, line, notice
from promptkit.viewers.model.drawing.pane import Pane
from promptkit.viewers.model.drawing.words import joined
from promptkit.viewers.model.navigator import Navigator, Question, Tab
from promptkit.viewers.model.open_thread import OpenThread
from promptkit.viewers.model.origins import Origins
from promptkit.viewers.model.pages.page import Actions
from promptkit.viewers.model.pages.thread_page import ThreadPage
from promptkit.viewers.model.pieces import OriginPiece
from promptkit.viewers.model.request_list import RequestList, request_summary
from promptkit.viewers.model.source import source_document

_NO_CAPTURE = (
    "No capture is at hand. Name one with --capture, or open a folder that holds both the history and a "
    "capture, such as `promptkit record` writes."
)


class InspectorPage(ThreadPage):
    title = "Request"
    tabs = ("Origins", "Diff", "Framing", "JSON", "Recorded")
    side_width = 31
    hints = (
        ("previous next", "request"),
        ("previous_section next_section", "item"),
        ("fold", "unfold"),
        ("find", "find"),
        ("back", "back"),
        ("focus", "pane"),
        ("transcript", "transcript"),
        ("chart", "context"),
        ("go_to", "go to"),
        ("copy_request", "copy JSON"),
    )

    def __init__(self, viewer: Navigator, thread: OpenThread) -> None:
        super().__init__(viewer, thread)
        self.side = self._list = Pane("Requests", viewer.explain)
        self._source = Pane("Source", viewer.explain, cursor_shown=False)
        self._index: int | None = None
        self._base: int | None = None
        self._listed: Sequence[RequestInfo] | None = None
        self._list_cursor = 0
        self._asked: object = None
        self._shown_tab: int | None = None
        self._sourced: object = None

    def show(self, index: int | None, tab: Tab | None = None) -> None:
        """Turn to a request; with none, to the last."""
        self._index, self.tab = index, self.tab if tab is None else tab

    def request(self) -> int | None:
        return min(self._index or len(self.requests), len(self.requests)) or None

    def go_to_request(self, index: int) -> None:
        self.show(index)

    def crumb(self) -> str:
        return f"Request {self.request()} of {len(self.requests)}" if self.requests else self.title

    def hinted(self) -> Sequence[tuple[str, str]]:
        step, *rest = self.hints
        return (step, ("base", "diff against"), *rest) if self.tab == Tab.DIFF else self.hints

    def summary(self) -> Line:
        index = self.request()
        return request_summary(self.requests[index - 1]) if index else []

    def status(self) -> Line:
        if self.viewer.workers.running((self, "tab")):
            return line((f"rebuilding request {self.request()}…", look.WARNING))
        verdicts = self._verdicts_on(self.request() or 0)
        if not verdicts:
            return []
        style = look.clickable(look.VERDICTS[verdicts[0].verdict], "tab_5")
        return line((f"replay: {verdicts[0].verdict}", style))

    def actions(self) -> Actions:
        return {
            **super().actions(),
            **{f"tab_{tab + 1}": partial(setattr, self, "tab", tab) for tab in Tab},
            "previous": partial(self._step, -1),
            "next": partial(self._step, 1),
            "base": partial(self.viewer.ask, Question("Diff against request", self._set_base)),
            "copy_request": self._copy_request,
        }

    def sync(self) -> None:
        if not self.requests:
            self.main.say(self.why_no_requests())
            return
        if self._listed is not self.requests:
            self._listed, self._index = self.requests, self.request()
            self._list.show(RequestList(self.requests, self._verdicts_on), keep_place=True)
        workers, slot = self.viewer.workers, (self, "replay")
        if self.thread.verdicts is None and not workers.running(slot):
            workers.run("replay", slot, self._replay, self._judged, self._replay_failed)
        if self._list.cursor != self._list_cursor:
            self._index = self._list.cursor + 1
        index = self.request() or 1
        self._list_cursor = index - 1
        self._list.select(index - 1)
        self._sync_tab(index)
        self._sync_source()

    def _sync_tab(self, index: int) -> None:
        tab = self.tab
        wanted = (index, tab, self._base, self.thread.verdicts if tab == Tab.RECORDED else None)
        if wanted != self._asked:
            self._asked = wanted
            build = partial(self._document, index=index, tab=tab)
            self.thread.ask((self, "tab"), build, partial(self._show, tab), self.main.fail)

    def _document(self, thread: Thread, index: int, tab: int) -> Document:
        if tab == Tab.ORIGINS:
            return Origins(thread, index)
        if tab == Tab.DIFF:
            return diff_document(thread, self.thread.costs_of(thread).cache[index - 1], self._base)
        if tab == Tab.FRAMING:
            return framing_document(thread.rebuild(index))
        if tab == Tab.JSON:
            return json_document(thread.rebuild(index))
        if verdicts := self._verdicts_on(index):
            return recorded_document(thread.rebuild(index), verdicts)
        why = "Replaying the capture…" if self.thread.verdicts is None else self.thread.verdicts
        if thread.basis == "capture":
            why = "This thread was read from a capture alone, so every tab shows what was recorded."
        return Listed(notice(why if isinstance(why, str) else "The capture does not hold this request."))

    def _show(self, tab: int, document: Document) -> None:
        # Requests extend one another, so the same place in the next one is mostly the same text.
        self.main.show(document, keep_place=tab == self._shown_tab and tab != Tab.DIFF)
        if isinstance(document, Origins) and tab != self._shown_tab:
            self.main.select(document.first_text)
        self._shown_tab = tab

    def _sync_source(self) -> None:
        document, cursor = self.main.document, self.main.cursor
        self.detail = self._source if self.tab == Tab.ORIGINS else None
        if self.focused is self._source and not self.detail:
            self.focused = self.main
        if not isinstance(document, Origins) or not document:
            self._sourced, self._source.title = None, "Source"
            self._source.show(Listed())
        elif self._sourced != (document, cursor, self.main.pattern):
            self._sourced = document, cursor, self.main.pattern
            piece = document.pieces[cursor]
            look_up = partial(source_document, piece, self.thread.info.paths)
            show = partial(self._show_source, piece)
            self.viewer.workers.run("source", (self, "source"), look_up, show, self._source.fail)

    def _show_source(self, piece: OriginPiece, document: Document) -> None:
        origin = piece.origin
        self._source.title = f"Source: {joined(origin.kind, origin.label)}" if origin else "Source"
        self._source.show(document)
        self._source.pattern = self.main.pattern
        original = len(document) - 1
        if self.main.pattern and document.holds(original, self.main.pattern):
            self._source.select_match(original)

    def _verdicts_on(self, index: int) -> list[Verdict]:
        verdicts = self.thread.verdicts
        return verdicts.get(index, []) if isinstance(verdicts, dict) else []

    def _replay(self) -> dict[int, list[Verdict]] | str:
        report = self.viewer.library.replay()
        if report is None:
            return _NO_CAPTURE
        verdicts: dict[int, list[Verdict]] = {}
        for verdict in sorted(report.requests, key=lambda verdict: verdict.verdict != "differs"):
            if verdict.thread == self.thread.info.id and verdict.index:
                verdicts.setdefault(verdict.index, []).append(verdict)
        return verdicts

    def _judged(self, verdicts: dict[int, list[Verdict]] | str) -> None:
        self.thread.verdicts = verdicts
        self._list.redraw()

    def _replay_failed(self, error: Exception) -> None:
        self._judged(self.viewer.explain(error))

    def _step(self, direction: int) -> None:
        if 1 <= (index := (self.request() or 0) + direction) <= len(self.requests):
            self.show(index)

    def _set_base(self, answer: str) -> None:
        if (base := self.request_number(answer)) is not None:
            self._base, self.tab = None if base + 1 == self.request() else base, Tab.DIFF

    def _copy_request(self) -> None:
        index = self.request()
        self.thread.ask(
            (self, "copy"),
            lambda thread: pretty(thread.rebuild(index).body),
            self.viewer.copy,
            self.viewer.report,
        )
