"""The saved items that were in the model's context at a step."""

from collections.abc import Container
from pathlib import Path

from msgspec import Struct

from promptkit.agents.codex.rollout.files import Rollouts
from promptkit.agents.codex.rollout.messages import (
    DEVELOPER_INSTRUCTIONS,
    labels_of,
    looks_typed,
    message_text,
)
from promptkit.agents.codex.rollout.steps import RequestPoint, RolloutStep, context_steps
from promptkit.records.values import JsonObject, as_object, as_objects, as_text


class SavedItem(Struct, frozen=True, gc=False):
    """An input item as the rollout holds it: labels intact, tool output not yet truncated."""

    item: JsonObject
    metadata: JsonObject
    path: Path
    line: int
    typed_by_user: bool
    """Whether the rollout shows that a person, not Codex, wrote this message."""


class ContextLoader:
    """Loads contexts, keeping the last one since the next request usually extends it."""

    def __init__(self, rollouts: Rollouts, imitations: Container[str] = ()) -> None:
        self._rollouts, self._imitations = rollouts, imitations
        self._loaded: dict[RolloutStep, list[SavedItem]] = {}
        self.begins_with_gap = False
        """Whether the start of the last context lay in a file that is missing."""
        self.inferred: set[RolloutStep] = set()
        """The checkpoints that saved only a summary, so that the rest had to be worked out."""

    def at(self, head: RolloutStep | None) -> list[SavedItem]:
        """What can be had of the context."""
        loaded, steps = self._loaded, context_steps(head)
        self.begins_with_gap = bool(steps) and steps[0].kind == "gap"
        self._loaded = {step: loaded.get(step) or self.load(step) for step in steps}
        self._rollouts.release()
        return [saved for items in self._loaded.values() for saved in items if saved.item]

    def load(self, step: RolloutStep) -> list[SavedItem]:
        """The items that one step puts in the context."""
        if step.kind == "gap":
            return []
        record, path, line = self._rollouts.record(step.place), step.place.path, step.place.line
        payload = record["payload"]
        if step.kind == "item":
            return [SavedItem(payload, as_object(record.get("metadata")), path, line, step.typed)]
        return self._kept_by_checkpoint(step, payload)[: step.kept_items]

    def _kept_by_checkpoint(self, step: RolloutStep, checkpoint: JsonObject) -> list[SavedItem]:
        path, line, summary = step.place.path, step.place.line, as_text(checkpoint.get("message"))
        if not isinstance(checkpoint.get("replacement_history"), list):
            self.inferred.add(step)
            message = {
                "type": "message",
                "role": "user",
                "content": [{"type": "input_text", "text": summary}],
            }
            return [*self._kept_by_old_compaction(step), SavedItem(message, {}, path, line, False)]
        metadata = checkpoint.get("replacement_history_metadata")
        metadata = metadata if isinstance(metadata, list) else []
        kept = []
        for number, item in enumerate(as_objects(checkpoint["replacement_history"])):
            if item.get("type") != "ghost_snapshot":
                text = message_text(item)
                typed = text in self._imitations or (looks_typed(item) and not (summary and text == summary))
                details = as_object(metadata[number]) if number < len(metadata) else {}
                kept.append(SavedItem(item, details, path, line, typed))
        return kept

    def _kept_by_old_compaction(self, checkpoint: RolloutStep) -> list[SavedItem]:
        """The thread's opening context and the user's own messages."""
        earlier, step = [], checkpoint.previous
        while step:
            earlier.append(step)
            step = step.previous
        kept, opening = [], True
        for step in reversed(earlier):
            opening = opening and not step.typed and step.role in ("user", "developer")
            if opening or step.typed:
                kept += self.load(step)
        return kept


def shown_settings(point: RequestPoint, rollouts: Rollouts) -> JsonObject:
    """The settings that a request shows, by their names in `config.toml`; absent if it cannot show one."""
    settings = point.settings
    shown: JsonObject = {"model": settings.model, "model_reasoning_effort": settings.effort}
    if place := point.turn.samples.get("thread_settings_applied"):
        applied = as_object(rollouts.payload(place).get("thread_settings"))
        shown["model_reasoning_summary"] = applied.get("reasoning_summary")
        shown |= {"personality": applied["personality"]} if "personality" in applied else {}
    opening = [
        saved.item
        for saved in ContextLoader(rollouts).at(point.head)
        if saved.item.get("role") == "developer"
    ]
    if any(map(labels_of, opening)):
        parts = (zip(labels_of(item), as_objects(item.get("content")), strict=False) for item in opening)
        texts = [
            part.get("text")
            for labelled in parts
            for kind, part in labelled
            if kind == DEVELOPER_INSTRUCTIONS
        ]
        shown["developer_instructions"] = as_text(texts[-1]).strip() if texts else None
    return shown
