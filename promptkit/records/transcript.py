"""The transcript a person reads, and the events that changed the model's context."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from promptkit.records.usage import Usage
from promptkit.records.values import Json

EntryKind = Literal[
    "user",
    "assistant",
    "reasoning",
    "tool_call",
    "tool_result",
    "context",
    "plan",
    "checkpoint",
    "turn_end",
    "notice",
    "warning",
    "error",
]
SteeringState = Literal["sent", "accepted", "pending", "committed", "failed"]


@dataclass(slots=True, kw_only=True)
class Entry:
    """One step of a transcript. `context` is text that the agent injected, not the user."""

    kind: EntryKind
    text: str
    """The whole text: a message, a call's input, a result's output, a plan as a checklist."""
    label: str = ""
    """A tool's name, or what kind of context this is."""
    status: str | None = None
    """For a `turn_end`: completed, stopped or unknown. For a tool: completed, failed, cancelled or open."""
    time: datetime | None = None
    turn: str | None = None
    call_id: str | None = None
    """Pairs a tool call with its results."""
    request: int | None = None
    """The thread's own request whose response holds this."""
    response_id: str | None = None
    model: str | None = None
    usage: Usage | None = None
    """On a `turn_end`, in formats that report usage by turn and not by request."""
    steering: SteeringState | None = None
    """Set on user input that was sent while a turn was running."""
    inherited: bool = False
    rolled_back: bool = False
    child: str | None = None
    """The id of the thread that this step started or addressed."""
    files: tuple[str, ...] = ()
    path: str | None = None
    line: int | None = None
    item: Json = None
    """The provider's or the protocol's own JSON for this step."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Checkpoint:
    """A replacement of the model's context."""

    index: int
    """Counts from 1 within the thread, inherited checkpoints left out."""
    time: datetime | None = None
    request: int | None = None
    """The request that asked for the replacement, if history shows one."""
    next_request: int | None = None
    """The first request that carried the replacement."""
    summary: str | None = None
    """The readable summary, only if a model wrote one."""
    encrypted: bool = False
    rolled_back: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Steer:
    """User input sent while a turn was running."""

    text: str
    state: SteeringState
    time: datetime | None = None
    request: int | None = None
    """The first request that carried it, or None if none did."""


def unix_time(value: Json, per_second: int = 1) -> datetime | None:
    """A count of seconds, or of fractions of one, since 1970; None if it is no time."""
    try:
        return datetime.fromtimestamp(value / per_second, UTC)
    except (TypeError, ValueError, OverflowError, OSError):
        return None


def parse_time(value: Json) -> datetime | None:
    """An ISO 8601 time, as UTC if it names no zone; None if it is no time."""
    try:
        time = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
