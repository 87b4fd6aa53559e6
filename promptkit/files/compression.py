"""Expand compressed files and HTTP bodies, within limits."""

import io
import zlib
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, BinaryIO

from promptkit.files.text import encoding_of

MAX_BODY_BYTES = 512 << 20

_ZSTD, _GZIP = b"\x28\xb5\x2f\xfd", b"\x1f\x8b"
_PLAIN_BODIES = (b"{", b"event:", b"data:")
_CHUNK = 2 << 10
"""Small, since zstd can turn it into 30,000 times as much."""


class DamagedError(ValueError):
    """Compressed data that is corrupt or cut short."""


def is_compressed(start: bytes) -> bool:
    return start.startswith((_ZSTD, _GZIP))


def expanded(stream: BinaryIO, *, deflate: bool = False) -> Iterator[bytes]:
    """The content of every zstd or gzip frame in a stream. Raises DamagedError after the last sound chunk.

    The libraries' own readers would take a cut file for a whole one, or drop what came before the damage.
    """
    import zstandard

    data = stream.read(_CHUNK)
    new_frame: Callable[[], Any] = zstandard.ZstdDecompressor().decompressobj
    if not data.startswith(_ZSTD):
        # Servers send `deflate` both with and without the zlib header.
        is_bare = deflate and not (data[0] & 0x0F == 8 and int.from_bytes(data[:2]) % 31 == 0)
        new_frame = lambda: zlib.decompressobj(-zlib.MAX_WBITS if is_bare else 32 + zlib.MAX_WBITS)  # noqa: E731
    try:
        while data:
            frame = new_frame()
            while not frame.eof:
                if not data:
                    raise DamagedError("it ends too soon")
                if chunk := frame.decompress(data):
                    yield chunk
                data = frame.unused_data or stream.read(_CHUNK)
    except (zstandard.ZstdError, zlib.error) as error:
        raise DamagedError(str(error)) from error


def body_text(data: bytes, content_encoding: str = "") -> str:
    """An HTTP body as text. Raises ValueError if it is compressed and cannot be expanded.

    Recorders often expand a body and keep its Content-Encoding header, so the bytes decide first.
    """
    body = bytearray()
    try:
        for chunk in _body_chunks(data, content_encoding.strip().lower()):
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise ValueError(f"it is over the limit of {MAX_BODY_BYTES >> 20} MiB")
    except DamagedError as error:
        raise ValueError(f"its compressed data is damaged: {error}") from error
    return body.decode(encoding_of(bytes(body[:3])), "replace")


def _body_chunks(data: bytes, encoding: str) -> Iterator[bytes]:
    if is_compressed(data):
        yield from expanded(io.BytesIO(data))
    elif not data or data.startswith(_PLAIN_BODIES) or encoding not in ("deflate", "br"):
        yield data
    elif encoding == "deflate":
        yield from expanded(io.BytesIO(data), deflate=True)
    else:
        yield _from_brotli(data)


def _from_brotli(data: bytes) -> bytes:
    try:
        brotli = import_module("brotli")
    except ImportError:
        raise ValueError("it is compressed with Brotli; install the `brotli` package to read it") from None
    try:
        return bytes(brotli.Decompressor().process(data, output_buffer_limit=MAX_BODY_BYTES + 1))
    except (brotli.error, TypeError) as error:  # releases before 1.2 cannot limit their output
        raise ValueError(f"its Brotli data cannot be expanded: {error}") from error
