"""Which model a call went to, and what that model does to a request."""

import math

from promptkit.agents.codex.rebuild.items import Style
from promptkit.agents.codex.rebuild.setup import Setup
from promptkit.agents.codex.rebuild.truncation import BYTES_PER_TOKEN, Budget
from promptkit.agents.codex.rollout.steps import RequestPoint
from promptkit.records.values import JsonObject, as_object

SMALLEST_BUDGET = 10_000
"""In bytes, for one tool output."""
_SERIALISATION_ALLOWANCE = 1.2


def model_called(point: RequestPoint, setup: Setup) -> str | None:
    """A switch to a model that cannot take over the old one's context is compacted by the old one."""
    old, new = point.settings.model, point.settings.next_model
    if not (point.compaction and new and old and new != old):
        return old or new
    old_facts, new_facts = (setup.model(slug) or {} for slug in (old, new))
    shrinks = (new_facts.get("context_window") or 0) < (old_facts.get("context_window") or 0)
    return old if shrinks or old_facts.get("comp_hash") != new_facts.get("comp_hash") else new


def unlisted_model(slug: str | None, setup: Setup) -> JsonObject | None:
    """What Codex makes of a model that no catalog lists."""
    if slug is None or setup.provider_id == "openai":  # OpenAI's own models are always in some catalog
        return None
    return {
        "supports_parallel_tool_calls": setup.rules.unknown_models_reason,
        "supports_reasoning_summaries": setup.rules.unknown_models_reason,
        "truncation_policy": {"mode": "bytes", "limit": SMALLEST_BUDGET},
    }


def style_of(point: RequestPoint, setup: Setup, model: JsonObject, *, first_party: bool) -> Style:
    reads_images = "image" in model.get("input_modalities", ["image"])
    takes_updates = model.get("supports_reasoning_effort_updates", False)
    freeform_patches = model.get("apply_patch_tool_type") == "freeform"
    return Style(
        lite=model.get("use_responses_lite", False),
        ids=point.settings.sends_ids,
        first_party=first_party,
        labels_content=setup.rules.labels_content,
        effort_updates=point.settings.updates_effort and takes_updates,
        restates_shell_output=setup.rules.restates_shell_output and freeform_patches,
        drops_empty_parts=setup.rules.drops_empty_parts,
        budget=_budget(setup, model),
        reads_images=reads_images,
        image_placeholder=None if reads_images else setup.release.text("turn/image-placeholder"),
    )


def _budget(setup: Setup, model: JsonObject) -> Budget | None:
    policy = as_object(model.get("truncation_policy"))
    limit, in_tokens = policy.get("limit", 0), policy.get("mode") == "tokens"
    if isinstance(configured := setup.config.get("tool_output_token_limit"), int) and configured > 0:
        limit = configured if in_tokens else configured * BYTES_PER_TOKEN
    return Budget(math.ceil(limit * _SERIALISATION_ALLOWANCE), in_tokens) if limit else None
