"""Draw the context chart of the current page, if it has one."""

from textual import events

from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Line, line
from promptkit.viewers.model.drawing.words import joined
from promptkit.viewers.widgets.frame import Changed, Drawn, framed


class ChartView(Drawn):
    def draw(self, width: int, height: int) -> list[Line]:
        chart = self.viewer.page.chart
        if chart is None:
            return []
        colour = not self.app.no_color
        return framed(
            chart.rows(width - 2, height - 2, colour=colour),
            (width, height),
            title=[*line((joined("Input tokens", chart.extent()), look.KEY)), *chart.marks()],
            status=(chart.legend(colour=colour), []),
            focused=True,
        )

    def on_click(self, event: events.Click) -> None:
        chart = self.viewer.page.chart
        if chart and (index := chart.request_at(event.x - 1)):
            opens = index == chart.selected
            chart.selected = index
            if opens:
                self.viewer.run("open")
            self.post_message(Changed())

    def on_mouse_scroll_down(self) -> None:
        self._step("next")

    def on_mouse_scroll_up(self) -> None:
        self._step("previous")

    def _step(self, command: str) -> None:
        self.viewer.run(command)
        self.post_message(Changed())
