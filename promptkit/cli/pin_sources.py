"""The options with which `import` and `inventory` name a source of upstream text."""

import functools
from typing import Any

import click

from promptkit.cli.options import PATH, Command, catalog_option, codex_option

_OPTIONS = {
    "codex": codex_option,
    "catalog": catalog_option,
    "checkout": click.option(
        "--checkout", type=PATH, metavar="FOLDER", help="A git checkout of openai/codex."
    ),
    "revision": click.option(
        "--revision", metavar="REV", help="The commit, tag or branch of --checkout to read."
    ),
    "probe": click.option(
        "--probe", is_flag=True, help="Get tool declarations by running --codex against a loopback stub."
    ),
}


def pin_source_options(command: Command) -> Command:
    """The command receives the flags that were given as `source`, keyword arguments for the library."""

    @functools.wraps(command)
    def with_source(**arguments: Any) -> Any:
        given = {name: arguments.pop(name) for name in _OPTIONS}
        return command(source={name: value for name, value in given.items() if value}, **arguments)

    decorated: Command = with_source
    for option in reversed(_OPTIONS.values()):
        decorated = option(decorated)
    return decorated


def or_installed(source: dict[str, Any]) -> dict[str, Any]:
    """With no source named, the `codex` on PATH."""
    return source if source.keys() & {"codex", "catalog", "checkout"} else {"codex": "codex", **source}
