"""Choose what to export, in which format, and where it goes."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal, get_args

from promptkit.agents.discovery import detect, homes
from promptkit.agents.registry import agents
from promptkit.archive.catalog.threads import Catalog, open_catalog
from promptkit.archive.catalog.workers import Progress
from promptkit.archive.filters import Filter
from promptkit.archive.listing import ListedThread
from promptkit.exports.markdown import markdown
from promptkit.exports.native.copying import check_folder, copy_files, learn_secrets
from promptkit.exports.progress import ProgressMeter
from promptkit.exports.selection import choose_threads, files_of, needed_for
from promptkit.exports.source import ExportSource
from promptkit.files.writing import writing
from promptkit.records.errors import InputError, Problems, StrPath, UnsupportedError
from promptkit.records.values import text_hash

ExportFormat = Literal["markdown", "atif", "parquet", "native"]
Document = Callable[[ListedThread], Iterator[bytes]]

_SUFFIXES: dict[str, ExportFormat] = {
    ".md": "markdown",
    ".markdown": "markdown",
    ".json": "atif",
    ".jsonl": "atif",
    ".parquet": "parquet",
}
_DOCUMENT = re.compile(
    rb"# Thread `.*`\n\n(- Title: `.*\n)?- Agent: `"
    rb'|\{"schema_version":"ATIF-v[^\n]*"notes":"Token totals are this thread\'s own'
)
"""How the Markdown and the ATIF that promptkit writes begin."""
_DOCUMENT_START = 4 << 20
_SAFE_NAME = re.compile(r"[a-z\d][a-z\d_-]{7,99}")


@dataclass(frozen=True, kw_only=True)
class Exported:
    """What an export wrote."""

    format: ExportFormat
    threads: tuple[str, ...]
    files: tuple[Path, ...]
    """Empty if the output was a stream."""
    secrets: dict[str, int] | None
    """How many different secrets of each kind were replaced; None if redaction was not asked for."""
    images: int
    """How many different images, documents and sounds redaction took out."""
    problems: Problems


def export(
    path: StrPath | None,
    output: StrPath | BinaryIO,
    *,
    format: ExportFormat | None = None,
    thread: str | None = None,
    redact: bool = False,
    force: bool = False,
    prices: StrPath | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    project: StrPath | None = None,
    agent: str | None = None,
    model: str | None = None,
) -> Exported:
    """Write the history in a file or folder; with None, that in the homes of the user's agents.

    `format` defaults to what the output's suffix says. `thread` takes that thread and those it spawned.
    `force` replaces a file that is not an earlier export. `prices` is a TOML file of your own prices.
    """
    chosen = Filter(since=since, until=until, project=project, agent=agent, model=model, thread=thread)
    target = Path(output) if isinstance(output, str | os.PathLike) else output
    format = choose_format(target, format)
    return export_catalog(
        open_catalog(path, Problems()), target, format, chosen, redact=redact, force=force, prices=prices
    )


def choose_format(output: Path | BinaryIO, format: ExportFormat | None) -> ExportFormat:
    """Raises what can be told before any history is read."""
    if format not in (None, *get_args(ExportFormat)):
        raise UnsupportedError(f"unknown format {format!r}; there are: {', '.join(get_args(ExportFormat))}")
    if not isinstance(output, Path):
        if format in ("parquet", "native"):
            raise InputError(f"{format} is written as a folder of files; name one with -o")
        return format or "markdown"
    format = format or _SUFFIXES.get(output.suffix.lower())
    if format is None:
        raise InputError(
            f"its name tells no format; end it in {', '.join(_SUFFIXES)}, or give --format", output
        )
    if format == "parquet":
        try:
            import pyarrow.parquet  # noqa: F401
        except ImportError:
            raise UnsupportedError(
                "Parquet needs pyarrow, which is promptkit's `parquet` extra: pip install pyarrow"
            ) from None
    return format


def export_catalog(
    catalog: Catalog,
    output: Path | BinaryIO,
    format: ExportFormat,
    chosen: Filter,
    *,
    redact: bool,
    force: bool,
    prices: StrPath | None,
    progress: Progress | None = None,
) -> Exported:
    threads = choose_threads(catalog, chosen)
    is_whole = len(threads) == len(catalog.threads)
    files = files_of(catalog, threads, is_whole=is_whole and (redact or format == "native"))
    if isinstance(output, Path):
        check_destination(output, files)
        if format == "native":
            check_folder(output, catalog.roots)
    ids, secrets = needed_for(catalog, threads), None
    if redact:
        with ProgressMeter("Finding secrets", files, progress) as meter:
            secrets = learn_secrets(files, ids, catalog.problems, meter)
    with ProgressMeter("Exporting", files, progress) as meter:
        if format == "native" and isinstance(output, Path):
            written = copy_files(files, ids, catalog, output, secrets, meter)
        else:
            source = ExportSource(catalog, threads, secrets, meter, prices)
            if format == "parquet" and isinstance(output, Path):
                written = _write_parquet(source, catalog.roots, output, force)
            elif format == "atif":
                written = _write_atif(source, output, force)
            else:
                written = _write_documents(threads, partial(markdown, source=source), output, ".md", force)
    return Exported(
        format=format,
        threads=tuple(listed.id for listed in threads),
        files=tuple(written),
        secrets=secrets.counts() if secrets else None,
        images=len(secrets.images) if secrets else 0,
        problems=catalog.problems,
    )


def _write_parquet(source: ExportSource, roots: list[Path], output: Path, force: bool) -> list[Path]:
    from promptkit.exports.parquet.tables import Tables
    from promptkit.exports.parquet.writer import is_export, table_files, write_tables

    if output.is_file():
        raise InputError("is a file, and Parquet is written as a folder with a file for each table", output)
    check_replaceable(table_files(output).values(), is_export, force=force)
    root = os.pathsep.join(str(root.resolve()) for root in roots)
    return write_tables(Tables(source, root).rows(), output)


def _write_atif(source: ExportSource, output: Path | BinaryIO, force: bool) -> list[Path]:
    from promptkit.exports.atif.trajectories import Trajectories

    trajectories = Trajectories(source)
    tops = trajectories.tops
    if not (isinstance(output, Path) and output.suffix.lower() == ".json"):
        return _write_documents(tops, trajectories.document, output, ".json", force)
    if len({listed.root for listed in tops}) > 1:
        remedy = "write a .jsonl file or a folder, or choose one with --thread"
        raise InputError(f"a .json file holds one trajectory, and there are {len(tops)}; {remedy}", output)
    return _write_documents(tops[:1], partial(trajectories.document, forks=tops[1:]), output, ".json", force)


def _write_documents(
    threads: Sequence[ListedThread], document: Document, output: Path | BinaryIO, suffix: str, force: bool
) -> list[Path]:
    """One after another, or into a folder with a file for each."""
    groups: list[tuple[Path | BinaryIO, Sequence[ListedThread]]] = [(output, threads)]
    if isinstance(output, Path) and (output.is_dir() or not (output.suffix or output.exists())):
        groups = [(output / file_name(listed.id, suffix), [listed]) for listed in threads]
    files = [target for target, _ in groups if isinstance(target, Path)]
    check_replaceable(files, _is_document, force=force)
    for target, members in groups:
        with writing(target) if isinstance(target, Path) else nullcontext(target) as stream:
            for listed in members:
                stream.writelines(document(listed))
    return files


def _is_document(path: Path) -> bool:
    with open(path, "rb") as file:
        return _DOCUMENT.match(file.read(_DOCUMENT_START)) is not None


def check_destination(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse a place that belongs to an agent."""
    around = {agent.home_of(file) for file in inputs for agent in agents().values()}
    filled = {place for home in around if home for place in home.history}
    for home in {home.root for home in homes()} | filled:
        if output.resolve().is_relative_to(home.resolve()):
            raise InputError(f"lies inside {home}, which belongs to an agent; write elsewhere", output)


def check_replaceable(targets: Iterable[Path], is_export: Callable[[Path], bool], *, force: bool) -> None:
    """Refuse, before anything is written, to replace a file that is not an earlier export.

    `force` allows that, but history and captures are never replaced.
    """
    for path in targets:
        if not path.is_file() or not path.stat().st_size:
            continue
        if held := detect(path):
            raise InputError(f"is a {held} file, which an export never overwrites", path)
        if not force and not is_export(path):
            raise InputError("exists and is not an earlier export; give --force to replace it", path)


def file_name(thread_id: str, suffix: str) -> str:
    """A name of its own on any file system, for an id that came from a transcript."""
    if _SAFE_NAME.fullmatch(thread_id):
        return thread_id + suffix
    readable = re.sub(r"[^\w-]", "_", thread_id[:60], flags=re.ASCII).lstrip("-")
    return f"{readable}-{text_hash(thread_id)[:8]}{suffix}"
