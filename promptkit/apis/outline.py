"""The parts of a request body that say who sent it and why.

Items stay unparsed, since a capture repeats each of them in every later request.
"""

import json
from typing import Any

import msgspec

from promptkit.records.values import JsonObject, as_object, as_objects, as_text, loads


class Outline(msgspec.Struct):
    input: list[msgspec.Raw] | str | None = None
    messages: list[msgspec.Raw] | None = None
    tools: list[msgspec.Raw] | None = None
    type: Any = None
    text: Any = None
    store: Any = None
    generate: Any = None
    max_tokens: Any = None
    previous_response_id: Any = None
    metadata: Any = None
    client_metadata: Any = None
    anthropic_beta: Any = None
    thread: Any = None

    def continues(self) -> str:
        """The id of the response whose context the server is to put before this request's own items."""
        return as_text(self.previous_response_id or as_object(self.thread).get("previous_message_id"))

    def first_items(self, count: int) -> list[JsonObject]:
        return as_objects([loads(bytes(item)) for item in self._items()[:count]])

    def last_items(self, count: int) -> list[JsonObject]:
        return as_objects([loads(bytes(item)) for item in self._items()[-count:]])

    def _items(self) -> list[msgspec.Raw]:
        return self.messages or (self.input if isinstance(self.input, list) else [])


LISTS = ("input", "messages", "tools")
_DECODER = msgspec.json.Decoder(Outline)


def outline_of(text: str) -> Outline:
    """Raises ValueError if the text is no JSON object. A list that is something else counts as absent."""
    try:
        try:
            return _DECODER.decode(text)
        except (msgspec.DecodeError, UnicodeError):  # msgspec also refuses lone surrogates
            body = json.loads(text)
        if not isinstance(body, dict):
            raise ValueError("it is not a JSON object")
        fitting = {key: value for key, value in body.items() if key not in LISTS or isinstance(value, list)}
        return _DECODER.decode(json.dumps(fitting, ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from error


def user_texts(items: list[JsonObject]) -> list[str]:
    """The texts of the last user message among some items."""
    for item in reversed(items):
        if item.get("role") == "user":
            content = item.get("content")
            parts = as_objects(content)
            return [content] if isinstance(content, str) else [as_text(part.get("text")) for part in parts]
    return []
