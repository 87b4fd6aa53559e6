"""`promptkit inventory`."""

import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from promptkit.cli.options import FILE, json_option
from promptkit.cli.output import note, print_json, print_table, say, styled, styled_lines
from promptkit.cli.pin_sources import or_installed, pin_source_options
from promptkit.inventory.drift import PinCheck, check_lock
from promptkit.inventory.importing import UpstreamSource
from promptkit.inventory.library import Inventory, describe_pin
from promptkit.inventory.lock import AREAS, Lock, Pin, builtin_lock, read_lock
from promptkit.inventory.release import open_release
from promptkit.records.sources import Sources
from promptkit.wording.printable import one_line


@click.command("inventory")
@click.argument("name", required=False)
@click.option("--lock", type=FILE, help="Use this lock file's pins, not the built-in ones.")
@click.option(
    "--release",
    metavar="VERSION",
    help="Use the built-in pins of this release.  [default: that of --codex, or the newest]",
)
@click.option("--area", type=click.Choice(AREAS), help="List only this area.")
@click.option("--model", metavar="SLUG", help="List only what this model uses.")
@click.option("--verify", is_flag=True, help="Check the pins against a source, by default the codex on PATH.")
@pin_source_options
@json_option
def command(
    name: str | None,
    lock: Path | None,
    release: str | None,
    area: str | None,
    model: str | None,
    verify: bool,
    as_json: bool,
    **source: Any,
) -> None:
    """List, print and verify pins.

    With NAME, describes that pin, or prints its text if a source is named. --verify exits 1 if a
    pinned text has changed or gone, and 3 if another Codex leaves some pins unchecked.

    \b
      promptkit inventory --area compaction
      promptkit inventory instructions/gpt-6-luna --codex codex
      promptkit inventory --verify --lock promptkit.lock
    """
    if lock and release:
        raise click.UsageError("--lock and --release exclude each other.")
    if sum(map(bool, (name, verify, area or model))) > 1:
        raise click.UsageError("NAME, --verify and the filters --area and --model exclude each other.")
    source = or_installed(source) if verify else source
    pinned = read_lock(lock) if lock else _builtin(release, source["codex"])
    if verify:
        _verify(pinned, source, as_json)
    elif name:
        _show(pinned, name, source, as_json)
    else:
        pins = pinned.used_by(model)[1] if model else pinned.pins
        _list(pinned, [pin for pin in pins if area in (None, pin.area)], as_json)


def _builtin(release: str | None, codex: Path | None) -> Lock:
    if release or not codex:
        return builtin_lock(Inventory.builtin(release).release or "")
    installed = open_release(Sources(codex=codex), None)
    nearest = installed.locks[-1]
    if nearest.release != installed.version:
        note(f"Codex {installed.version or 'here'} has no built-in pins; using {nearest.release}'s.")
    return nearest


def _list(lock: Lock, pins: list[Pin], as_json: bool) -> None:
    if as_json:
        print_json({"pins": [describe_pin(pin, lock) for pin in pins]})
        return
    rows = [
        (pin.name, f"{pin.utf16_length:,}", pin.sha256[:12], pin.path.removeprefix("codex-rs/"))
        for pin in pins
    ]
    print_table(("Pin", "UTF-16", "SHA-256", "Upstream, under codex-rs/"), rows, right={1})
    say("\n" + styled(f"{len(pins)} pins of {lock.title}"))


def _show(lock: Lock, name: str, source: dict[str, Any], as_json: bool) -> None:
    inventory = Inventory(lock)
    pin = inventory.pin(name)
    text = str(inventory.load(name, **source)) if any(source.values()) else None
    described = describe_pin(pin, lock)
    if as_json:
        print_json(described | {"text": text})
    elif text is None:
        signs = (f"{sign} {value!r}" for sign, value in described["recognised_by"].items() if value)
        fields = {
            "Pin": pin.name,
            "Source": lock.locate(pin),
            "SHA-256": pin.sha256,
            "Length": f"{pin.utf16_length:,} UTF-16 units",
            "Models": ", ".join(pin.models) or "any",
            "Known by": ", ".join(signs) or "its name among a request's tools",
        }
        for title, value in fields.items():
            say(styled(f"{title:<10}", bold=True) + styled(one_line(value, 400)))
        note(f"pins hold no text; add --codex BINARY{' --probe' if pin.probed else ''} to print it.")
    elif sys.stdout.isatty():
        say(styled_lines(text.removesuffix("\n")))
    else:  # byte for byte, so that the output has the pinned hash
        sys.stdout.buffer.write(text.encode("utf-8", "surrogatepass"))


def _verify(lock: Lock, source: dict[str, Any], as_json: bool) -> None:
    upstream = UpstreamSource(**source)
    checks = check_lock(lock, upstream)
    drifted = [check for check in checks if check.status in ("changed", "missing")]
    if as_json:
        print_json({"drift": bool(drifted), "checks": [asdict(check) for check in checks]})
    else:
        _print_checks(lock, checks, drifted)
    if drifted:
        raise click.exceptions.Exit(1)
    # A catalog is asked only about itself, and the pinned release cannot have drifted.
    is_other_codex = not source["catalog"] and not upstream.is_release_of(lock)
    if is_other_codex and any(check.status == "unchecked" for check in checks):
        raise click.exceptions.Exit(3)


def _print_checks(lock: Lock, checks: list[PinCheck], drifted: list[PinCheck]) -> None:
    for check in drifted:
        detail = f" ({check.detail})" if check.detail else ""
        say(styled(check.status, fg="red", bold=True) + styled(f"  {check.name}{detail}"))
        say(styled(f"  pinned  {check.pinned}"))
        say(styled(f"  found   {check.found or 'nothing'}"))
    for reason, count in Counter(check.detail for check in checks if check.status == "unchecked").items():
        say(f"{count} unchecked; for each, {reason}.")
    counts = Counter(check.status for check in checks)
    say(styled(f"{lock.title}: " + ", ".join(f"{count} {status}" for status, count in counts.most_common())))
