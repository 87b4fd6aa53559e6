"""Copy the files that promptkit reads, in their own formats and folders."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from promptkit.agents.discovery import homes
from promptkit.agents.registry import agents
from promptkit.archive.catalog.threads import Catalog
from promptkit.exports.native.rewriting import learn_file, rewritten_file, rewritten_journal
from promptkit.exports.progress import ProgressMeter
from promptkit.exports.selection import Files, side_files
from promptkit.files.formats import Format
from promptkit.files.writing import filling, write_compressed, writing
from promptkit.records.errors import InputError, Problems
from promptkit.secrets.masking import Masker
from promptkit.secrets.replacing import Secrets


def learn_secrets(
    files: Files, threads: Collection[str], problems: Problems, meter: ProgressMeter
) -> Secrets:
    """Show every file to one `Secrets`, so that each secret can then be hidden wherever it stands."""
    secrets = Secrets(hides_images=True)
    for path, format in files.items():
        meter.reach(path)
        try:
            agent = agents().get(format)
            if not agent or agent.copy(path, threads, secrets.hide) is None:
                learn_file(path, format, secrets, problems)
                for side in side_files(path, format):
                    learn_file(side, None, secrets, problems)
        except InputError as error:
            problems.add(error.cause, error.path or path, error.line)
    return secrets


def check_folder(output: Path, roots: list[Path]) -> None:
    if any(output.resolve().is_relative_to(root.resolve()) for root in roots):
        raise InputError("lies inside what is being copied, where each thread would then be twice", output)
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise InputError("a native copy needs a new or empty folder", output)


def copy_files(
    files: Files,
    threads: Collection[str],
    catalog: Catalog,
    output: Path,
    secrets: Secrets | None,
    meter: ProgressMeter,
) -> list[Path]:
    """Each file keeps its place below its root, or in its home."""
    bases = [_base(root, catalog.roots) for root in catalog.roots]
    held = defaultdict[Path, list[str]](list)
    for id, summary in catalog.threads.items():
        for path in map(Path, summary.paths):
            held[path].append(id)
    with filling(output) as folder:
        copy = _Copy(folder, bases, set(threads), secrets, catalog.problems)
        for path, format in files.items():
            meter.reach(path)
            copy.add(path, format, held[path])
        if not copy.places:
            raise InputError("no file could be copied", catalog.roots[0])
        for path, text in _settings(files, bases):
            if secrets:
                secrets.learn(text)
            copy.write(path, [(secrets.hide(text) if secrets else text).encode()])
    return [output / place for place in copy.places]


class _Copy:
    def __init__(
        self, folder: Path, bases: list[Path], threads: set[str], secrets: Secrets | None, problems: Problems
    ) -> None:
        self._folder, self._threads, self._secrets = folder, threads, secrets
        self._bases, self._problems = bases, problems
        self.places: dict[Path, Path] = {}
        """The original of each file in the copy."""

    def add(self, path: Path, format: str | None, held: Sequence[str] = ()) -> None:
        """Copy a file with its side files. One that cannot be read is a problem, and costs no other.

        `held` are the threads in the file, whether they were chosen or not.
        """
        try:
            agent, hide = agents().get(format or ""), self._secrets.hide if self._secrets else None
            if agent and (own := agent.copy(path, self._threads, hide)) is not None:
                self.write(path, [own])  # it is whole without side files, such as a database's log
                return
            self._add_text(path, format, held)
        except InputError as error:
            if error.path and Path(error.path).is_relative_to(self._folder):
                raise
            self._problems.add(f"left out of the copy: {error.cause}", path, error.line)
        for side in side_files(path, format):
            self.add(side, None)

    def _add_text(self, path: Path, format: str | None, held: Sequence[str]) -> None:
        others = [id for id in held if id not in self._threads]
        if format == Format.JOURNAL:
            is_chosen = {id: id in self._threads for id in held}
            chunks: Iterator[bytes] | None = rewritten_journal(path, is_chosen, self._secrets, self._problems)
        elif others:
            raise InputError(
                f"it also holds thread {others[0]}, which was not chosen; choose another format", path
            )
        else:
            chunks = rewritten_file(path, format, self._secrets, self._problems, Masker())
        self.write(path, chunks or _bytes_of(path), compress=chunks is not None)

    def write(self, original: Path, chunks: Iterable[bytes], *, compress: bool = False) -> None:
        place = _place(original, self._bases)
        while self.places.get(place, original) != original:  # two homes may have a file of the same name
            place = "other" / place
        with writing(self._folder / place) as stream:
            write_compressed(chunks, stream, original.suffix if compress else "")
        self.places[place] = original
        with suppress(OSError):  # a setting that is older than a run is known to have applied to it
            times = original.stat()
            os.utime(self._folder / place, ns=(times.st_atime_ns, times.st_mtime_ns))


def _bytes_of(path: Path) -> Iterator[bytes]:
    try:
        with open(path, "rb") as original:
            while chunk := original.read(1 << 20):
                yield chunk
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error


def _settings(files: Files, bases: list[Path]) -> Iterator[tuple[Path, str]]:
    """Those of the homes that the copy holds, or holds a folder of history from."""
    for name, agent in agents().items():
        for home in dict.fromkeys(agent.home_of(path) for path, format in files.items() if format == name):
            if home and any(home.root.is_relative_to(base) for base in bases):
                yield from ((home.root / file, text) for file, text in agent.settings(home).items())


def _base(root: Path, roots: list[Path]) -> Path:
    """The folder that the copy stands for. A home's folder of history keeps its name, as in the home."""
    absolute = Path(os.path.abspath(root))
    around = [*homes(), *(agent.home_of(absolute / "file") for agent in agents().values())]
    is_history = any(absolute == place.absolute() for home in around if home for place in home.history)
    return absolute if len(roots) == 1 and root.is_dir() and not is_history else absolute.parent


def _place(path: Path, bases: list[Path]) -> Path:
    absolute = Path(os.path.abspath(path))
    return next(
        (absolute.relative_to(base) for base in bases if absolute.is_relative_to(base)), Path(path.name)
    )
