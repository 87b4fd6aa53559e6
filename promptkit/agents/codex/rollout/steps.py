"""What reading a rollout yields: steps, and the requests between them.

Each step in the model's context points to the one before it, as commits do. A request is then
just a step, and a rollback, revert or fork only moves the head.
"""

from typing import Literal

from msgspec import Struct

from promptkit.agents.codex.rollout.requests import SavedRequest, Settings
from promptkit.files.places import Place
from promptkit.records.values import Json

StepKind = Literal["item", "checkpoint", "event", "gap"]
Rewrite = Literal["compaction", "rollback"]


class ThreadState(Struct, frozen=True, kw_only=True):
    """What shapes a request's body besides its settings, as the thread's lines have shown it so far."""

    first_model: str | None = None
    context_window: int | None = None
    multi_agent_version: str | None = None
    sandbox: str | None = None
    approval_policy: Json = None
    dynamic_tools: Place | None = None
    """The latest line that replaced the host's tools."""
    updates_effort: bool = False
    """Whether Codex has begun to send changes of effort as input items."""
    doubtful_steps: int | None = None
    """How many steps of context were left by a rollback across a checkpoint."""
    sends_ids: bool = False
    """Codex gives its own input items ids exactly when it sends ids."""


class Turn(Struct, eq=False):
    """One process serves a whole turn, so only between two can a thread be resumed."""

    version: str | None
    """That of the file's first line."""
    samples: dict[str, Place] = {}
    """The first line of each kind that it wrote, by which its version and its settings show."""


class RolloutStep(Struct, eq=False, kw_only=True):
    """A line that matters. A `gap` stands for inherited history whose file is missing."""

    kind: StepKind
    type: str
    place: Place
    timestamp: Json
    turn: str | None
    inherited: bool
    requests_before: int = 0
    """How many of the thread's own requests had begun."""
    role: str | None = None
    call_id: str | None = None
    previous: "RolloutStep | None" = None
    point: "RequestPoint | None" = None
    """The request whose response produced this."""
    typed: bool = False
    steers: bool = False
    rolled_back: bool = False
    kept_items: int | None = None
    """How many of a checkpoint's items a rollback has left."""

    def __repr__(self) -> str:
        """The default would print the whole chain."""
        return f"<{self.type} at {self.place.path}:{self.place.line}>"


class RequestPoint(Struct, eq=False, kw_only=True):
    """One request, as the last step of context that it carried."""

    request: SavedRequest
    head: RolloutStep | None
    settings: Settings
    state: ThreadState
    turn: Turn
    opening_effort: str | None
    """The effort that stays at the top of a request while changes go as input items."""
    timestamp: Json
    index: int | None
    """None if it was inherited."""
    after: tuple[Rewrite, ...]
    restart: RolloutStep | None = None
    """The last output item after which the response seems to begin again, as it does after a retry."""


def context_steps(head: RolloutStep | None) -> list[RolloutStep]:
    """The steps in context at `head`, oldest first. Only the first can be a checkpoint or a gap."""
    steps = []
    while head:
        steps.append(head)
        head = head.previous if head.kind == "item" else None
    return steps[::-1]


def only_adds(before: RequestPoint, point: RequestPoint) -> bool:
    """Whether a request repeats the one before on the same terms, and adds its reply and what followed."""
    is_plain = before.request.tokens and not (before.request.compaction or point.request.compaction)
    if not is_plain or _terms(before) != _terms(point):
        return False
    step, first = point.head, None
    unanswered: set[str] = set()  # for such a call, Codex makes up a result until the real one comes
    while step and step.kind == "item" and step is not before.head:
        if step.call_id:
            unanswered ^= {step.call_id}
        step, first = step.previous, step
    return step is before.head and first is not None and first.point is before and not unanswered


def _terms(point: RequestPoint) -> tuple[object, ...]:
    request = point.request
    return point.settings, point.state, point.opening_effort, request.provider, request.chosen_tier
