"""Open any history file as UTF-8 bytes: plain, zstd or gzip, in UTF-8 or UTF-16.

Offsets everywhere in promptkit count bytes of this decoded stream, which has no byte-order mark.
"""

import codecs
import io
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO, cast

from promptkit.files.compression import DamagedError, expanded, is_compressed
from promptkit.files.text import encoding_of
from promptkit.records.errors import InputError, Problems, StrPath

MAX_DECOMPRESSED_BYTES = 32 << 30
MAX_COMPRESSION_RATIO = 2000
"""Enforced past the first 256 MiB, so that a decompression bomb is refused long before the size limit."""

_CHUNK, _BUFFER = 1 << 20, 1 << 16


class _Chunks(io.RawIOBase):
    """Decoded chunks as a stream that can only be read forwards."""

    def __init__(self, file: io.BufferedReader, chunks: Iterator[bytes]) -> None:
        self._file, self._chunks = file, chunks
        self._rest, self._position = memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(filter(None, self._chunks), b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        self._position += size
        return size

    def close(self) -> None:
        self._file.close()
        super().close()


def open_forward(path: StrPath, problems: Problems) -> BinaryIO:
    """A stream that may not be seekable, and decodes no more than is read."""
    file = _open(path)
    if _is_plain(file):
        return file
    return io.BufferedReader(_Chunks(file, _decoded_chunks(file, path, problems, _BUFFER)), _BUFFER)


def open_decoded(path: StrPath, problems: Problems) -> BinaryIO:
    """A seekable stream. A file that needs decoding is decoded into a temporary one."""
    file = _open(path)
    if _is_plain(file):
        return file
    import tempfile

    decoded = tempfile.SpooledTemporaryFile(max_size=16 * _CHUNK)  # noqa: SIM115
    with file:
        try:
            for chunk in _decoded_chunks(file, path, problems):
                decoded.write(chunk)
        except BaseException:
            decoded.close()
            raise
    decoded.seek(0)
    return cast(BinaryIO, decoded)


def read_start(path: StrPath, size: int) -> bytes:
    """At most the first `size` decoded bytes, without decoding the rest."""
    start = b""
    with _open(path, buffering=4096) as file:
        for chunk in _decoded_chunks(file, path, Problems(), min(size, _CHUNK)):
            start += chunk
            if len(start) >= size:
                break
    return start[:size]


def read_whole(path: StrPath, problems: Problems) -> bytes:
    """A whole decoded file."""
    with open_forward(path, problems) as stream:
        if not stream.seekable():
            return stream.read()
        # Past the buffer, which would be joined to the rest in a second copy of the file.
        raw = cast(io.FileIO, cast(io.BufferedReader, stream).raw)
        raw.seek(0)
        return raw.readall()


def _open(path: StrPath, buffering: int = _BUFFER) -> io.BufferedReader:
    try:
        return cast(io.BufferedReader, open(path, "rb", buffering=buffering))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error


def _is_plain(file: io.BufferedReader) -> bool:
    start = file.peek(4)
    return not is_compressed(start) and encoding_of(start) == "utf-8"


def _decoded_chunks(
    file: io.BufferedReader, path: StrPath, problems: Problems, size: int = _CHUNK
) -> Iterator[bytes]:
    compressed = is_compressed(file.peek(4))
    chunks = _decompressed(file, path, problems) if compressed else iter(lambda: file.read(size), b"")
    first = next(chunks, b"")
    chunks, encoding = chain([first], chunks), encoding_of(first)
    if encoding == "utf-8":
        return chunks
    return (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))


def _decompressed(file: io.BufferedReader, path: StrPath, problems: Problems) -> Iterator[bytes]:
    total = 0
    try:
        for chunk in expanded(file):
            total += len(chunk)
            if total > MAX_DECOMPRESSED_BYTES:
                raise InputError(f"decompresses past the limit of {MAX_DECOMPRESSED_BYTES >> 30} GiB", path)
            if total > max(256 * _CHUNK, file.tell() * MAX_COMPRESSION_RATIO):
                raise InputError(
                    f"decompresses past the limit of {MAX_COMPRESSION_RATIO} times its size", path
                )
            yield chunk
    except DamagedError as error:
        problems.add(f"the compressed data is damaged after {total} bytes: {error}", path)
