"""Copy the files that promptkit reads, in their own formats and folders."""

import gzip
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from promptkit.agents.registry import agents
from promptkit.archive.catalog.threads import Catalog
from promptkit.exports.destination import writing
from promptkit.exports.native.rewriting import redacted_file
from promptkit.exports.progress import Meter
from promptkit.exports.selection import Files
from promptkit.records.errors import InputError
from promptkit.secrets.replacing import Secrets


def copy_files(
    files: Files, catalog: Catalog, output: Path, secrets: Secrets | None, meter: Meter
) -> list[Path]:
    """Each file keeps its place below its root. Several roots, the user's homes, keep their names."""
    roots, problems = catalog.roots, catalog.problems
    if any(output.resolve().is_relative_to(root.resolve()) for root in roots):
        raise InputError("lies inside what is being copied, where each thread would then be twice", output)
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise InputError("a native copy needs a new or empty folder", output)
    written = []
    for path, format in files.items():
        meter.reach(path)
        target = output / _place(path, roots)
        try:
            with writing(target) as stream:
                if secrets:
                    _write(redacted_file(path, format, secrets, problems), stream, path.suffix)
                else:
                    with open(path, "rb") as original:
                        shutil.copyfileobj(original, stream)
        except InputError as error:
            if error.path == target:
                raise
            problems.add(f"left out of the copy: {error.cause}", path, error.line)
        else:
            written.append(target)
    for path, settings in _settings(files, roots):
        target = output / _place(path, roots)
        with writing(target) as stream:
            if secrets:
                secrets.learn(settings)
            stream.write((secrets.hide(settings) if secrets else settings).encode())
        written.append(target)
    return written


def _settings(files: Files, roots: list[Path]) -> Iterator[tuple[Path, str]]:
    """Those of the homes that the copy holds whole, and not just a part of."""
    for name, agent in agents().items():
        for home in dict.fromkeys(agent.home_of(path) for path, format in files.items() if format == name):
            if home and any(home.root.is_relative_to(root.absolute()) for root in roots):
                yield from ((home.root / file, text) for file, text in agent.settings(home).items())


def _place(path: Path, roots: list[Path]) -> Path:
    absolute = Path(os.path.abspath(path))
    for root in map(Path, map(os.path.abspath, roots)):
        if root.is_dir() and absolute.is_relative_to(root):
            return absolute.relative_to(root if len(roots) == 1 else root.parent)
    beside = Path(os.path.abspath(roots[0])).parent  # one file was named, and these are its companions
    return absolute.relative_to(beside) if absolute.is_relative_to(beside) else Path(path.name)


def _write(chunks: Iterable[bytes], stream: BinaryIO, suffix: str) -> None:
    """Compress as the file's name promises."""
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
