"""`promptkit import`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from promptkit.cli.options import PATH, json_option
from promptkit.cli.output import note, print_json, print_table, say, styled
from promptkit.cli.pin_sources import or_installed, pin_source_options
from promptkit.inventory.importing import UpstreamSource
from promptkit.inventory.library import describe_pin
from promptkit.inventory.lock import AREAS, Lock, read_lock, write_lock
from promptkit.records.errors import InputError


@click.command("import")
@click.argument("agent", type=click.Choice(["codex"]))
@pin_source_options
@click.option(
    "--model", "models", multiple=True, metavar="SLUG", help="Pin only what this model uses. Repeatable."
)
@click.option(
    "-o",
    "--output",
    type=PATH,
    default="promptkit.lock",
    show_default=True,
    help="The lock file to write, or a folder to write RELEASE.json in.",
)
@json_option
def command(agent: str, models: tuple[str, ...], output: Path, as_json: bool, **source: Any) -> None:
    """Pin an agent's instruction text in a lock file.

    The lock holds places, hashes and lengths, never the text, so it can be committed. With no source
    named, the codex on PATH is read. Only --probe runs it.

    \b
      promptkit import codex --model gpt-6-luna
      promptkit import codex --checkout ../codex --revision rust-v0.169.0
    """
    lock = UpstreamSource(**or_installed(source)).lock(models)
    path = _destination(output, lock)
    write_lock(lock, path)
    if as_json:
        print_json({"lock": str(path), "pins": [describe_pin(pin, lock) for pin in lock.pins]})
        return
    counts = Counter(pin.area for pin in lock.pins)
    print_table(("Area", "Pins"), [(area, str(counts[area])) for area in AREAS], right={1})
    say("\n" + styled(f"Wrote {len(lock.pins)} pins of {lock.title} to {path}"))
    if lock.source == "binary" and not source["probe"]:
        note("Codex assembles its tool declarations while running; --probe pins those too.")


def _destination(output: Path, lock: Lock) -> Path:
    if output.is_dir():
        if not lock.release:
            raise InputError("is a folder, and the source does not tell its release; name a file", output)
        output /= f"{lock.release}.json"
    if output.exists() and output.stat().st_size:
        try:
            read_lock(output)
        except InputError as error:
            raise InputError(
                "exists and is no lock file that promptkit reads; left as it is", output
            ) from error
    return output
