"""The transcript of one thread, with an outline of its prompts."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence

from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Line, line, search_pattern
from promptkit.viewers.model.drawing.pane import Pane
from promptkit.viewers.model.navigator import Navigator
from promptkit.viewers.model.open_thread import OpenThread
from promptkit.viewers.model.pages.page import Actions
from promptkit.viewers.model.pages.thread_page import ThreadPage
from promptkit.viewers.model.transcript import Depth, Outline, TranscriptDocument

_NEWEST = 500
_RELATIONS = {"root": "", "fork": "Fork: ", "spawn": "Child: "}


class TranscriptPage(ThreadPage):
    title = "Transcript"
    side_width = 36
    hints = (
        ("fold", "unfold"),
        ("depth", "depth"),
        ("sources", "costs"),
        ("chart", "context"),
        ("findings", "findings"),
        ("back", "back"),
        ("find", "find"),
        ("search", "search all"),
        ("previous next", "prompt"),
        ("go_to", "go to"),
        ("family", "family"),
        ("copy", "copy"),
    )

    def __init__(self, viewer: Navigator, thread: OpenThread) -> None:
        super().__init__(viewer, thread)
        self.side = self._outline = Pane("Prompts", viewer.explain)
        self._shown: tuple[TranscriptDocument | None, int, bool] = (None, 0, False)
        self._outlined = 0
        self._costs = thread.transcript.costs
        self._sought: Callable[[TranscriptDocument], int | None] | None = None
        """Finds the step to go to, once it has been read."""
        self._last_seen: int | None = None
        """The last step of the finished transcript. A cursor that rests there follows new ones."""

    def crumb(self) -> str:
        return _RELATIONS[self.thread.info.relation] + self.thread.title

    def hinted(self) -> Sequence[tuple[str, str]]:
        transcript, index = self.thread.transcript, self.main.cursor
        opens = "request"
        if index in transcript.spawns:
            opens = "child"
        elif index in transcript.checkpoints:
            opens = "compaction"
        return (("open", opens), *self.hints)

    def status(self) -> Line:
        thread = self.thread
        depth = (f"depth: {thread.transcript.depth.name.lower()}", look.clickable(look.MUTED, "depth"))
        if thread.failure:
            return line((self.viewer.explain(thread.failure), look.BAD))
        if thread.loading:
            return line((f"reading… {thread.transcript.entry_count:,} entries  ", look.WARNING), depth)
        if not thread.following:
            return line(("not following  ", look.WARNING), depth)
        return line(("● live  " if thread.grown else "", look.GOOD), depth)

    def actions(self) -> Actions:
        return {
            **super().actions(),
            "inspect": self._inspect,
            "depth": self._next_depth,
            "verbatim": self._toggle_verbatim,
            "child": self._follow_child,
        }

    def request(self) -> int | None:
        return self.thread.transcript.request_of_step(self.main.cursor)

    def seek_entry(self, position: int, query: str) -> None:
        self.main.pattern = search_pattern(query)
        self._sought = lambda transcript: transcript.step_of_entry(position)

    def seek_request(self, index: int) -> None:
        if index != self.request():
            self._sought = lambda transcript: transcript.step_of_request(index)

    def seek_step(self, index: int) -> None:
        self._sought = lambda _: index

    def sync(self) -> None:
        transcript = self.thread.transcript
        if self._costs is not transcript.costs:
            self._costs = transcript.costs
            self.main.redraw()
        if not transcript:
            self._show_nothing()
            return
        if (transcript, transcript.entry_count, transcript.complete) != self._shown:
            self._show(transcript)
        if self._sought and ((index := self._sought(transcript)) is not None or transcript.complete):
            self._sought = None
            self.main.select_match(len(transcript) - 1 if index is None else index)
        if self._outline.cursor != self._outlined and self._outline.cursor < len(transcript.prompts):
            self.main.select_at_top(transcript.prompts[self._outline.cursor])
        self._outlined = max(0, bisect_right(transcript.prompts, self.main.cursor) - 1)
        self._outline.select(self._outlined)

    def open(self) -> None:
        transcript, index = self.thread.transcript, self.main.cursor
        if self.focused is not self.main or not transcript:
            super().open()
        elif self._child_at(index):
            self._follow_child()
        elif index in transcript.checkpoints:
            self.viewer.show_compaction(self.thread, transcript.checkpoints.index(index) + 1)
        else:
            self._inspect()

    def no_match(self) -> str:
        return "No match in what has been read so far." if self.thread.loading else "No match."

    def _show(self, transcript: TranscriptDocument) -> None:
        before, self._shown = self._shown[0], (transcript, transcript.entry_count, transcript.complete)
        # While reading goes on, only the newest steps change, as they gain their results.
        if before is transcript and not transcript.complete and len(transcript) - self.main.cursor > _NEWEST:
            return
        self.main.show(transcript, keep_place=True)
        self._outline.show(Outline(transcript), keep_place=True)
        if before is None:
            self.main.select_at_top(next(filter(transcript.shows, range(len(transcript))), 0))
        if transcript.complete:
            if self.thread.grown and self.main.cursor == self._last_seen:
                self.main.to_end(1)
            self._last_seen = self.main.neighbour(len(transcript), -1)

    def _show_nothing(self) -> None:
        self._shown = (None, 0, False)
        if self.thread.failure:
            self.main.fail(self.thread.failure)
        else:
            self.main.say("Reading the thread…" if self.thread.loading else "This thread holds no entries.")

    def _inspect(self) -> None:
        transcript = self.thread.transcript
        if transcript and transcript.entries(self.main.cursor)[0].inherited:
            self.viewer.say("This step is inherited; p opens the parent, which has its request.")
            return
        self.viewer.show_request(self.thread, self.request())
        if self.requests and transcript.complete and self.request() is None:
            self.viewer.say("No answered request follows that step; this is the last one.")

    def to_section(self, direction: int) -> None:
        prompts, cursor = self.thread.transcript.prompts, self.main.cursor
        number = bisect_right(prompts, cursor) if direction > 0 else bisect_left(prompts, cursor) - 1
        if 0 <= number < len(prompts):
            self.main.select_at_top(prompts[number])

    def _next_depth(self) -> None:
        transcript = self.thread.transcript
        transcript.depth = Depth((transcript.depth + 1) % len(Depth))
        self.main.redraw()
        cursor = self.main.cursor
        if transcript and not transcript.shows(cursor):
            nearest = (self.main.neighbour(cursor, -1), self.main.neighbour(cursor, 1), cursor)
            cursor = next(index for index in nearest if index is not None)
        self.main.select(cursor)
        self._last_seen = self.main.neighbour(len(transcript), -1)

    def _toggle_verbatim(self) -> None:
        transcript = self.thread.transcript
        transcript.verbatim = not transcript.verbatim
        self.main.redraw()
        self.viewer.say("Text is shown as written." if transcript.verbatim else "Text is rendered.")

    def _child_at(self, index: int) -> str | None:
        return next((entry.child for entry in self.thread.transcript.entries(index) if entry.child), None)

    def _follow_child(self) -> None:
        """The child of the selected step, or else of the next that has one. No step names a fork."""
        steps = self.thread.transcript.spawns
        if not steps:
            self.viewer.show_family(self.thread)
            return
        index = steps[bisect_left(steps, self.main.cursor) % len(steps)]
        self.main.select(index)
        self.viewer.show_thread(self._child_at(index) or "")
