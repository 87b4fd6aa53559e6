"""Where an export may go, and writing there so that a failure leaves no half-written file."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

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


def file_name(thread_id: str, suffix: str) -> str:
    """A name of its own on any file system, for an id that came from a transcript."""
    if _SAFE_NAME.fullmatch(thread_id):
        return thread_id + suffix
    readable = re.sub(r"[^\w-]", "_", thread_id[:60], flags=re.ASCII).lstrip("-")
    return f"{readable}-{text_hash(thread_id)[:8]}{suffix}"


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Replace a file only once all of it is written. History is never replaced."""
    if path.is_dir():
        raise InputError("is a folder, and a file was to be written", path)
    if path.exists() and not path.is_file():  # a pipe or a device
        with open(path, "wb") as stream:
            yield stream
        return
    if path.exists() and (held := detect(path)):
        raise InputError(f"is a {held} file, which an export never overwrites", path)
    target = path.resolve()
    partial = target.with_name(f".{target.name[:200]}.{os.getpid()}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        stream = open(partial, "xb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", path) from error
    try:
        with stream:
            yield stream
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
