"""Time whole processes side by side."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import click

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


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
    environment = {**os.environ, **job.environment}
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            job.command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
        )
        _, status, used = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode not in job.good_exits:
            command = " ".join(map(str, job.command))
            raise click.ClickException(
                f"{command} exited with {process.returncode}: {errors.read().decode()}"
            )
        return Timing(
            seconds, used.ru_utime + used.ru_stime, used.ru_maxrss * _RSS_UNIT / 1e6, output.read().decode()
        )
