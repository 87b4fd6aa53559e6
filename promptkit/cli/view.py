import sys
import traceback
from pathlib import Path

import click

from promptkit.cli.options import PATH, source_options, thread_option
from promptkit.cli.output import warn
from promptkit.records.errors import InputError
from promptkit.records.sources import Sources
from promptkit.wording.printable import printable

_SWITCH_SECONDS = 0.0005


@click.command("view")
@click.argument("path", type=PATH, required=False)
@thread_option
@click.option(
    "--capture",
    type=click.Path(exists=True, path_type=Path),
    help="Recorded requests to show beside the rebuilt ones.  [default: any under PATH]",
)
@click.option(
    "--theme",
    type=click.Choice(["dark", "light"]),
    default="dark",
    envvar="PROMPTKIT_THEME",
    show_default=True,
    show_envvar=True,
    help="The theme to start in.",
)
@source_options
def command(
    path: Path | None, thread: str | None, capture: Path | None, theme: str, sources: Sources
) -> None:
    """Browse threads, and see what the model saw at any point.

    With no PATH, your agents' history is listed. A PATH that holds one run opens
    on its transcript. Press ? for the keys and q to quit. No history file is ever changed.

    \b
    Examples:
      promptkit view
      promptkit view run/ --codex codex --probe
      promptkit view --thread 019b2c --capture wire.har
    """
    from promptkit.viewers.model.library import Library
    from promptkit.viewers.model.viewer import Viewer

    viewer = Viewer(Library(path, sources, capture), thread)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("view needs a terminal; `promptkit show` prints a transcript as text")
    from promptkit.viewers.widgets.app import ViewerApp

    # Python's default lets a reading worker keep the interpreter for 5 ms at a time, which makes keys lag.
    sys.setswitchinterval(_SWITCH_SECONDS)
    app = ViewerApp(viewer, theme=theme)
    app.run()
    for fault in viewer.faults.values():
        warn("a pane failed, which is a bug in promptkit:")
        click.echo(printable("".join(traceback.format_exception(fault))), err=True)
    click.get_current_context().exit(app.return_code or 0)
