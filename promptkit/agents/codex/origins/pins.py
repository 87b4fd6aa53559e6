"""Every pin at hand for a release, indexed by its anchor and by its lines."""

import contextlib
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from promptkit.inventory.lock import Lock, Pin, builtin_lock, builtin_releases, fingerprints_of, version_key
from promptkit.inventory.pinning import pin_passages
from promptkit.inventory.release import Release
from promptkit.inventory.upstream import Upstream, read_catalog
from promptkit.records.errors import InputError, StrPath


class Pinned(NamedTuple):
    pin: Pin
    lock: Lock
    catalog: StrPath | None
    """The file, where the pin is that of a catalog on this machine."""
    is_own: bool
    """False for another release's, which shows that a text is Codex's but is not where it came from."""


class PinIndex:
    def __init__(self, release: Release, catalogs: tuple[Path, ...]) -> None:
        self._release, self._catalogs = release, catalogs

    @cached_property
    def pins(self) -> list[Pinned]:
        """The likeliest first."""
        return [
            Pinned(pin, lock, catalog, is_own) for lock, catalog, is_own in self._locks() for pin in lock.pins
        ]

    @cached_property
    def by_name(self) -> dict[str, list[Pin]]:
        index: dict[str, list[Pin]] = {}
        for pin, *_ in self.pins:
            index.setdefault(pin.name, []).append(pin)
        return index

    @cached_property
    def by_anchor(self) -> dict[tuple[str, int], dict[str, list[int]]]:
        """By anchor and length, and then by hash, the positions in `pins`."""
        index: dict[tuple[str, int], dict[str, list[int]]] = {}
        for rank, (pin, *_) in enumerate(self.pins):
            if pin.anchor and pin.length > 0:
                index.setdefault((pin.anchor, pin.length), {}).setdefault(pin.sha256, []).append(rank)
        return index

    @cached_property
    def by_line(self) -> dict[str, list[int]]:
        """For each fingerprint, the positions in `pins` of the texts that have that line."""
        ranks: dict[str, list[int]] = {}
        marks: dict[str, list[str]] = {}
        for rank, (pin, *_) in enumerate(self.pins):
            ranks.setdefault(pin.sha256, []).append(rank)
            if not marks.get(pin.sha256):  # of equal texts in a lock, only one has them
                marks[pin.sha256] = fingerprints_of(pin)
        index: dict[str, list[int]] = {}
        for sha256, own in marks.items():
            for mark in own:
                index.setdefault(mark, []).extend(ranks[sha256])
        return index

    def _locks(self) -> Iterator[tuple[Lock, StrPath | None, bool]]:
        release = self._release
        if release.bundled:
            yield _lock_of(release.bundled), None, True
        for lock in release.locks:
            is_later = version_key(lock.release or "") > version_key(release.version or "") > (0, 0, 0)
            yield lock, None, lock is release.lock or not is_later
        if release.catalog:
            yield _lock_of(release.catalog), release.sources.catalog, True
        for path in self._catalogs:
            with contextlib.suppress(InputError):  # the rebuild has reported it
                yield _lock_of(read_catalog(path)), path, True
        if not release.bundled:
            yield from ((builtin_lock(other), None, False) for other in reversed(builtin_releases()))


@lru_cache(maxsize=16)
def pin_index(release: Release, catalogs: tuple[Path, ...], changed: tuple[int, ...]) -> PinIndex:
    """`changed` holds the times of change of the home's catalogs."""
    return PinIndex(release, catalogs)


def _lock_of(upstream: Upstream) -> Lock:
    models = tuple({"slug": model["slug"]} for model in upstream.models)
    return Lock(
        source="binary", release=upstream.release, models=models, pins=pin_passages(upstream.passages())
    )
