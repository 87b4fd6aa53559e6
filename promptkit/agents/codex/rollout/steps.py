"""What reading a rollout yields: steps, and the model calls between them.

Each step in the model's context points to the one before it, as commits do. A request is then
just a step, and a rollback, revert or fork only moves the head.
"""

from typing import Literal

from msgspec import Struct

from promptkit.agents.codex.rollout.lines import Place
from promptkit.records.values import Json, JsonObject

StepKind = Literal["item", "checkpoint", "event", "gap"]
Rewrite = Literal["compaction", "rollback"]


class Settings(Struct, frozen=True, kw_only=True):
    """The thread's settings as its lines have stated them so far."""

    model: str | None = None
    first_model: str | None = None
    next_model: str | None = None
    """Chosen for the coming turn. A compaction before that turn may still use the old one."""
    effort: str | None = None
    context_window: int | None = None
    turn_summary: str | None = None
    """From `turn_context`, where some versions write a placeholder."""
    applied: bool = False
    """Whether a settings event has been seen. Only those hold the next two."""
    summary: str | None = None
    service_tier: str | None = None
    multi_agent_version: str | None = None
    sandbox: str | None = None
    approval_policy: Json = None
    dynamic_tools: Place | None = None
    """The latest line that replaced the host's tools."""
    updates_effort: bool = False
    """Whether Codex has begun to send changes of effort as input items."""
    doubtful_steps: int | None = None
    """How many steps of context were left by a rollback across a checkpoint, where Codex loses context."""
    sends_ids: bool = False
    """Codex gives its own input items ids exactly when it sends ids."""


class Step(Struct, eq=False, kw_only=True):
    """A line that matters. A `gap` stands for inherited history whose file is missing."""

    kind: StepKind
    type: str
    place: Place
    timestamp: Json
    turn: str | None
    inherited: bool
    calls_before: int = 0
    """How many of the thread's own calls had begun."""
    role: str | None = None
    call_id: str | None = None
    previous: "Step | None" = None
    call: "RequestPoint | None" = None
    """The call whose response produced this."""
    typed: bool = False
    steers: bool = False
    rolled_back: bool = False

    def __repr__(self) -> str:
        return (
            f"<{self.type} at {self.place.path}:{self.place.line}>"  # the default would print the whole chain
        )


class RequestPoint(Struct, eq=False, kw_only=True):
    """One request, as the last step of context that it carried."""

    head: Step | None
    settings: Settings
    opening_effort: str | None
    """The effort that stays at the top of a request while changes go as input items."""
    timestamp: Json
    index: int | None
    """None if it was inherited."""
    after: tuple[Rewrite, ...]
    compaction: Literal["local", "remote"] | None = None
    sequence: int | None = None
    restart: Step | None = None
    """The last output item after which the response seems to begin again, as it does after a retry."""
    response_id: str | None = None
    usage: JsonObject | None = None


def context_steps(head: Step | None) -> list[Step]:
    """The steps in context at `head`, oldest first. Only the first can be a checkpoint or a gap."""
    steps = []
    while head:
        steps.append(head)
        head = head.previous if head.kind == "item" else None
    return steps[::-1]
