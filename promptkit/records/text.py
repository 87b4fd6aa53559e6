"""Text that knows where each of its pieces came from.

A `Text` is a sequence of segments, so no character can lack an origin. Offsets count code points.
"""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

OriginKind = Literal["upstream", "template", "file", "mcp", "runtime", "user", "model", "tool", "unknown"]


class Record(BaseModel):
    """An immutable record that refuses fields it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, use_attribute_docstrings=True)


class Origin(Record):
    """Where a piece of text came from."""

    kind: OriginKind
    source: str = ""
    """A location a person can open: a release with path and pointer, or a file with a line."""
    label: str = ""
    """A short name for what the text is, such as `AGENTS.md` or `current date`."""


UNKNOWN = Origin(kind="unknown")

_NEEDS_ORIGIN = "both sides of `+` must be a Text; give the string its origin with `Text.of(string, origin)`"


class Segment(Record):
    """A run of characters with one origin."""

    text: str
    origin: Origin


class Span(Record):
    """The origin of characters `start` to `end` of the string at `pointer` in a request body."""

    pointer: str
    start: int
    end: int
    origin: Origin


class Text(Record):
    """A string with the origin of every character. `in`, `len`, `str` and `+` with another Text work."""

    segments: tuple[Segment, ...] = ()

    @classmethod
    def of(cls, text: str, origin: Origin) -> Self:
        """A text with one origin."""
        return cls(segments=(Segment(text=text, origin=origin),) if text else ())

    def spans(self, pointer: str = "") -> Iterator[Span]:
        """The segments as offsets, for a text that stands at `pointer`."""
        start = 0
        for segment in self.segments:
            end = start + len(segment.text)
            yield Span(pointer=pointer, start=start, end=end, origin=segment.origin)
            start = end

    def __add__(self, other: "Text") -> "Text":
        if isinstance(other, str):
            raise TypeError(_NEEDS_ORIGIN)
        if not isinstance(other, Text):
            return NotImplemented
        return Text(segments=self.segments + other.segments)

    def __radd__(self, other: "Text") -> "Text":
        if isinstance(other, str):
            raise TypeError(_NEEDS_ORIGIN)
        return NotImplemented

    def __contains__(self, part: "str | Text") -> bool:
        return (str(part) if isinstance(part, Text) else part) in str(self)

    def __len__(self) -> int:
        return sum(len(segment.text) for segment in self.segments)

    def __str__(self) -> str:
        return "".join(segment.text for segment in self.segments)
