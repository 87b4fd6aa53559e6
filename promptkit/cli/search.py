"""`promptkit search`."""

from collections.abc import Iterable
from datetime import tzinfo
from itertools import groupby, islice
from pathlib import Path

import click

from promptkit.archive.catalog.threads import Catalog
from promptkit.archive.filters import Filter
from promptkit.archive.search.hits import Hit, find_hits
from promptkit.archive.search.words import fold, locate
from promptkit.cli.figures import time_json
from promptkit.cli.filters import filter_options, kinds_option, load_catalog
from promptkit.cli.options import PATH, json_option
from promptkit.cli.output import note, print_json, say, styled
from promptkit.cli.progress import show_progress
from promptkit.records.errors import location
from promptkit.records.values import JsonObject
from promptkit.wording.figures import clock
from promptkit.wording.printable import one_line


@click.command("search")
@click.argument("text")
@click.argument("path", type=PATH, required=False)
@kinds_option
@filter_options
@click.option("--limit", "-n", type=click.IntRange(1), metavar="N", help="Stop after N hits.")
@json_option
def command(
    text: str,
    path: Path | None,
    kinds: frozenset[str],
    chosen: Filter,
    zone: tzinfo | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """Find TEXT, taken literally and in any case, in messages, tool calls and output, and injected context.

    With no PATH, your agents' homes are read. The first search builds an index.

    \b
    promptkit search "connection refused" --since 30d
    promptkit search AGENTS.md --in context --project .
    """
    catalog = load_catalog(path)
    hits = islice(find_hits(catalog, text, chosen, kinds=kinds, progress=show_progress), limit)
    if as_json:
        print_json({"hits": [_as_json(hit) for hit in hits]})
    elif not _print_hits(hits, fold(" ".join(text.split())), catalog, zone):
        note(f"no entry holds {text!r}")


def _print_hits(hits: Iterable[Hit], wanted: str, catalog: Catalog, zone: tzinfo | None) -> bool:
    found = False
    for id, in_thread in groupby(hits, key=lambda hit: hit.thread):
        thread = catalog.threads[id]
        about = "  ".join(filter(None, (thread.agent, thread.project, thread.title)))
        if found:
            say()
        say(f"{styled(one_line(id, 100), fg='magenta', bold=True)}  {one_line(about, 100)}")
        for hit in in_thread:
            what = " ".join(filter(None, (hit.kind, hit.label, "(rolled back)" if hit.rolled_back else "")))
            heading = one_line(f"{clock(hit.time, zone)} {what}", 100)
            say(f"  {styled(heading, fg='cyan')}  {styled(location(hit.path, hit.line), dim=True)}")
            start, end = locate(wanted, hit.excerpt) or (0, 0)
            match = styled(hit.excerpt[start:end], fg="red", bold=True)
            say(f"    {styled(hit.excerpt[:start])}{match}{styled(hit.excerpt[end:])}")
        found = True
    return found


def _as_json(hit: Hit) -> JsonObject:
    return {name: getattr(hit, name) for name in Hit.__slots__} | {"time": time_json(hit.time)}
