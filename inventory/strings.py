"""The text inside an executable, whatever its format.

A Codex binary is some 300 MB, of which a few are text. Sampling finds those stretches once, so that
each later search is some twenty times shorter.
"""

import mmap
import re
from bisect import bisect_right
from pathlib import Path

from promptkit.records.errors import InputError

_STRIDE = 64
_MARGIN = 8 << 10
_BRIDGED_GAP = 48 << 10
"""Lone sentences lie among the tables between two stretches."""
_IS_TEXT = bytes(byte in b"\t\n\r" or 0x20 <= byte < 0x7F for byte in range(256))
_TEXT_RUN = re.compile(b"\x01" * 12 + b"\x01*")
_SMALL_FILE = 1 << 20


class BinaryStrings:
    """The stretches of a file that hold prose, joined by NUL bytes in `data`."""

    def __init__(self, path: Path) -> None:
        try:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                stretches = _prose_stretches(mapped)
                self.data = b"\0".join(mapped[start:end] for start, end in stretches)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot be read: {error}", path) from error
        self._file_offsets = [start for start, _ in stretches]
        self._data_offsets = [0]
        for start, end in stretches:
            self._data_offsets.append(self._data_offsets[-1] + end - start + 1)

    def file_offset(self, position: int) -> int:
        """Where a position in `data` lies in the file."""
        stretch = bisect_right(self._data_offsets, position) - 1
        return self._file_offsets[stretch] + position - self._data_offsets[stretch]


def _prose_stretches(mapped: mmap.mmap) -> list[tuple[int, int]]:
    if len(mapped) <= _SMALL_FILE:
        return [(0, len(mapped))]
    stretches: list[tuple[int, int]] = []
    for run in _TEXT_RUN.finditer(mapped[::_STRIDE].translate(_IS_TEXT)):
        start, end = run.start() * _STRIDE, run.end() * _STRIDE
        if mapped[start:end].count(b" ") * 200 < end - start:  # symbol names and base64
            continue
        start, end = max(0, start - _MARGIN), min(len(mapped), end + _MARGIN)
        if stretches and start <= stretches[-1][1] + _BRIDGED_GAP:
            start = stretches.pop()[0]
        stretches.append((start, end))
    return stretches
