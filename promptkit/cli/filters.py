"""The flags that choose threads, and the catalog that they choose from."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import click

from promptkit.archive.catalog.threads import Catalog, open_catalog
from promptkit.archive.filters import Filter
from promptkit.cli.options import FILE, Command, reported_problems, thread_option
from promptkit.cli.progress import show_progress
from promptkit.cli.times import read_time, read_zone
from promptkit.records.transcript import EntryKind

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
    def with_filter(since: str | None, until: str | None, timezone: str | None, **arguments: Any) -> Any:
        with _refusing("--timezone"):
            zone = None if timezone is None else read_zone(timezone)
        with _refusing("--since"):
            start = None if since is None else read_time(since, zone, at_end=False)
        with _refusing("--until"):
            end = None if until is None else read_time(until, zone, at_end=True)
        names = {name: arguments.pop(name) for name in ("project", "agent", "model", "thread")}
        chosen = Filter(since=start, until=end, **names)
        return command(chosen=chosen, zone=zone, **arguments)

    decorated: Command = with_filter
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


@contextmanager
def _refusing(flag: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=flag) from error


def _kinds(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> frozenset[str]:
    kinds = frozenset(kind.strip().lower().replace("-", "_") for value in values for kind in value.split(","))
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
