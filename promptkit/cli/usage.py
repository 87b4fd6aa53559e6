"""`promptkit usage`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import datetime, tzinfo
from decimal import Decimal
from pathlib import Path
from typing import get_args

import click

from promptkit.archive.catalog.threads import Catalog
from promptkit.archive.filters import Filter
from promptkit.archive.usage.report import Grouping, UsageReport, report
from promptkit.archive.usage.totals import Totals, Unitemized
from promptkit.cli.figures import decimal_json, request_count, short_ids, usage_json
from promptkit.cli.filters import filter_options, load_catalog, prices_option
from promptkit.cli.options import PATH, json_option
from promptkit.cli.output import print_json, print_table, say, styled
from promptkit.records.usage import Service, Usage
from promptkit.records.values import JsonObject
from promptkit.wording.figures import dollars
from promptkit.wording.phrases import counted
from promptkit.wording.printable import one_line

_FIGURES = ("REQUESTS", "INPUT", "CACHED", "CACHE WRITE", "OUTPUT", "COST")


@click.command("usage")
@click.argument("path", type=PATH, required=False)
@click.option(
    "--by",
    type=click.Choice(get_args(Grouping), case_sensitive=False),
    default="thread",
    show_default=True,
    help="What a row stands for; root is a thread with its forks and sub-agents.",
)
@filter_options
@prices_option
@json_option
def command(
    path: Path | None, by: Grouping, chosen: Filter, zone: tzinfo | None, prices: Path | None, as_json: bool
) -> None:
    """Count tokens and cost. Each response counts once, for the thread that made it.

    With no PATH, your agents' homes are read.

    \b
    promptkit usage --by day --since 14d
    promptkit usage --by model --project . --json
    """
    catalog = load_catalog(path)
    summed = report(catalog, chosen, by, zone, prices)
    if as_json:
        print_json(_as_json(summed, by, zone))
        return
    _print_rows(summed, by, catalog)
    notes = list(_notes(summed, by, zone, catalog))
    say("\n" + "\n".join(styled(note, dim=True) for note in notes))


def _print_rows(summed: UsageReport, by: Grouping, catalog: Catalog) -> None:
    of_threads = by in ("thread", "root")
    short = short_ids(catalog.threads) if of_threads else {}
    rows = []
    # The latest come last, next to the total and still on the screen.
    for key, totals in reversed(list(summed.groups.items())) if of_threads else summed.groups.items():
        if not (totals.requests or of_threads):
            continue
        thread = catalog.threads.get(key or "") if of_threads else None
        name = one_line(short.get(key or "") or key or "unknown", 100)
        requests = request_count(totals.requests, by_turn=bool(by == "thread" and thread and thread.by_turn))
        rows.append([name, requests, *_cells(totals), one_line(thread.title, 32) if thread else ""])
    rows.append(["Total", f"{summed.total.requests:,}", *_cells(summed.total), ""])
    rows += _rows_beside_total(summed.total)
    header = [by.upper(), *_FIGURES, "TITLE" if of_threads else ""]
    print_table(header, rows, right=range(1, len(_FIGURES) + 1))


def _rows_beside_total(totals: Totals) -> Iterator[list[str]]:
    if rest := totals.unitemized:
        yield ["Unitemized", "?", *_counts(rest.usage), _cost(rest.cost_usd), ""]
    if totals.web_searches:
        yield ["Web searches", f"{totals.web_searches:,}", "", "", "", "", _cost(totals.search_fees_usd), ""]


def _cost(cost: Decimal | None) -> str:
    return "unpriced" if cost is None else dollars(cost)


def _cells(totals: Totals) -> list[str]:
    if totals.missing == totals.requests > 0:
        return ["?"] * (len(_FIGURES) - 1)
    if totals.cost_usd is None and not totals.priced_cost_usd:
        return [*_counts(totals.usage), "unpriced"]
    complete = totals.complete and totals.cost_usd is not None
    return [*_counts(totals.usage), dollars(totals.priced_cost_usd, complete=complete)]


def _counts(usage: Usage) -> list[str]:
    return [f"{count:,}" for count in (usage.input, usage.cached_input, usage.cache_write, usage.output)]


def _notes(summed: UsageReport, by: Grouping, zone: tzinfo | None, catalog: Catalog) -> Iterator[str]:
    totals = summed.total
    days = f" Days are in {_zone_name(zone)}." if by in ("day", "month") else ""
    yield f"Input includes cache reads and writes. Costs are at API prices.{days}"
    if totals.missing:
        yield f"+ History lacks the usage of {counted(totals.missing, 'request')}."
    if totals.partial:
        yield f"+ The usage of {counted(totals.partial, 'request')} was saved in part, and may be too low."
    if totals.assumed:
        yield f"+ The price of {counted(totals.assumed, 'request')} rests on an assumed tier or region."
    if rest := totals.unitemized:
        yield "+ Unitemized, and not in the total, is what the agent counted without saving a request."
        if rest.agent_cost_usd is not None:
            yield f"  The agent puts those sessions at {dollars(rest.agent_cost_usd)}."
    if totals.web_searches:
        yield "The provider's fees for web searches are not in the total."
    if not catalog.whole or any(catalog.threads[id].damaged for id in summed.threads):
        yield "+ Damaged or unreadable files may hold more; see the warnings."
    if summed.unpriced:
        names = ", ".join(_unpriced_name(model, summed.unpriced_services) for model in summed.unpriced)
        yield f"+ No price for {names}; give one with --prices."
    if catalog.unread_captures:
        yield f"Saved history is counted, not the {counted(catalog.unread_captures, 'capture')} beside it."


def _unpriced_name(model: str | None, services: Sequence[tuple[str | None, Service]]) -> str:
    terms = (
        f"{name} {word}"
        for owner, service in services
        for name, word in asdict(service).items()
        if owner == model and isinstance(word, str)
    )
    said = ", ".join(dict.fromkeys(terms))
    return (model or "an unknown model") + (f" ({said})" if said else "")


def _zone_name(zone: tzinfo | None) -> str:
    if zone:
        return str(zone)
    linked = os.path.realpath("/etc/localtime").partition("/zoneinfo/")[2]
    return os.environ.get("TZ") or linked or str(datetime.now().astimezone().tzname())


def _as_json(summed: UsageReport, by: Grouping, zone: tzinfo | None) -> JsonObject:
    overall = _totals_json(summed.total)
    document = {
        "total": overall.pop("usage"),
        **overall,
        "unpriced": summed.unpriced,
        "unpriced_services": [{"model": model, **asdict(terms)} for model, terms in summed.unpriced_services],
        "timezone": _zone_name(zone),
    }
    if by != "thread":
        document["groups"] = [{by: key, **_totals_json(totals)} for key, totals in summed.groups.items()]
    return document | {
        "threads": [{"id": id, **_totals_json(totals)} for id, totals in summed.threads.items()]
    }


def _totals_json(totals: Totals) -> JsonObject:
    return {
        "usage": usage_json(totals.usage, totals.cost_usd),
        "complete": totals.complete,
        "priced_cost_usd": decimal_json(totals.priced_cost_usd),
        "requests": totals.requests,
        "missing": totals.missing,
        "partial": totals.partial,
        "assumed": totals.assumed,
        "unitemized": _unitemized_json(totals.unitemized) if totals.unitemized else None,
        "web_searches": totals.web_searches,
        "search_fees_usd": decimal_json(totals.search_fees_usd),
        "tool_results": totals.tool_results,
        "tool_bytes": totals.tool_bytes,
    }


def _unitemized_json(rest: Unitemized) -> JsonObject:
    agent_total = usage_json(rest.agent_total, rest.agent_cost_usd)
    return usage_json(rest.usage, rest.cost_usd) | {"agent_total": agent_total}
