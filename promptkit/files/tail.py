"""Read what was added to a file of JSON lines that is still being written."""

import io
import os
from typing import TypeVar

from promptkit.files.lines import scan
from promptkit.files.streams import open_decoded
from promptkit.records.errors import InputError, Problems

Shape = TypeVar("Shape")

_EDGE_BYTES = 4 << 10


class Tail:
    """The end of the last record read, with the bytes by which the file is known to be the same."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.line = self._offset = 0
        self._edges: bytes | None = None

    def mark(self, line: int, offset: int) -> None:
        self.line, self._offset = line, offset
        self._edges = self._read_edges()

    def added(self, shape: type[Shape], problems: Problems) -> list[tuple[int, int, int, Shape]] | None:
        """What `scan` finds in the new whole lines. None if the file was replaced or has to be decoded."""
        if not self._edges or self._read_edges() != self._edges:
            return None
        try:
            with open_decoded(self.path, problems) as stream:
                stream.seek(self._offset)
                data = stream.read()
        except (InputError, OSError):
            return None
        whole = io.BytesIO(data[: data.rfind(b"\n") + 1])
        first_line = self.line + self._edges.endswith(b"\n")
        found = scan(whole, self.path, problems, shape, first_line=first_line)
        return [(line, self._offset + offset, length, row) for line, offset, length, row in found]

    def _read_edges(self) -> bytes | None:
        """Offsets count decoded bytes, so only a file that is plain JSON can be followed."""
        size = min(self._offset, _EDGE_BYTES)
        try:
            if not os.path.isfile(self.path):
                return None
            with open(self.path, "rb") as file:
                start = file.read(size)
                file.seek(self._offset - size)
                return start + file.read(size) if start.startswith(b'{"') else None
        except OSError:
            return None
