"""The flags that choose threads, and the catalog that they choose from."""

import functools
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from pathlib import Path
from typing import Any, get_args

import click

from promptkit.archive.catalog.threads import Catalog, open_catalog
from promptkit.archive.filters import Filter
from promptkit.cli.options import FILE, Command, reported_problems, thread_option
from promptkit.cli.progress import show_progress
from promptkit.records.transcript import EntryKind

_AGO = re.compile(r"(\d+) ?(m|min|minutes?|h|hours?|d|days?|w|weeks?)(?: ago)?")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_DATE = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_OFFSET = re.compile(r"(?:utc|gmt)?([+-])(\d\d?)(?::?([0-5]\d))?")

_OPTIONS = (
    click.option(
        "--since", metavar="WHEN", help="From a date or time (2026-10-18, today), or so long ago (3h, 14d)."
    ),
    click.option("--until", metavar="WHEN", help="Up to a time, or to the end of a date."),
    click.option(
        "--timezone", metavar="ZONE", help="Such as UTC, Asia/Tokyo or +09:00.  [default: the local one]"
    ),
    click.option(
        "--project", metavar="DIR", help="In this folder or below it (. is here), or with this in its path."
    ),
    click.option(
        "--agent", metavar="NAME", help="An agent's name as `ls` shows it, such as codex or claude."
    ),
    click.option("--model", metavar="NAME", help="With this in the model's name."),
    thread_option,
)


def filter_options(command: Command) -> Command:
    """Add the flags that choose threads. The command receives `chosen`, and `zone` (None for local time)."""

    @functools.wraps(command)
    def with_filter(since: str | None, until: str | None, **arguments: Any) -> Any:
        zone = _zone(arguments.pop("timezone"))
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


prices_option = click.option(
    "--prices",
    type=FILE,
    envvar="PROMPTKIT_PRICES",
    show_envvar=True,
    help="Dated prices of your own, as TOML.",
)


def load_catalog(path: Path | None) -> Catalog:
    return open_catalog(path, reported_problems(), show_progress)


def _zone(typed: str | None) -> tzinfo | None:
    name = "local" if typed is None else typed.strip().lower()
    if name in ("local", "utc", "z"):
        return None if name == "local" else UTC
    if (offset := _OFFSET.fullmatch(name)) and int(offset[2]) < 24:
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(ahead if offset[1] == "+" else -ahead)
    from zoneinfo import ZoneInfo, available_timezones

    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(typed or "")
    for known in available_timezones():  # slow, so only for a name that is spelt in another way
        if known.lower() == name.replace(" ", "_"):
            return ZoneInfo(known)
    raise click.BadParameter(
        f"{typed!r} is no known time zone; write it like Asia/Tokyo or +09:00.", param_hint="--timezone"
    )


def _moment(typed: str | None, flag: str, zone: tzinfo | None) -> datetime | None:
    if typed is None:
        return None
    text = " ".join(typed.lower().split())
    if re.fullmatch(r"\d+ ?M", typed.strip()):
        raise click.BadParameter(f"{typed!r} could be minutes or months; write m or d.", param_hint=flag)
    try:
        if text == "now":
            return datetime.now(UTC)
        if ago := _AGO.fullmatch(text):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2][0]]: int(ago[1])})
        if text in _DAYS_AGO:
            text = str(datetime.now(zone).date() - timedelta(_DAYS_AGO[text]))
        elif day := _DATE.match(text):
            text = f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}{text[day.end() :]}"
        if ":" in text:
            moment = datetime.fromisoformat(re.sub(r"(?<=[t ])(?=\d:)", "0", text).upper())
        else:
            moment = datetime.combine(date.fromisoformat(text), time())
            moment += timedelta(days=1 if flag == "--until" else 0)
        return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError, OSError) as error:
        forms = "2026-10-18, 2026-10-18T09:30, today, yesterday, 90m, 3h, 14d or 2w"
        raise click.BadParameter(f"{typed!r} is no time; write it like {forms}.", param_hint=flag) from error
