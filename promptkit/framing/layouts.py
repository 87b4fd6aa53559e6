"""Lay a `Request` out as the body that a provider receives.

Journals name their framing and are replayed through it, so what a version makes of a request
never changes. A new layout is a new version.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from promptkit.framing.checks import check_item, check_pairing, check_tool, without_empty_foreign_fields
from promptkit.framing.codex import native_body
from promptkit.framing.items import append_item
from promptkit.framing.plain import flatten
from promptkit.framing.tools import tool_for
from promptkit.records.errors import InputError, PromptkitError, UnsupportedError
from promptkit.records.pointers import join, split
from promptkit.records.rebuilt import ITEMS_KEY, Api
from promptkit.records.request import Request
from promptkit.records.sdk_objects import sdk_json
from promptkit.records.text import Text
from promptkit.records.values import Json, JsonObject, as_object, as_text, loads

CALL_OPTIONS = ("extra_headers", "extra_query", "timeout", "user_profile_id", "workspace_id")
"""Arguments that the official SDKs keep out of the body. They may hold credentials."""

_SERVER_CONTEXT = ("previous_response_id", "conversation", "thread")
_APIS: dict[str, Api] = {
    "responses/1": "responses",
    "messages/1": "messages",
    "chat/1": "chat",
    "codex/1": "responses",
    "codex-lite/1": "responses",
}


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
    return _lay_out(tidied(request), checked=True)


class GrowingBody:
    """Gives `frame(request).body` for each request of one conversation, checking only the items it adds."""

    def __init__(self) -> None:
        self._known = _KnownItems()

    def of(self, request: Request) -> JsonObject:
        with suppress(TypeError, ValueError, PromptkitError):  # `frame` then says what is wrong, and where
            if body := self._extended(request):
                return body
        return frame(request).body

    def _extended(self, request: Request) -> JsonObject | None:
        """None unless the request adds items, and the framing keeps all of its items as they are."""
        key, known = ITEMS_KEY[api_of(request)], self._known
        given = _open_json([request.model, request.framing, *request.input])
        if not given.startswith(known.given):
            known = _KnownItems()
        rest = tidied(request.model_copy(update={"input": request.input[known.count :]}))
        body, new = frame(rest).body, flatten(rest.input)[0]
        if not new or body[key][-len(new) :] != new:
            return None
        self._known = _KnownItems(len(request.input), given, known.framed + _open_json(new)[1:])
        body[key][-len(new) :] = loads(self._known.framed[:-1] + b"]")
        return body


@dataclass(frozen=True, slots=True)
class _KnownItems:
    """Items that have passed the checks. They are kept as JSON, since a runtime may change its own."""

    count: int = 0
    given: bytes = b""
    framed: bytes = b"["


def _open_json(values: list[Json]) -> bytes:
    """A JSON list with a comma in place of its end, so that a longer list begins with it."""
    return msgspec.json.encode(values, enc_hook=lambda value: flatten(value)[0])[:-1] + b","


def lay_out(request: Request) -> Framed:
    """The body of a request that has been sent already, whatever its provider made of it."""
    return _lay_out(request, checked=False)


def tidied(request: Request) -> Request:
    """The request that `frame` lays out, and so the one that a journal must hold."""
    api = api_of(request)
    items = [
        without_empty_foreign_fields(api, item) if "role" in item else item for item in _plain(request.input)
    ]
    return request.model_copy(update={"input": tuple(items)})


def _plain(items: Iterable[Json]) -> list[JsonObject]:
    """`model_copy` puts an SDK's objects into a request as they are."""
    return [item if type(item) is dict else sdk_json(item) for item in items]


def as_sent(framed: Framed) -> Framed:
    """What an official SDK puts in the body when it is given this one as its arguments."""
    if not framed.body.keys() & {"extra_body", *CALL_OPTIONS}:
        return framed
    extra = as_object(framed.body.get("extra_body"))
    gone = {"extra_body", *CALL_OPTIONS}
    body = {name: value for name, value in framed.body.items() if name not in gone}
    texts = {
        pointer.removeprefix("/extra_body"): text
        for pointer, text in framed.texts.items()
        if split(pointer)[0] not in {*CALL_OPTIONS, *extra}
    }
    return Framed(api=framed.api, body=body | extra, texts=texts)


def api_of(request: Request) -> Api:
    if not isinstance(request, Request):
        raise InputError(f"expected a promptkit.Request, not a {type(request).__name__}")
    if request.framing not in _APIS:
        raise UnsupportedError(f"unknown framing {request.framing!r}; there are: {', '.join(_APIS)}")
    return _APIS[request.framing]


def _lay_out(request: Request, *, checked: bool) -> Framed:
    public = _frame_public(api_of(request), request, checked)
    return _frame_codex(request, public) if request.framing.startswith("codex") else public


def _frame_public(api: Api, request: Request, checked: bool) -> Framed:
    tools, items = _tools(api, request, checked), _items(api, request, checked)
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


def _frame_codex(request: Request, public: Framed) -> Framed:
    """Codex's layout, made from the public one by moving instructions and tools."""
    lite = request.framing == "codex-lite/1"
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


def _tools(api: Api, request: Request, checked: bool) -> list[JsonObject]:
    tools: list[JsonObject] = []
    for index, tool in enumerate(request.tools):
        try:
            tools.append(tool_for(api, tool))
            if checked:
                check_tool(api, request.model, tools[-1], converted=tools[-1] is not tool)
        except UnsupportedError as error:
            raise UnsupportedError(f"{request.framing} cannot express tools[{index}]: {error}") from None
    return tools


def _items(api: Api, request: Request, checked: bool) -> list[JsonObject]:
    items: list[JsonObject] = []
    any_converted, place = False, "its input"
    try:
        for index, item in enumerate(_plain(request.input)):
            place, before = f"input[{index}]", len(items)
            converted = append_item(api, items, item)
            any_converted |= converted
            if not checked:
                continue
            if converted and not item.keys() & {"role", "type"}:
                raise UnsupportedError("it has no item that only refers to another")
            for framed in items[before:] or items[-1:]:  # it may have joined the message before
                check_item(api, request.model, framed, converted=converted)
        if checked and any_converted:
            place = "its input"
            check_pairing(api, items, continues=any(map(request.parameters.get, _SERVER_CONTEXT)))
    except UnsupportedError as error:
        raise UnsupportedError(f"{request.framing} cannot express {place}: {error}") from None
    return items
