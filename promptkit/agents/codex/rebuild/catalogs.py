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
_OTHER_ENTRY = (
    "Codex may have had another entry for this model than those at hand; --catalog FILE can give it."
)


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
    may_be_unlisted: bool = False
    """Whether it may have had none, because the model is newer than the release."""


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
        if path := self.configuration.file("model_catalog_json"):
            return self._configured(slug, path)
        file = self._read(self.home / FETCHED_CATALOG) if self.home else None
        return self._as_fetched(slug, time, file) or self._without_own_fetch(slug, file)

    def _configured(self, slug: str, path: Path) -> CatalogEntry:
        built_in, file = self.release.model(slug), self._read(path)
        if file is None:
            return CatalogEntry(
                built_in, doubt=f"The catalog {path} is not at hand; --catalog FILE supplies it."
            )
        facts = match_model(slug, file.models)
        if file.written <= self.started and not self.configuration.is_in_doubt:
            return CatalogEntry(facts, path)
        doubt = f"{path.name}, or the setting that names it, may have been another at the time of the run."
        return CatalogEntry(facts, path, doubt, built_in) if facts else CatalogEntry(built_in, doubt=doubt)

    def _as_fetched(self, slug: str, time: float, file: _CatalogFile | None) -> CatalogEntry | None:
        """The fetched entry, if the thread's version fetched it and the thread may have used it."""
        facts = match_model(slug, file.models) if file else None
        if not (file and facts and file.version in ((), version_key(self.version or ""))):
            return None
        was_fresh = file.written >= self.started - _FETCH_LASTS_SECONDS
        if file.written <= time and (was_fresh or self.may_be_signed_in):
            return CatalogEntry(facts, file.path)
        if self.may_be_signed_in:
            doubt = f"{FETCHED_CATALOG} was fetched after this request."
            return CatalogEntry(facts, file.path, doubt, self.release.model(slug))
        return None

    def _without_own_fetch(self, slug: str, file: _CatalogFile | None) -> CatalogEntry:
        """The built-in entry, or the best that another fetch or another release has."""
        built_in, fetched = self.release.model(slug), match_model(slug, file.models) if file else None
        if self.release.knows_every_model and not self.may_be_signed_in and (built_in or not fetched):
            return CatalogEntry(built_in)
        # An entry of this very name, even from another time, says more than one that only starts the name.
        candidates = (built_in, fetched, _of_other_release(self.release.version, slug))
        named = [facts for facts in candidates if facts and facts["slug"] == slug]
        facts = named[0] if named else built_in or fetched
        if facts is None:
            return CatalogEntry(None)
        rival = named[1] if len(named) > 1 else None
        if (
            built_in
            and facts is not built_in
            and (self.release.knows_every_model or not self.may_be_signed_in)
        ):
            rival = built_in
        path = file.path if file and facts is fetched else None
        return CatalogEntry(facts, path, _OTHER_ENTRY, rival, may_be_unlisted=built_in is None)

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
