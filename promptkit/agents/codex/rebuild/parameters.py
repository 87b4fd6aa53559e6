"""The fields of a request besides its instructions, tools and input."""

from promptkit.agents.codex.rebuild.draft import CodexDraft
from promptkit.agents.codex.rebuild.items import Style
from promptkit.agents.codex.rebuild.reading import Reading
from promptkit.agents.codex.rebuild.setup import Setup, sent_tier
from promptkit.agents.codex.rollout.steps import RequestPoint
from promptkit.records.values import JsonObject, as_objects, as_text

_FROM_CATALOG = ("parallel_tool_calls", "reasoning", "include", "text")
_EFFORT_NOTE = "The top-level effort starts afresh at a resume, which history does not mark."
_SEQUENTIAL_SUMMARIES = {"reasoning_summary_delivery": "sequential_cutoff"}


def add_parameters(
    draft: CodexDraft, point: RequestPoint, setup: Setup, reading: Reading, style: Style, cache_key: str
) -> None:
    model = reading.model
    parameters: JsonObject = {
        "tool_choice": "auto",
        **(_model_parameters(point, reading, model, style, draft) if model else dict.fromkeys(_FROM_CATALOG)),
        "store": reading.stores,
        "stream": True,
        "prompt_cache_key": cache_key,
    }
    if tier := sent_tier(setup.chosen_tier(point.request)[0], model, reading.rules) if model else None:
        parameters["service_tier"] = tier
    if reading.rules.takes_tier_per_turn or (reading.rules.sends_tier and not point.request.chosen_tier):
        draft.assume(["/service_tier"])
    if point.request.compaction == "remote" and reading.rules.compacts_by_endpoint:
        kept = reading.rules.compact_endpoint_fields
        parameters = {name: value for name, value in parameters.items() if name in kept}
    draft.body |= parameters
    if model is None:
        draft.lack(f"/{name}" for name in _FROM_CATALOG if name in parameters)
    else:
        verbosity = ["/text/verbosity"] if model.get("support_verbosity") else []
        draft.assume_inside("text", ["/text/format", *verbosity])


def _model_parameters(
    point: RequestPoint, reading: Reading, model: JsonObject, style: Style, draft: CodexDraft
) -> JsonObject:
    reasoning = _reasoning(point, reading, model, style, draft)
    parallel = (
        model.get("supports_parallel_tool_calls", True)
        and not style.lite
        and point.request.compaction != "local"
    )
    parameters: JsonObject = {
        "parallel_tool_calls": parallel,
        "reasoning": reasoning,
        "include": [] if reasoning is None else ["reasoning.encrypted_content"],
    }
    if reading.rules.delivers_summaries_in_sequence and style.first_party:
        summarises = "summary" in (reasoning or {})
        if summarises:
            parameters["stream_options"] = dict(_SEQUENTIAL_SUMMARIES)
        if "/reasoning/summary" in draft.assumed:
            draft.assume(["/stream_options"], otherwise=None if summarises else _SEQUENTIAL_SUMMARIES)
    verbosity = reading.config.get("model_verbosity") or model.get("default_verbosity")
    if verbosity and model.get("support_verbosity"):
        parameters["text"] = {"verbosity": verbosity}
    return parameters


def _reasoning(
    point: RequestPoint, reading: Reading, model: JsonObject, style: Style, draft: CodexDraft
) -> JsonObject | None:
    if not model.get("supports_reasoning_summaries", True):
        return None
    settings = point.settings
    effort = point.opening_effort if style.effort_updates else settings.effort
    if effort != settings.effort:
        draft.assume(["/reasoning/effort"], _EFFORT_NOTE)
    if (
        point.request.compaction
        and settings.next_model not in (None, draft.body["model"])
        and not style.effort_updates
    ):
        effort = _effort_of_old_model(effort, model)
    if settings.turn_summary and reading.rules.turn_context_has_summary:
        summary = settings.turn_summary
    else:
        chosen = settings.summary if settings.applied else reading.config.get("model_reasoning_summary")
        summary = chosen or model.get("default_reasoning_summary", "auto")
        if not settings.applied:
            draft.assume(["/reasoning/summary"])
    if reading.rules.sends_default_effort:
        effort = effort or model.get("default_reasoning_level")
    summarises = summary != "none" and model.get("supports_reasoning_summary_parameter", True)
    reasoning = {
        "effort": _effort_for_ultra(model, reading) if effort == "ultra" else effort,
        "summary": summary if summarises else None,
        "context": "all_turns" if style.lite else None,
    }
    return {name: value for name, value in reasoning.items() if value}


def _effort_of_old_model(effort: str | None, model: JsonObject) -> str | None:
    """When it compacts for a new model, an effort that it lacks, or none, becomes the middle of its own."""
    levels = _levels(model)
    return effort if effort in levels or not levels else levels[(len(levels) - 1) // 2]


def _effort_for_ultra(model: JsonObject, reading: Reading) -> str | None:
    """`ultra` switches on delegation in Codex; the API is asked for an ordinary effort."""
    levels = [level for level in _levels(model) if level != "ultra"]
    lacks_max = reading.rules.ultra_is_supported_effort and levels and "max" not in levels
    return as_text(model.get("multi_agent_reasoning_effort")) or (levels[-1] if lacks_max else "max")


def _levels(model: JsonObject) -> list[str]:
    return [as_text(level.get("effort")) for level in as_objects(model.get("supported_reasoning_levels"))]
