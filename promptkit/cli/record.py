"""`promptkit record`."""

from pathlib import Path

import click

from promptkit.cli.options import reported_problems
from promptkit.cli.output import note
from promptkit.relay.run import record
from promptkit.relay.signals import end_like


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    "folder",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new folder, or one that holds earlier recordings.",
)
@click.argument("agent", nargs=-1, required=True, metavar="-- COMMAND...")
def command(folder: Path, agent: tuple[str, ...]) -> None:
    """Run an agent, and keep its requests and history in a folder.

    The agent gets your terminal, and writes down its own requests, so no proxy is needed.
    Standard input and output, the exit status and signals pass through unchanged, so a
    client can also start this in place of the agent.

    \b
    promptkit record -o run -- claude
    promptkit replay run
    promptkit record -o run -- codex exec --json "Fix the failing test"
    promptkit record -o run -- codex app-server
    """
    recording = record(agent, folder, reported_problems())
    follow_up = "replay" if recording.traced and recording.histories else "show"
    if recording.histories:
        note(f"recorded; try `promptkit {follow_up} {folder}`")
    else:
        note(f"recorded {recording.log}; the command saved no history that promptkit could find")
    if count := recording.compactions:
        note(
            f"replay cannot check this run's {count} compaction request{'s' * (count > 1)}, since Codex "
            "leaves those out of its trace; the requests after a compaction are checked"
        )
    end_like(recording.status)
