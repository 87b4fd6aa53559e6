"""Helpers for the agents' part in `record` and `export`."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from promptkit.files.lines import scan
from promptkit.files.streams import open_decoded
from promptkit.files.writing import writing
from promptkit.records.errors import InputError, Problems
from promptkit.records.values import Json, as_text

Shape = TypeVar("Shape", bound=Struct)


def lines_of(paths: Sequence[str], shape: type[Shape]) -> Iterator[Shape]:
    """Silent about damage, which reading the transcript reports."""
    for path in paths:
        with suppress(InputError), open_decoded(path, Problems()) as stream:
            yield from (line for _, _, _, line in scan(stream, path, Problems(), shape))


def texts_only(**columns: Json) -> dict[str, str]:
    return {name: value for name, value in columns.items() if as_text(value)}


def copy_from_home(file: Path, home: Path, folder: Path) -> None:
    with open(file, "rb") as original, writing(folder / file.relative_to(home)) as copy:
        shutil.copyfileobj(original, copy)
