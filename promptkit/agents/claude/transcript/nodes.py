"""The lines of a transcript's tree and the replies among them, held as offsets and not as text."""

from enum import Enum, auto

from msgspec import Struct, field

from promptkit.agents.claude.transcript.requests import FoundRequest
from promptkit.files.places import Place


class Kind(Enum):
    PROMPT = auto()
    META = auto()
    SUMMARY = auto()
    RESULT = auto()
    REPLY = auto()
    ATTACHMENT = auto()
    BOUNDARY = auto()
    NOTE = auto()
    """A line of the tree that the model never sees."""


class OrderedPlace(Place):
    """A record's place in its file and in its thread."""

    time: str
    order: int
    """Rises through a thread, also across files and where lines were written out of turn."""


class Node(OrderedPlace):
    """A line of the conversation tree."""

    kind: Kind
    subtype: str
    """An attachment's type, a system line's subtype, or else the line's type."""
    uuid: str
    parent_uuid: str | None
    version: str | None
    sidechain: bool
    parent: "Node | None" = None
    before: "Node | None" = None
    """For a line that starts a new context, the end of the context that it replaced."""
    bridged: bool = False
    """Whether the parent is missing, and the line before stands in for it."""
    reply: "Reply | None" = None
    """The reply that this line is part of, or answers."""
    answers: str | None = None
    """The id of the tool call whose result this line holds, or that it belongs with."""
    held_back: bool = False
    """Whether it was saved beside a running turn, which goes on without it. The next prompt brings it in."""

    @property
    def is_tool_hook(self) -> bool:
        return self.answers is not None and self.subtype.startswith("hook_")


class Reply(Struct, eq=False):
    """One response of the model, saved as a line for each block."""

    request: FoundRequest | None
    """None if Claude Code wrote the reply in the model's place."""
    first: Node
    last: Node
    members: list[Node] = field(default_factory=list)
    """Its own lines, its tool results and what trails those, in order."""
    stop_reason: str | None = None
    tool_calls: list[str] = field(default_factory=list)
    asked_model: str | None = None
    """The model as the request named it; in older versions, as the response did."""
    agent_type: str = ""
    says_something: bool = False
    """False for a reply that only thought, which is left out of later requests."""
    effort: str | None = None
    """Set where the model takes its effort from the conversation."""
