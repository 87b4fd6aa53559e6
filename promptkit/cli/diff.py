"""`promptkit diff`."""

from pathlib import Path

import click

from promptkit.cli.differences import as_json_value, full_option, print_lines
from promptkit.cli.options import FILE, json_option, reported_problems, source_options
from promptkit.cli.output import print_json
from promptkit.compare.diff.result import diff_lines
from promptkit.compare.diff.run import diff_reporting
from promptkit.compare.parity.run import parity_reporting
from promptkit.records.sources import Sources


@click.command("diff")
@click.argument("a")
@click.argument("b")
@click.option("--parity", is_flag=True, help="Mask run-specific values, to check B against the native A.")
@click.option("--accept", type=FILE, help="A TOML file of accepted differences. Implies --parity.")
@source_options
@full_option
@json_option
def command(
    a: str, b: str, parity: bool, accept: Path | None, sources: Sources, full: bool, as_json: bool
) -> None:
    """Compare two requests, runs or pinned versions.

    \b
    A and B are each one of:
      PATH            a run: history or a capture; or a JSON request body
      PATH@N          request N of the root thread; N may be `last`
      PATH@THREAD:N   request N of a thread; with no N, all of its requests
      CODEX[@MODEL]   a Codex binary, lock file or version number

    Exits with 0 if nothing differs, 1 if something does, and 2 on unusable input.
    With --parity it exits with 3 if nothing differs but some part is unknown.

    \b
    Examples:
      promptkit diff run@3 run@4
      promptkit diff 0.169.0@gpt-6-luna 0.177.3@gpt-6-luna
      promptkit diff --parity native.har@1 mine.jsonl@1 --accept accepted.toml
    """
    gated = parity or accept is not None
    if gated:
        found = parity_reporting(b, a, accept, sources, reported_problems())
    else:
        found = diff_reporting(a, b, sources, reported_problems())
    if as_json:
        fields = as_json_value(found)
        del fields["problems"]  # they have gone to standard error
        print_json({"differs": found.differs, **fields})
    else:
        print_lines(diff_lines(found, full=full))
    click.get_current_context().exit(1 if found.differs else 3 if gated and found.unknown else 0)
