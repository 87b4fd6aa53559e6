"""Helpers for the agents' part in `record` and `export`."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from promptkit.files.lines import scan
from promptkit.files.streams import open_decoded, open_forward
from promptkit.files.writing import write_compressed, writing
from promptkit.records.errors import InputError, Problems
from promptkit.records.values import Json, as_text
from promptkit.secrets.history import masked_history_text

Shape = TypeVar("Shape", bound=Struct)


def lines_of(paths: Sequence[str], shape: type[Shape]) -> Iterator[Shape]:
    """Silent about damage, which reading the transcript reports."""
    for path in paths:
        with suppress(InputError), open_decoded(path, Problems()) as stream:
            yield from (line for _, _, _, line in scan(stream, path, Problems(), shape))


def texts_only(**columns: Json) -> dict[str, str]:
    return {name: value for name, value in columns.items() if as_text(value)}


def copy_from_home(file: Path, home: Path, folder: Path) -> None:
    masked = masked_lines(file, Problems()) if ".jsonl" in file.suffixes else None
    with open(file, "rb") as original, writing(folder / file.relative_to(home)) as copy:
        if masked:
            write_compressed(masked, copy, file.suffix)
        else:
            shutil.copyfileobj(original, copy)


def masked_lines(path: Path, problems: Problems) -> Iterator[bytes] | None:
    """The decoded lines of a file of history without its credentials, or None if it holds none."""

    def pairs(problems: Problems) -> Iterator[tuple[bytes, bytes]]:
        with open_forward(path, problems) as stream:
            for line in stream:
                text = masked_history_text(line.decode("utf-8", "surrogateescape"))
                yield line, text.encode("utf-8", "surrogateescape")

    if all(line == masked for line, masked in pairs(Problems())):
        return None
    return (masked for _, masked in pairs(problems))
