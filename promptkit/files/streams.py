"""Open any history file as UTF-8 bytes: plain, zstd or gzip, in UTF-8 or UTF-16.

Offsets everywhere in promptkit count bytes of this decoded stream.
"""

import codecs
import io
import re
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

from promptkit.records.errors import InputError, Problems, StrPath

MAX_DECOMPRESSED_BYTES = 32 << 30
MAX_COMPRESSION_RATIO = 2000
"""Enforced past the first 256 MiB, so that a decompression bomb is refused long before the size limit."""

_CHUNK, _BUFFER = 1 << 20, 1 << 16
_COMPRESSED_CHUNK = 2 << 10
"""Small, since zstd can turn it into 30,000 times as much."""
_ZSTD, _GZIP = b"\x28\xb5\x2f\xfd", b"\x1f\x8b"
_UTF16_OPENINGS = {
    "utf-16-le": re.compile(rb"\xff\xfe|(?:[\t\n\r -~]\0){4}"),
    "utf-16-be": re.compile(rb"\xfe\xff|(?:\0[\t\n\r -~]){4}"),
}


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
    """At most the first `size` decoded bytes, without a byte-order mark and without decoding the rest."""
    start = b""
    with _open(path, buffering=4096) as file:
        for chunk in _decoded_chunks(file, path, Problems(), min(size, _CHUNK)):
            start += chunk
            if len(start) >= size:
                break
    return start[:size].removeprefix(codecs.BOM_UTF8)


def read_whole(path: StrPath, problems: Problems) -> bytes:
    """A whole decoded file without its byte-order mark."""
    with open_forward(path, problems) as stream:
        if not stream.seekable():
            return stream.read().removeprefix(codecs.BOM_UTF8)
        # Past the buffer, which would be joined to the rest in a second copy of the file.
        raw = cast(io.FileIO, cast(io.BufferedReader, stream).raw)
        raw.seek(len(codecs.BOM_UTF8) if stream.read(3) == codecs.BOM_UTF8 else 0)
        return raw.readall()


def _open(path: StrPath, buffering: int = _BUFFER) -> io.BufferedReader:
    try:
        return cast(io.BufferedReader, open(path, "rb", buffering=buffering))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error


def _is_plain(file: io.BufferedReader) -> bool:
    start = file.peek(8)
    return not start.startswith((_ZSTD, _GZIP)) and not _utf16_codec(start)


def _decoded_chunks(
    file: io.BufferedReader, path: StrPath, problems: Problems, size: int = _CHUNK
) -> Iterator[bytes]:
    compressed = file.peek(4).startswith((_ZSTD, _GZIP))
    chunks = _decompressed(file, path, problems) if compressed else iter(lambda: file.read(size), b"")
    first = next(chunks, b"")
    codec = _utf16_codec(first)
    if codec is None:
        yield first
        yield from chunks
        return
    decoder = codecs.getincrementaldecoder(codec)("replace")
    yield decoder.decode(first).removeprefix("\ufeff").encode()
    for chunk in chunks:
        yield decoder.decode(chunk).encode()


def _decompressed(file: io.BufferedReader, path: StrPath, problems: Problems) -> Iterator[bytes]:
    import zstandard

    total = 0
    try:
        for chunk in filter(None, _frames(file)):
            total += len(chunk)
            if total > MAX_DECOMPRESSED_BYTES:
                raise InputError(f"decompresses past the limit of {MAX_DECOMPRESSED_BYTES >> 30} GiB", path)
            if total > max(256 * _CHUNK, file.tell() * MAX_COMPRESSION_RATIO):
                raise InputError(
                    f"decompresses past the limit of {MAX_COMPRESSION_RATIO} times its size", path
                )
            yield chunk
    except (zstandard.ZstdError, zlib.error, EOFError) as error:
        problems.add(f"the compressed data is damaged after {total} bytes: {error}", path)


def _frames(file: io.BufferedReader) -> Iterator[bytes]:
    """The content of every frame. zstandard's own reader would take a cut file for a whole one."""
    import zstandard

    is_gzip, context = file.peek(2).startswith(_GZIP), zstandard.ZstdDecompressor()
    data = file.read(_COMPRESSED_CHUNK)
    while data:
        frame = zlib.decompressobj(16 + zlib.MAX_WBITS) if is_gzip else context.decompressobj()
        while not frame.eof:
            if not data:
                raise EOFError("it ends too soon")
            yield frame.decompress(data)
            data = frame.unused_data or file.read(_COMPRESSED_CHUNK)


def _utf16_codec(start: bytes) -> str | None:
    """Without a byte-order mark, UTF-16 shows in the zero bytes beside its first few ASCII characters."""
    return next((codec for codec, opening in _UTF16_OPENINGS.items() if opening.match(start)), None)
