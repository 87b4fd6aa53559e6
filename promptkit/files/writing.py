"""Write files so that only their owner can read them, and a failure leaves what was there.

with writing(path) as stream:
    stream.write(data)
"""

import gzip
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from promptkit.records.errors import InputError, StrPath

PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700


def write_file(path: StrPath, content: str | bytes, *, private: bool = True) -> None:
    """As `writing`, for content that is at hand. Text is written as UTF-8, with its line ends unchanged."""
    with writing(path, private=private) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def writing(path: StrPath, *, private: bool = True) -> Iterator[BinaryIO]:
    """Create or replace a file once all of it is on the disk. Raises InputError if it cannot be written.

    Missing folders are made, and a symbolic link is followed. A pipe or a device is written directly.
    `private=False` is for a file that holds no conversation: it keeps its permissions, or gets the usual.
    """
    if os.path.isdir(path):
        raise InputError("is a folder, and a file was to be written", path)
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:
            yield device
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.part")
    try:
        make_folder(target.parent, private=private)
        try:
            with open(partial, "xb", opener=open_private if private else None) as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if not private and target.exists():
                partial.chmod(stat.S_IMODE(target.stat().st_mode))
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        if error.filename and Path(error.filename) not in (partial, *target.parents):
            raise  # it is about a file that the caller was reading
        raise InputError(f"cannot be written: {error.strerror or error}", path) from error


def write_compressed(chunks: Iterable[bytes], stream: BinaryIO, suffix: str) -> None:
    """Compress as a file's suffix promises, if it does."""
    if suffix == ".zst":
        import zstandard

        with zstandard.ZstdCompressor().stream_writer(stream, closefd=False) as compressor:
            for chunk in chunks:
                compressor.write(chunk)
    elif suffix == ".gz":
        with gzip.GzipFile(filename="", mode="wb", fileobj=stream, mtime=0) as zipped:
            zipped.writelines(chunks)
    else:
        stream.writelines(chunks)


@contextmanager
def filling(path: StrPath) -> Iterator[Path]:
    """A hidden folder whose contents move into an empty or new one, once all of them are written."""
    folder = Path(path)
    is_new, partial = not folder.exists(), folder / f".{os.urandom(4).hex()}.part"
    try:
        make_folder(partial)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", path) from error
    try:
        yield partial
        for entry in list(partial.iterdir()):
            entry.rename(folder / entry.name)
    except BaseException:
        shutil.rmtree(partial, ignore_errors=True)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
        raise
    partial.rmdir()


def make_folder(path: StrPath, *, private: bool = True) -> None:
    """Make a folder and each missing one above it. A folder that exists is left as it is."""
    folder = Path(path)
    if not folder.is_dir():
        if not folder.parent.exists():
            make_folder(folder.parent, private=private)
        folder.mkdir(PRIVATE_FOLDER if private else 0o777, exist_ok=True)


def open_private(path: StrPath, flags: int) -> int:
    """An `opener` for `open`, for a log or database that grows in place and so cannot use `writing`."""
    return os.open(path, flags, PRIVATE_FILE)
