"""Print differences, for people and for programs."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

import click

from promptkit.cli.figures import decimal_json
from promptkit.cli.output import say, styled
from promptkit.compare.wording import StyledLine
from promptkit.records.values import Json

full_option = click.option("--full", is_flag=True, help="Show every difference whole, however long.")

_STYLES: dict[str, dict[str, Any]] = {
    "removed": {"fg": "red"},
    "added": {"fg": "green"},
    "good": {"fg": "green"},
    "doubtful": {"fg": "yellow"},
    "heading": {"bold": True},
    "quiet": {"dim": True},
}


def print_lines(lines: Iterable[StyledLine]) -> None:
    for line in lines:
        say("".join(styled(text, **_STYLES.get(tone, {})) for tone, text in line if text))


def as_json_value(result: object) -> Json:
    """A library result as JSON, with the same names as its public fields."""
    if is_dataclass(result):
        names = [field.name for field in fields(result) if not field.name.startswith("_")]
        return {name: as_json_value(getattr(result, name)) for name in names}
    if isinstance(result, tuple):
        return [as_json_value(inner) for inner in result]
    if isinstance(result, Decimal):
        return decimal_json(result)
    if isinstance(result, datetime):
        return result.isoformat()
    return result.model_dump() if hasattr(result, "model_dump") else result
