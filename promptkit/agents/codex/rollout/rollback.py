"""What a legacy rollback leaves of the context. Newer versions revert to a new file instead.

Codex cuts the context as it stands before its last few user messages. So a compaction in the undone turns
stays in force, cut like the rest. If it is the thread's only one, Codex loses all that it had kept.
"""

from msgspec.structs import replace

from promptkit.agents.codex.rollout.context import ContextLoader, SavedItem
from promptkit.agents.codex.rollout.messages import context_tag
from promptkit.agents.codex.rollout.steps import RolloutStep
from promptkit.agents.codex.versions import VersionRules
from promptkit.records.values import as_objects, as_text

_CONTEXT_UPDATES = (
    "<apps_instructions>",
    "<collaboration_mode>",
    "<context_window",
    "<environments_instructions>",
    "<git_attribution>",
    "<model_switch>",
    "<multi_agent_mode>",
    "<multi_agent_role>",
    "<permissions instructions>",
    "<personality_spec>",
    "<plugins_instructions>",
    "<realtime_conversation>",
    "<rollout_budget>",
    "<skills_instructions>",
    "<token_budget>",
    "<tools>",
    "Approved command prefix saved",
)
"""How the developer's texts open that go with the message they led up to."""


def head_after_rollback(
    steps: list[RolloutStep], turns: int, loader: ContextLoader, rules: VersionRules
) -> RolloutStep | None:
    """The last step of what is left of a context. It is a copy if the cut falls inside a checkpoint."""
    places = [(step, number, saved) for step in steps for number, saved in enumerate(loader.load(step))]
    starts = [index for index, (step, _, saved) in enumerate(places) if _starts_turn(step, saved)]
    if not starts:
        return steps[-1] if steps else None
    cut = starts[max(len(starts) - turns, 0)]
    saved_items = [saved for *_, saved in places]
    # The opening context stays.
    while rules.rollback_trims_context and cut > starts[0] and _is_context_update(saved_items[cut - 1]):
        cut -= 1
    step, number, _ = places[cut]
    return step.previous if step.kind == "item" else replace(step, kept_items=number)


def without_checkpoint(steps: list[RolloutStep]) -> list[RolloutStep]:
    """Copies of the steps of a context, in which the checkpoint at its start holds nothing."""
    copies = [replace(steps[0], kept_items=0)]
    for step in steps[1:]:
        copies.append(replace(step, previous=copies[-1]))
    return copies


def _starts_turn(step: RolloutStep, saved: SavedItem) -> bool:
    """Codex takes a written summary for a user's message."""
    is_summary = (
        step.kind == "checkpoint" and saved.item.get("role") == "user" and not context_tag(saved.item)
    )
    return saved.typed_by_user or is_summary or saved.item.get("type") == "agent_message"


def _is_context_update(saved: SavedItem) -> bool:
    if saved.item.get("role") == "developer":
        texts = (as_text(part.get("text")).lstrip() for part in as_objects(saved.item.get("content")))
        return any(text.startswith(_CONTEXT_UPDATES) for text in texts)
    return saved.item.get("role") == "user" and not saved.typed_by_user and bool(context_tag(saved.item))
