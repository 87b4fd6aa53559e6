"""A session's messages in one shape for both versions. Parts are compared by identity."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Literal, NamedTuple

from promptkit.agents.tracing import Piece, Said
from promptkit.files.text import is_too_deep
from promptkit.records.errors import Problems
from promptkit.records.transcript import EntryKind
from promptkit.records.usage import Usage, count_of
from promptkit.records.values import Json, JsonObject, as_object, loads

DAMAGED_ROW = "skipped a damaged row of message"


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


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class ToolCall:
    id: str
    name: str
    input: Json
    source: str
    result: tuple[Said | Media, ...] = ()
    status: Literal["completed", "failed", "cancelled"] = "completed"
    is_error: bool = False
    """Whether the model is told that the call failed."""
    native: JsonObject = field(default_factory=dict)
    child: str | None = None


StepPart = Words | Media | ToolCall


@dataclass(eq=False, slots=True, kw_only=True)
class SessionStep:
    id: str
    version: Literal[1, 2]
    kind: str
    """`user`, `assistant` and `compaction` in both versions, and version 2's other types."""
    created: int
    source: str
    data: JsonObject
    parts: list[StepPart] = field(default_factory=list)
    model: str | None = None
    provider: str | None = None
    error: str | None = None
    is_request: bool = False
    order: int = 0
    """Its number within the session: version 2 has one for each step, version 1 only for those undone."""
    undone: int | None = None
    """The number of the event with which the user's undo removed it."""

    def usage(self) -> Usage:
        tokens = as_object(self.data.get("tokens"))
        cache = as_object(tokens.get("cache"))
        return usage_of(
            tokens.get("input"),
            cache.get("read"),
            cache.get("write"),
            tokens.get("output"),
            tokens.get("reasoning"),
        )

    def was_undone_before(self, later: "SessionStep") -> bool:
        """An undo removes all that follows a message, so a step that remains came after it."""
        return self.undone is not None and not (later.undone and later.order < self.undone)

    def shares_model(self, other: "SessionStep") -> bool:
        return (self.provider, self.model) == (other.provider, other.model)


class Turn(NamedTuple):
    """A message in context."""

    role: Literal["user", "assistant", "system"]
    parts: tuple[StepPart, ...]
    is_own: bool = False
    """Whether the provider's ids and signatures go with it, as they do to the model that wrote it."""


def usage_of(fresh: Json, read: Json, written: Json, output: Json, reasoning: Json) -> Usage:
    """opencode takes cached tokens out of its input, and reasoning out of its output."""
    fresh, read, written, output, reasoning = map(count_of, (fresh, read, written, output, reasoning))
    return Usage(
        input=fresh + read + written,
        cached_input=read,
        cache_write=written,
        output=output + reasoning,
        reasoning=reasoning,
    )


def release_of(version: str) -> tuple[int, ...]:
    """Empty for a development build, which is named `local` or `0.0.0-…`."""
    found = re.match(r"(?!0\.0\.0)(\d{1,9})\.(\d{1,9})\.(\d{1,9})", version)
    return tuple(map(int, found.groups())) if found else ()


def rules_piece(path: str, text: str) -> Piece:
    return Piece(text, "file", PureWindowsPath(path).name, f"{path}:1")


def row_data(text: Json, id: str, path: str, problems: Problems) -> JsonObject:
    with suppress(ValueError, TypeError, RecursionError):
        if not is_too_deep(data := loads(text)):
            return as_object(data)
    problems.add(f"{DAMAGED_ROW} {id}", path)
    return {}
