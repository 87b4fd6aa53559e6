"""What all requests of one thread share: its first line, its home, and the sources beside them."""

from functools import cached_property
from pathlib import Path

from promptkit.agents.codex.header import Header, read_meta, subagent_of
from promptkit.agents.codex.home import home_of, provider_name, read_config
from promptkit.agents.codex.rebuild.instructions import without_plan_passages
from promptkit.agents.codex.rebuild.versions import version_rules
from promptkit.agents.codex.rollout.lines import Rollouts
from promptkit.agents.codex.rollout.steps import RequestPoint
from promptkit.inventory.catalog import match_model, parse_catalog
from promptkit.inventory.release import open_release
from promptkit.records.errors import InputError, Problems
from promptkit.records.sources import Sources
from promptkit.records.values import JsonObject, as_object, as_objects, as_text


class Setup:
    def __init__(
        self, header: Header, sources: Sources, problems: Problems, upgrade: str | None = None
    ) -> None:
        """`upgrade` is the oldest version that can have resumed the thread, once a newer one has."""
        self.header, self.sources, self.upgrade = header, sources, upgrade
        self.meta = read_meta(header.path, problems)
        self.home: Path | None = home_of(header.path)
        self.config = read_config(self.home, problems)
        self.rules = version_rules(upgrade or header.version)
        self.release = open_release(sources, header.version if sources.codex else upgrade or header.version)
        self.provider_id = as_text(self.meta.get("model_provider")) or "openai"
        self.provider_name = sources.provider_name or provider_name(self.provider_id, self.config)

    @property
    def configures_plan_tool(self) -> bool:
        return as_object(as_object(self.config.get("tools")).get("update_plan")).get("enabled") is True

    @property
    def cache_key(self) -> str:
        if subagent_of(self.meta).get("other") == "guardian":
            return f"guardian:{self.header.parent}"  # a reviewer of approvals
        session = as_text(self.meta.get("session_id"))
        return session if session and self.rules.cache_key_is_session else self.header.thread

    def host_tools(self, point: RequestPoint, rollouts: Rollouts) -> list[JsonObject]:
        """The tools that Codex's host had registered by the time of a call."""
        update = point.settings.dynamic_tools
        return as_objects(rollouts.payload(update).get("tools") if update else self.meta.get("dynamic_tools"))

    def model(self, slug: str | None) -> JsonObject | None:
        """The catalog entry for a model: from the sources, else from the catalog that the home uses."""
        return (self.release.model(slug) or match_model(slug, self._home_catalog)) if slug else None

    @cached_property
    def _home_catalog(self) -> list[JsonObject]:
        if self.home is None:
            return []
        path = self.home / (as_text(self.config.get("model_catalog_json")) or "models_cache.json")
        try:
            return parse_catalog(path.read_bytes(), path)
        except (OSError, InputError):
            return []

    def guesses_instructions(self, slug: str | None) -> bool:
        """Versions that saved none chose them for an unlisted model by rules of their own."""
        if "base_instructions" in self.meta:
            return False
        model = self.model(slug)
        return model is not None and model["slug"] != slug

    def instructions(self, model: str | None, *, plan_tool: bool) -> str | None:
        """Those the thread began with, even after a model switch. Old rollouts saved none."""
        saved = as_object(self.meta.get("base_instructions"))
        text = saved.get("text")
        if not isinstance(text, str):
            return self.release.text(f"instructions/{model}")
        is_codex_own = as_object(saved.get("provenance")).get("type") == "model"
        return (
            without_plan_passages(text)
            if is_codex_own and self.rules.drops_plan_passages and not plan_tool
            else text
        )
