"""What all requests of one thread share: its first line, its home, and the sources beside them."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from promptkit.agents.codex.home import home_of
from promptkit.agents.codex.rebuild.configuration import Configuration, ShownSettings, read_configuration
from promptkit.agents.codex.rollout.header import RolloutHeader, spawn_of
from promptkit.agents.codex.rollout.requests import SavedRequest
from promptkit.agents.codex.versions import VersionRules, version_rules
from promptkit.agents.survey import seconds_of
from promptkit.records.errors import Problems
from promptkit.records.sources import Sources
from promptkit.records.usage import Service, service_of
from promptkit.records.values import JsonObject, as_objects, as_text

if TYPE_CHECKING:  # most surveys need no catalog
    from promptkit.agents.codex.rebuild.catalogs import CatalogEntry, Catalogs
    from promptkit.inventory.release import Release

_BUILT_IN_ONLY = Sources()
_TIER_NAMES = {"fast": "priority", "default": None, "": None}


class ThreadSetup:
    """One thread's version, provider, settings and catalogs. Files are read only as they are needed."""

    def __init__(
        self,
        header: RolloutHeader,
        meta: JsonObject,
        problems: Problems,
        sources: Sources = _BUILT_IN_ONLY,
        resumed_by: str | None = None,
        shown: ShownSettings | None = None,
    ) -> None:
        """`resumed_by` is the version that has taken over the thread, if another has."""
        self.header, self.meta, self.problems = header, meta, problems
        self.sources, self.resumed_by, self._shown = sources, resumed_by, shown
        self.version = resumed_by or header.version
        self.rules = version_rules(self.version)
        self.provider_id = as_text(meta.get("model_provider")) or "openai"

    @cached_property
    def home(self) -> Path | None:
        return home_of(self.header.path)

    @cached_property
    def configuration(self) -> Configuration:
        role = as_text(self.meta.get("agent_role") or spawn_of(self.meta).get("agent_role"))
        started = seconds_of(self.header.started) or 0
        return read_configuration(self.home, self.header.project, role, started, self._shown, self.problems)

    @cached_property
    def release(self) -> "Release":
        from promptkit.inventory.release import open_release

        return open_release(self.sources, self.version)

    @property
    def may_be_signed_in(self) -> bool:
        """Newer versions name the account of a ChatGPT login; older ones give no sign of it."""
        tells = "account_scoped" in self.meta
        return bool(self.meta.get("creator_account_id")) or (self.provider_id == "openai" and not tells)

    @property
    def may_not_save_tier(self) -> bool:
        return self.rules.sends_tier and not self.rules.saves_first_settings

    def entry(self, slug: str | None, time: float | None) -> "CatalogEntry":
        from promptkit.agents.codex.rebuild.catalogs import CatalogEntry

        return self._catalogs.entry(slug, time or 0) if slug else CatalogEntry(None)

    def model_called(self, request: SavedRequest) -> str | None:
        """A switch to a model that cannot take over the old one's context is compacted by the old one."""
        old, new = request.model, request.next_model
        if not (new and old and new != old):
            return old or new
        old_facts, new_facts = (self.entry(slug, request.time).facts or {} for slug in (old, new))
        shrinks = (new_facts.get("context_window") or 0) < (old_facts.get("context_window") or 0)
        return old if shrinks or old_facts.get("comp_hash") != new_facts.get("comp_hash") else new

    def chosen_tier(self, request: SavedRequest) -> tuple[str | None, bool]:
        """The tier that was asked for, and whether that is assumed because history does not state it."""
        tier, assumed = request.chosen_tier, False
        if tier is None and self.may_not_save_tier:
            tier = as_text(self.configuration.get("service_tier"))
            assumed = self.configuration.is_in_doubt
            if not tier and self.rules.checks_tier and self.meta.get("originator") == "codex-tui":
                # The terminal starts a thread at its model's own default.
                facts = self.entry(request.model, request.time).facts or {}
                tier, assumed = as_text(facts.get("default_service_tier")), True
        return _TIER_NAMES.get(tier or "", tier), assumed

    def billed_as(self, request: SavedRequest) -> tuple[str | None, Service | None]:
        """The model and the service that a request was sent with."""
        model, (tier, assumed) = self.model_called(request), self.chosen_tier(request)
        if tier and (facts := self.entry(model, request.time).facts):
            tier = sent_tier(tier, facts, self.rules)
        provider = request.provider or self.provider_id
        return model, service_of(tier, provider=provider, assumed=assumed and bool(tier))

    @cached_property
    def _catalogs(self) -> "Catalogs":
        from promptkit.agents.codex.rebuild.catalogs import Catalogs

        return Catalogs(
            release=self.release,
            version=self.version,
            home=self.home,
            configuration=self.configuration,
            started=seconds_of(self.header.started) or 0,
            may_be_signed_in=self.may_be_signed_in,
            problems=self.problems,
        )


def sent_tier(tier: str | None, model: JsonObject, rules: VersionRules) -> str | None:
    """Codex leaves out a tier that the model does not offer."""
    offered = [entry.get("id") for entry in as_objects(model.get("service_tiers"))]
    return tier if tier == "flex" or tier in offered or not rules.checks_tier else None
