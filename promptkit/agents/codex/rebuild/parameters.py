"""The fields of a request besides its instructions, tools and input."""

from promptkit.agents.codex.rebuild.draft import CodexDraft, RequestFacts
from promptkit.agents.codex.rebuild.hypotheses import Hypothesis
from promptkit.agents.codex.rebuild.items import ItemRules
from promptkit.agents.codex.rebuild.setup import ThreadSetup, sent_tier
from promptkit.agents.codex.rollout.header import subagent_of
from promptkit.agents.codex.versions import VersionRules
from promptkit.records.values import JsonObject, as_objects, as_text

OUTPUT_REPLAY = "output.encrypted_content"

_FROM_CATALOG = ("parallel_tool_calls", "reasoning", "include", "text")
_EFFORT_NOTE = "The top-level effort starts afresh at a resume, which history does not mark."
_COMPACTION_NOTE = "This compaction saved no settings, and a resume before it may have changed them."
_SEQUENTIAL_SUMMARIES = {"reasoning_summary_delivery": "sequential_cutoff"}


def add_parameters(draft: CodexDraft, facts: RequestFacts, hypothesis: Hypothesis, items: ItemRules) -> None:
    model, rules, request = hypothesis.model, hypothesis.rules, facts.point.request
    parameters: JsonObject = {
        "tool_choice": "auto",
        **(_model_parameters(draft, facts, hypothesis, items) if model else dict.fromkeys(_FROM_CATALOG)),
        "store": hypothesis.stores,
        "stream": True,
        "prompt_cache_key": _cache_key(facts.setup, rules),
    }
    chosen_tier, _ = facts.setup.chosen_tier(request)
    if model and (tier := sent_tier(chosen_tier, model, rules)):
        parameters["service_tier"] = tier
    if rules.takes_tier_per_turn or (
        rules.sends_tier and not (request.chosen_tier and _states_settings(facts))
    ):
        draft.assume(["/service_tier"])
    has_no_context = request.compaction and "turn_context" not in facts.point.turn.samples
    if has_no_context and parameters["reasoning"] and not _states_settings(facts):
        draft.assume(["/reasoning/effort", "/reasoning/summary"], _COMPACTION_NOTE)
    if request.compaction == "remote" and rules.compacts_by_endpoint:
        parameters = {name: parameters[name] for name in parameters if name in rules.compact_endpoint_fields}
    draft.body |= parameters
    if model is None:
        draft.lack(f"/{name}" for name in _FROM_CATALOG if name in parameters)
    else:
        verbosity = ["/text/verbosity"] if model.get("support_verbosity") or facts.entry.doubt else []
        draft.assume_inside("text", ["/text/format", *verbosity])


def _states_settings(facts: RequestFacts) -> bool:
    """Whether a settings event is in force. Older versions drop its values at a resume, and write none."""
    is_of_this_turn = "thread_settings_applied" in facts.point.turn.samples
    return facts.point.settings.applied and (is_of_this_turn or facts.setup.rules.saves_first_settings)


def _cache_key(setup: ThreadSetup, rules: VersionRules) -> str:
    if subagent_of(setup.meta).get("other") == "guardian":  # a reviewer of approvals
        return f"guardian:{setup.header.parent}"
    session = as_text(setup.meta.get("session_id"))
    return session if session and rules.cache_key_is_session else setup.header.thread


def _model_parameters(
    draft: CodexDraft, facts: RequestFacts, hypothesis: Hypothesis, items: ItemRules
) -> JsonObject:
    model, reasoning = hypothesis.model or {}, None
    if model.get("supports_reasoning_summaries", True) or hypothesis.forces_reasoning:
        chosen = {
            "effort": _effort(draft, facts, hypothesis, items),
            "summary": _summary(draft, facts, hypothesis),
            "context": "all_turns" if hypothesis.lite else None,
        }
        reasoning = {name: value for name, value in chosen.items() if value}
    is_serial = hypothesis.lite or facts.point.request.compaction == "local"
    parameters: JsonObject = {
        "parallel_tool_calls": model.get("supports_parallel_tool_calls", True) and not is_serial,
        "reasoning": reasoning,
        "include": [] if reasoning is None else ["reasoning.encrypted_content"],
    }
    if hypothesis.replays_output:
        parameters["include"].append(OUTPUT_REPLAY)
    if hypothesis.rules.delivers_summaries_in_sequence and items.first_party:
        summarises = "summary" in (reasoning or {})
        if summarises:
            parameters["stream_options"] = dict(_SEQUENTIAL_SUMMARIES)
        if "/reasoning/summary" in draft.assumed:
            draft.assume(["/stream_options"], otherwise=None if summarises else _SEQUENTIAL_SUMMARIES)
    verbosity = hypothesis.config.get("model_verbosity") or model.get("default_verbosity")
    if verbosity and model.get("support_verbosity"):
        parameters["text"] = {"verbosity": verbosity}
    return parameters


def _effort(draft: CodexDraft, facts: RequestFacts, hypothesis: Hypothesis, items: ItemRules) -> str | None:
    model, point, effort = hypothesis.model or {}, facts.point, facts.point.settings.effort
    levels = [as_text(level.get("effort")) for level in as_objects(model.get("supported_reasoning_levels"))]
    compacts_for_new_model = point.request.compaction and point.settings.next_model not in (None, facts.slug)
    if items.effort_updates:
        if effort != point.opening_effort:
            draft.assume(["/reasoning/effort"], _EFFORT_NOTE)
        effort = point.opening_effort
    elif compacts_for_new_model and levels and effort not in levels:
        effort = levels[(len(levels) - 1) // 2]
    if hypothesis.rules.sends_default_effort:
        effort = effort or model.get("default_reasoning_level")
    if effort != "ultra":
        return effort
    # `ultra` switches on delegation in Codex; the API is asked for an ordinary effort.
    ordinary = [level for level in levels if level != "ultra"]
    lacks_max = hypothesis.rules.ultra_is_supported_effort and ordinary and "max" not in ordinary
    return as_text(model.get("multi_agent_reasoning_effort")) or (ordinary[-1] if lacks_max else "max")


def _summary(draft: CodexDraft, facts: RequestFacts, hypothesis: Hypothesis) -> str | None:
    model, settings = hypothesis.model or {}, facts.point.settings
    if settings.turn_summary and hypothesis.rules.turn_context_has_summary:
        summary = settings.turn_summary
    else:
        chosen = settings.summary if settings.applied else hypothesis.config.get("model_reasoning_summary")
        summary = chosen or model.get("default_reasoning_summary", "auto")
        if not _states_settings(facts):
            draft.assume(["/reasoning/summary"])
    is_sent = summary != "none" and model.get("supports_reasoning_summary_parameter", True)
    return summary if is_sent else None
