"""What one fast pass over a history file keeps: enough to list and count it without reading it again.

A survey is plain data. It is cached, and takes further lines as its file grows.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Struct

from promptkit.records.thread import ThreadInfo
from promptkit.records.usage import CacheMiss, Service, Tokens
from promptkit.records.values import Json

TITLE_LENGTH = 200

Count = Annotated[int, Meta(ge=0)] | None


class ContentPart(Struct, gc=False):
    """A part of a message or of a tool's result. An image in it is skipped, not decoded."""

    text: str | None = None
    content: "Content" = None
    tool_use_id: str | None = None


Content = str | ContentPart | list[ContentPart | str | None] | None


class SurveyedStep(Struct, array_like=True, gc=False):
    """Something that counts once, however many files repeat it."""

    key: str
    """Equal in a copy and its original."""
    scope: str | None
    """Where the file says it happened: the turn in Codex, the session in Claude Code."""
    ordinal: int | None
    time: float | None
    model: str | None


class RequestUsage(SurveyedStep, array_like=True, gc=False):
    """One model request."""

    tokens: Tokens | None = None
    """None where history shows the request but not its usage."""
    response_id: str | None = None
    partial: bool = False
    """Whether the tokens were saved before the response ended, and so may be too few."""
    service: Service | None = None
    """From `service_of`; None for the standard terms."""
    cache_miss: CacheMiss | None = None
    web_searches: int = 0


class ToolResult(SurveyedStep, array_like=True, gc=False):
    size: int = 0


class AgentTotal(Struct, array_like=True, gc=False):
    """The agent's own sum for one model, over a thread and the sub-agents it spawned."""

    model: str | None
    """None for a sum over all models."""
    tokens: Tokens
    cost: Decimal | None = None
    since: float | None = None
    """When the agent began this sum. Sums of one model must not overlap."""
    until: float | None = None
    """The time of the last record before the sum was saved."""
    web_searches: int = 0


@dataclass
class ThreadUsage:
    """The part of some related files that one thread did itself."""

    info: ThreadInfo
    title: str
    updated: float | None
    requests: list[RequestUsage]
    results: list[ToolResult]
    by_turn: bool = False
    """Whether each request stands for a whole turn, as in a protocol log that counts only by turn."""
    is_captured: bool = False
    """Whether it is known only from its traffic, so that the agent's own account of it comes first."""
    is_damaged: bool = False
    """Whether its reader lost part of it."""
    agent_totals: list[AgentTotal] = field(default_factory=list)
    """What exceeds the requests of the same period is reported as `unitemized`."""
    depends_on: tuple[str, ...] = ()
    """Files of settings that were consulted. They need not exist; a change has the thread counted again."""


def seconds(timestamp: Json) -> float | None:
    """An ISO 8601 time as seconds since 1970, taken as UTC if it names no zone. None if it is no time."""
    try:
        time = datetime.fromisoformat(timestamp)
    except (TypeError, ValueError):
        return None
    return time.timestamp() if time.tzinfo and 1 < time.year < 9999 else seconds_of(time)


def seconds_of(time: datetime | None) -> float | None:
    if time is None or not 1 < time.year < 9999:  # the calendar's ends cannot be moved to every time zone
        return None
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def text_size(content: Content) -> int:
    """The UTF-8 bytes of a string, or of the text in some parts."""
    if isinstance(content, str):
        return len(content) if content.isascii() else len(content.encode("utf-8", "replace"))
    if isinstance(content, ContentPart):
        return text_size(content.text) or text_size(content.content)
    return sum(map(text_size, content or ()))


def title_of(texts: Iterable[Json]) -> str:
    """The start of the first text that is more than white space, on one line."""
    for text in texts:
        if isinstance(text, str) and (words := text.lstrip()[:TITLE_LENGTH].split()):
            return " ".join(words)
    return ""
