"""Say what a change is in, and where its text came from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from promptkit.apis.parts import (
    INSTRUCTION_FIELDS,
    ITEM_FIELDS,
    Tool,
    common_prefix,
    label,
    tools_of,
    value_at,
)
from promptkit.compare.changes import Change
from promptkit.records.pointers import join, split, within
from promptkit.records.rebuilt import Api
from promptkit.records.thread import Thread
from promptkit.records.values import JsonObject, as_text

if TYPE_CHECKING:
    from promptkit.explain.blame import Blame
    from promptkit.records.text import Origin
    from promptkit.records.wire import Wire


@dataclass
class Side:
    """One of two requests that are compared."""

    body: JsonObject
    name: str = ""
    api: Api = "responses"
    thread: Thread | None = None
    index: int | None = None
    unknown: tuple[str, ...] = ()
    held: int | None = None
    """For an expanded delta, how many leading items the server carried over."""
    unmasked: JsonObject | None = None

    @cached_property
    def tools(self) -> list[Tool]:
        return tools_of(self.body)

    @cached_property
    def _blame(self) -> "Blame | None":
        from promptkit.explain.blame import blame

        return blame(self.thread, self.index) if self.thread else None

    def hides(self, pointer: str, *, lacks: bool) -> bool:
        """Whether a place is unknown. An element that this side `lacks` is not the unknown one beside it."""
        parent = pointer.rpartition("/")[0]
        return within(
            parent if lacks and isinstance(value_at(self.body, parent), list) else pointer, self.unknown
        )

    def tools_at(self, pointer: str, *, whole: bool) -> list[str]:
        """The tool that a place lies in or, for a `whole` value, also the tools inside it."""
        return [
            tool.name
            for tool in self.tools
            if within(pointer, [tool.pointer]) or (whole and within(tool.pointer, [pointer]))
        ]

    def subject(self, pointer: str, *, whole: bool) -> str:
        name, *rest = split(pointer)
        if tools := self.tools_at(pointer, whole=whole):
            return f"tool{'s' * (len(tools) > 1)} {', '.join(tools)}"
        if name in ITEM_FIELDS and rest:
            return label(value_at(self.body, join(name, rest[0]))) or "item"
        return "instructions" if name in INSTRUCTION_FIELDS else name if name in ITEM_FIELDS else "setting"

    def origin(self, pointer: str, offset: int) -> "Origin | None":
        from promptkit.explain.blame import main_origin

        if not self._blame:
            return None
        if self.unmasked:  # masks change the length of a line, but not the number of lines
            *lines, start = as_text(value_at(self.body, pointer))[:offset].split("\n")
            original = as_text(value_at(self.unmasked, pointer)).split("\n")
            offset = sum(len(line) + 1 for line in original[: len(lines)]) + len(start)
        return main_origin(self._blame, pointer, offset)


def is_unknown(change: Change, first: Side, second: Side) -> bool:
    """Whether a change lies in a part that one of the sides cannot tell."""
    return first.hides(change.pointer, lacks=change.kind == "added") or second.hides(
        change.new_pointer, lacks=change.kind == "removed"
    )


def explained(changes: Iterable[Change], first: Side, second: Side) -> list[Change]:
    """The changes with their subjects and origins."""
    return [_explain(change, first, second) for change in changes]


def _explain(change: Change, first: Side, second: Side) -> Change:
    places = [(second, change.new_pointer), (first, change.pointer)]
    places = {"added": places[:1], "removed": places[1:]}.get(change.kind, places)
    side, pointer = places[-1]
    offset = common_prefix(as_text(change.before), as_text(change.after))
    origins = [origin for side, pointer in places if (origin := side.origin(pointer, offset))]
    known = [origin for origin in origins if origin.kind != "unknown"]
    subject = side.subject(pointer, whole=change.kind != "changed")
    return replace(change, subject=subject, origin=next(iter(known or origins), None))


def held_items(wire: "Wire") -> int | None:
    """How many items the server held for a delta. A warm-up may have left it none."""
    return len(wire.carried or ()) if wire.carried or wire.transport == "websocket" else None
