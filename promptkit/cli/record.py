"""`promptkit record`."""

from pathlib import Path

import click

from promptkit.cli.options import reported_problems
from promptkit.cli.output import note
from promptkit.relay.log import mask_again
from promptkit.relay.process import find_program
from promptkit.relay.run import prepare_folder, record
from promptkit.relay.signals import end_like
from promptkit.wording.phrases import counted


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
@click.option(
    "--proxy", is_flag=True, help="Record any program's model requests through a proxy on this machine."
)
@click.argument("agent", nargs=-1, required=True, metavar="-- COMMAND...")
def command(folder: Path, proxy: bool, agent: tuple[str, ...]) -> None:
    """Run an agent, and keep its requests and history in a folder.

    The agent gets your terminal, and writes down its own requests, so no proxy is needed.
    Standard input and output, the exit status and signals pass through unchanged, so a
    client can also start this in place of the agent.

    With --proxy, the command may be any program that takes its address from OPENAI_BASE_URL or
    ANTHROPIC_BASE_URL. Its requests go on to where those pointed, or else to the provider.

    \b
    promptkit record -o run -- claude
    promptkit replay run
    promptkit record -o run -- codex exec --json "Fix the failing test"
    promptkit record -o run -- codex app-server
    promptkit record --proxy -o run -- node my-agent.js
    """
    if proxy:
        end_like(_record_through_proxy(agent, folder))
    recording = record(agent, folder, reported_problems())
    follow_up = "replay" if recording.traced and recording.histories else "show"
    if recording.histories:
        note(f"recorded; try `promptkit {follow_up} {folder}`")
    else:
        note(f"recorded {recording.log}; the command saved no history that promptkit could find")
    if count := recording.compactions:
        note(
            f"replay cannot check this run's {counted(count, 'compaction request')}, since Codex "
            "leaves those out of its trace; the requests after a compaction are checked"
        )
    end_like(recording.status)


def _record_through_proxy(program: tuple[str, ...], folder: Path) -> int:
    from promptkit.serving.proxy import Proxy
    from promptkit.serving.recording import new_journal_in

    find_program(program[0])
    problems = reported_problems()
    proxy = Proxy(new_journal_in(folder), problems=problems)
    prepare_folder(folder)
    with proxy:
        recording = record(program, folder, problems, proxy.environment())
    mask_again(recording.log, proxy.masker, problems)
    if proxy.requests:
        note(f"recorded {counted(proxy.requests, 'model request')}; try `promptkit show {folder}`")
    else:
        note(
            "the proxy captured no model request; the command must take its address from "
            "OPENAI_BASE_URL or ANTHROPIC_BASE_URL"
        )
    return recording.status
