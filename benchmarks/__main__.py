"""Time promptkit beside ccusage, ripgrep and Python's own parser, and check that the answers agree.

The bounds hold for the full sizes; the smaller ones show how time and memory grow. Exits with 1 if
a bound is missed or an answer differs.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import click

from benchmarks import jobs
from benchmarks.jobs import Agreement, History, Limit, Result

_SUITES = (
    "archive",
    "spending",
    "small-files",
    "render",
    "long-thread",
    "replay",
    "journals",
    "viewer",
    "proxy",
    "help",
)
_NEEDING_PEERS = {"archive", "spending", "small-files"}
_FULL_SIZE = 900_000_000
_FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)


@click.command(help=__doc__)
@click.argument("suites", nargs=-1, type=click.Choice(_SUITES))
@click.option(
    "--history",
    type=_FOLDER,
    help="In place of the generated 100 MB and 1 GB: a home folder, or an agent's home.",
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
    suites = suites or (("archive", "spending") if history else _SUITES)
    for tool in (ccusage, "rg") if _NEEDING_PEERS & set(suites) else ():
        if not shutil.which(tool):
            raise click.UsageError(f"{tool} is not installed; see benchmarks/README.md.")
    if history and not History(history, history).roots:
        raise click.UsageError(f"{history} holds no sessions or projects folder of an agent.")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        bench = _Bench(history, word, data or Path(scratch, "data"), Path(scratch), ccusage, runs)
        held = [one for suite in suites for one in getattr(bench, suite.replace("-", "_"))()]
    sys.exit(not all(held))


@dataclass(frozen=True)
class _Bench:
    """Each suite is a method, which yields for each size whether all held."""

    history: Path | None
    word: str
    data: Path
    scratch: Path
    ccusage: str
    runs: int

    def archive(self) -> Iterator[bool]:
        for title, history, bounded in self._histories():
            yield _print(title, jobs.archive(history, self.ccusage, self.word, self.runs), bounded=bounded)

    def spending(self) -> Iterator[bool]:
        for title, history, bounded in self._histories():
            yield _print(title, jobs.spending(history, self.ccusage, self.runs), bounded=bounded)

    def small_files(self) -> Iterator[bool]:
        history = self._with_cache(_generated(self.data, megabytes=400, threads=20_000))
        results = jobs.small_files(history, self.ccusage, self.word, self.runs)
        yield _print("20,000 small files", results, bounded=True)

    def render(self) -> Iterator[bool]:
        for size in (30, 300):
            results = jobs.render(_generated(self.data, megabytes=size, threads=1), self.runs)
            yield _print(f"One thread of {size} MB", results, bounded=size == 300)
        results = jobs.render_all(_generated(self.data, requests=500), self.scratch, self.runs)
        yield _print("One thread of 500 requests", results, bounded=True)

    def long_thread(self) -> Iterator[bool]:
        small, large = (_generated(self.data, megabytes=size, threads=1) for size in (30, 300))
        results = jobs.long_thread(small, large, self.scratch)
        yield _print("One thread of 300 MB, against 30", results, bounded=True)

    def replay(self) -> Iterator[bool]:
        for size in (50, 500):  # a capture holds promptkit's own rendering, so one that was kept may be stale
            folder = _generated(self.scratch, requests=size)
            results = chain(jobs.replay(folder, self.runs), jobs.play(folder, self.runs))
            yield _print(f"A capture of {size} requests", results, bounded=size == 500)

    def journals(self) -> Iterator[bool]:
        small, large = (_generated(self.data, journal=size) for size in (300, 3000))
        results = jobs.journals(small, large, self.scratch, self.runs)
        yield _print("Journals of 3,000 requests, against 300", results, bounded=True)

    def viewer(self) -> Iterator[bool]:
        (file,) = _generated(self.data, megabytes=300, threads=1).rglob("*.jsonl")
        click.echo("\nThe viewer, on one thread of 300 MB")
        yield subprocess.run([sys.executable, "-m", "benchmarks.viewer", file]).returncode == 0

    def proxy(self) -> Iterator[bool]:
        click.echo("\nThe proxy, on requests of 100 KB")
        yield subprocess.run([sys.executable, "-m", "benchmarks.proxy"]).returncode == 0

    def help(self) -> Iterator[bool]:
        yield _print("Start-up", jobs.start_up(self.runs), bounded=True)

    def _histories(self) -> Iterator[tuple[str, History, bool]]:
        """Each with its title, and whether it is large enough for the bounds to apply."""
        generated = (_generated(self.data, megabytes=size) for size in (100, 1000))
        for folder in [self.history] if self.history else generated:
            history = self._with_cache(folder)
            size = jobs.size_of(*history.roots)
            yield f"{size / 1e6:,.0f} MB of history", history, size >= _FULL_SIZE

    def _with_cache(self, folder: Path) -> History:
        return History(folder, Path(tempfile.mkdtemp(dir=self.scratch)))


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
            line = f"{result.what:30} " + (
                "agree" if held else f"DIFFER: {result.ours!s:.200} and {result.theirs!s:.200}"
            )
        else:
            held, line = True, _figures(result)
            if bounded and result.bound is not None:
                held = result.value <= result.bound
                line += f"  bound {result.bound:.3g}: {'ok' if held else 'MISSED'}"
        click.echo(f"  {line}")
        all_held &= held
    return all_held


def _figures(result: jobs.Ratio | Limit) -> str:
    if isinstance(result, Limit):
        return f"{result.what:30} {result.value:6.1f} {result.unit}"
    ours = result.ours
    timed = f"{ours.seconds:6.3f} s ({ours.cpu_seconds:5.2f} CPU, {ours.megabytes:4.0f} MB)"
    peer = f"{result.peer_name} ({result.peer.seconds:.3f} s, {result.peer.cpu_seconds:.2f} CPU)"
    return f"{result.job:30} {timed} = {result.value:5.2f} × {peer}"


if __name__ == "__main__":
    main()
