"""Keep a thread's settings as its `turn_context` lines and settings events state them."""

from msgspec import structs

from promptkit.agents.codex.rollout.lines import Payload
from promptkit.agents.codex.rollout.requests import Calls
from promptkit.agents.codex.rollout.steps import RequestPoint
from promptkit.records.values import as_object, as_text


class SettingsLines:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._for_next_turn: Payload | None = None
        self._compaction: RequestPoint | None = None

    def set(self, **changes: object) -> None:
        cursor = self._calls.cursor
        cursor.settings = structs.replace(cursor.settings, **changes)

    def turn_started(self, event: Payload) -> None:
        if self._for_next_turn:
            self.applied(self._for_next_turn, in_turn=False)
        self._compaction = None
        self.set(context_window=event.model_context_window)

    def compacted(self, call: RequestPoint | None) -> None:
        self._compaction = call
        self.set(doubtful_steps=None)

    def turn_context(self, context: Payload) -> None:
        call, self._compaction = self._compaction, None
        if call and call.settings.next_model is None and call.settings.model != context.model:
            # A fork or a resume chose the model, and no event said so before the turn compacted for it.
            call.settings = structs.replace(call.settings, next_model=context.model, effort=context.effort)
        self.set(
            model=context.model,
            first_model=self._calls.cursor.settings.first_model or context.model,
            next_model=None,
            effort=context.effort,
            turn_summary=as_text(context.summary) or None,
            multi_agent_version=context.multi_agent_version,
            sandbox=as_object(context.sandbox_policy).get("type"),
            approval_policy=context.approval_policy,
        )

    def applied(self, event: Payload, *, in_turn: bool) -> None:
        if in_turn and self._calls.latest is not None:
            self._for_next_turn = event  # a running turn keeps what it began with
            return
        applied, self._for_next_turn = event.thread_settings or {}, None
        self.set(
            applied=True,
            next_model=as_text(applied.get("model")) or None,
            summary=as_text(applied.get("reasoning_summary")) or None,
            service_tier=as_text(applied.get("service_tier")) or None,
        )
        if not in_turn:  # else the turn's context has it
            self.set(effort=as_text(applied.get("reasoning_effort")) or None)
