"""The context chart: bars stacked by origin, over rows for the cache and for events."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from rich.style import Style

from promptkit.records.rebuilt import RequestInfo
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Line, line
from promptkit.viewers.model.drawing.words import amount, percent

PENDING = "pending"
"""The one layer of a bar whose tokens have not been traced yet."""
LAYERS = {**look.ORIGINS, "unsaved": look.FAINT, "unexplained": look.BAD, PENDING: look.MUTED}
LETTERS = dict(zip(LAYERS, "#TFMRU=o?.!░", strict=True))
"""What stands for each layer where there is no colour."""
MARKS = {
    "compaction": ("◆", look.CHECKPOINT),
    "rollback": ("↶", look.WARNING),
    "cache loss": ("✗", look.BAD),
}

AXIS = 8
_ROWS_BELOW, _ROWS_PER_TICK = 3, 3
WIDEST = 9
"""The most columns that a bar and the gap after it take."""
_EIGHTHS = "_▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class Bar:
    request: RequestInfo
    tokens: Mapping[str, int] | None
    """By origin, once that has been worked out."""
    cached: float | None
    """The share that was read from the cache; None where history has no usage."""
    events: Sequence[str]

    @property
    def size(self) -> float:
        usage = self.request.usage
        return usage.input if usage and usage.input else sum((self.tokens or {}).values())

    def layers(self) -> dict[str, float]:
        """Tokens by origin that add up to the size, also where an unexplained fall is among them."""
        shown = {kind: max(0, (self.tokens or {}).get(kind, 0)) for kind in LAYERS}
        total = sum(shown.values())
        return (
            {kind: tokens * self.size / total for kind, tokens in shown.items()}
            if total
            else {PENDING: self.size}
        )


def chart_rows(
    bars: Sequence[Bar], selected: int, *, top: float, pitch: int, height: int, colour: bool
) -> list[Line]:
    rows = max(1, height - _ROWS_BELOW)
    width, gap = (pitch - 1, " ") if pitch > 1 else (1, "")
    columns = [_cells(bar, top, rows, colour) for bar in bars]
    ticks = _ticks(top, rows)
    drawn = []
    for row in range(rows - 1, -1, -1):
        segments = _axis(ticks.get(row, ""), "┤" if row in ticks else "│")
        for bar, cells in zip(bars, columns, strict=True):
            if row < len(cells):
                glyph, style = cells[row]
                segments += line((glyph * width, style), gap)
            else:
                guide = "┊" if bar.request.index == selected else ""
                segments += line((guide.center(width), look.ACCENT), gap)
        drawn.append(segments)
    return [
        *drawn,
        [*_axis("request"), *_numbers(bars, selected, pitch)],
        [*_axis("cached"), *(part for bar in bars for part in _cached(bar, pitch))],
        [
            *_axis("events" if any(bar.events for bar in bars) else ""),
            *(part for bar in bars for part in _events(bar, pitch)),
        ],
    ]


def _axis(label: str, rule: str = " ") -> Line:
    return line((label.rjust(AXIS - 1), look.MUTED), (rule, look.FAINT))


def _ticks(top: float, rows: int) -> dict[int, str]:
    """Round amounts, by the row in which each lies."""
    if top < 1:
        return {}
    least_step = max(1, top * min(1, _ROWS_PER_TICK / rows))
    power = 10 ** math.floor(math.log10(least_step))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least_step)
    amounts = range(step, int(top) + 1, step) or [int(top)]
    return {math.ceil(tick / top * rows) - 1: amount(tick).replace(".0", "") for tick in amounts}


def _cells(bar: Bar, top: float, rows: int, colour: bool) -> list[tuple[str, Style]]:
    """A bar's cells from the bottom up. With colour, each cell shows two halves."""
    layers = bar.layers()
    extents = dict(zip(layers, pairwise(accumulate(layers.values(), initial=0.0)), strict=True))
    step = top / (2 * rows)
    halves = max(1, round(bar.size / step)) if bar.size else 0  # the smallest bar still shows

    def layer(half: int) -> str | None:
        """The layer that fills most of a half."""
        low, high = half * step, (half + 1) * step
        filled = {kind: min(end, high) - max(start, low) for kind, (start, end) in extents.items()}
        return max(filled, key=filled.__getitem__) if half < halves else None

    cells = []
    for lower, upper in ((layer(2 * row), layer(2 * row + 1)) for row in range(rows)):
        if lower is None:
            break
        if not colour or lower == PENDING:
            cells.append((LETTERS[lower], look.MUTED if colour else look.PLAIN))
        elif upper is None:
            cells.append(("▄", LAYERS[lower]))
        else:
            glyph = "█" if lower == upper else "▄"
            cells.append((glyph, LAYERS[lower] + Style(bgcolor=LAYERS[upper].color)))
    return cells


def _numbers(bars: Sequence[Bar], selected: int, pitch: int) -> Line:
    """As many request numbers as fit, and always the selected one."""
    indexes = [bar.request.index for bar in bars]
    if selected not in indexes:
        return []
    digits = len(str(indexes[-1]))
    every = 1 if digits < pitch else 5 if digits < 4 * pitch else 10
    start = indexes.index(selected) * pitch
    chosen = f"▲{selected}".center(pitch - 1)
    if start + len(chosen) > len(bars) * pitch:
        chosen, start = f"{selected}▲", max(0, start - len(str(selected)))
    text, are_consecutive = "", indexes[-1] - indexes[0] < len(bars)
    for number, index in enumerate(indexes):
        place, label = number * pitch, str(index)
        is_clear = place + len(label) < start or start + len(chosen) < place <= len(bars) * pitch - len(label)
        if is_clear and (index if are_consecutive else number) % every == 0:
            text = text.ljust(place) + label.center(pitch - 1)
    before, after = text[:start].ljust(start), text[start + len(chosen) :]
    return line((before, look.MUTED), (chosen, look.KEY), (after, look.MUTED))


def _cached(bar: Bar, pitch: int) -> Line:
    if bar.cached is None:
        return line(("?".center(pitch - 1).ljust(pitch), look.MUTED))
    share = min(max(bar.cached, 0), 1)
    text = percent(share, 1) if pitch > len("100%") else _EIGHTHS[round(share * 8)] * max(1, pitch - 1)
    return line((text.center(pitch - 1).ljust(pitch), look.GOOD if share >= 0.5 else look.WARNING))


def _events(bar: Bar, pitch: int) -> Line:
    marks = [MARKS[event] for event in bar.events][:pitch]
    left = max(0, (pitch - 1 - len(marks)) // 2)
    return line(" " * left, *marks, " " * (pitch - left - len(marks)))
