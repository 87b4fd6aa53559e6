"""The ways in which Codex may have been set up for a request, where its files leave a choice."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from promptkit.agents.codex.home import is_azure, provider_name
from promptkit.agents.codex.rebuild.draft import RequestFacts
from promptkit.agents.codex.rebuild.items import ItemRules
from promptkit.agents.codex.rebuild.setup import ThreadSetup
from promptkit.agents.codex.rebuild.truncation import BYTES_PER_TOKEN, SMALLEST_BUDGET, Budget, history_budget
from promptkit.agents.codex.rollout.steps import RequestPoint
from promptkit.agents.codex.rollout.timeline import Timeline
from promptkit.agents.codex.rollout.upgrades import lookalikes
from promptkit.agents.codex.versions import VersionRules, next_rules_if_unseen, version_rules
from promptkit.records.values import JsonObject, as_object

_CONFIG_NOTE = "The configuration may have been another at the time of the run."
_CAPABILITIES = ("supports_parallel_tool_calls", "supports_reasoning_summary_parameter")
"""A model has them by default. They shape different fields, so one hypothesis can flip them all."""
_TAKES_EVERYTHING: JsonObject = {
    "supports_reasoning_effort_updates": True,
    "input_modalities": ["image", "audio"],
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Hypothesis:
    rules: VersionRules
    model: JsonObject | None
    """The model's catalog entry; None if nothing tells it."""
    lite: bool
    adds_prefix: bool
    """Whether Codex adds the tools and the instructions, because the context does not hold them."""
    provider_name: str
    at_azure: bool
    plan_tool: bool
    config: JsonObject
    labels_content: bool = True
    replays_output: bool = False
    forces_reasoning: bool = False
    """With the two before it, what the settings switch. Each is given at its default."""
    doubt: str = ""
    """Why this one is possible too. Empty for the likeliest."""

    @property
    def stores(self) -> bool:
        return self.at_azure and self.rules.stores_at_azure

    def declares_tools(self, point: RequestPoint) -> bool:
        if point.request.compaction == "remote" and self.rules.compacts_by_endpoint:
            return "tools" in self.rules.compact_endpoint_fields
        return point.request.compaction != "local"

    def item_rules(self, facts: RequestFacts) -> ItemRules:
        model, state = self.model or _TAKES_EVERYTHING, facts.point.state
        has_freeform_patch = model.get("apply_patch_tool_type") == "freeform" and self.declares_tools(
            facts.point
        )
        return ItemRules(
            lite=self.lite,
            ids=state.sends_ids or self.stores,
            first_party=self.provider_name == "OpenAI",
            labels_content=self.rules.labels_content and self.labels_content,
            effort_updates=state.updates_effort and bool(model.get("supports_reasoning_effort_updates")),
            restates_shell_output=self.rules.restates_shell_output and has_freeform_patch,
            drops_empty_parts=self.rules.drops_empty_parts,
            budget=self._budget(model),
            placeholders=tuple(
                (medium, facts.setup.release.text(f"turn/{medium}-placeholder"))
                for medium in ("image", "audio")
                if medium not in model.get("input_modalities", ["image"])
            ),
        )

    def _budget(self, model: JsonObject) -> Budget | None:
        policy = as_object(model.get("truncation_policy"))
        limit, in_tokens = policy.get("limit", 0), policy.get("mode") == "tokens"
        if isinstance(configured := self.config.get("tool_output_token_limit"), int) and configured > 0:
            limit = configured if in_tokens else configured * BYTES_PER_TOKEN
        return history_budget(limit, in_tokens=in_tokens) if limit else None


