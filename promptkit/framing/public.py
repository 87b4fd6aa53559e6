"""Turn a body that Codex sends into one for the public Responses API, accounting for every change.

None stands for an unknown value anywhere in a rebuilt body, and is carried over as it is.
"""

from copy import copy
from dataclasses import dataclass, field
from typing import Literal

from promptkit.apis.content import LABELS
from promptkit.framing import public_types as types
from promptkit.framing.public_tools import DEFAULT_NAMESPACE, Declared, merge_tools
from promptkit.records.errors import InputError, UnsupportedError
from promptkit.records.pointers import join
from promptkit.records.values import Json, JsonObject, as_object

Action = Literal["moved", "dropped", "added", "changed"]


@dataclass(frozen=True, slots=True)
class Adjustment:
    """One difference from the native body, at a pointer into that body."""

    pointer: str
    action: Action
    reason: str


@dataclass(frozen=True, slots=True)
class PublicRequest:
    """A body for the public Responses API, and what it took to get there."""

    body: JsonObject
    changes: tuple[Adjustment, ...]
    _places: dict[str, str | None] = field(repr=False)

    def pointer(self, native_pointer: str) -> str | None:
        """Where a part of the native body went, or None if it was dropped."""
        parent = native_pointer
        while parent and parent not in self._places:
            parent = parent.rpartition("/")[0]
        place = self._places.get(parent, "")
        return None if place is None else place + native_pointer[len(parent) :]


def to_public(body: JsonObject) -> PublicRequest:
    """The public form of a native Codex body, with instructions and tools at the top level.

    The body is not changed. Raises UnsupportedError, with the reason, if it holds an item, a
    content part or a tool that has no public type.
    """
    if not isinstance(body, dict):
        raise InputError(f"expected a body, such as `frame(request).body`, not a {type(body).__name__}")
    return _Conversion().run(body)


