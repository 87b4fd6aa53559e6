"""A session's messages in one shape for both versions. Parts are compared by identity."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from promptkit.agents.tracing import Said
from promptkit.records.errors import Problems
from promptkit.records.transcript import EntryKind
from promptkit.records.usage import Usage, count_of
from promptkit.records.values import Json, JsonObject, as_object, loads


@dataclass(frozen=True, slots=True, eq=False)
class Words:
    text: Said
    kind: EntryKind
    label: str = ""
    native: JsonObject = field(default_factory=dict)
    """The provider's own id or signature for it."""


@dataclass(frozen=True, slots=True, eq=False)
class Media:
    mime: str
    url: str
    name: str


@dataclass(frozen=True, slots=True, eq=False)
class ToolCall:
    id: str
    name: str
    input: Json
    source: str
    result: tuple[Said | Media, ...]
    status: Literal["completed", "failed", "cancelled"]
    is_error: bool
    """As the model is told."""
    native: JsonObject = field(default_factory=dict)
    child: str | None = None


Part = Words | Media | ToolCall


@dataclass(eq=False, slots=True, kw_only=True)
class Step:
    id: str
    version: Literal[1, 2]
    kind: str
    """`user`, `assistant` and `compaction` in both versions, and version 2's other types."""
    created: int
    source: str
    data: JsonObject
    parts: list[Part] = field(default_factory=list)
    model: str | None = None
    provider: str | None = None
    error: str | None = None
    is_request: bool = False
    order: int = 0
    """Version 2's number for it within its session."""

    def usage(self) -> Usage:
        """opencode takes cached tokens out of `input`, and reasoning out of `output`."""
        tokens = as_object(self.data.get("tokens"))
        read, written = (count_of(as_object(tokens.get("cache")).get(key)) for key in ("read", "write"))
        reasoning = count_of(tokens.get("reasoning"))
        return Usage(
            input=count_of(tokens.get("input")) + read + written,
            cached_input=read,
            cache_write=written,
            output=count_of(tokens.get("output")) + reasoning,
            reasoning=reasoning,
        )

    def shares_model(self, other: "Step") -> bool:
        return (self.provider, self.model) == (other.provider, other.model)


class Turn(NamedTuple):
    """A message in context."""

    role: Literal["user", "assistant", "system"]
    parts: tuple[Part, ...]
    is_own: bool = False
    """Whether the provider's ids and signatures go with it, as they do to the model that wrote it."""


def row_data(text: Json, id: str, path: str, problems: Problems) -> JsonObject:
    try:
        return as_object(loads(text))
    except (ValueError, TypeError, RecursionError):
        problems.add(f"skipped a damaged row of message {id}", path)
        return {}
