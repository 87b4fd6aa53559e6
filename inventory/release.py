"""What is known of one Codex release, from the best source at hand."""

import os
import shutil
from functools import cached_property, lru_cache
from pathlib import Path

from promptkit.inventory.binary import locate_binary, packaged_release
from promptkit.inventory.catalog import instructions_of, match_model
from promptkit.inventory.lock import Lock, builtin_lock, builtin_releases, nearest_release, read_lock
from promptkit.inventory.upstream import Upstream, read_binary, read_catalog
from promptkit.records.errors import InputError, StrPath
from promptkit.records.sources import Sources
from promptkit.records.values import JsonObject, text_hash

_INSTRUCTIONS = "instructions/"


class DriftError(InputError):
    """A text that no longer fits its pin."""

    def __init__(self, name: str, pinned: str, found: str, path: StrPath | None = None) -> None:
        super().__init__(f"{name} no longer fits its pin: pinned SHA-256 {pinned}, found {found}", path)


class Release:
    """Model facts and upstream text: from `--catalog`, else `--codex`, else a lock, else built-in pins."""

    def __init__(self, sources: Sources, version: str | None) -> None:
        self.sources = sources
        self.binary: Path | None = locate_binary(sources.codex) if sources.codex else None
        self.bundled: Upstream | None = read_binary(self.binary) if self.binary else None
        self.catalog: Upstream | None = read_catalog(sources.catalog) if sources.catalog else None
        self.lock: Lock | None = read_lock(sources.lock) if sources.lock else None
        self.version = (self.bundled.release if self.bundled else None) or version
        """The binary's release if one was given and tells it, else the one that was asked for."""
        self._asked = version

    @cached_property
    def locks(self) -> tuple[Lock, ...]:
        """The user's lock, then the built-in one of the nearest older release."""
        builtin = builtin_lock(nearest_release(self.version))
        return (self.lock, builtin) if self.lock else (builtin,)

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on where the sources are not those of the release that was asked for."""
        if self._asked and self.version != self._asked:
            return (f"the request was made by Codex {self._asked}, and --codex is {self.version}",)
        nearest = nearest_release(self.version)
        if self.bundled or self.version in (nearest, self.lock.release if self.lock else nearest):
            return ()
        return (f"Codex {self.version or 'of unknown version'} read as {nearest}",)

    @property
    def knows_every_model(self) -> bool:
        """Whether a model that `model` does not find is missing from this release's own catalog too."""
        return self._has_catalog or self.version in builtin_releases()

    @property
    def _has_catalog(self) -> bool:
        return any(source and source.models for source in (self.catalog, self.bundled))

    def model(self, slug: str) -> JsonObject | None:
        """The catalog entry that Codex would use. From a lock it holds facts alone, and no nulls."""
        for source in (self.catalog, self.bundled):
            if source and (model := match_model(slug, source.models)):
                return model
        if self._has_catalog:
            return None
        return next(filter(None, (match_model(slug, lock.models) for lock in self.locks)), None)

    def text(self, name: str) -> str | None:
        """An upstream text, or None if no source at hand has it. It must fit the user's lock."""
        name = self._pin_name(name)
        text = self._read(name)
        pin = self.lock.find(name) if self.lock else None
        if text is not None and pin and text_hash(text) != pin.sha256:
            raise DriftError(name, pin.sha256, text_hash(text), self.sources.lock)
        return text

    def sha256(self, name: str) -> str | None:
        """The hash of an upstream text, which pins give even where the text is not at hand."""
        if (text := self.text(name)) is not None:
            return text_hash(text)
        pins = (lock.find(self._pin_name(name)) for lock in self.locks)
        return next((pin.sha256 for pin in pins if pin), None)

    def _pin_name(self, name: str) -> str:
        model = self.model(name.removeprefix(_INSTRUCTIONS)) if name.startswith(_INSTRUCTIONS) else None
        return _INSTRUCTIONS + model["slug"] if model else name

    def _read(self, name: str) -> str | None:
        if name.startswith(_INSTRUCTIONS) and (model := self.model(name.removeprefix(_INSTRUCTIONS))):
            instructions = instructions_of(model)
            return instructions[1] if instructions else None
        base, _, slug = name.partition("@")
        for source in filter(None, (self.catalog, self.bundled)):
            for passage in source.passages():
                if passage.name == base and slug in ("", passage.model):
                    return passage.text
        return None


def installed_codex(version: str | None) -> Path | None:
    """The `codex` on PATH, if it is that very release. It is read and never run."""
    command = shutil.which("codex") if version else None
    if command is None:
        return None
    installed = _installed(command, os.stat(command).st_ctime_ns)
    return installed[0] if installed and installed[1] == version else None


@lru_cache(maxsize=2)
def _installed(command: str, changed: int) -> tuple[Path, str | None] | None:
    try:
        binary = locate_binary(command)
        return binary, packaged_release(binary) or read_binary(binary).release
    except InputError:  # such as a wrapper script
        return None


def open_release(sources: Sources, version: str | None) -> Release:
    """The release that wrote a thread. It is read again only when one of the source files changes."""
    files = (Path(path) for path in (sources.codex, sources.catalog, sources.lock) if path)
    return _open_release(sources, version, tuple(file.stat().st_ctime_ns for file in files if file.exists()))


@lru_cache(maxsize=32)
def _open_release(sources: Sources, version: str | None, changed: tuple[int, ...]) -> Release:
    return Release(sources, version)
