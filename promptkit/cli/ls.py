"""`promptkit ls`."""

import shutil
import sys
from datetime import tzinfo
from pathlib import Path

import click

from promptkit.archive.filters import Filter
from promptkit.archive.listing import ListedThread, select
from promptkit.archive.tree import Tree
from promptkit.cli.figures import request_count, short_ids, time_json, usage_json
from promptkit.cli.filters import filter_options, load_catalog, prices_option
from promptkit.cli.options import PATH, json_option
from promptkit.cli.output import print_json, print_table
from promptkit.records.values import JsonObject
from promptkit.wording.figures import clock, dollars
from promptkit.wording.printable import one_line

_HEADER = ("THREAD", "UPDATED", "AGENT", "MODEL", "REQUESTS", "COST", "PROJECT", "TITLE")
_TITLE_WIDTH, _NARROWEST_TITLE = 80, 20


@click.command("ls")
@click.argument("path", type=PATH, required=False)
@filter_options
@click.option("--limit", "-n", type=click.IntRange(1), metavar="N", help="Only the N most recently active.")
@prices_option
@json_option
def command(
    path: Path | None,
    chosen: Filter,
    zone: tzinfo | None,
    limit: int | None,
    prices: Path | None,
    as_json: bool,
) -> None:
    """List threads, the most recently active first, with forks and sub-agents under their parents.

    With no PATH, your agents' homes are read.

    \b
    promptkit ls --since 7d --project .
    promptkit ls ~/runs --agent codex --json
    """
    catalog = load_catalog(path)
    threads = select(catalog, chosen, prices).threads[:limit]
    if as_json:
        print_json({"threads": [_as_json(thread) for thread in threads]})
    elif threads:
        short = short_ids(catalog.threads)
        rows = [
            _row(thread, short[thread.id], depth, zone, catalog.threads[thread.id].by_turn)
            for thread, depth in Tree(threads)
        ]
        _print_fitted(rows)


def _row(thread: ListedThread, id: str, depth: int, zone: tzinfo | None, by_turn: bool) -> list[str]:
    branch = "  " * (depth - 1) + "└ " if depth else ""
    cost = dollars(thread.cost_usd, complete=thread.complete)
    folder = (thread.project or "").replace("\\", "/").rstrip("/").rpartition("/")[2]
    title = thread.title if thread.relation == "root" else f"({thread.relation}) {thread.title}"
    cells = [
        branch + id,
        clock(thread.updated, zone),
        thread.agent,
        thread.model or "",
        request_count(thread.requests, by_turn=by_turn),
    ]
    return [*cells, cost, one_line(folder, 24), title]


def _print_fitted(rows: list[list[str]]) -> None:
    width = _TITLE_WIDTH
    if sys.stdout.isatty():
        taken = sum(max(map(len, column)) + 2 for column in list(zip(_HEADER, *rows, strict=True))[:-1])
        width = max(_NARROWEST_TITLE, shutil.get_terminal_size().columns - taken)
    print_table(_HEADER, [[*row[:-1], one_line(row[-1], width)] for row in rows], right=(4, 5))


def _as_json(thread: ListedThread) -> JsonObject:
    return {
        "id": thread.id,
        "relation": thread.relation,
        "parent": thread.parent,
        "root": thread.root,
        "agent": thread.agent,
        "version": thread.version,
        "format": thread.format,
        "title": thread.title,
        "project": thread.project,
        "model": thread.model,
        "started": time_json(thread.started),
        "updated": time_json(thread.updated),
        "requests": thread.requests,
        "usage": usage_json(thread.usage, thread.cost_usd),
        "complete": thread.complete,
        "paths": thread.paths,
    }
