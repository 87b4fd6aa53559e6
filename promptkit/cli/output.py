"""Results go to standard output, warnings to standard error, and colour only to a terminal."""

import os
import sys
from collections.abc import Collection, Sequence
from typing import Any, TextIO

import click

from promptkit.records.values import Json, compact, pretty
from promptkit.wording.printable import inert_json, printable, printable_name


def use_colour(stream: TextIO | None = None) -> bool:
    return (stream or sys.stdout).isatty() and not os.environ.get("NO_COLOR")


def styled(text: str, **style: Any) -> str:
    """Part of one line, made safe for a terminal, in a `click.style` where colour is wanted."""
    return styled_lines(printable_name(text), **style)


def styled_lines(text: str, **style: Any) -> str:
    """As `styled`, for the text of a message or a file, which keeps its line breaks."""
    safe = printable(text)
    return click.style(safe, **style) if style and use_colour() else safe


def say(line: str = "") -> None:
    """Print a line whose recorded parts have all been through `styled`."""
    sys.stdout.write(line + "\n")


def note(message: str) -> None:
    sys.stderr.write(f"promptkit: {printable_name(message)}\n")


def warn(message: str) -> None:
    note(f"warning: {message}")


def print_json(value: Json, *, one_line: bool = False) -> None:
    say(inert_json(compact(value) if one_line else pretty(value).encode()).decode())


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], *, right: Collection[int] = ()) -> None:
    """Aligned columns of plain text; `right` lists the columns that hold numbers."""
    table = [[printable_name(cell.replace("\t", " ")) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for number, row in enumerate(table):
        cells = (
            cell.rjust(widths[column]) if column in right else cell.ljust(widths[column])
            for column, cell in enumerate(row)
        )
        line = "  ".join(cells).rstrip()
        say(line if number else styled(line, bold=True))
