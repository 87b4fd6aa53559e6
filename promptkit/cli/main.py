"""The `promptkit` command. A command's module is imported only when that command runs."""

import gc
import io
import os
import sys
from importlib import import_module

import click

from promptkit.version import VERSION

_SECTIONS = {
    "Tokens and cost": {
        "context": "Show why a thread was expensive, and unused skills and servers.",
        "cache": "Show what cache misses cost, and what caused them.",
    },
    "Requests": {
        "replay": "Check recorded requests against their reconstruction.",
        "render": "Print what was sent, judged from history alone.",
        "blame": "Trace text to its source; see if a rule survived compaction.",
        "diff": "Compare two requests, runs or pinned versions.",
        "compaction": "Show what each compaction kept, dropped and added.",
        "steering": "Show which request first carried each steering message.",
    },
    "History": {
        "view": "Browse threads and their requests in the terminal.",
        "ls": "List threads.",
        "show": "Print transcripts.",
        "search": "Search transcripts, tool output and injected instructions.",
        "usage": "Count tokens and cost.",
        "export": "Write history as Markdown, ATIF or Parquet.",
    },
    "Recording and testing": {
        "record": "Run an agent or any program, and keep its requests.",
        "play": "Serve a recorded run's replies, and check what a program sends.",
        "validate": "Check a journal against its JSON Schema.",
    },
    "Upstream text": {
        "import": "Pin an agent's instruction text in a lock file.",
        "inventory": "List, print and verify pins.",
    },
}
_COMMANDS = {name: summary for section in _SECTIONS.values() for name, summary in section.items()}
_CHECKING_THE_CACHE = ("ls", "show", "search", "usage", "export")
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = import_module(f"promptkit.cli.{module}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in commands.items()])

    def invoke(self, ctx: click.Context) -> object:
        from promptkit.records.errors import PromptkitError
        from promptkit.wording.printable import printable_name

        try:
            has_checked = False
            try:
                result = super().invoke(ctx)
                has_checked = ctx.invoked_subcommand in _CHECKING_THE_CACHE
                return result
            finally:
                if ctx.invoked_subcommand and not has_checked:
                    _forget_removed_text()
                sys.stdout.flush()
        except BrokenPipeError:
            # Python flushes standard output once more on exit, which would complain again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(_PIPE_CLOSED)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:  # it may quote a file's name
            raise click.UsageError(printable_name(error.format_message()), error.ctx) from None
        except (PromptkitError, OSError) as error:
            click.echo(f"promptkit: error: {printable_name(str(error))}", err=True)
            ctx.exit(2)


def _forget_removed_text() -> None:
    """What has left history leaves the cache with the next command, even one that has no use for a cache."""
    from promptkit.files.folders import cache_folder

    if os.path.isdir(cache_folder() / "history"):
        from promptkit.archive.catalog.forgetting import forget_elsewhere

        forget_elsewhere()


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, message="promptkit %(version)s")
def main() -> None:
    """What exactly did a coding agent's model see, where did each piece come from, and what did it cost?

    Start with `promptkit context` or `promptkit view`. With no path, commands read your agents' own history.
    """


def run() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would otherwise write a legacy code page into pipes and files.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(50_000)  # commands build many small objects and almost no cycles
    try:
        main(prog_name="promptkit")
    finally:
        gc.freeze()  # spares a last collection on the way out
