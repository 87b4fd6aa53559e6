"""Turn the bytes of a recorded HTTP body into its text."""

import gzip
import io
import zlib
from importlib import import_module

import zstandard

MAX_BODY_BYTES = 512 << 20

_ZSTD, _GZIP = b"\x28\xb5\x2f\xfd", b"\x1f\x8b"
_PLAIN_STARTS = (b"{", b"event:", b"data:")


def body_text(data: bytes, encoding: str = "") -> str:
    """The body as text. Raises ValueError if it is compressed and cannot be expanded.

    Recorders often expand a body and keep its Content-Encoding header, so the bytes decide first.
    """
    try:
        expanded = _expanded(data, encoding.strip().lower())
    except (zstandard.ZstdError, zlib.error, gzip.BadGzipFile, EOFError) as error:
        raise ValueError(f"its compressed data is damaged: {error}") from error
    if len(expanded) > MAX_BODY_BYTES:
        raise ValueError(f"it is over the limit of {MAX_BODY_BYTES >> 20} MiB")
    return expanded.decode("utf-8-sig", "replace")


def _expanded(data: bytes, encoding: str) -> bytes:
    if data.startswith(_GZIP):
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BODY_BYTES + 1)
    if data.startswith(_ZSTD):
        return _unzstd(data)
    if not data or data.startswith(_PLAIN_STARTS):
        return data
    if encoding == "deflate":
        has_zlib_header = data[0] & 0x0F == 8 and int.from_bytes(data[:2]) % 31 == 0
        window = zlib.MAX_WBITS if has_zlib_header else -zlib.MAX_WBITS
        return zlib.decompressobj(window).decompress(data, MAX_BODY_BYTES + 1)
    return _unbrotli(data) if encoding == "br" else data


def _unzstd(data: bytes) -> bytes:
    reader = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
    expanded = bytearray()
    while len(expanded) <= MAX_BODY_BYTES and (chunk := reader.read(1 << 20)):
        expanded += chunk
    return bytes(expanded)


def _unbrotli(data: bytes) -> bytes:
    try:
        brotli = import_module("brotli")
    except ImportError:
        raise ValueError("it is compressed with Brotli; install the `brotli` package to read it") from None
    try:
        return bytes(brotli.Decompressor().process(data, output_buffer_limit=MAX_BODY_BYTES + 1))
    except (brotli.error, TypeError) as error:  # releases before 1.2 cannot limit their output
        raise ValueError(f"its Brotli data cannot be expanded: {error}") from error
