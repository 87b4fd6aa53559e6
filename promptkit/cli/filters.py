"""The flags that choose threads, and the catalog that they choose from."""

import functools
import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import Any, get_args

import click

from promptkit.archive.catalog.threads import Catalog, open_catalog
from promptkit.archive.filters import Filter
from promptkit.cli.options import Command, reported_problems, thread_option
from promptkit.cli.progress import show_progress
from promptkit.records.transcript import EntryKind

_AGO = re.compile(r"(\d+)([mhdw])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DAYS_AGO = {"today": 0, "yesterday": 1}

_OPTIONS = (
    click.option(
        "--since", metavar="WHEN", help="From a date or time (2026-10-18, today), or so long ago (3h, 14d)."
    ),
    click.option("--until", metavar="WHEN", help="Up to a time, or to the end of a date."),
    click.option("--timezone", metavar="ZONE", help="Such as UTC or Asia/Tokyo.  [default: the local one]"),
    click.option(
        "--project", metavar="DIR", help="In this folder or below it (. is here), or with this in its path."
    ),
    click.option("--agent", metavar="NAME", help="codex, claude, or another runtime's name."),
    click.option("--model", metavar="NAME", help="With this in the model's name."),
    thread_option,
)


def filter_options(command: Command) -> Command:
    """Add the flags that choose threads. The command receives `chosen`, and `zone` (None for local time)."""

    @functools.wraps(command)
    def with_filter(since: str | None, until: str | None, timezone: str | None, **arguments: Any) -> Any:
        zone = _zone(timezone)
        chosen = Filter(
            since=_moment(since, "--since", zone),
            until=_moment(until, "--until", zone),
            **{name: arguments.pop(name) for name in ("project", "agent", "model", "thread")},
        )
        return command(chosen=chosen, zone=zone, **arguments)

    decorated: Command = with_filter
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def _kinds(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> frozenset[str]:
    kinds = frozenset(kind.strip() for value in values for kind in value.split(","))
    if unknown := sorted(kinds.difference(get_args(EntryKind))):
        raise click.BadParameter(f"{unknown[0]!r} is not one of {', '.join(get_args(EntryKind))}.")
    return kinds


kinds_option = click.option(
    "--in",
    "kinds",
    metavar="KINDS",
    multiple=True,
    callback=_kinds,
    help=f"Only these kinds of entry, with commas between: {', '.join(get_args(EntryKind))}.",
)


def load_catalog(path: Path | None) -> Catalog:
    return open_catalog(path, reported_problems(), show_progress)


def _zone(name: str | None) -> tzinfo | None:
    if name is None or name.upper() == "UTC":
        return UTC if name else None
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError) as error:
        raise click.BadParameter(
            f"{name!r} is no known time zone, as Asia/Tokyo is.", param_hint="--timezone"
        ) from error


def _moment(text: str | None, flag: str, zone: tzinfo | None) -> datetime | None:
    if text is None:
        return None
    try:
        if ago := _AGO.fullmatch(text):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        if ":" in text:
            moment = datetime.fromisoformat(text)
        else:
            today = datetime.now(zone).date()
            day = today - timedelta(_DAYS_AGO[text]) if text in _DAYS_AGO else date.fromisoformat(text)
            moment = datetime.combine(day + timedelta(flag == "--until"), time())
        return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError, OSError) as error:
        forms = "2026-10-18, 2026-10-18T09:30, today, yesterday, 90m, 3h, 14d or 2w"
        raise click.BadParameter(f"{text!r} is no time; write it like {forms}.", param_hint=flag) from error
