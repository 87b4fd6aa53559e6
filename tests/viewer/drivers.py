"""Drive the viewer: without a screen, or through Textual with real keys. Both fail on any fault in a pane."""

import asyncio
import functools
from contextlib import asynccontextmanager

from textual.events import Key

from promptkit.viewers.model.drawing.blocks import plain
from promptkit.viewers.model.library import Library
from promptkit.viewers.model.viewer import Viewer
from promptkit.viewers.widgets.app import ViewerApp

TOUR = (
    "bottom",
    "inspect",
    "bottom",
    "tab_2",
    "tab_3",
    "tab_4",
    "tab_5",
    "chart",
    "zoom_in",
    "sources",
    "findings",
    "warnings",
)
"""Commands that visit every page of a thread."""


def text_of(pane):
    return "\n".join(plain(row.segments).rstrip() for row in pane.rows())


def raise_faults(viewer):
    for fault in viewer.faults.values():
        raise fault


class Headless:
    def __init__(self, path=None, *, thread=None, height=200, **options):
        self.viewer, self.height = Viewer(Library(path, **options), thread), height
        self.settle()

    @property
    def page(self):
        return self.viewer.page

    @property
    def text(self):
        return text_of(self.page.main)

    @property
    def selected(self):
        block = self.page.main.selected()
        return f"{plain(block.heading)}\n{block.text()}"

    def run(self, *commands):
        for command in commands:
            self.viewer.run(command)
            self.settle()
        return self

    def answer(self, command, text):
        self.viewer.run(command)
        self.viewer.answer(text)
        return self.settle()

    def settle(self):
        while True:
            self.viewer.sync()
            self._draw()
            self.viewer.keep_up()
            if not self.viewer.workers.busy:
                raise_faults(self.viewer)
                return self
            self.viewer.workers.wait()

    def _draw(self):
        page = self.page
        for pane in filter(None, (page.main, page.side, page.detail)):
            pane.resize(100, self.height)
            pane.rows()
        if page.chart:
            page.chart.rows(100, 12, colour=True)
        page.crumb(), page.summary(), page.status()


class User:
    """Presses keys in the app, and counts them."""

    def __init__(self, pilot):
        self.pilot, self.app, self.viewer = pilot, pilot.app, pilot.app.viewer
        self.keys = 0

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.strips)

    async def press(self, *keys):
        for key in keys:
            self.keys += 1
            await self.pilot.press(key)
            await self.settle()

    async def type(self, text):
        """All at once, as a fast typist or a terminal multiplexer would."""
        for character in text:
            self.app.post_message(Key(character, character))
        await self.pilot.pause()
        await self.settle()

    async def click(self, text, times=1):
        row, line = next((row, line) for row, line in enumerate(self.screen.split("\n")) if text in line)
        await self.pilot.click(offset=(line.index(text), row), times=times)
        await self.settle()

    async def settle(self):
        while True:
            await self.pilot.pause(0)
            self.viewer.keep_up()
            if not self.viewer.workers.busy:
                break
            await asyncio.sleep(0.01)
        await self.pilot.pause(0)
        raise_faults(self.viewer)


@asynccontextmanager
async def viewing(path=None, size=(80, 24), **options):
    async with ViewerApp(Viewer(Library(path)), **options).run_test(size=size) as pilot:
        user = User(pilot)
        await user.settle()
        yield user


def in_event_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run