class _Conversion:
    def __init__(self) -> None:
        self._changes: list[Adjustment] = []
        self._places: dict[str, str | None] = {}

    def run(self, native: JsonObject) -> PublicRequest:
        public: JsonObject = {key: native[key] for key in ("model", "instructions") if key in native}
        declarations = {"/tools": native["tools"]} if "tools" in native else {}
        items = native.get("input")
        if isinstance(items, list):
            items = self._input(native, public, declarations)
        if declarations:
            public["tools"] = self._tools(declarations)
        if "input" in native:
            public["input"] = items
        settings = {key: value for key, value in native.items() if key not in public}
        public |= self._fitted(settings, types.BODY, "")
        return PublicRequest(public, tuple(self._changes), self._places)

    def _input(self, native: JsonObject, public: JsonObject, declarations: JsonObject) -> list[Json]:
        """The items that stay in the input. Instructions go to `public` and tools to `declarations`."""
        items: list[Json] = []
        at_start = not native.get("instructions") and not native.get("previous_response_id")
        for index, item in enumerate(native["input"]):
            pointer = join("input", index)
            if as_object(item).get("type") == "additional_tools":
                declarations[f"{pointer}/tools"] = item.get("tools", [])
                late = "; they now apply from the start" if items else ""
                self._note(pointer, "moved", f"tools go in the top-level `tools`{late}")
                self._places[pointer] = None
                continue
            if at_start and _is_base_instructions(item):
                public["instructions"] = item["content"][0].get("text")
                self._note(pointer, "moved", "base instructions go in the top-level `instructions`")
                self._places |= {pointer: None, f"{pointer}/content/0/text": "/instructions"}
            else:
                self._places[pointer] = join("input", len(items))
                items += self._item(item, pointer, len(items))
            at_start = False
        return items

    def _item(self, item: Json, pointer: str, position: int) -> list[Json]:
        if not isinstance(item, dict):
            return [item]
        kind = item.get("type", "message")
        if kind == "message":
            if item.get("role") != "assistant" or not isinstance(item.get("content"), list):
                return [self._fitted(item, types.INPUT_MESSAGE, pointer)]
            if "id" in item:
                return [self._fitted(item, types.OUTPUT_MESSAGE, pointer)]
            return self._plain_replies(item, pointer, position)
        if kind in types.SERVER_TRACES and (missing := _missing(item, types.ITEMS[kind])):
            self._drop(pointer, f"a public {kind} item needs its `{missing}`, which Codex did not send")
            return []
        if kind == "reasoning" and item.get("content", ()) is None:
            self._drop(f"{pointer}/content", "a public reasoning item has no null `content`")
            item = {key: value for key, value in item.items() if key != "content"}
        return [self._typed(item, types.ITEMS, pointer)]

    def _plain_replies(self, item: JsonObject, pointer: str, position: int) -> list[Json]:
        """An assistant message without an id is public only with a string for its content."""
        message = self._fitted({**item, "content": ""}, types.INPUT_MESSAGE, pointer)
        self._note(f"{pointer}/content", "changed", "an assistant message without an id holds plain text")
        replies = []
        for index, part in enumerate(item["content"]):
            key = "refusal" if "refusal" in as_object(part) else "text"
            self._places[f"{pointer}/content/{index}"] = None
            self._places[f"{pointer}/content/{index}/{key}"] = join("input", position + index, "content")
            replies.append(message | {"content": as_object(part).get(key)})
        return replies or [message]

    def _tools(self, declarations: JsonObject) -> Json:
        if not all(isinstance(tools, list) for tools in declarations.values()):
            for pointer, tools in declarations.items():  # one unknown list makes the merged one unknown
                self._places[pointer] = None if isinstance(tools, list) else "/tools"
            return None
        declared = [
            Declared(f"{pointer}/{index}", self._typed(tool, types.TOOLS, f"{pointer}/{index}"))
            for pointer, tools in declarations.items()
            for index, tool in enumerate(tools)
        ]
        merged = merge_tools(declared)
        for pointer in merged.unwrapped:
            self._note(pointer, "changed", f"calls name no namespace for the tools in `{DEFAULT_NAMESPACE}`")
        for pointer in merged.replaced:
            self._drop(pointer, "a later declaration replaces it")
        self._places |= dict.fromkeys(declarations, "/tools") | merged.places
        return merged.tools

    def _typed(self, value: Json, known: dict[str, types.Shape | None], pointer: str) -> Json:
        if not isinstance(value, dict):
            return value
        kind = str(value.get("type"))
        if kind not in known:
            raise UnsupportedError(f"{pointer} is of type {kind!r}, which the public Responses API lacks")
        shape = known[kind]
        return value if shape is None else self._fitted(value, shape, pointer)

    def _fitted(self, value: JsonObject, shape: types.Shape, pointer: str) -> JsonObject:
        if missing := _missing(value, shape):
            raise UnsupportedError(f"{pointer} has no `{missing}`, which the public Responses API requires")
        fitted: JsonObject = {}
        for key, inner in value.items():
            place = pointer + join(key)
            if key not in shape.required and key not in shape.optional:
                self._drop(place, f"the public type has no `{key}`")
            elif key in types.CHOICES and inner is not None and inner not in types.CHOICES[key]:
                self._drop(place, f"the public API has no {key} {inner!r}, so its default applies")
            elif key in types.MEMBERS and isinstance(inner, list):
                known = types.MEMBERS[key]
                fitted[key] = [self._typed(member, known, f"{place}/{n}") for n, member in enumerate(inner)]
            elif key in types.SETTINGS and isinstance(inner, dict):
                if setting := self._fitted(inner, types.SETTINGS[key], place):
                    fitted[key] = setting
                else:
                    self._drop(place, "nothing is left in it")
            else:
                fitted[key] = inner
        for key, default in shape.defaults.items():
            if key not in fitted:
                fitted[key] = copy(default)
                self._note(pointer + join(key), "added", f"the public type requires `{key}`")
        return fitted

    def _drop(self, pointer: str, reason: str) -> None:
        self._places[pointer] = None
        self._note(pointer, "dropped", reason)

    def _note(self, pointer: str, action: Action, reason: str) -> None:
        self._changes.append(Adjustment(pointer, action, reason))


def _missing(value: JsonObject, shape: types.Shape | None) -> str | None:
    return min(shape.required - value.keys(), default=None) if shape else None


def _is_base_instructions(item: Json) -> bool:
    """Whether the first message is the base instructions. Only OpenAI is sent the label that says so."""
    content = as_object(item).get("content")
    if as_object(item).get("role") != "developer" or not isinstance(content, list) or len(content) != 1:
        return False
    kinds = as_object(item.get(LABELS)).get("content_item_kinds")
    return as_object(content[0]).get("type") == "input_text" and kinds in (None, ["model.base_instructions"])
