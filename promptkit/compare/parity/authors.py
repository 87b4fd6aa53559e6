"""Tell who wrote each part of a request, by its role and by the wording that the agents declare."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from promptkit.agents.places import Author
from promptkit.agents.registry import agents
from promptkit.apis.content import LABELS, blocks_of
from promptkit.apis.parts import INSTRUCTION_FIELDS, is_tool_item
from promptkit.records.pointers import strings
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

PLACES = [places for agent in agents().values() if (places := agent.places())]

_WRAPPERS = {re.compile(each.pattern, re.DOTALL): each for places in PLACES for each in places.wrappers}
_INSERTS = {
    each.opening: re.compile(each.user_text, re.MULTILINE | re.DOTALL)
    for places in PLACES
    for each in places.inserts
}


class Stretch(NamedTuple):
    """A part of a text that no user wrote."""

    start: int
    end: int
    author: Author


def author_of(item: JsonObject) -> Author:
    role, kind = item.get("role"), as_text(item.get("type"))
    if is_tool_item(item):
        return "instructions"
    if role in ("system", "developer"):
        return "runtime"
    if role == "tool" or kind.endswith("_output") or kind == "agent_message":
        return "tool"
    return "model" if role == "assistant" or kind.endswith(("_call", "reasoning")) else "user"


def is_typed(item: JsonObject) -> bool:
    """Whether its labels say that a user typed it, whatever it looks like."""
    return as_object(item.get(LABELS)).get("content_item_kinds") == ["user.text"]


def stretches_of(text: str, author: Author) -> list[Stretch]:
    """The parts of a text that no user wrote. `author` is that of its item or block."""
    stretches = _unwrapped(text) if author == "user" else [Stretch(0, len(text), author)]
    for opening, user_text in _INSERTS.items():
        stretches = [part for stretch in stretches for part in _around(user_text, opening, text, stretch)]
    return stretches


def context_texts(body: JsonObject, items: Iterable[Json]) -> Iterator[str]:
    """The instructions, and what the agent itself wrote in some items."""
    yield from (text for _, text in strings([body.get(name) for name in INSTRUCTION_FIELDS]))
    for item in as_objects(list(items)):
        for block in () if is_typed(item) else blocks_of(item.get("content")):
            text = as_text(block.get("text"))
            for start, end, author in stretches_of(text, author_of(item)):
                if author == "runtime":
                    yield text[start:end]
            if block.get("type") == "tool_result":
                for _, result in strings(block.get("content")):
                    yield from (insert for opening in _INSERTS for insert in result.split(opening)[1:])


def _unwrapped(text: str) -> list[Stretch]:
    for pattern, wrapper in _WRAPPERS.items():
        if found := pattern.match(text):
            groups = enumerate(found.groups(), 1)
            return [Stretch(*found.span(number), wrapper.author) for number, part in groups if part]
    return []


def _around(user_text: re.Pattern[str], opening: str, text: str, stretch: Stretch) -> Iterator[Stretch]:
    """A stretch without what a user wrote in the agent's context there."""
    start, end, author = stretch
    context = start if author == "runtime" else text.find(opening, start, end)
    for found in user_text.finditer(text, context, end) if context >= 0 else ():
        yield Stretch(start, found.start(1), author)
        start = found.end(1)
    yield Stretch(start, end, author)
