"""One account of how Codex was set up for a request, and what that does to each item."""

import math
from dataclasses import dataclass

from promptkit.agents.codex.rebuild.items import Style
from promptkit.agents.codex.rebuild.truncation import BYTES_PER_TOKEN, Budget
from promptkit.agents.codex.rebuild.versions import VersionRules
from promptkit.agents.codex.rollout.steps import State
from promptkit.inventory.release import Release
from promptkit.records.values import JsonObject, as_object, as_text

SMALLEST_BUDGET = 10_000
"""In bytes, for one tool output under any catalog."""

_SERIALISATION_ALLOWANCE = 1.2
_AZURE_HOSTS = (
    *("openai.azure.", "cognitiveservices.azure.", "aoai.azure."),
    *("azure-api.", "azurefd.", "windows.net/openai"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading:
    """Where the sources leave a choice, a body is built under each reading, and assumed where they differ."""

    rules: VersionRules
    model: JsonObject | None
    """The model's facts; None if nothing tells them."""
    lite: bool
    provider_name: str
    at_azure: bool
    plan_tool: bool
    config: JsonObject

    @property
    def stores(self) -> bool:
        return self.at_azure and self.rules.stores_at_azure

    def style(self, state: State, release: Release) -> Style:
        model = self.model or {
            "supports_reasoning_effort_updates": True,
            "input_modalities": ["image", "audio"],
        }
        modalities = model.get("input_modalities", ["image"])
        return Style(
            lite=self.lite,
            ids=state.sends_ids or self.stores,
            first_party=self.provider_name == "OpenAI",
            labels_content=self.rules.labels_content,
            effort_updates=state.updates_effort and bool(model.get("supports_reasoning_effort_updates")),
            restates_shell_output=self.rules.restates_shell_output
            and model.get("apply_patch_tool_type") == "freeform",
            drops_empty_parts=self.rules.drops_empty_parts,
            budget=self._budget(model),
            placeholders=tuple(
                (medium, release.text(f"turn/{medium}-placeholder"))
                for medium in ("image", "audio")
                if medium not in modalities
            ),
        )

    def _budget(self, model: JsonObject) -> Budget | None:
        policy = as_object(model.get("truncation_policy"))
        limit, in_tokens = policy.get("limit", 0), policy.get("mode") == "tokens"
        if isinstance(configured := self.config.get("tool_output_token_limit"), int) and configured > 0:
            limit = configured if in_tokens else configured * BYTES_PER_TOKEN
        return Budget(math.ceil(limit * _SERIALISATION_ALLOWANCE), in_tokens) if limit else None


def unlisted_model(rules: VersionRules) -> JsonObject:
    """What Codex makes of a model that no catalog lists."""
    return {
        "supports_parallel_tool_calls": rules.unknown_models_reason,
        "supports_reasoning_summaries": rules.unknown_models_reason,
        "truncation_policy": {"mode": "bytes", "limit": SMALLEST_BUDGET},
    }


def is_azure(name: str, provider: JsonObject) -> bool:
    url = as_text(provider.get("base_url")).lower()
    return name.lower() == "azure" or any(host in url for host in _AZURE_HOSTS)
