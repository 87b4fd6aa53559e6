"""What the commands that explain requests share: two options, ranked rows with bars, and their figures."""

import shutil
import textwrap
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import click

from promptkit.cli.options import PATH
from promptkit.cli.output import say, styled
from promptkit.wording.figures import dollars
from promptkit.wording.printable import one_line

LAST = -1
"""What `--request last` gives."""


def request_number(_: click.Context, __: click.Parameter, typed: str | None) -> int | None:
    if typed is None or typed == "last":
        return LAST if typed else None
    if not (typed.isdecimal() and len(typed) < 10 and int(typed)):
        raise click.BadParameter(f"{typed!r} is neither a number from 1 up nor `last`.")
    return int(typed)


def index_of(request: int | None) -> int | None:
    """As `Thread.rebuild` takes it."""
    return None if request == LAST else request


request_option = click.option(
    "--request",
    metavar="N",
    callback=request_number,
    help="A request's number in its thread.  [default: last]",
)
files_option = click.option(
    "--sources",
    "files",
    type=PATH,
    multiple=True,
    help="Credit text to this file or folder by its content, where history records no origin. Repeatable.",
)

_BAR = 10
_EIGHTHS = " ▏▎▍▌▋▊▉"
_WIDEST = 120


class BarRow(NamedTuple):
    name: str
    weight: float
    cells: Sequence[str]
    depth: int = 0
    note: str = ""
    """Printed under the row."""


def print_ranked(header: Sequence[str], rows: Sequence[BarRow]) -> None:
    """Names, bars and figures across the terminal. A full bar stands for the largest weight."""
    columns = zip(header[1:], *(row.cells for row in rows), strict=True)
    widths = [max(map(len, column)) for column in columns]
    room = max(screen_width() - _BAR - 2 - sum(width + 2 for width in widths), 20)
    room = min(room, max(40, *(len(row.name) + 2 * row.depth for row in rows)))
    longest = max(row.weight for row in rows)

    def figures(cells: Sequence[str]) -> str:
        return "".join(f"  {cell:>{width}}" for cell, width in zip(cells, widths, strict=True)).rstrip()

    say(styled(f"{header[0]:<{room + _BAR + 2}}{figures(header[1:])}", bold=True))
    for row in rows:
        name = "  " * row.depth + one_line(row.name, room - 2 * row.depth)
        bar = styled(_bar(row.weight / longest if longest > 0 else 0), fg="cyan", dim=row.depth > 0)
        say(f"{styled(f'{name:<{room}}')}  {bar}{styled(figures(row.cells))}")
        print_wrapped(row.note, indent="  ", dim=True)


def print_wrapped(text: str, *, indent: str = "", **style: bool) -> None:
    lines = textwrap.wrap(
        text,
        screen_width(),
        initial_indent=indent,
        subsequent_indent=indent,
        break_on_hyphens=False,
        break_long_words=False,
    )
    for line in lines:
        say(styled(line, **style))


def money(cost: Decimal | None) -> str:
    """To the cent, so that a column lines up, unless it is less than one."""
    if cost is not None and cost < 0:
        return f"-{money(-cost)}"
    return dollars(cost) if cost is None or cost < Decimal("0.01") else f"${cost:,.2f}"


def amount(tokens: int) -> str:
    for size, unit in ((10**9, "B"), (10**6, "M")):
        if abs(tokens) >= size:
            return f"{tokens / size:,.1f}{unit}"
    return f"{tokens:,}"


def share(part: float, whole: float) -> str:
    fraction = part / whole if whole else 0
    if 0.995 <= fraction < 1:
        return ">99%"
    return "<1%" if 0 < abs(fraction) < 0.005 else f"{fraction:.0%}"


def _bar(fraction: float) -> str:
    whole, eighths = divmod(round(8 * _BAR * min(max(fraction, 0), 1)), 8)
    return ("█" * whole + _EIGHTHS[eighths]).ljust(_BAR)[:_BAR]


def screen_width() -> int:
    return min(shutil.get_terminal_size().columns, _WIDEST)
