"""Where a request stops extending an earlier one, in the order in which providers cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, count, zip_longest
from operator import is_not
from typing import Literal

from promptkit.apis.content import as_blocks
from promptkit.apis.parts import (
    INSTRUCTION_FIELDS,
    ITEM_FIELDS,
    as_read,
    is_billing,
    is_tool_item,
    items_field,
    items_of,
    place_in,
    same,
)
from promptkit.records.pointers import join, split, within
from promptkit.records.values import Json, JsonObject, as_object, compact

Area = Literal["model", "tools", "instructions", "settings", "history"]

_CACHE_ORDER: tuple[Area, ...] = ("model", "tools", "instructions", "settings", "history")
# The settings that Anthropic or OpenAI document as part of the prompt or of the cache's key.
_SETTINGS = (
    "context_management",
    "mcp_servers",
    "output_config",
    "output_format",
    "parallel_tool_calls",
    "prompt",
    "prompt_cache_key",
    "reasoning",
    "reasoning_effort",
    "response_format",
    "service_tier",
    "speed",
    "text",
    "thinking",
    "tool_choice",
    "verbosity",
    "web_search_options",
)
_AREAS: dict[str, Area] = {
    "model": "model",
    "tools": "tools",
    **dict.fromkeys(INSTRUCTION_FIELDS, "instructions"),
    **dict.fromkeys(_SETTINGS, "settings"),
}
_MARKER = "prompt_cache_breakpoint"
_ORDERED = ("input_schema", "parameters", "input")
"""The objects that a model reads as JSON text, so that the order of their keys counts."""


@dataclass(frozen=True, slots=True)
class Parting:
    """The first difference in one area. The pointer is into the later request."""

    area: Area
    pointer: str
    before: Json
    after: Json


@dataclass
class Prefix:
    """How much of an earlier request a later one repeats."""

    earlier: JsonObject
    later: JsonObject
    doubtful: tuple[str, ...]
    """The places that are unknown or assumed on either side. A difference there proves nothing."""
    partings: list[Parting] = field(init=False)
    shared_items: int = field(init=False, default=0)
    passed: dict[str, str] = field(init=False, default_factory=dict)
    """Differences that the model does not read: what each is, and where it first occurs."""

    def __post_init__(self) -> None:
        found: dict[Area, Parting] = {}
        for parting in (*self._in_fields(), *self._in_items()):
            found.setdefault(parting.area, parting)
        self.partings = [found[area] for area in _CACHE_ORDER if area in found]

    def covers(self, pointer: str) -> bool:
        """Whether a place lies in a field that the cache depends on, or in one of the shared items."""
        name, *rest = split(pointer)
        if name in ITEM_FIELDS:
            return not rest or int(rest[0]) < self.shared_items
        return name in _AREAS

    def _in_fields(self) -> Iterator[Parting]:
        for name, area in _AREAS.items():
            before, after = self.earlier.get(name), self.later.get(name)
            if _reads_alike(before, after) or (after is None and is_held_by_server(self.later)):
                continue
            if name in ("tools", "system"):
                before, after = self._blocks(name, before, after)
            yield from self._first(area, join(name), before, after)

    def _blocks(self, name: str, before: Json, after: Json) -> tuple[Json, Json]:
        before, after = as_blocks(before or []), as_blocks(after or [])
        if not (isinstance(before, list) and isinstance(after, list)):
            return before, after
        ours, theirs = ([block for block in blocks[:1] if is_billing(block)] for blocks in (before, after))
        if ours != theirs:
            self.passed["billing block"] = join(name, 0)
        return [*map(as_read, theirs + before[len(ours) :])], [*map(as_read, after)]

    def _in_items(self) -> Iterator[Parting]:
        items, name = items_of(self.later), items_field(self.later)
        if is_held_by_server(self.later):
            return
        if not items:
            yield from self._first("history", join(name), self.earlier.get(name), self.later.get(name))
            return
        earlier = items_of(self.earlier)
        self.shared_items = identical_length(earlier, items)
        for index, before in enumerate(earlier[self.shared_items :], self.shared_items):
            after = items[index] if index < len(items) else None
            if not _reads_alike(before, after):
                if index == len(earlier) - 1:
                    after = _cut_to_length(after, before)
                pointer = join(name, index)
                area = _item_area(items[: index + 1], before, after)
                if partings := list(self._first(area, pointer, as_read(before), as_read(after))):
                    yield from partings
                    return
                if "id" in as_object(after):
                    self.passed.setdefault("item ids and labels", pointer)
            self.shared_items = index + 1

    def _first(self, area: Area, pointer: str, before: Json, after: Json) -> Iterator[Parting]:
        for place, ours, theirs in _differences(before, after, pointer):
            if not within(place, self.doubtful):
                yield Parting(area, place_in(self.later, place), ours, theirs)
                return


def identical_length(earlier: Sequence[object], later: Sequence[object]) -> int:
    """How many leading members are the very same objects. It is asked so often that it has no loop."""
    return next(compress(count(), map(is_not, earlier, later)), min(len(earlier), len(later)))


def shared_length(earlier: Sequence[Json], later: Sequence[Json]) -> int:
    """How many leading items are equal."""
    end = min(len(earlier), len(later))
    return next((at for at in range(identical_length(earlier, later), end) if earlier[at] != later[at]), end)


def is_held_by_server(body: JsonObject) -> bool:
    """Whether the body carries only what is new, and the provider has the rest."""
    continues = as_object(body.get("thread")).get("type") not in (None, "create")
    return bool(continues or body.get("conversation") or body.get("previous_response_id"))


def _reads_alike(before: Json, after: Json) -> bool:
    return before is after or compact(before) == compact(after)


def _cut_to_length(after: Json, before: Json) -> Json:
    """A last message without the blocks that were added to it, since those only extend the prompt."""
    old, new = (as_blocks(as_object(item).get("content")) for item in (before, after))
    return after | {"content": new[: len(old)]} if isinstance(old, list) and isinstance(new, list) else after


def _item_area(start: list[Json], before: Json, after: Json) -> Area:
    """Some layouts carry tools and instructions as the first items."""
    if not all(map(is_tool_item, start[:-1])):
        return "history"
    if is_tool_item(before) or is_tool_item(after):
        return "tools"
    roles = {str(as_object(item).get("role")) for item in (before, after)}
    return "instructions" if roles <= {"system", "developer"} else "history"


def _differences(
    before: Json, after: Json, pointer: str, *, ordered: bool = False
) -> Iterator[tuple[str, Json, Json]]:
    """Every difference in document order. Parts of different kinds differ as a whole."""
    if _reads_alike(before, after):
        return
    if isinstance(before, list) and isinstance(after, list):
        for index, (ours, theirs) in enumerate(zip_longest(before, after)):
            yield from _differences(ours, theirs, pointer + join(index), ordered=ordered)
    elif isinstance(before, dict) and isinstance(after, dict) and _kind(before) == _kind(after):
        if ordered and before.keys() == after.keys() and list(before) != list(after):
            yield pointer, before, after
        for key in {**after, **before}:
            if key != _MARKER:
                ours, theirs, place = before.get(key), after.get(key), pointer + join(key)
                yield from _differences(ours, theirs, place, ordered=ordered or key in _ORDERED)
    elif not same(before, after):
        yield pointer, before, after


def _kind(part: JsonObject) -> list[Json]:
    return [part.get(key) for key in ("type", "role", "name")]