class Hypotheses:
    """Forms the hypotheses for the requests of one thread."""

    def __init__(self, setup: ThreadSetup, timeline: Timeline) -> None:
        self._setup, self._timeline = setup, timeline

    def about(self, facts: RequestFacts) -> list[Hypothesis]:
        """The likeliest first. Each of the others departs from it in one respect."""
        likeliest = self._with_model(facts, facts.entry.facts)
        return [likeliest, *self._others(facts, likeliest)]

    def _with_model(self, facts: RequestFacts, model: JsonObject | None) -> Hypothesis:
        setup, config, (name, _) = self._setup, self._setup.configuration.table, self._provider
        if model is None and facts.slug and setup.provider_id != "openai":  # OpenAI's are in some catalog
            model = _unlisted_model(setup.rules)
        if model and facts.entry.doubt and facts.slug in self._sent_effort_updates:
            model = model | {"supports_reasoning_effort_updates": True}
        saves_prefix = facts.saves_prefix
        saved_it = saves_prefix and (model is None or facts.slug == facts.point.state.first_model)
        lite = saved_it or (setup.rules.knows_lite and bool((model or {}).get("use_responses_lite")))
        plan_setting = as_object(as_object(config.get("tools")).get("update_plan"))
        provider = as_object(as_object(config.get("model_providers")).get(setup.provider_id))
        features = as_object(config.get("features"))
        return Hypothesis(
            rules=setup.rules,
            model=model,
            lite=lite,
            adds_prefix=not (saves_prefix and lite),
            provider_name=name,
            at_azure=is_azure(name, provider),
            plan_tool="update_plan" in self._timeline.called or plan_setting.get("enabled") is True,
            config=config,
            labels_content=bool(features.get("content_item_kinds", True)),
            replays_output=bool(features.get("output_token_replay")),
            forces_reasoning=bool(config.get("model_supports_reasoning_summaries")),
        )

    def _others(self, facts: RequestFacts, likeliest: Hypothesis) -> Iterator[Hypothesis]:
        setup, entry, rules = self._setup, facts.entry, likeliest.rules
        if rules.drops_plan_passages and likeliest.adds_prefix and "update_plan" not in self._timeline.called:
            state = "on, as it is configured" if likeliest.plan_tool else "off, as it is by default"
            doubt = f"Codex's plan tool is assumed to be {state}."
            yield replace(likeliest, plan_tool=not likeliest.plan_tool, doubt=doubt)
        name, doubt = self._provider
        if doubt:
            other_name = setup.provider_id if name == "OpenAI" else "OpenAI"
            yield replace(likeliest, provider_name=other_name, at_azure=False, doubt=doubt)
            if rules.stores_at_azure:
                yield replace(likeliest, provider_name="Azure", at_azure=True, doubt=doubt)
        unswitched = replace(likeliest, labels_content=True, replays_output=False, forces_reasoning=False)
        if setup.configuration.is_in_doubt and unswitched != likeliest:
            yield replace(unswitched, doubt=_CONFIG_NOTE)
        if entry.doubt and entry.file and (model := likeliest.model):
            flipped = {name: not model.get(name, True) for name in _CAPABILITIES}
            yield replace(likeliest, model=model | flipped, doubt=entry.doubt)
        if entry.doubt and entry.rival and entry.rival != entry.facts:
            yield replace(self._with_model(facts, entry.rival), doubt=entry.doubt)
        if entry.doubt and entry.may_be_unlisted:
            yield replace(self._with_model(facts, _unlisted_model(rules)), doubt=entry.doubt)
        if next_rules := next_rules_if_unseen(setup.version):
            doubt = f"Codex {setup.version} was never recorded, and may already behave as later releases do."
            yield replace(likeliest, rules=next_rules, doubt=doubt)
        if facts.point.turn is not self._timeline.points[0].turn:
            for version in lookalikes(setup.version):
                doubt = f"Codex {version} may have resumed this thread; its lines would look the same."
                yield replace(likeliest, rules=version_rules(version), doubt=doubt)

    @cached_property
    def _sent_effort_updates(self) -> set[str | None]:
        """The models for which Codex wrote a change of effort as an item, which shows that they take it."""
        steps, points = self._timeline.steps, self._timeline.points
        updates = [step for step in steps if step.type == "configuration_update" and not step.inherited]
        carriers = (points[step.requests_before] for step in updates if step.requests_before < len(points))
        return {point.settings.model for point in carriers if not point.request.compaction}

    @cached_property
    def _provider(self) -> tuple[str, str]:
        """Its name, and why that is in doubt. Only one named OpenAI compacts remotely, which settles it."""
        setup, id = self._setup, self._setup.provider_id
        if name := setup.sources.provider_name or provider_name(id, {}):
            return name, ""
        compactions = {point.request.compaction for point in self._timeline.points} - {None}
        if name := provider_name(id, setup.configuration.table):
            return name, _CONFIG_NOTE if setup.configuration.is_in_doubt and not compactions else ""
        if compactions:
            return id if "local" in compactions else "OpenAI", ""
        return "OpenAI", f"Provider {id!r} is assumed to be named OpenAI; see --provider-name."


def _unlisted_model(rules: VersionRules) -> JsonObject:
    """What Codex makes of a model that no catalog lists."""
    return {
        "supports_parallel_tool_calls": rules.unknown_models_call_in_parallel,
        "supports_reasoning_summaries": rules.unknown_models_reason,
        "truncation_policy": {"mode": "bytes", "limit": SMALLEST_BUDGET},
    }
