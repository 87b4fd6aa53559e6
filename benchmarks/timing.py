"""Time whole processes side by side."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import click

_STOPWATCH = Path(__file__).with_name("stopwatch.py")


@dataclass(frozen=True)
class Job:
    command: Sequence[str | Path]
    environment: Mapping[str, str] = field(default_factory=dict)
    prepare: Callable[[], object] | None = None
    """Runs before each attempt, off the clock."""
    good_exits: tuple[int, ...] = (0,)


@dataclass(frozen=True, order=True)
class Timing:
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak memory of the largest process."""
    output: str


def best_of(runs: int, *jobs: Job) -> list[Timing]:
    """The fastest attempt at each job. They take turns, so that a busy moment hits all alike."""
    rounds = [[_run(job) for job in jobs] for _ in range(runs)]
    return [min(attempts) for attempts in zip(*rounds, strict=True)]


def _run(job: Job) -> Timing:
    if job.prepare:
        job.prepare()
    with tempfile.TemporaryDirectory() as scratch:
        report, output = Path(scratch, "report"), Path(scratch, "output")
        with output.open("wb") as file:
            done = subprocess.run(
                [sys.executable, "-IS", _STOPWATCH, report, *job.command],
                env={**os.environ, **job.environment},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.PIPE,
            )
        status, *figures = report.read_text().split() if report.exists() else [str(done.returncode)]
        if not figures or int(status) not in job.good_exits:
            raise click.ClickException(f"{job.command[0]} exited with {status}: {done.stderr.decode()}")
        seconds, cpu_seconds, megabytes = map(float, figures)
        return Timing(seconds, cpu_seconds, megabytes, output.read_text(encoding="utf-8"))
