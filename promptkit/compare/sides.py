"""One of two requests that are compared: what is known of it, and where its text came from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from promptkit.apis.parts import (
    INSTRUCTION_FIELDS,
    ITEM_FIELDS,
    common_prefix,
    is_tool_item,
    items_field,
    label,
    tools_of,
    value_at,
)
from promptkit.compare.changes import Change
from promptkit.compare.origins import Origins
from promptkit.compare.rules import BETA_HEADER, CLOUD_PLATFORM, SERVER_THREAD, WEBSOCKET_DELTA
from promptkit.records.pointers import join, split, within
from promptkit.records.rebuilt import Api, Rebuilt
from promptkit.records.values import Json, JsonObject, as_object, as_text

if TYPE_CHECKING:
    from promptkit.records.text import Origin
    from promptkit.records.wire import Wire

WHOLE = ""
"""The pointer to a whole request."""


@dataclass
class Side:
    """One of two requests that are compared."""

    body: JsonObject
    name: str = ""
    api: Api = "responses"
    origins: Origins | None = None
    unknown: tuple[str, ...] = ()
    excerpts: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    assumed: tuple[str, ...] = ()
    is_rebuilt: bool = False
    held: int = 0
    """For an expanded delta, how many leading items the server carried over."""
    kept: int = 0
    """How many leading items the thread's previous request is known to have had too."""
    rules: frozenset[str] = frozenset()
    """The rules that it took to read the body from what was sent."""
    aside: JsonObject = field(default_factory=dict)
    """Fields that an SDK sends in a header or adds by itself. They count only if the other side has them."""
    unmasked: JsonObject | None = None
    is_api_guessed: bool = False
    """Whether it is a bare body, whose API was told from its shape."""
    wire: "Wire | None" = None
    """The captured request with its reply, if that is what this is."""
    is_confirmed: bool = True
    """False for a recorded request that its run's capture lacks, and that may not have been sent so."""

    @classmethod
    def of_rebuilt(cls, rebuilt: Rebuilt, name: str = "", origins: Origins | None = None) -> "Side":
        return cls(
            body=rebuilt.body_with_excerpts(),
            name=name,
            api=rebuilt.api,
            origins=origins,
            unknown=rebuilt.unknown,
            excerpts=rebuilt.excerpts,
            assumed=rebuilt.assumed,
            is_rebuilt=True,
        )

    @classmethod
    def of_wire(cls, wire: "Wire", name: str = "") -> "Side":
        """The request as the provider understood it: a delta is whole, and a platform is undone."""
        if wire.unreadable:
            return cls({}, name, wire.api, unknown=(WHOLE,))
        side = cls(wire.as_meant(), name, wire.api, unknown=wire.withheld, wire=wire)
        if wire.compacts is not None or "betas" in wire.lifted:  # with no address, it has no headers either
            side.aside["betas"] = wire.lifted.get("betas", [])
        if "deployment" in wire.lifted:
            side.aside["model"] = wire.lifted["deployment"]
        if wire.platform:
            side._set_platform_aside(wire.body())
        if wire.carried is None:  # a Messages thread also holds the instructions and tools
            held = [name for name in ("system", "tools") if "thread" in side.body and name not in side.body]
            side.unknown = tuple(map(join, [items_field(side.body), *held]))
        else:
            side.held = len(wire.carried)
            side._drop_link(wire)
        return side

    def _set_platform_aside(self, sent: JsonObject) -> None:
        self.aside |= {key: value for key, value in sent.items() if key not in self.body}
        if "model" in sent and sent["model"] != self.body["model"]:  # the address and the body name two
            self.body["model"] = [self.body["model"], sent["model"]]
        self.rules |= {CLOUD_PLATFORM}

    def _drop_link(self, wire: "Wire") -> None:
        """The link of an expanded delta has served its purpose, if a server would have followed it."""
        # Only a WebSocket's server keeps a response that it was told not to store.
        is_held = wire.transport == "websocket" or (wire.carried and self.body.get("store") is not False)
        if wire.api == "responses" and is_held and isinstance(self.body.get("previous_response_id"), str):
            del self.body["previous_response_id"]
            self.rules |= {WEBSOCKET_DELTA}
        elif wire.api == "messages" and _is_thread_link(self.body.get("thread")):
            self.aside["thread"] = self.body.pop("thread")
            self.rules |= {SERVER_THREAD}

    def beside(self, other: "Side") -> "Side":
        """This side as far as it can be compared with the other, which may have fields that it set aside."""
        if self.is_rebuilt:
            return self if other.is_rebuilt else self._without_assumed_instructions()
        lacking = other.body.keys() - self.body.keys()
        shared = {key: value for key, value in self.aside.items() if key in lacking}
        unknown, rules = self.unknown, self.rules
        if "betas" in shared:
            rules |= {BETA_HEADER}
            if isinstance(betas := other.body["betas"], list) and each_beta(betas) == shared["betas"]:
                shared["betas"] = betas
        elif "betas" in lacking and self.wire:
            unknown += ("/betas",)
        return replace(self, body=self.body | shared, unknown=unknown, rules=rules)

    def _without_assumed_instructions(self) -> "Side":
        """Pieces of instructions cannot be looked for in blocks whose division history does not tell."""
        assumed = [pointer for pointer in map(join, INSTRUCTION_FIELDS) if pointer in self.assumed]
        if not any(within(pointer, assumed) for pointer in self.excerpts):
            return self
        excerpts = {place: pieces for place, pieces in self.excerpts.items() if not within(place, assumed)}
        return replace(self, unknown=(*assumed, *self.unknown), excerpts=excerpts)

    def hides(self, pointer: str, *, lacks: bool) -> bool:
        """Whether a place is unknown. An element that this side `lacks` is not the unknown one beside it."""
        parent = pointer.rpartition("/")[0]
        is_lacking_element = lacks and isinstance(value_at(self.body, parent), list)
        return within(parent if is_lacking_element else pointer, self.unknown)

    def tools_at(self, pointer: str, *, whole: bool) -> list[str]:
        """The tool that a place lies in or, for a `whole` value, also the tools inside it."""
        name, *rest = split(pointer)
        if name in ITEM_FIELDS and rest and not is_tool_item(value_at(self.body, join(name, rest[0]))):
            return []
        return [
            tool.name
            for tool in tools_of(self.body if name in ITEM_FIELDS else {name: self.body.get(name)})
            if within(pointer, [tool.pointer]) or (whole and within(tool.pointer, [pointer]))
        ]

    def subject(self, pointer: str, *, whole: bool) -> str:
        name, *rest = split(pointer)
        if tools := self.tools_at(pointer, whole=whole):
            return f"tool {tools[0]}" if len(tools) == 1 else f"tools {', '.join(tools)}"
        if name in ITEM_FIELDS and rest:
            return label(value_at(self.body, join(name, rest[0]))) or "item"
        if name in INSTRUCTION_FIELDS:
            return "instructions"
        return name if name in ITEM_FIELDS else "setting"

    def origin(self, pointer: str, offset: int) -> "Origin | None":
        if not self.origins:
            return None
        value = value_at(self.unmasked or self.body, pointer)
        if self.unmasked:  # masks change the length of a line, but not the number of lines
            *lines, start = as_text(value_at(self.body, pointer))[:offset].split("\n")
            original = as_text(value).split("\n")
            offset = sum(len(line) + 1 for line in original[: len(lines)]) + len(start)
        return self.origins(pointer, value, offset)


