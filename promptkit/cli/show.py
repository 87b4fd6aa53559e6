"""`promptkit show`."""

from collections.abc import Iterator
from dataclasses import asdict, fields
from datetime import tzinfo
from pathlib import Path

import click

from promptkit.archive.catalog.threads import open_catalog
from promptkit.archive.filters import Filter
from promptkit.cli.figures import time_json
from promptkit.cli.filters import filter_options, kinds_option
from promptkit.cli.options import PATH, json_option, reported_problems
from promptkit.cli.output import print_json, say, styled, styled_lines
from promptkit.cli.progress import show_progress
from promptkit.records.errors import InputError, Problems
from promptkit.records.thread import Thread, ThreadInfo
from promptkit.records.transcript import Entry
from promptkit.records.values import JsonObject
from promptkit.wording.figures import clock
from promptkit.wording.marks import marks_of
from promptkit.wording.printable import one_line

_COLOURS = {
    "user": "green",
    "assistant": "blue",
    "tool_call": "cyan",
    "tool_result": "cyan",
    "checkpoint": "magenta",
    "warning": "yellow",
    "error": "red",
}
_DIMMED = ("context", "reasoning")
_LONGEST_HEADING = 300


@click.command("show")
@click.argument("path", type=PATH, required=False)
@kinds_option
@click.option("--own", is_flag=True, help="Leave out what a fork or sub-agent inherited.")
@filter_options
@json_option
def command(
    path: Path | None, kinds: frozenset[str], own: bool, chosen: Filter, zone: tzinfo | None, as_json: bool
) -> None:
    """Print transcripts whole, the oldest thread first.

    With no PATH, your agents' homes are read. With --json, a line is a thread.

    \b
    promptkit show --thread 01a2ac4b | less
    promptkit show run.jsonl --in user,assistant
    """
    problems = reported_problems()
    # Each thread reports its own damage as it is read; that of threads not shown would be noise.
    found = Problems()
    try:
        catalog = open_catalog(path, found, show_progress)
    except InputError:
        for problem in found:  # they tell why there is no thread
            problems.add(problem.cause, problem.path, problem.line)
        raise
    summaries = sorted(chosen.threads(catalog), key=lambda thread: (thread.started or 0, thread.id))
    for problem in catalog.outside_threads():
        problems.add(problem.cause, problem.path, problem.line)
    for thread in catalog.open([summary.id for summary in summaries], None, problems):
        entries = (entry for entry in _entries(thread, problems) if not (own and entry.inherited))
        wanted = (entry for entry in entries if not kinds or entry.kind in kinds)
        if as_json:
            about = asdict(thread.info) | {"started": time_json(thread.info.started)}
            print_json(about | {"entries": [_as_json(entry) for entry in wanted]}, one_line=True)
        else:
            _print_heading(thread.info, zone)
            for entry in wanted:
                _print_entry(entry, zone)


def _entries(thread: Thread, problems: Problems) -> Iterator[Entry]:
    try:
        yield from thread.entries()
    except InputError as error:
        problems.add(error.cause, error.path, error.line)


def _print_heading(info: ThreadInfo, zone: tzinfo | None) -> None:
    lineage = f"{info.relation} of {info.parent}" if info.parent else ""
    facts = (f"{info.agent} {info.version or ''}".strip(), lineage, clock(info.started, zone), info.project)
    say(styled(one_line(f"=== thread {info.id}", _LONGEST_HEADING), bold=True, reverse=True))
    say(styled(" · ".join(filter(None, facts))))
    say("\n".join(styled(path, dim=True) for path in info.paths) + "\n")


def _print_entry(entry: Entry, zone: tzinfo | None) -> None:
    name = entry.kind.replace("_", " ") + (f": {entry.label}" if entry.label else "")
    marks = "".join(f" [{mark.text}]" for mark in marks_of(entry))
    details = (
        f"request {entry.request}" if entry.request else "",
        entry.call_id,
        clock(entry.time, zone, seconds=True),
    )
    heading = styled(one_line(f"--- {name}{marks}", _LONGEST_HEADING), fg=_COLOURS.get(entry.kind), bold=True)
    detail = one_line(" · ".join(filter(None, details)), _LONGEST_HEADING)
    say(f"{heading}  {styled(detail, dim=True)}" if detail else heading)
    if text := entry.text.removesuffix("\n"):
        is_dim = entry.kind in _DIMMED or entry.rolled_back
        say(styled_lines(text, dim=True) if is_dim else styled_lines(text))
    say()


def _as_json(entry: Entry) -> JsonObject:
    plain = {field.name: getattr(entry, field.name) for field in fields(entry) if field.name != "item"}
    return plain | {"time": time_json(entry.time), "usage": asdict(entry.usage) if entry.usage else None}
