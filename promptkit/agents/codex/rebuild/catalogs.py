"""Which catalog entry Codex had for a model, in its own order of sources.

`--catalog` comes first, then the file that `model_catalog_json` names, then the catalog that Codex fetched,
and last the one that it was built with. The home holds only the latest fetch.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from promptkit.agents.codex.home import FETCHED_CATALOG, read_while_unchanged
from promptkit.agents.codex.rebuild.configuration import Configuration
from promptkit.agents.survey import seconds
from promptkit.files.text import read_json
from promptkit.inventory.catalog import catalog_entries, match_model
from promptkit.inventory.lock import builtin_lock, builtin_releases, version_key
from promptkit.inventory.release import Release
from promptkit.records.errors import Problems
from promptkit.records.values import JsonObject, as_text

_FETCH_LASTS_SECONDS = 300


@dataclass(frozen=True, slots=True)
class CatalogEntry:
    """A model's entry in a catalog. `facts` is None if none at hand lists the model."""

    facts: JsonObject | None
    file: Path | None = None
    """The catalog, where it is not the one that Codex was built with."""
    doubt: str | None = None
    """Why Codex may have had another entry."""
    rival: JsonObject | None = None
    """The entry that it may have had instead."""


@dataclass(frozen=True, slots=True)
class _CatalogFile:
    path: Path
    models: list[JsonObject]
    written: float
    version: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Catalogs:
    release: Release
    version: str | None
    home: Path | None
    configuration: Configuration
    started: float
    may_be_signed_in: bool
    problems: Problems

    def entry(self, slug: str, time: float) -> CatalogEntry:
        """The entry for a request at that time."""
        release = self.release
        if release.catalog and (facts := match_model(slug, release.catalog.models)):
            return CatalogEntry(facts, Path(release.sources.catalog or ""))
        built_in = release.model(slug)
        if path := self.configuration.file("model_catalog_json"):
            own = self._read(path)
            if own is None:
                return CatalogEntry(
                    built_in, doubt=f"The catalog {path} is not at hand; --catalog FILE supplies it."
                )
            facts = match_model(slug, own.models)
            if own.written <= self.started and not self.configuration.may_have_changed:
                return CatalogEntry(facts, path)
            doubt = f"{path.name}, or the setting that names it, may have changed since the run."
            return (
                CatalogEntry(facts, path, doubt, built_in) if facts else CatalogEntry(built_in, doubt=doubt)
            )
        return self._fetched_or_built_in(slug, time, built_in)

    def _fetched_or_built_in(self, slug: str, time: float, built_in: JsonObject | None) -> CatalogEntry:
        file = self._read(self.home / FETCHED_CATALOG) if self.home else None
        fetched = match_model(slug, file.models) if file else None
        doubt = (
            "Codex may have had another entry for this model than those at hand; --catalog FILE can give it."
        )
        if file and fetched and file.version in ((), version_key(self.version or "")):
            was_fresh = self.started - _FETCH_LASTS_SECONDS <= file.written <= time
            if was_fresh or (self.may_be_signed_in and file.written <= time):
                return CatalogEntry(fetched, file.path)
            if self.may_be_signed_in:
                return CatalogEntry(
                    fetched, file.path, f"{FETCHED_CATALOG} was fetched after this request.", built_in
                )
        if self.release.knows_every_model and not self.may_be_signed_in and (built_in or not fetched):
            return CatalogEntry(built_in)
        # An entry of this very name, even from another time, says more than one that only starts the name.
        candidates = (built_in, fetched, _of_other_release(self.release.version, slug))
        named = [facts for facts in candidates if facts and facts["slug"] == slug]
        facts = named[0] if named else built_in or fetched
        if facts is None:
            return CatalogEntry(None)
        may_be_built_in = self.release.knows_every_model or not self.may_be_signed_in
        rival = built_in if facts is not built_in and may_be_built_in else None
        rival = rival or next(iter(named[1:]), None)
        return CatalogEntry(facts, file.path if file and facts is fetched else None, doubt, rival)

    def _read(self, path: Path) -> _CatalogFile | None:
        return read_while_unchanged(path, _catalog_file, self.problems)


def _catalog_file(path: Path, modified: float) -> _CatalogFile:
    catalog = read_json(path)
    models = catalog_entries(catalog, path)
    fetched = seconds(as_text(catalog.get("fetched_at"))) if path.name == FETCHED_CATALOG else None
    return _CatalogFile(
        path, models, fetched or modified, version_key(as_text(catalog.get("client_version")))
    )


@lru_cache(maxsize=256)
def _of_other_release(version: str | None, slug: str) -> JsonObject | None:
    """From the nearest later release that has it by name, else the nearest earlier one."""
    own = version_key(version or "")
    later = [name for name in builtin_releases() if version_key(name) > own]
    earlier = [name for name in builtin_releases() if version_key(name) < own]
    for name in (*later, *reversed(earlier)):
        if facts := next((facts for facts in builtin_lock(name).models if facts["slug"] == slug), None):
            return facts
    return None
