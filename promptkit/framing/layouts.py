"""Lay a `Request` out as the body that a provider receives.

Journals name their framing and are replayed through it, so what a version makes of a request
never changes. A new layout is a new version.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from promptkit.framing.codex import native_body
from promptkit.framing.items import append_item
from promptkit.framing.plain import flatten
from promptkit.framing.tools import tool_for
from promptkit.records.errors import InputError, UnsupportedError
from promptkit.records.pointers import join, split
from promptkit.records.rebuilt import ITEMS_KEY, Api
from promptkit.records.request import Request
from promptkit.records.sdk_objects import sdk_json
from promptkit.records.text import Text
from promptkit.records.values import JsonObject, as_text


@dataclass(frozen=True, slots=True, kw_only=True)
class Framed:
    """A request as one provider's body."""

    api: Api
    body: JsonObject
    """Plain JSON, ready for `client.responses.create(**body)` or its counterpart."""
    texts: dict[str, Text]
    """Each `Text` of the request, by the pointer at which the body holds its string."""


def frame(request: Request) -> Framed:
    """Lay a request out in the framing that it names.

    Raises UnsupportedError for an unknown framing, or for a tool or item that its API cannot express.
    """
    if not isinstance(request, Request):
        raise InputError(f"expected a promptkit.Request, not a {type(request).__name__}")
    if request.framing not in _FRAMINGS:
        raise UnsupportedError(f"unknown framing {request.framing!r}; there are: {', '.join(_FRAMINGS)}")
    return _FRAMINGS[request.framing](request)


def _frame_public(api: Api, request: Request) -> Framed:
    tools, items = _tools_and_items(api, request)
    placed: JsonObject = {"model": request.model}
    if request.instructions is not None:
        if api == "chat":
            items.insert(0, {"role": "system", "content": request.instructions})
        else:
            placed["system" if api == "messages" else "instructions"] = request.instructions
    if tools:
        placed["tools"] = tools
    if items or ITEMS_KEY[api] not in request.parameters:
        placed[ITEMS_KEY[api]] = items
    if twice := sorted(placed.keys() & request.parameters.keys()):
        raise InputError(f"the request gives {twice[0]!r} twice: in its own field and in `parameters`")
    body, texts = flatten(placed | request.parameters)
    return Framed(api=api, body=body, texts=texts)


def _frame_codex(request: Request, *, lite: bool) -> Framed:
    """Codex's layout, made from the public one by moving instructions and tools."""
    public = _frame_public("responses", request)
    parameters = dict(public.body)
    instructions, tools = parameters.pop("instructions", ""), parameters.pop("tools", [])
    model, items = parameters.pop("model"), parameters.pop("input")
    if not isinstance(items, list):
        raise UnsupportedError(f"{request.framing} takes its input only as a list of items")
    body = native_body(
        model=model,
        instructions=instructions,
        tools=tools,
        items=items,
        parameters=parameters,
        thread=as_text(parameters.get("prompt_cache_key")) or None,
        layout="lite" if lite else "classic",
    )
    added = len(body["input"]) - len(items)
    texts = {}
    for pointer, text in public.texts.items():
        field, *rest = split(pointer)
        if field == "input":
            texts[join(field, int(rest[0]) + added, *rest[1:])] = text
        elif field == "instructions":
            if text.segments:
                texts[join("input", added - 1, "content", 0, "text")] = text
        else:
            texts["/input/0" + pointer if lite and field == "tools" else pointer] = text
    return Framed(api="responses", body=body, texts=texts)


def _tools_and_items(api: Api, request: Request) -> tuple[list[JsonObject], list[JsonObject]]:
    tools: list[JsonObject] = []
    items: list[JsonObject] = []
    for index, tool in enumerate(request.tools):
        try:
            tools.append(tool_for(api, tool))
        except UnsupportedError as error:
            raise UnsupportedError(f"{request.framing} cannot express tools[{index}]: {error}") from None
    for index, item in enumerate(request.input):
        try:
            append_item(api, items, sdk_json(item))
        except UnsupportedError as error:
            raise UnsupportedError(f"{request.framing} cannot express input[{index}]: {error}") from None
    return tools, items


_FRAMINGS: dict[str, Callable[[Request], Framed]] = {
    "responses/1": partial(_frame_public, "responses"),
    "messages/1": partial(_frame_public, "messages"),
    "chat/1": partial(_frame_public, "chat"),
    "codex/1": partial(_frame_codex, lite=False),
    "codex-lite/1": partial(_frame_codex, lite=True),
}
