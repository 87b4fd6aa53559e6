"""Which parts of a rebuilt request are in doubt, and how to name them in a few words."""

import re
from collections.abc import Iterable, Iterator

from promptkit.apis.parts import ITEM_FIELDS, items_field, items_of, value_at
from promptkit.explain.prefix import is_held_by_server
from promptkit.records.pointers import split, strings, within
from promptkit.records.rebuilt import Rebuilt
from promptkit.records.values import JsonObject, as_object, as_text
from promptkit.wording.phrases import counted, some

TEXT_FIELDS = ("/tools", "/instructions", "/system", "/input", "/messages")
HOSTED_SEARCHES = ("web_search_call", "file_search_call")

_TEXT_PLACES = ("/text", "/content", "/output", "/thinking")
_HELD_BY_PROVIDER = ("previous_response_id", "conversation", "thread")
_SEALED_KEYS = ("encrypted_content", "encrypted_stdout")
_MEDIA_TYPE = re.compile("image|screenshot|document|file|audio")
_MEDIA_KEYS = ("source", "image_url", "file", "file_data", "file_id", "file_url", "input_audio", "audio_url")
_FIELD_NAMES = {
    "tools": "the tools",
    "instructions": "the instructions",
    "system": "the system prompt",
    "input": "the conversation",
    "messages": "the conversation",
    "prompt": "a prompt that the provider stores",
    "mcp_servers": "the tools that the provider fetches",
}
_PART_NAMES = {
    "tools": "the tools",
    "results": "the results of a search",
    "encrypted_content": "encrypted content",
}


def assumed_places(rebuilt: Rebuilt) -> list[str]:
    """The assumed places whose content is in doubt.

    That leaves out the whole body, of which only the form can be assumed, and a place whose only
    alternative is its own value, which is in doubt only at the assumed places inside it.
    """
    others = rebuilt.alternatives
    return [p for p in rebuilt.assumed if p and (p not in others or others[p] != value_at(rebuilt.body, p))]


def is_assumed(rebuilt: Rebuilt, places: Iterable[str], pointer: str, text: str) -> bool:
    """Whether a text lies in one of the assumed `places`, and would not be there either way.

    Of a message's `content` only the arrangement is ever assumed, and not the texts in it.
    """
    others = rebuilt.alternatives
    return any(
        within(pointer, [place]) and text not in (held for _, held in strings(others.get(place)))
        for place in places
        if not place.endswith("/content")
    )


def is_text_place(pointer: str) -> bool:
    """Whether a model could read text there, as it cannot in a setting or an id."""
    is_whole_item = pointer.rpartition("/")[2].isdecimal()
    return pointer.startswith(TEXT_FIELDS) and (
        pointer.endswith((*TEXT_FIELDS, *_TEXT_PLACES)) or is_whole_item
    )


def unsaved_places(rebuilt: Rebuilt) -> list[str]:
    """Where the request held text that history lacks or only assumes."""
    # No alternative at all marks a place that a logged hash shows to be wrong.
    open_ended = [pointer for pointer in rebuilt.assumed if rebuilt.alternatives.get(pointer, ()) == ()]
    return list(filter(is_text_place, (*rebuilt.unknown, *open_ended)))


def added_by_provider(body: JsonObject) -> list[str]:
    """The fields that only name a text, which the provider then puts before the conversation."""
    return [f"/{field}" for field in ("mcp_servers", "prompt") if body.get(field)]


def opaque_places(body: JsonObject) -> list[str]:
    """Where the model read more than the body shows as text. Its own reasoning is left out."""
    places = [f"/{field}" for field in _HELD_BY_PROVIDER if body.get(field) and is_held_by_server(body)]
    places += added_by_provider(body)
    for index, item in enumerate(map(as_object, items_of(body))):
        pointer = f"/{items_field(body)}/{index}"
        if item.get("type") in HOSTED_SEARCHES:
            places.append(f"{pointer}/results")
        elif item.get("type") == "item_reference":
            places.append(f"{pointer}/id")
        elif item.get("type") != "reasoning":
            places += _opaque_parts(item, pointer)
    return places


def in_words(pointers: Iterable[str]) -> str:
    """Such as `the system prompt, the tools and part of 212 messages`."""
    names, messages, settings = dict[str, None](), set[str](), dict[str, None]()
    for pointer in pointers:
        field, *steps = split(pointer) or [""]
        if name := _name_of(field, steps):
            names[name] = None
        elif field in ITEM_FIELDS:
            messages.add(steps[0])
        else:
            settings[field] = None
    parts = list(names)
    if messages:
        parts.append(f"part of {counted(len(messages), 'message')}")
    if settings:
        parts.append(counted(len(settings), "setting") if len(settings) > 3 else some(list(settings)))
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


def _name_of(field: str, steps: list[str]) -> str | None:
    if field in _HELD_BY_PROVIDER:
        return "what the provider holds of the conversation"
    if not steps:
        return _FIELD_NAMES.get(field)
    if field not in ITEM_FIELDS:
        return f"part of {_FIELD_NAMES[field]}" if field in _FIELD_NAMES else None
    if steps[1:] == ["encrypted_content"]:
        return "an encrypted summary"
    return "an image or attachment" if steps[-1] in _MEDIA_KEYS else _PART_NAMES.get(steps[-1])


def _opaque_parts(part: JsonObject, pointer: str) -> Iterator[str]:
    if sealed := next(filter(part.get, _SEALED_KEYS), None):
        yield f"{pointer}/{sealed}"
    elif _MEDIA_TYPE.search(as_text(part.get("type"))):
        yield from [f"{pointer}/{key}" for key in _MEDIA_KEYS if part.get(key)][:1]
    for key in ("content", "output"):
        inner = part.get(key)
        if isinstance(inner, dict):
            yield from _opaque_parts(inner, f"{pointer}/{key}")
        elif isinstance(inner, list):
            for index, block in enumerate(inner):
                yield from _opaque_parts(as_object(block), f"{pointer}/{key}/{index}")
