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
@click.option("--fresh", is_flag=True, help="Keep neither the models nor the probed pins of an earlier lock.")
@json_option
def command(
    agent: str, models: tuple[str, ...], output: Path, fresh: bool, as_json: bool, **source: Any
) -> None:
    """Pin an agent's instruction text in a lock file.

    The lock holds places, hashes and lengths, never the text, so it can be committed. With no source
    named, the codex on PATH is read. Only --probe runs it. Importing again keeps the lock's models and
    probed pins, for which another binary is probed anew.

    \b
      promptkit import codex --model gpt-6-luna
      promptkit import codex --checkout ../codex --revision rust-v0.169.0
    """
    upstream = UpstreamSource(**or_installed(source))
    path = _destination(output, upstream.upstream.release)
    earlier = _earlier_lock(path)
    lock = upstream.lock(models, None if fresh else earlier)
    write_lock(lock, path)
    if as_json:
        print_json({"lock": str(path), "pins": [describe_pin(pin, lock) for pin in lock.pins]})
        return
    counts = Counter(pin.area for pin in lock.pins)
    print_table(("Area", "Pins"), [(area, str(counts[area])) for area in AREAS], right={1})
    say("\n" + styled(f"Wrote {len(lock.pins)} pins of {lock.title} to {path}"))
    if lock.chosen_models and not models:
        note(f"It is still narrowed to {', '.join(lock.chosen_models)}; --fresh pins every model.")
    is_probed = any(pin.probed for pin in lock.pins)
    if lock.source == "binary" and not is_probed:
        note("Codex assembles its tool declarations while running; --probe pins those too.")
    elif lock.source != "binary" and is_probed:
        note("Only a binary can be probed, so the tool declarations are still those of the earlier lock.")


def _destination(output: Path, release: str | None) -> Path:
    if not output.is_dir():
        return output
    if not release:
        raise InputError("is a folder, and the source does not tell its release; name a file", output)
    return output / f"{release}.json"


def _earlier_lock(path: Path) -> Lock | None:
    try:
        return read_lock(path) if path.exists() and path.stat().st_size else None
    except InputError as error:
        raise InputError("exists and is no lock file that promptkit reads; left as it is", path) from error
