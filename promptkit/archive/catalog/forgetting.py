"""Take out of the caches whatever has been deleted from history, or overwritten in it.

A file that has only grown has lost nothing. For any other change, all that was kept of the file's
family goes, with the word index of its format, which cannot forget single entries.
"""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from promptkit.archive.catalog.checksums import starts_with
from promptkit.archive.catalog.families import Family, FileStates, Stamp, side_stamp, stamp_or_absent
from promptkit.archive.catalog.store import (
    Store,
    history_folder,
    index_file,
    is_current_store,
    pack,
    remove_database,
    unpack,
)

# No path holds a NUL, so these are no file's keys.
FAMILIES = "\0families"
FOLDER = "\0folder"
"""Where relative paths start."""
UNFINISHED = "\0unfinished"
"""Set while surveys are being stored that `FAMILIES` does not list yet."""

_KEPT_SECONDS = 30 * 86_400
_MOST_CACHES = 20

Loaded = TypeVar("Loaded", bound=FileStates)


def load_families(store: Store, shape: type[Loaded]) -> list[Loaded]:
    """A cache that cannot say which files it holds text of is emptied."""
    packed = None if store.get(UNFINISHED) else store.get(FAMILIES)
    if packed is None:
        store.clear()
        return []
    return unpack(packed, list[shape])  # type: ignore[valid-type]


def forget_removed(
    store: Store, families: list[Family], stamp_now: Callable[[str], Stamp | None], folder: str = ""
) -> list[Family]:
    """Wipe the families that have lost text, and return the rest. `folder` is where relative paths start."""
    lost = {family for family in families if _has_lost_text(family, stamp_now, folder)}
    if not lost:
        return families
    for format in {family.format for family in lost}:
        remove_database(index_file(store.file, str(format)))
    for family in lost:
        for path in family.stamps:
            store.put(path, None)
            store.forget_below(path)
    remaining = [family for family in families if family not in lost]
    store.put(FAMILIES, pack(remaining))
    store.wipe()
    return remaining


def forget_elsewhere(own: Path | None = None, known: Mapping[str, Stamp] | None = None) -> None:
    """Check every cache but `own`. `known` are stamps that have just been taken."""
    for file in _sweep(own):
        with closing(Store(file)) as store:
            _forget_in(store, known or {})


def _forget_in(store: Store, known: Mapping[str, Stamp]) -> None:
    folder = os.fsdecode(store.get(FOLDER) or b"")

    def stamp_now(path: str) -> Stamp:
        place = _placed(path, folder)
        return known.get(place) or stamp_or_absent(place)

    # Loading the files without their threads is quicker, and mostly enough.
    if any(_has_lost_text(files, stamp_now, folder) for files in load_families(store, FileStates)):
        forget_removed(store, load_families(store, Family), stamp_now, folder)


def _has_lost_text(files: FileStates, stamp_now: Callable[[str], Stamp | None], folder: str) -> bool:
    if files.format is None:  # nothing is kept of a file that promptkit does not read
        return False
    for (path, then), checksum in zip(files.stamps.items(), files.checksums, strict=True):
        now, (size, _, _) = stamp_now(path), then
        if now is None or (now != then and not starts_with(_placed(path, folder), size, checksum)):
            return True
    return any(side_stamp(_placed(path, folder)) != then for path, then in files.side_files.items())


def _placed(path: str, folder: str) -> str:
    return os.path.join(folder, path) if folder else path


def _sweep(own: Path | None) -> list[Path]:
    """Remove the caches that other code wrote, that are old, or that are too many. Returns the rest."""
    files: dict[Path, os.stat_result] = {}
    with suppress(OSError):
        for file in history_folder().iterdir():
            with suppress(OSError):  # another command may have removed it
                files[file] = file.stat()
    caches = [file for file in files if is_current_store(file) and file != own]
    recent = [file for file in caches if time.time() - files[file].st_mtime < _KEPT_SECONDS]
    kept = sorted(recent, key=lambda file: -files[file].st_size)[:_MOST_CACHES]  # small ones are soon rebuilt
    names = {file.stem for file in (*kept, own) if file}
    for file in files:
        if file.name.partition(".")[0] not in names:
            with suppress(OSError):
                file.unlink()
    return kept
