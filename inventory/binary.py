"""Find the native Codex executable behind a name or launcher, and read the text in it. Nothing is run.

A Codex binary is some 300 MB, of which a few are text. Sampling finds those stretches once, so that each
later search is some twenty times shorter.
"""

import mmap
import platform
import re
import shutil
import sys
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

from promptkit.records.errors import InputError, StrPath
from promptkit.records.values import as_object, as_text, loads

_EXECUTABLE_MAGIC = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_SYSTEMS = {"darwin": "apple-darwin", "win32": "pc-windows-msvc"}
_LAUNCHER_BYTES = 1 << 16
# The shims that npm writes on Windows, and pnpm everywhere, name the launcher relative to themselves.
_SHIM_TARGET = re.compile(r"""(?:\$basedir|%~?dp0%?)[/\\]?([^"'\n]*codex\.js)""")
_RELEASE = re.compile(r"\d+\.\d+\.\d+(?:-(?:alpha|beta|rc)[.\d]*\d)?")

_STRIDE = 64
_MARGIN = 8 << 10
_BRIDGED_GAP = 48 << 10
"""Lone sentences lie among the tables between two stretches."""
_IS_TEXT = bytes(byte in b"\t\n\r" or 0x20 <= byte < 0x7F for byte in range(256))
_TEXT_RUN = re.compile(b"\x01" * 12 + b"\x01*")
_SMALL_FILE = 1 << 20


def locate_binary(path: StrPath) -> Path:
    """The native executable: `path` itself, or the one that npm's launcher there would start.

    A bare name that is no file in the working directory is looked up on PATH.
    """
    given = Path(path)
    if not given.is_file() and given.name == str(given):
        given = Path(shutil.which(given.name) or given)
    if not given.is_file():
        cause = "is a folder" if given.is_dir() else "no such file, and no such command on PATH"
        raise InputError(f"{cause}; expected a Codex binary or npm's launcher for it", path)
    file = given.resolve()
    try:
        with file.open("rb") as stream:
            start = stream.read(_LAUNCHER_BYTES)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error
    if start.startswith(_EXECUTABLE_MAGIC):
        return file
    if shim := _SHIM_TARGET.search(start.decode("utf-8", "replace")):
        file = (file.parent / shim[1].replace("\\", "/")).resolve()
    binary = next(_vendored_binaries(file.parent.parent), None) if file.name == "codex.js" else None
    if binary is None:
        raise InputError("is neither a native binary nor an npm launcher with its binary installed", path)
    return binary.resolve()


def packaged_release(binary: Path) -> str | None:
    """The release that the package around a binary declares, if it came in one."""
    for folder in binary.parents[:4]:
        for name in ("codex-package.json", "package.json"):
            try:
                manifest = as_object(loads((folder / name).read_bytes()))
            except (OSError, ValueError):
                continue
            ours = name == "codex-package.json" or as_text(manifest.get("name")).startswith("@openai/codex")
            if ours and (found := _RELEASE.match(as_text(manifest.get("version")))):
                return found[0]
    return None


def _vendored_binaries(package: Path) -> Iterator[Path]:
    """This machine's binaries in the launcher's package, or in a platform package in or beside it."""
    processor = "aarch64" if platform.machine().lower() in ("arm64", "aarch64") else "x86_64"
    target = f"{processor}-{_SYSTEMS.get(sys.platform, 'unknown-linux-musl')}"
    name = "codex.exe" if sys.platform == "win32" else "codex"
    nested, beside = package.glob("node_modules/@openai/codex-*"), package.parent.glob("codex-*")
    for root in (*sorted(nested), *sorted(beside), package):
        yield from (file for file in sorted(root.glob(f"vendor/{target}/*/{name}")) if file.is_file())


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
