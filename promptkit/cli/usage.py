"""`promptkit usage`."""

import os
from collections.abc import Iterator
from datetime import datetime, tzinfo
from pathlib import Path
from typing import get_args

import click

from promptkit.archive.catalog.threads import Catalog
from promptkit.archive.filters import Filter
from promptkit.archive.usage.report import Grouping, UsageReport, report
from promptkit.archive.usage.totals import Totals
from promptkit.cli.figures import decimal_json, request_count, short_ids, usage_json
from promptkit.cli.filters import filter_options, load_catalog
from promptkit.cli.options import FILE, PATH, json_option
from promptkit.cli.output import print_json, print_table, say, styled
from promptkit.records.values import JsonObject
from promptkit.wording.figures import dollars
from promptkit.wording.printable import one_line

_FIGURES = ("REQUESTS", "INPUT", "CACHED", "CACHE WRITE", "OUTPUT", "COST")


@click.command("usage")
@click.argument("path", type=PATH, required=False)
@click.option(
    "--by",
    type=click.Choice(get_args(Grouping)),
    default="thread",
    show_default=True,
    help="What a row stands for; root is a thread with its forks and sub-agents.",
)
@filter_options
@click.option(
    "--prices",
    type=FILE,
    envvar="PROMPTKIT_PRICES",
    show_envvar=True,
    help="Dated prices of your own, as TOML.",
)
@json_option
def command(
    path: Path | None, by: Grouping, chosen: Filter, zone: tzinfo | None, prices: Path | None, as_json: bool
) -> None:
    """Count tokens and cost. Each response counts once, for the thread that made it.

    With no PATH, your Codex and Claude Code homes are read.

    \b
    promptkit usage --by day --since 14d
    promptkit usage --by model --project . --json
    """
    catalog = load_catalog(path)
    counted = report(catalog, chosen, by, zone, prices)
    if as_json:
        print_json(_as_json(counted, by, zone))
        return
    _print_rows(counted, by, catalog)
    notes = list(_notes(counted, by, zone))
    say("\n" + "\n".join(styled(note, dim=True) for note in notes))


def _print_rows(counted: UsageReport, by: Grouping, catalog: Catalog) -> None:
    of_threads = by in ("thread", "root")
    short = short_ids(catalog.threads) if of_threads else {}
    rows = []
    # The latest come last, next to the total and still on the screen.
    for key, totals in reversed(list(counted.groups.items())) if of_threads else counted.groups.items():
        thread = catalog.threads.get(key or "") if of_threads else None
        name = one_line(short.get(key or "") or key or "unknown", 100)
        requests = request_count(totals.requests, by_turn=bool(by == "thread" and thread and thread.by_turn))
        rows.append([name, requests, *_cells(totals), one_line(thread.title, 32) if thread else ""])
    rows.append(["Total", f"{counted.total.requests:,}", *_cells(counted.total), ""])
    print_table([by.upper(), *_FIGURES, "TITLE" * of_threads], rows, right=range(1, len(_FIGURES) + 1))


def _cells(totals: Totals) -> list[str]:
    if totals.missing == totals.requests > 0:
        return ["?"] * (len(_FIGURES) - 1)
    usage = totals.usage
    counts = (usage.input, usage.cached_input, usage.cache_write, usage.output)
    is_floor = totals.cost_usd is None or not totals.complete
    cost = dollars(totals.priced_cost_usd) + "+" * is_floor
    return [
        *(f"{count:,}" for count in counts),
        cost if totals.priced_cost_usd or totals.cost_usd is not None else "unpriced",
    ]


def _notes(counted: UsageReport, by: Grouping, zone: tzinfo | None) -> Iterator[str]:
    totals = counted.total
    days = f" Days are in {_zone_name(zone)}." if by in ("day", "month") else ""
    yield f"Input includes cache reads and writes. Costs are at API prices.{days}"
    if totals.missing:
        yield f"+ History lacks the usage of {_requests(totals.missing)}."
    if totals.partial:
        yield f"+ The usage of {_requests(totals.partial)} was saved mid-response, and may be too low."
    if not (totals.complete or totals.missing or totals.partial):
        yield "+ Damaged or unreadable files may hold more; see the warnings."
    if counted.unpriced:
        models = ", ".join(model or "an unknown model" for model in counted.unpriced)
        yield f"+ No price for {models}; give one with --prices."


def _requests(count: int) -> str:
    return f"{count:,} request{'s' * (count != 1)}"


def _zone_name(zone: tzinfo | None) -> str:
    if zone:
        return str(zone)
    linked = os.path.realpath("/etc/localtime").partition("/zoneinfo/")[2]
    return os.environ.get("TZ") or linked or str(datetime.now().astimezone().tzname())


def _as_json(counted: UsageReport, by: Grouping, zone: tzinfo | None) -> JsonObject:
    overall = _totals_json(counted.total)
    document = {
        "total": overall.pop("usage"),
        **overall,
        "unpriced": counted.unpriced,
        "timezone": _zone_name(zone),
    }
    if by != "thread":
        document["groups"] = [{by: key, **_totals_json(totals)} for key, totals in counted.groups.items()]
    return document | {
        "threads": [{"id": id, **_totals_json(totals)} for id, totals in counted.threads.items()]
    }


def _totals_json(totals: Totals) -> JsonObject:
    return {
        "usage": usage_json(totals.usage, totals.cost_usd),
        "complete": totals.complete,
        "priced_cost_usd": decimal_json(totals.priced_cost_usd),
        "requests": totals.requests,
        "missing": totals.missing,
        "partial": totals.partial,
        "tool_results": totals.tool_results,
        "tool_bytes": totals.tool_bytes,
    }
