"""A request and its messages in the making, and the style in which the request lays them out."""

from dataclasses import dataclass, field
from functools import cached_property

from promptkit.agents.claude.rebuild.request_log import logged_hash
from promptkit.agents.claude.rebuild.versions import Version, numbers_of, version_of
from promptkit.agents.claude.transcript.attachments import Excerpt
from promptkit.agents.claude.transcript.nodes import Node, OrderedPlace
from promptkit.records.draft import Draft
from promptkit.records.values import JsonObject, as_objects


@dataclass(frozen=True, slots=True, kw_only=True)
class Style:
    """What decides how one request lays out its lines."""

    model: str | None
    version: str | None
    system_turns: bool
    worded_since: tuple[int, ...] | None
    """The oldest version that saved the wording of its reminders in this transcript."""
    can_delegate: bool
    is_logged: bool
    """Whether the request log can supply wording that the lines lack."""
    keeps_thinking: bool | None
    """Whether another model's thinking is sent on; None where no record of the request says."""
    cleared_calls: frozenset[str]
    """The calls whose results a line says were emptied."""
    searches_tools: bool
    """Whether the transcript shows that tools were loaded on demand."""

    @property
    def rules(self) -> Version:
        return version_of(self.version)

    @property
    def worded(self) -> bool:
        return self.saves_wording(self.version)

    def saves_wording(self, version: str | None) -> bool:
        return self.worded_since is not None and self.worded_since <= numbers_of(version)


@dataclass
class MessageDraft:
    """One message, with the lines that it was made from."""

    message: JsonObject
    lines: list[Node] = field(default_factory=list)
    excerpts: dict[str, Excerpt] = field(default_factory=dict)
    """What is known of each unknown text, by its pointer within the message."""
    assumptions: dict[str, str] = field(default_factory=dict)
    """Why each place in doubt is so, by its pointer within the message."""
    may_shift: bool = False
    """Whether it may have been more messages, or none."""
    logged_at: str | None = None
    """The place of the message in the request log, if it was taken from there."""

    @cached_property
    def hash(self) -> str:
        return logged_hash(self.message)

    def settle(self) -> "MessageDraft":
        """Put null in the place of each text that is known only in part."""
        places = [("/content", self.message, "content")]
        for at, block in enumerate(as_objects(self.message["content"])):
            places += [(f"/content/{at}/{key}", block, key) for key in ("text", "content")]
        for pointer, holder, key in places:
            if isinstance(holder.get(key), Excerpt):
                self.excerpts[pointer], holder[key] = holder[key], None
        return self


@dataclass
class RequestDraft(Draft):
    """A request, with what it was made from."""

    messages: list[MessageDraft] = field(default_factory=list)
    logged: JsonObject = field(default_factory=dict)
    """Its record in the request log, or an empty one."""
    prefix_place: OrderedPlace | None = None
    """The record that holds its system prompt and tools."""
    prompt_sections: list[str] = field(default_factory=list)
    """The sections of its system prompt, where a snapshot shows them."""
