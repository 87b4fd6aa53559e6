"""The Textual app: it passes keys to the model, and draws the model's current page."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import ClassVar

from textual import events
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal
from textual.screen import Screen
from textual.widgets import Input, Static

from promptkit.viewers.model.keys import COMMANDS
from promptkit.viewers.model.navigator import Question
from promptkit.viewers.model.viewer import Viewer
from promptkit.viewers.widgets import clipboard
from promptkit.viewers.widgets.chart import ChartView
from promptkit.viewers.widgets.frame import Drawn
from promptkit.viewers.widgets.panes import PaneView
from promptkit.viewers.widgets.rows import BottomRow, TopRow
from promptkit.viewers.widgets.themes import app_theme, terminal_theme

_WIDE = 120
_ROOM_FOR_THREE_PANES = 150
_FOLLOW_SECONDS = 0.5
_DELIVERY_SECONDS = 0.03
_KEYS_WHILE_ASKING = ("escape", "up", "down", "pageup", "pagedown", "ctrl+c")


class ViewerApp(App[None], inherit_bindings=False):
    TITLE = "promptkit"
    CSS_PATH = "app.tcss"
    ALLOW_SELECT = False
    AUTO_FOCUS = None
    # Priority bindings run before the next key is read, so fast typing after `/` is never taken for commands.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, f"key({name!r}, {key!r})", command.help, priority=True)
        for name, command in COMMANDS.items()
        for key in command.keys.split(",")
    ]
    COMMAND_PALETTE_BINDING = "ctrl+p"

    def __init__(self, viewer: Viewer, *, theme: str = "dark") -> None:
        colourless = "NO_COLOR" in os.environ
        super().__init__(ansi_color=colourless or None)
        self.viewer = viewer
        self._question: Question | None = None
        self._delivery_due = False
        self._zoomed = False
        self.ansi_theme_dark, self.ansi_theme_light = terminal_theme(dark=True), terminal_theme(dark=False)
        self.register_theme(app_theme(dark=True))
        self.register_theme(app_theme(dark=False))
        self.theme = "ansi-dark" if colourless else theme
        viewer.clipboard = self._copy

    def compose(self) -> ComposeResult:
        yield TopRow(self.viewer)
        yield ChartView(self.viewer)
        with Horizontal(id="columns"):
            yield PaneView(self.viewer, "side")
            with Container(id="stack"):
                yield PaneView(self.viewer, "main")
                yield PaneView(self.viewer, "detail")
        yield BottomRow(self.viewer)
        with Horizontal(id="asking"):
            yield Static(id="label", markup=False)
            yield Input(compact=True, select_on_focus=False)

    def on_mount(self) -> None:
        self.viewer.workers.wake = self._wake
        self.theme_changed_signal.subscribe(self, lambda _: self.call_after_refresh(self._update))
        self.set_interval(_FOLLOW_SECONDS, self.viewer.keep_up)
        self._update()

    def on_unmount(self) -> None:
        self.viewer.workers.wake = lambda: None
        self.viewer.workers.cancel(lambda _: True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action != "key":
            return True
        return len(self.screen_stack) == 1 and (not self._question or parameters[1] in _KEYS_WHILE_ASKING)

    def action_key(self, name: str, key: str = "") -> None:
        own = self._own_actions()
        if name in own:
            own[name]()
        else:
            self.viewer.run(name)
        self._update()

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        available = {*self.viewer.actions(), *self._own_actions()} - {"command_palette", "up", "down"}
        longest = max(len(command.help) for command in COMMANDS.values())
        for name, command in COMMANDS.items():
            if name in available:
                yield SystemCommand(
                    f"{command.help:<{longest}}  {command.shown}", "", partial(self.action_key, name)
                )

    def on_click(self, event: events.Click) -> None:
        if name := event.style.meta.get("command"):
            self.action_key(name)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._question:
            self._question.typed(event.value)
            self._update()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.viewer.answer(event.value)
        self._update()

    def on_changed(self) -> None:
        self._update()

    def on_resize(self) -> None:
        self.call_later(self._update)

    def _own_actions(self) -> dict[str, Callable[[], object]]:
        """The commands that are about the screen, of which the model knows nothing."""
        return {
            "quit": self.exit,
            "suspend": self.action_suspend_process,
            "theme": self._switch_theme,
            "zoom": self._zoom,
            "command_palette": self.action_command_palette,
        }

    def _copy(self, text: str) -> None:
        """Through the terminal, which works over SSH, and the system, since some terminals refuse."""
        self.copy_to_clipboard(text)
        if not self.is_headless:
            self.run_worker(partial(clipboard.copy, text), thread=True)

    def _switch_theme(self) -> None:
        if not self.no_color:
            self.theme = "light" if self.theme == "dark" else "dark"

    def _zoom(self) -> None:
        self._zoomed = not self._zoomed

    def _wake(self) -> None:
        """Take in a worker's results soon. Those that come meanwhile share one redraw."""
        if not self._delivery_due:
            self._delivery_due = True
            self.call_later(self.set_timer, _DELIVERY_SECONDS, self._update)

    def _update(self) -> None:
        if not self.is_running:  # a timer may still fire while the screens are being closed
            return
        self._delivery_due = False
        self.viewer.sync()
        screen = self.screen_stack[0]
        self._arrange(screen)
        self._show_question(screen)
        for widget in screen.query(Drawn):
            widget.redraw()
        # Reading competes with drawing for the interpreter, so it starts once the screen is drawn.
        self.call_after_refresh(self.viewer.keep_up)

    def _arrange(self, screen: Screen[object]) -> None:
        page, width = self.viewer.page, self.size.width
        screen.query_one("#stack").set_class(width >= _WIDE, "wide")
        has_room = {
            "side": width >= (_ROOM_FOR_THREE_PANES if page.detail else _WIDE),
            "main": True,
            "detail": width >= _WIDE or not page.detail_needs_width,
        }
        screen.query_one("#side").styles.width = page.side_width
        for view in screen.query(PaneView):
            shown = has_room[view.id or ""] and (not self._zoomed or page.focused is page.side)
            view.display = view.pane is not None and (shown or view.pane is page.focused)
        screen.query_one(ChartView).display = page.chart is not None and not self._zoomed
        bottom = screen.query_one(BottomRow)
        bottom.styles.height = max(1, len(bottom.message_rows(width)))

    def _show_question(self, screen: Screen[object]) -> None:
        question = self.viewer.question
        screen.query_one("#asking").display = question is not None
        screen.query_one(BottomRow).display = question is None
        if question is not self._question:
            self._question = question
            field = screen.query_one(Input)
            field.value = question.initial if question else ""
            field.cursor_position = len(field.value)
            screen.query_one("#label", Static).update(f"{question.label}:" if question else "")
            screen.set_focus(field if question else None)
