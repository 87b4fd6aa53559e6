"""Which parts of a rebuilt request are in doubt, and how to name them in a few words."""

from collections.abc import Iterable

from promptkit.apis.parts import items_field, items_of, value_at
from promptkit.records.pointers import strings, within
from promptkit.records.rebuilt import Rebuilt
from promptkit.records.values import as_object, as_text
from promptkit.wording.phrases import counted, some

TEXT_FIELDS = ("/tools", "/instructions", "/system", "/input", "/messages")
_TEXT_PLACES = ("/text", "/content", "/output")
_NAMES = {
    "/tools": "the tools",
    "/instructions": "the instructions",
    "/system": "the system prompt",
    "/input": "the conversation",
    "/messages": "the conversation",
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


def unreadable_places(rebuilt: Rebuilt) -> list[str]:
    """Where the model may have read unseen text: the unknown, the freely assumed, and sealed summaries."""
    # No alternative at all marks a place that a logged hash shows to be wrong.
    open_ended = [pointer for pointer in rebuilt.assumed if rebuilt.alternatives.get(pointer, ()) == ()]
    sealed = [
        f"/{items_field(rebuilt.body)}/{index}/encrypted_content"
        for index, item in enumerate(items_of(rebuilt.body))
        if as_text(as_object(item).get("type")).startswith("compaction")
    ]
    return [*filter(is_text_place, (*rebuilt.unknown, *open_ended)), *sealed]


def in_words(pointers: Iterable[str]) -> str:
    """Such as `the system prompt, the tools and parts of 212 messages`."""
    names, items, settings = dict[str, None](), set[str](), dict[str, None]()
    for pointer in pointers:
        field, index, *_ = f"{pointer}/".split("/")[1:]
        if pointer.endswith("/encrypted_content"):
            names["an encrypted summary"] = None
        elif pointer in _NAMES or pointer.endswith("/tools"):
            names[_NAMES.get(pointer, "the tools")] = None
        elif field in ("input", "messages"):
            items.add(index)
        elif f"/{field}" in _NAMES:
            names[f"part of {_NAMES[f'/{field}']}"] = None
        else:
            settings[field] = None
    parts = list(names)
    if items:
        parts.append(f"part of {counted(len(items), 'message')}")
    if settings:
        parts.append(counted(len(settings), "setting") if len(settings) > 3 else some(list(settings)))
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))
