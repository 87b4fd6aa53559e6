"""Options that mean the same in every command."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from promptkit.agents.discovery import find
from promptkit.cli.output import warn
from promptkit.reading import History, open_found
from promptkit.records.errors import Problems
from promptkit.records.sources import Sources

Command = Callable[..., Any]

PATH = click.Path(path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON for programs.")
thread_option = click.option("--thread", metavar="ID", help="A thread's id, or a unique start or end of it.")
codex_option = click.option(
    "--codex",
    type=PATH,
    metavar="BINARY",
    help="Read the catalog and templates from this Codex, without running it.  "
    "[default: the one on PATH, if it is the thread's version]",
)
catalog_option = click.option("--catalog", type=FILE, help="A Codex model catalog as JSON.")
lock_option = click.option("--lock", type=FILE, help="Use this lock file's pins beside the built-in ones.")

_SOURCE_OPTIONS = {
    "codex": codex_option,
    "catalog": catalog_option,
    "lock": lock_option,
    "provider_name": click.option(
        "--provider-name", metavar="NAME", help="The provider's name in Codex's config."
    ),
    "probe": click.option(
        "--probe",
        is_flag=True,
        help="Get tools that history lacks by running Codex against a loopback stub.",
    ),
    "probe_mcp": click.option(
        "--probe-mcp", is_flag=True, help="Probe, and let Codex start the MCP servers in the home's config."
    ),
}


def source_options(command: Command) -> Command:
    """Add the flags for what Codex history lacks. The command receives them as `sources`."""

    @functools.wraps(command)
    def with_sources(**arguments: Any) -> Any:
        given = {name: arguments.pop(name) for name in _SOURCE_OPTIONS}
        given["probe"] = given["probe"] or given["probe_mcp"]
        return command(sources=Sources(**given), **arguments)

    decorated: Command = with_sources
    for option in reversed(_SOURCE_OPTIONS.values()):
        decorated = option(decorated)
    return decorated


def reported_problems() -> Problems:
    """A collector that prints each problem as it turns up."""
    return Problems(lambda problem: warn(str(problem)))


def open_history(path: Path | None, sources: Sources | None = None) -> History:
    problems = reported_problems()
    return open_found(find(path, problems), sources or Sources(), problems)
