"""`promptkit steering`."""

from pathlib import Path

import click

from promptkit.cli.differences import as_json_value
from promptkit.cli.options import PATH, json_option, open_history, source_options, thread_option
from promptkit.cli.output import print_json, print_table, say
from promptkit.explain.steering import steering
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.transcript import Steer
from promptkit.wording.printable import one_line


@click.command("steering")
@click.argument("path", type=PATH, required=False)
@thread_option
@source_options
@json_option
def command(path: Path | None, thread: str | None, sources: Sources, as_json: bool) -> None:
    """Show which request first carried each message that was sent while a turn ran.

    It covers every thread under PATH unless --thread names one. An agent saves only what it
    delivered, so a lost message shows only if a protocol log lies under PATH too.

    \b
    Examples:
      promptkit steering run/
      promptkit steering --thread 9aad
    """
    history = open_history(path, sources)
    threads = [history.thread(thread)] if thread else history.threads
    found = [(each, steer) for each in threads for steer in steering(each)]
    if as_json:
        print_json({"steers": [{"thread": each.info.id, **as_json_value(steer)} for each, steer in found]})
    elif found:
        rows = [
            (each.info.id, steer.state, _carrier(each, steer), one_line(steer.text, 60))
            for each, steer in found
        ]
        print_table(("thread", "state", "first carried by", "message"), rows)
    else:
        say("No steering message was found.")


def _carrier(thread: Thread, steer: Steer) -> str:
    if steer.request:
        return f"request {steer.request}"
    return "no request" if thread.requests() or steer.state == "failed" else "unknown"
