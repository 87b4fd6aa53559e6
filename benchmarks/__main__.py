"""Time promptkit beside ccusage, ripgrep and Python's own parser, and check that the answers agree.

The bounds hold for the full sizes; the smaller ones show how time and memory grow. Exits with 1 if
a bound is missed or an answer differs.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import click

from benchmarks import jobs
from benchmarks.jobs import Agreement, History, Limit, Result

_SUITES = ("archive", "small-files", "render", "replay", "help")
_FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)


@click.command(help=__doc__)
@click.argument("suites", nargs=-1, type=click.Choice(_SUITES))
@click.option(
    "--history", type=_FOLDER, help="Run `archive` on this home folder, or Codex or Claude Code home."
)
@click.option("--word", default="quokkafrost", show_default=True, help="A rare word to search for.")
@click.option("--data", type=_FOLDER, help="Keep generated histories here for the next run (2 GB).")
@click.option("--ccusage", default="ccusage", help="Its native binary starts faster than npm's launcher.")
@click.option(
    "--runs", type=click.IntRange(1), default=5, show_default=True, help="The best of so many counts."
)
def main(
    suites: tuple[str, ...], history: Path | None, word: str, data: Path | None, ccusage: str, runs: int
) -> None:
    suites = suites or (("archive",) if history else _SUITES)
    for tool in (ccusage, "rg") if {"archive", "small-files"} & set(suites) else ():
        if not shutil.which(tool):
            raise click.UsageError(f"{tool} is not installed; see benchmarks/README.md.")
    with tempfile.TemporaryDirectory() as scratch:
        folders = data or Path(scratch, "data")

        def archive(folder: Path) -> Iterable[Result]:
            if not History(folder, Path(scratch)).roots:
                raise click.UsageError(f"{folder} holds no sessions or projects folder of an agent.")
            return jobs.archive(History(folder, Path(tempfile.mkdtemp(dir=scratch))), ccusage, word, runs)

        held = []
        if "archive" in suites and history:
            held.append(_print(str(history), archive(history), bounded=False))
        for size in (100, 1000) if "archive" in suites and not history else ():
            held.append(
                _print(f"{size} MB", archive(_generated(folders, megabytes=size)), bounded=size == 1000)
            )
        if "small-files" in suites:
            folder = _generated(folders, megabytes=400, threads=20_000)
            held.append(_print("20,000 small files", archive(folder), bounded=False))
        for size in (30, 300) if "render" in suites else ():
            results = jobs.render(_generated(folders, megabytes=size, threads=1), runs)
            held.append(_print(f"One thread of {size} MB", results, bounded=size == 300))
        for size in (50, 500) if "replay" in suites else ():
            results = jobs.replay(_generated(folders, requests=size), runs)
            held.append(_print(f"A capture of {size} requests", results, bounded=size == 500))
        if "help" in suites:
            held.append(_print("Start-up", jobs.start_up(runs), bounded=True))
    sys.exit(not all(held))


def _generated(data: Path, **options: int) -> Path:
    folder = data / "-".join(f"{value}-{name}" for name, value in options.items())
    if not (folder / "expected.json").exists():
        click.echo(f"Generating {folder}", err=True)
        flags = [f"--{name}={value}" for name, value in options.items()]
        subprocess.run([sys.executable, "-m", "benchmarks.generate", folder, *flags], check=True)
    return folder


def _print(title: str, results: Iterable[Result], *, bounded: bool) -> bool:
    """Print each result as it comes, and say whether all held."""
    click.echo(f"\n{title}")
    all_held = True
    for result in results:
        if isinstance(result, Agreement):
            held = result.ours == result.theirs
            line = f"{result.what:28} " + (
                "agree" if held else f"DIFFER: {result.ours!s:.200} and {result.theirs!s:.200}"
            )
        else:
            held = not bounded or result.value <= result.bound
            line = _figures(result) + f"  bound {result.bound:.3g}: {'ok' if held else 'MISSED'}" * bounded
        click.echo(f"  {line}")
        all_held &= held
    return all_held


def _figures(result: jobs.Ratio | Limit) -> str:
    if isinstance(result, Limit):
        return f"{result.what:28} {result.value:6.1f} {result.unit}"
    ours = result.ours
    timed = f"{ours.seconds:6.3f} s ({ours.cpu_seconds:5.2f} CPU, {ours.megabytes:4.0f} MB)"
    return f"{result.job:28} {timed} = {result.value:5.2f} × {result.peer_name} ({result.peer.seconds:.3f} s)"


if __name__ == "__main__":
    main()
