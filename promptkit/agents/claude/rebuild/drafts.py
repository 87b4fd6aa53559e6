"""A message in the making, and the style in which a request lays out its messages."""

import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property

from promptkit.agents.claude.rebuild.versions import Version, numbers_of, version_of
from promptkit.agents.claude.transcript.nodes import Node
from promptkit.agents.claude.transcript.wording import blocks_of
from promptkit.records.values import JsonObject, compact

_LARGE_EXPONENT = re.compile(rb"e[1-9]\d+[,}\]]")
_STRING_OR_EXPONENT = re.compile(rb'"(?:[^"\\]++|\\.)*+"|(?<=\d)(e)(?=\d)')


@dataclass(frozen=True, slots=True, kw_only=True)
class Style:
    """What decides how one request lays out its lines."""

    model: str | None
    version: str | None
    system_turns: bool
    worded_since: tuple[int, ...] | None
    """The oldest version that saved the wording of its reminders in this transcript."""
    can_delegate: bool

    @property
    def habits(self) -> Version:
        return version_of(self.version)

    @property
    def worded(self) -> bool:
        return self.saves_wording(self.version)

    def saves_wording(self, version: str | None) -> bool:
        return self.worded_since is not None and self.worded_since <= numbers_of(version)

    def sends_apart(self, line: Node) -> bool:
        is_tool_hook = line.subtype == "hook_additional_context" and line.answers is not None
        return is_tool_hook and self.habits.tool_hooks_apart


@dataclass
class MessageDraft:
    """One message, with the lines that it was made from."""

    message: JsonObject
    lines: list[Node] = field(default_factory=list)
    doubtful: bool = False
    """Whether its blocks may have been arranged otherwise."""
    may_shift: bool = False
    """Whether it may have been more messages, or none."""
    logged_at: str | None = None
    """The place of the message in the request log, if it was taken from there."""

    @cached_property
    def hash(self) -> str:
        return logged_hash(self.message)

    @cached_property
    def holes(self) -> list[str]:
        """Pointers, within the message, to what is unknown."""
        if self.message.get("content") is None:
            return ["/content"]
        return [
            f"/content/{at}/{key}"
            for at, block in enumerate(blocks_of(self.message["content"]))
            for kind, key in (("text", "text"), ("tool_result", "content"))
            if block.get("type") == kind and block.get(key, "") is None
        ]


def logged_hash(value: JsonObject) -> str:
    """SHA-256 of key-sorted JSON as JavaScript writes it, with a sign on every exponent."""
    data = compact(value, sort_keys=True)
    if _LARGE_EXPONENT.search(data):
        data = _STRING_OR_EXPONENT.sub(lambda found: b"e+" if found[1] else found[0], data)
    return hashlib.sha256(data).hexdigest()


def text_block(text: str | None) -> JsonObject:
    return {"type": "text", "text": text}
