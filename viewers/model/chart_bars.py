"""The context chart: one bar a request, stacked by origin, over rows for the cache and for events."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from rich.style import Style

from promptkit.records.rebuilt import RequestInfo
from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Line, line
from promptkit.viewers.model.drawing.words import amount, percent

REST = "not traced"
"""Reported tokens beyond the estimate of the text: images, encrypted reasoning, unknown parts."""
LAYERS = {**look.ORIGINS, REST: look.FAINT}
LETTERS = dict(zip(LAYERS, "#TFMRU=o?.", strict=True))
"""What stands for each layer where there is no colour."""
MARKS = {
    "compaction": ("◆", look.CHECKPOINT),
    "rollback": ("↶", look.WARNING),
    "cache break": ("✗", look.BAD),
}

AXIS = 8
_ROWS_BELOW, _ROWS_PER_TICK = 3, 3
_NARROWEST, _WIDEST = 2, 9
_EIGHTHS = "_▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class Bar:
    request: RequestInfo
    estimates: Mapping[str, float] | None
    """Estimated tokens by origin, once the request has been traced."""
    breaks_cache: bool

    @property
    def size(self) -> float:
        usage = self.request.usage
        return usage.input if usage and usage.input else sum((self.estimates or {}).values())

    def layers(self) -> dict[str, float]:
        """Tokens by origin that add up to the size. An estimate is scaled down to it, but never up."""
        estimates = self.estimates or {}
        total = sum(estimates.values())
        scale = min(1, self.size / total) if total else 0
        return {
            **{kind: estimates.get(kind, 0) * scale for kind in look.ORIGINS},
            REST: max(0, self.size - total),
        }

    def events(self) -> list[str]:
        return [*self.request.after, *["cache break"] * self.breaks_cache]


def pitch_for(count: int, width: int) -> int:
    """The columns that a bar and the gap after it take."""
    return min(max((width - AXIS) // max(count, 1), _NARROWEST), _WIDEST)


def chart_rows(
    bars: Sequence[Bar], selected: int, *, top: float, pitch: int, height: int, colour: bool
) -> list[Line]:
    rows = max(1, height - _ROWS_BELOW)
    columns = [_cells(bar, top, rows, colour) for bar in bars]
    ticks = _ticks(top, rows)
    drawn = []
    for row in range(rows - 1, -1, -1):
        segments = _axis(ticks.get(row, ""), "┤" if row in ticks else "│")
        for bar, cells in zip(bars, columns, strict=True):
            if row < len(cells):
                glyph, style = cells[row]
                segments += line((glyph * (pitch - 1), style), " ")
            else:
                guide = "┊" if bar.request.index == selected else ""
                segments += line((guide.center(pitch - 1), look.ACCENT), " ")
        drawn.append(segments)
    return [
        *drawn,
        [*_axis("request"), *_numbers(bars, selected, pitch)],
        [*_axis("cached"), *(part for bar in bars for part in _cached(bar, pitch))],
        [
            *_axis("events" * any(map(Bar.events, bars))),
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
        if not colour:
            cells.append((LETTERS[lower], look.PLAIN))
        elif upper is None:
            cells.append(("▄", LAYERS[lower]))
        else:
            glyph = "█" if lower == upper else "▄"
            cells.append((glyph, LAYERS[lower] + Style(bgcolor=LAYERS[upper].color)))
    return cells


def _numbers(bars: Sequence[Bar], selected: int, pitch: int) -> Line:
    """As many request numbers as fit, and always the selected one."""
    if not bars:
        return []
    digits = len(str(bars[-1].request.index))
    every = 1 if digits < pitch else 5 if digits < 4 * pitch else 10
    labels = (str(bar.request.index) if bar.request.index % every == 0 else "" for bar in bars)
    text = ""
    start = (selected - bars[0].request.index) * pitch
    chosen = f"▲{selected}".center(pitch - 1)
    if start + len(chosen) > len(bars) * pitch:
        chosen, start = f"{selected}▲", start - len(str(selected))
    for number, label in enumerate(labels):
        place = number * pitch
        if label and (place + len(label) < start or place >= start + len(chosen) + 1):
            text = text.ljust(place) + label.center(pitch - 1)
    before, after = text[:start].ljust(start), text[start + len(chosen) :]
    return line((before, look.MUTED), (chosen, look.KEY), (after, look.MUTED))


def _cached(bar: Bar, pitch: int) -> Line:
    usage = bar.request.usage
    if not usage or not usage.input:
        return line(("?".center(pitch - 1) + " ", look.MUTED))
    share = min(max(usage.cached_input / usage.input, 0), 1)
    text = percent(share, 1) if pitch >= len("100%") else _EIGHTHS[round(share * 8)] * (pitch - 1)
    return line((text.center(pitch - 1).ljust(pitch), look.GOOD if share >= 0.5 else look.WARNING))


def _events(bar: Bar, pitch: int) -> Line:
    marks = [MARKS[event] for event in bar.events()][:pitch]
    left = max(0, (pitch - 1 - len(marks)) // 2)
    return line(" " * left, *marks, " " * (pitch - left - len(marks)))
