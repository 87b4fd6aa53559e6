"""Where an export may go, and what it may replace there."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from promptkit.agents.discovery import detect, homes
from promptkit.agents.registry import agents
from promptkit.records.errors import InputError
from promptkit.records.values import text_hash

_SAFE_NAME = re.compile(r"[a-z\d][a-z\d_-]{7,99}")


def check_destination(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse a place that belongs to an agent."""
    around = {agent.home_of(file) for file in inputs for agent in agents().values()}
    filled = {place for home in around if home for place in home.history}
    for home in {home.root for home in homes()} | filled:
        if output.resolve().is_relative_to(home.resolve()):
            raise InputError(f"lies inside {home}, which belongs to an agent; write elsewhere", output)


def check_replaceable(targets: Iterable[Path], is_export: Callable[[Path], bool], *, force: bool) -> None:
    """Refuse, before anything is written, to replace a file that is not an earlier export.

    `force` allows that, but history and captures are never replaced.
    """
    for path in targets:
        if not path.is_file() or not path.stat().st_size:
            continue
        if held := detect(path):
            raise InputError(f"is a {held} file, which an export never overwrites", path)
        if not force and not is_export(path):
            raise InputError("exists and is not an earlier export; give --force to replace it", path)


def file_name(thread_id: str, suffix: str) -> str:
    """A name of its own on any file system, for an id that came from a transcript."""
    if _SAFE_NAME.fullmatch(thread_id):
        return thread_id + suffix
    readable = re.sub(r"[^\w-]", "_", thread_id[:60], flags=re.ASCII).lstrip("-")
    return f"{readable}-{text_hash(thread_id)[:8]}{suffix}"
