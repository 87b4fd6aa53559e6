"""`promptkit export`."""

import sys
from datetime import tzinfo
from pathlib import Path
from typing import get_args

import click

from promptkit.archive.filters import Filter
from promptkit.cli.filters import filter_options, load_catalog, prices_option
from promptkit.cli.options import PATH, json_option
from promptkit.cli.output import print_json, say, styled
from promptkit.cli.progress import show_progress
from promptkit.exports.export import Exported, ExportFormat, choose_format, export_catalog
from promptkit.wording.phrases import counted


@click.command("export")
@click.argument("path", type=PATH, required=False)
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path, allow_dash=True),
    default="-",
    help="A file or folder, or - for standard output.  [default: -]",
)
@click.option(
    "--format",
    type=click.Choice(get_args(ExportFormat)),
    help="Default: by the output's suffix (.md, .json, .jsonl, .parquet); markdown on standard output.",
)
@click.option(
    "--redact",
    is_flag=True,
    help="Replace the keys, tokens and passwords that can be recognised, and images.",
)
@click.option("--force", is_flag=True, help="Replace a file that is not an earlier export.")
@prices_option
@filter_options
@json_option
def command(
    path: Path | None,
    output: Path,
    format: ExportFormat | None,
    redact: bool,
    force: bool,
    prices: Path | None,
    chosen: Filter,
    zone: tzinfo | None,
    as_json: bool,
) -> None:
    """Write history as Markdown, ATIF trajectories, Parquet tables or a copy of its native files.

    With no PATH, your agents' homes are read. --thread takes a thread with those it spawned.

    \b
    promptkit export run --thread 01a2 -o thread.md
    promptkit export run -o trajectory.json
    promptkit export --since 30d -o history.parquet
    promptkit export run --format native --redact -o run-to-share
    """
    to_stdout = str(output) == "-"
    if to_stdout and as_json:
        raise click.UsageError("--json reports on files; name one with -o, or use --format atif for JSON.")
    target = sys.stdout.buffer if to_stdout else output
    format = choose_format(target, format)
    progress = None if to_stdout else show_progress
    exported = export_catalog(
        load_catalog(path),
        target,
        format,
        chosen,
        redact=redact,
        force=force,
        prices=prices,
        progress=progress,
    )
    if as_json:
        files = [str(file) for file in exported.files]
        written = {"format": format, "threads": exported.threads, "files": files}
        print_json(written | {"secrets": exported.secrets, "images": exported.images})
        return
    if not to_stdout:
        say(styled(_summary(exported, output)))
    if exported.secrets is not None:
        click.echo(_redaction_summary(exported.secrets, exported.images), err=to_stdout)


def _summary(exported: Exported, output: Path) -> str:
    files = "" if exported.files == (output,) else f" ({counted(len(exported.files), 'file')})"
    return f"Wrote {counted(len(exported.threads), 'thread')} as {exported.format} to {output}{files}."


def _redaction_summary(secrets: dict[str, int], images: int) -> str:
    kinds = ", ".join(f"{count} {kind}" for kind, count in secrets.items())
    found = (
        f"Replaced {counted(sum(secrets.values()), 'secret')}: {kinds}." if secrets else "Found no secret."
    )
    if images:
        found += f" Took out {counted(images, 'image')}."
    return f"{found} Patterns miss things, so read it before you share it."
