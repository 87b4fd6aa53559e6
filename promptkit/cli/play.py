"""`promptkit play`."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import click

from promptkit.agents.registry import agents
from promptkit.cli.differences import as_json_value, full_option, print_lines
from promptkit.cli.options import FILE, PATH, json_option, reported_problems, source_options
from promptkit.cli.output import note, print_json, say
from promptkit.compare.diff.result import RequestDiff, diff_lines
from promptkit.records.errors import InputError
from promptkit.records.sources import Sources
from promptkit.relay.process import find_program
from promptkit.relay.run import prepare_folder
from promptkit.relay.signals import SignalForwarder, end_like
from promptkit.serving.player import Player
from promptkit.serving.recording import new_journal_in
from promptkit.wording.phrases import some


@click.command("play")
@click.argument("run", type=PATH)
@click.argument("program", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--accept", type=FILE, help="A TOML file of accepted differences.")
@click.option(
    "--allow-host",
    "allow_hosts",
    multiple=True,
    metavar="HOST",
    help="Let the command reach this host, or with * any host.",
)
@click.option("-o", "--output", "folder", type=PATH, metavar="DIR", help="Keep the new run in this folder.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="The port to listen on.  [default: any]"
)
@source_options
@full_option
@json_option
def command(
    run: Path,
    program: tuple[str, ...],
    accept: Path | None,
    allow_hosts: tuple[str, ...],
    folder: Path | None,
    port: int,
    sources: Sources,
    full: bool,
    as_json: bool,
) -> None:
    """Give a program a recorded run's replies, and check that it sends that run's requests.

    RUN is a capture, or a folder from `promptkit record`. COMMAND gets OPENAI_BASE_URL and
    ANTHROPIC_BASE_URL, which lead to this machine, and an HTTP proxy that refuses every other
    host. With no COMMAND, the two addresses are printed and served until you press Ctrl-C.

    Exits with 0 if every request agrees under the parity masks and none is missing or extra,
    with 1 if not, and with COMMAND's own status if that failed for another reason.

    \b
    promptkit record -o native -- codex exec "Fix the failing test"
    promptkit play native -- node my-agent.js
    """
    if program:
        find_program(program[0])
    if folder and run.is_dir() and folder.resolve().is_relative_to(run.resolve()):
        raise InputError("lies inside the run, which would then hold each request twice", folder)
    player = Player(
        run,
        accept=accept,
        journal=new_journal_in(folder) if folder else None,
        allow_hosts=allow_hosts,
        port=port,
        sources=sources,
        problems=reported_problems(),
        on_judged=None if program else _announce,
    )
    if folder:
        prepare_folder(folder)
    with player:
        status = _run(program, player, keep_stdout=as_json) if program else _serve(player, as_json)
    found = player.result()
    if as_json:
        fields = as_json_value(found)
        del fields["problems"]  # they have gone to standard error
        print_json({"differs": found.differs, "command_status": status if program else None, **fields})
    else:
        print_lines(diff_lines(found, full=full))
    if program and not player.requests:
        note(
            "no request arrived; the command must take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL"
        )
    elif player.refused_hosts and (status or not found.matched):
        note(f"if a tool needs one of {some(sorted(player.refused_hosts))}, name it with --allow-host")
    if status and not player.has_drifted():  # requests that never came are no drift if it had failed by then
        note(f"the command failed with status {status}")
        sys.stdout.flush()
        end_like(status)
    click.get_current_context().exit(0 if found.matched else 1)


def _run(program: tuple[str, ...], player: Player, *, keep_stdout: bool) -> int:
    """With `keep_stdout`, the command's output goes to standard error."""
    command, environment = list(program), os.environ | player.environment()
    for agent in agents().values():
        environment = {**agent.standalone_env, **environment}
        command = agent.pointed_at(command, player.openai_base_url)
    with SignalForwarder() as signals:
        child = subprocess.Popen(
            [find_program(command[0]), *command[1:]],
            env=environment,
            stdout=sys.stderr if keep_stdout else None,
        )
        return signals.forward_until_exit(child)


def _serve(player: Player, as_json: bool) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        tell = note if as_json else say
        tell(f"OPENAI_BASE_URL={player.openai_base_url}")
        tell(f"ANTHROPIC_BASE_URL={player.anthropic_base_url}")
        sys.stdout.flush()
        note("serving; press Ctrl-C for the report")
        while True:
            time.sleep(0.1)  # a signal that lands on the server's thread would not end a longer sleep
    return 0


def _announce(request: RequestDiff) -> None:
    unlike = "differs from" if request.changes else "cannot be wholly compared with"
    note(f"{request.second} {'agrees with' if request.matched else unlike} {request.first}")
