"""The options with which `import` and `inventory` name a source of upstream text."""

from typing import Any

import click

from promptkit.cli.options import PATH, Command, catalog_option, codex_option

_checkout_option = click.option(
    "--checkout", type=PATH, metavar="FOLDER", help="A git checkout of openai/codex."
)
_revision_option = click.option(
    "--revision", metavar="REV", help="The commit, tag or branch of --checkout to read."
)
_probe_option = click.option(
    "--probe", is_flag=True, help="Get tool declarations by running --codex against a loopback stub."
)


def pin_source_options(command: Command) -> Command:
    """The flags are named as the library's keyword arguments, so a command passes them on as they are."""
    return codex_option(catalog_option(_checkout_option(_revision_option(_probe_option(command)))))


def or_installed(source: dict[str, Any]) -> dict[str, Any]:
    """With no source named, the `codex` on PATH."""
    return (
        source if source["codex"] or source["catalog"] or source["checkout"] else source | {"codex": "codex"}
    )
