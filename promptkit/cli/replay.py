"""`promptkit replay`."""

from pathlib import Path

import click

from promptkit.cli.differences import as_json_value, full_option, print_lines
from promptkit.cli.options import PATH, json_option, reported_problems, source_options
from promptkit.cli.output import print_json
from promptkit.compare.replay.report import report_lines
from promptkit.compare.replay.run import replay_reporting
from promptkit.records.sources import Sources


@click.command("replay")
@click.argument("capture", type=PATH, required=False)
@click.option("--history", type=PATH, help="The saved history.  [default: in CAPTURE, else your agent homes]")
@source_options
@full_option
@json_option
def command(capture: Path | None, history: Path | None, sources: Sources, full: bool, as_json: bool) -> None:
    """Check recorded requests against their reconstruction from history.

    CAPTURE is a HAR file, a Codex trace, a Claude Code request dump, a claude-tap trace, a cassette,
    a promptkit journal, or a folder of them. A Claude Code transcript is checked against its digests.
    With no arguments, the bundled example is replayed.

    \b
    Exit status:
      0  every request matched
      1  some request differs
      2  the input cannot be used
      3  none differs, but some are partial or unverifiable

    \b
    Examples:
      promptkit replay run/
      promptkit replay wire.har --history ~/.codex --codex codex --probe
    """
    report = replay_reporting(capture, history, sources, reported_problems())
    if as_json:
        uncaptured = [{"thread": thread, "index": index} for thread, index in report.uncaptured]
        results = {"requests": as_json_value(report.requests), "other": as_json_value(report.other)}
        print_json(results | {"uncaptured": uncaptured})
    else:
        print_lines(report_lines(report, full=full))
    click.get_current_context().exit(report.exit_status)