def each_beta(betas: list[Json]) -> list[Json]:
    """An SDK joins them with commas for the header, so one entry may hold several."""
    return [
        each
        for beta in betas
        for each in (map(str.strip, beta.split(",")) if isinstance(beta, str) else [beta])
    ]


def _is_thread_link(value: Json) -> bool:
    previous = as_text(as_object(value).get("previous_message_id"))
    return value in ({"type": "create"}, {"type": "continue", "previous_message_id": previous})


def is_unknown(change: Change, first: Side, second: Side) -> bool:
    """Whether a change lies in a part that one of the sides cannot tell."""
    ours, theirs = first.excerpts.get(change.pointer), second.excerpts.get(change.new_pointer)
    are_texts = isinstance(change.before, str) and isinstance(change.after, str)
    if are_texts and (ours or theirs) and change.pointer.count("/") == change.new_pointer.count("/"):
        if ours and theirs:
            return False
        return _could_hold(change.after, ours) if ours else _could_hold(change.before, theirs or ())
    return first.hides(change.pointer, lacks=change.kind == "added") or second.hides(
        change.new_pointer, lacks=change.kind == "removed"
    )


def _could_hold(text: str, excerpt: Sequence[str | None]) -> bool:
    """Whether a text is the saved pieces in order, with any wording where the excerpt has a gap."""
    stretches = [""]
    for piece in excerpt:
        if piece is None:
            stretches.append("")
        else:
            stretches[-1] += piece
    place = len(stretches[0])
    for stretch in stretches[1:-1]:
        if (found := text.find(stretch, place)) < 0:
            return False
        place = found + len(stretch)
    return text.startswith(stretches[0]) and text[place:].endswith(stretches[-1])


def explained(changes: Iterable[Change], first: Side, second: Side) -> list[Change]:
    """The changes with their subjects and origins."""
    return [_explain(change, first, second) for change in changes]


def _explain(change: Change, first: Side, second: Side) -> Change:
    places = [] if change.kind == "removed" else [(second, change.new_pointer)]
    if change.kind != "added":
        places.append((first, change.pointer))
    side, pointer = places[-1]
    offset = common_prefix(as_text(change.before), as_text(change.after))
    origins = [origin for side, pointer in places if (origin := side.origin(pointer, offset))]
    known = [origin for origin in origins if origin.kind != "unknown"]
    subject = side.subject(pointer, whole=change.kind != "changed")
    return replace(change, subject=subject, origin=next(iter(known or origins), None))
