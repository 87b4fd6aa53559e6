"""Parse the request bodies of a capture, in time and memory that grow only with what is new in them.

Each request repeats its conversation and its tools. A field or an item is therefore parsed and masked
once, and every body that holds it shares its text and its value.
"""

import json
import re
from collections import deque
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from promptkit.apis.parts import ITEM_FIELDS
from promptkit.records.values import Json, JsonObject, compact, loads
from promptkit.records.wire import SentBody
from promptkit.secrets.masking import Masker

_UNSETTLED_ITEMS = 4
"""The next request may change this many items at the end, since cache markers move on."""
_SETTLED_AT_ONCE = 12
"""Items join their conversation in batches, since that copies its text."""
_CONVERSATIONS = 8
"""How many conversations may take turns and still be continued where each left off."""

_OPENING = re.compile(r"[ \t\r\n]*\{[ \t\r\n]*")
_COLON = re.compile(r"[ \t\r\n]*:[ \t\r\n]*")
_LIST_OPENING = re.compile(r"\[[ \t\r\n]*+(?!\])")
_AFTER_ITEM = re.compile(r"[ \t\r\n]*(?:,[ \t\r\n]*|(?P<end>\]))")
_AFTER_FIELD = re.compile(r'[ \t\r\n]*(?:,[ \t\r\n]*(?=")|(?P<end>\}[ \t\r\n]*\Z))')
_decode = json.JSONDecoder().raw_decode


class _BodyPart(NamedTuple):
    """A field's value or an item, with its credentials masked."""

    text: str
    value: Json


@dataclass(slots=True)
class _Conversation:
    """The leading items of some bodies. It only ever grows."""

    texts: list[str] = field(default_factory=list)
    """Each item's text, and then what follows it in the list."""
    values: list[Json] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Items:
    """The first `count` items of a conversation, and a few more."""

    conversation: _Conversation
    count: int
    texts: list[str]
    values: list[Json]

    @property
    def text(self) -> str:
        return "".join(chain(self.conversation.texts[: 2 * self.count], self.texts))

    @property
    def value(self) -> list[Json]:
        return self.conversation.values[: self.count] + self.values


@dataclass(frozen=True, slots=True, eq=False)
class SharedBody(SentBody):
    """A parsed body that can still give its exact text."""

    pieces: list[str | _BodyPart | _Items]
    fields: dict[str, _BodyPart | _Items]

    def text(self) -> str:
        return "".join(piece if isinstance(piece, str) else piece.text for piece in self.pieces)

    def value(self) -> JsonObject:
        return {name: part.value for name, part in self.fields.items()}


class BodyParser:
    """Parses the bodies of one capture."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._parts: dict[tuple[str, bool, str], _BodyPart] = {}
        """By the field that holds each, whether it is an item, and its text as it was sent."""
        self._latest: dict[str, tuple[str, _BodyPart]] = {}
        """What each field held last, with its text as it was sent."""
        self._recent: deque[tuple[str, _Conversation]] = deque(maxlen=_CONVERSATIONS)
        """Each with the text of its items as they were sent."""

    def parse(self, text: str) -> SharedBody:
        """Raises ValueError if the text is no JSON object."""
        try:
            return self._object(text)
        except RecursionError:
            raise ValueError("it is nested too deeply") from None

    def _object(self, text: str) -> SharedBody:
        opening = _OPENING.match(text)
        if not (opening and text.startswith('"', opening.end())):
            if loads(text) != {}:
                raise ValueError("it is not a JSON object")
            return SharedBody([text], {})
        body, position = SharedBody([opening[0]], {}), opening.end()
        while True:
            name, end = _decode(text, position)
            start = _expect(_COLON, text, end).end()
            items = _LIST_OPENING.match(text, start) if name in ITEM_FIELDS else None
            start = items.end() if items else start
            part, end = self._items(name, text, start) if items else self._field(name, text, start)
            after = _expect(_AFTER_FIELD, text, end)
            body.pieces.extend((text[position:start], part, after[0]))
            body.fields[name], position = part, after.end()
            if after["end"]:
                return body

    def _field(self, name: str, text: str, start: int) -> tuple[_BodyPart, int]:
        sent, part = self._latest.get(name, ("", None))
        is_closed = sent.endswith(('"', "]", "}"))  # a number may go on
        if not (part and is_closed and text.startswith(sent, start)):
            value, end = _decode(text, start)
            sent, part = text[start:end], self._part(name, text[start:end], value, is_item=False)
            self._latest[name] = sent, part
        return part, start + len(sent)

    def _items(self, name: str, text: str, start: int) -> tuple[_Items, int]:
        """The items from `start` to the end of their list."""
        continued = [recent for recent in self._recent if text.startswith(recent[0], start)]
        known, conversation = max(continued, key=lambda recent: len(recent[0]), default=("", _Conversation()))
        starts = [start + len(known)]
        texts: list[str] = []
        values: list[Json] = []
        while True:
            value, end = _decode(text, starts[-1])
            part = self._part(name, text[starts[-1] : end], value, is_item=True)
            after = _expect(_AFTER_ITEM, text, end)
            starts.append(after.end())
            texts += (part.text, after[0])
            values.append(part.value)
            if after["end"]:
                break
        settled = len(values) - _UNSETTLED_ITEMS if len(values) >= _UNSETTLED_ITEMS + _SETTLED_AT_ONCE else 0
        if settled:
            conversation.texts += texts[: 2 * settled]
            conversation.values += values[:settled]
            others = [recent for recent in self._recent if recent[1] is not conversation]
            self._recent = deque([*others, (text[start : starts[settled]], conversation)], _CONVERSATIONS)
        count = len(conversation.values)
        return _Items(conversation, count, texts[2 * settled :], values[settled:]), starts[-1]

    def _part(self, name: str, text: str, value: Json, *, is_item: bool) -> _BodyPart:
        key = name, is_item, text
        if key not in self._parts:
            # The masker goes by the names around a value.
            holder = {name: [value] if is_item else value}
            if self._masker.traffic(holder) is not holder:
                before, after = ("[", "]}") if is_item else ("", "}")
                before = f"{{{compact(name).decode()}:{before}"
                text = self._masker.traffic_text(before + text + after)[len(before) : -len(after)]
                value = loads(text)
            self._parts[key] = _BodyPart(text, value)
        return self._parts[key]


def _expect(pattern: re.Pattern[str], text: str, position: int) -> re.Match[str]:
    if found := pattern.match(text, position):
        return found
    raise json.JSONDecodeError("Expecting a delimiter", text, position)
