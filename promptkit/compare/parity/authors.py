"""Tell who wrote each part of a request, by its role and by the wording that the agents declare."""

import re
from collections.abc import Container, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from promptkit.agents.places import CONTEXT, Author, Wrapper
from promptkit.agents.registry import agents
from promptkit.apis.content import blocks_of, content_kinds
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
_USER_TEXTS = [
    re.compile(pattern, re.MULTILINE | re.DOTALL)
    for pattern in dict.fromkeys(pattern for places in PLACES for pattern in places.user_texts)
]


class AuthoredRange(NamedTuple):
    """A part of a text that no user wrote."""

    start: int
    end: int
    author: Author


def item_author(item: JsonObject) -> Author:
    role, kind = item.get("role"), as_text(item.get("type"))
    if is_tool_item(item):
        return "instructions"
    if role in ("system", "developer"):
        return "developer"
    if role == "tool" or kind.endswith("_output") or kind == "agent_message":
        return "tool"
    return "model" if role == "assistant" or kind.endswith(("_call", "reasoning")) else "user"


def typed_texts(items: list[Json], start: int) -> Iterator[str]:
    """The texts from about `start` on that a user must have typed, even if they open like a wrapper."""
    while 0 < start <= len(items) and not _is_from_model(items[start - 1]):
        start -= 1
    has_begun = start > 0
    for is_from_model, group in groupby(items[start:], _is_from_model):
        turn = as_objects(list(group))
        if any(map(content_kinds, turn)):
            yield from (text for item in turn for text in _labelled_as_typed(item))
        elif not is_from_model:
            yield from _prompt_among_wrappers(turn, has_begun=has_begun)
        has_begun = True


def authored_ranges(text: str, author: Author, typed: Container[str]) -> list[AuthoredRange]:
    """The parts of a text that no user wrote. `author` is that of its item or block."""
    if author == "user" and text in typed:
        return []
    if author == "developer" and text.startswith(tuple(_INSERTS)):
        author = "runtime"
    ranges = _unwrapped(text) if author == "user" else [AuthoredRange(0, len(text), author)]
    for opening, user_text in (*_INSERTS.items(), *(("", pattern) for pattern in _USER_TEXTS)):
        ranges = [part for authored in ranges for part in _around(user_text, opening, text, authored)]
    return ranges


def context_texts(body: JsonObject, items: Iterable[Json], typed: Container[str]) -> Iterator[str]:
    """What the agent itself may have written, in the instructions and in some items."""
    for _, text in strings([body.get(name) for name in INSTRUCTION_FIELDS]):
        yield from (text[start:end] for start, end, _ in authored_ranges(text, "instructions", typed))
    for item in as_objects(list(items)):
        for block in blocks_of(item.get("content")):
            text = as_text(block.get("text"))
            for start, end, author in authored_ranges(text, item_author(item), typed):
                if author in CONTEXT:
                    yield text[start:end]
            if block.get("type") == "tool_result":
                for _, result in strings(block.get("content")):
                    yield from (insert for opening in _INSERTS for insert in result.split(opening)[1:])


def _is_from_model(item: Json) -> bool:
    return item_author(as_object(item)) == "model"


def _labelled_as_typed(item: JsonObject) -> Iterator[str]:
    """The text before an image has the user's label too, but it is the agent's caption."""
    kinds = content_kinds(item)
    for block, kind, following in zip(
        blocks_of(item.get("content")), kinds, [*kinds[1:], None], strict=False
    ):
        if kind == "user.text" and following != "user.image":
            yield as_text(block.get("text"))


def _prompt_among_wrappers(turn: list[JsonObject], *, has_begun: bool) -> list[str]:
    """Something began this turn. If it holds only wrappers that cannot, the last of them is the prompt."""
    said = [item for item in turn if item_author(item) in ("user", "tool")]
    blocks = [block for item in said for block in blocks_of(item.get("content")) or [{}]]
    texts = [as_text(block.get("text")) for block in blocks]
    wrappers = [_wrapper_of(text) for text in texts]
    if not said or any(item_author(item) == "tool" for item in said):
        return []
    if any(wrapper is None or wrapper.begins_turn for wrapper in wrappers):
        return []
    # An agent opens with each kind of its own context, so there only a lone text or a repeat is in doubt.
    is_lone = len(texts) == 1 and not any(wrapper and wrapper.opens_run for wrapper in wrappers)
    return texts[-1:] if has_begun or is_lone or wrappers[-1] in wrappers[:-1] else []


def _wrapper_of(text: str) -> Wrapper | None:
    return next((wrapper for pattern, wrapper in _WRAPPERS.items() if pattern.match(text)), None)


def _unwrapped(text: str) -> list[AuthoredRange]:
    for pattern, wrapper in _WRAPPERS.items():
        if found := pattern.match(text):
            groups = enumerate(found.groups(), 1)
            return [AuthoredRange(*found.span(number), wrapper.author) for number, part in groups if part]
    return []


def _around(
    user_text: re.Pattern[str], opening: str, text: str, authored: AuthoredRange
) -> Iterator[AuthoredRange]:
    """A range without what a user wrote in the agent's context there."""
    start, end, author = authored
    context = start if author in CONTEXT else text.find(opening, start, end)
    for found in user_text.finditer(text, context, end) if context >= 0 else ():
        yield AuthoredRange(start, found.start(1), author)
        start = found.end(1)
    yield AuthoredRange(start, end, author)
