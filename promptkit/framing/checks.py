"""Refuse, by name, a body that its provider would refuse for what another API left in it.

The layouts never change, since journals are replayed through them. So the checks stand apart, and apply
only to a request that is about to be sent. What no API is known to own passes: it may be newer than we are.
"""

import re
from collections.abc import Iterator, Sequence

from promptkit.apis.content import LABELS
from promptkit.framing.fields import BOOKKEEPING, says_nothing
from promptkit.records.errors import UnsupportedError
from promptkit.records.rebuilt import Api
from promptkit.records.sdk_objects import sdk_json
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

Foreign = dict[Api, set[str]]
"""For each API, the names that only the others have."""


def _foreign(responses: str, chat: str, messages: str) -> Foreign:
    """From the names that each API has."""
    own: dict[Api, str] = {"responses": responses, "chat": chat, "messages": messages}
    return {api: set(" ".join(own.values()).split()) - set(names.split()) for api, names in own.items()}


_MESSAGE_FIELDS = _foreign(
    responses=f"id status phase {LABELS}",
    chat="name refusal annotations audio parsed function_call reasoning reasoning_content reasoning_details",
    messages="clear_at output_config cache_control is_error",
)
_CALL_FIELDS = _foreign(responses="", chat="", messages="cache_control is_error")
_PART_FIELDS = _foreign(
    responses="annotations logprobs prompt_cache_breakpoint audio_url",
    chat="prompt_cache_breakpoint input_audio",
    messages="cache_control citations",
)
_PART_TYPES = _foreign(
    responses="""input_text output_text input_image input_file input_audio input_video_reference refusal
        summary_text reasoning_text encrypted_content""",
    chat="text image_url file input_audio refusal",
    messages="""text image document search_result thinking redacted_thinking tool_use tool_result
        container_upload compaction fallback tool_addition tool_removal tool_reference mcp_tool_listing""",
)
_BLOCKS = ("text", "image", "document", "thinking", "redacted_thinking", "tool_use", "tool_result")
"""What Messages holds inside a message, and a runtime may add to a list of items by mistake."""
_CONTENT = ("content", "output")
_TOOL_FIELDS = _foreign(
    responses="parameters output_schema defer_loading allowed_callers",
    chat="",
    messages="cache_control input_examples eager_input_streaming defer_loading allowed_callers",
)
_CALL_IDS: dict[Api, tuple[str, str]] = {
    "responses": (r".{1,64}", "1 to 64 characters"),
    "chat": (r".{1,40}", "1 to 40 characters"),
    "messages": (r"[A-Za-z0-9_-]+", "letters, digits, _ and -"),
}
_LONGEST_NAME: dict[Api, int] = {"responses": 128, "chat": 64, "messages": 128}


def without_empty_foreign_fields(api: Api, item: JsonObject) -> JsonObject:
    """A message without what another API's reply carries and no model reads, such as `refusal: null`."""
    if "type" in item:
        return item
    item = as_object(_without_empty(api, item, _MESSAGE_FIELDS))
    if not isinstance(item.get("content"), list | tuple):
        return item
    parts = map(sdk_json, item["content"])
    return item | {"content": [_without_empty(api, part, _PART_FIELDS) for part in parts]}


def check_tool(api: Api, model: str, tool: JsonObject, *, converted: bool) -> None:
    """Raises UnsupportedError for a tool, as laid out, that the API does not take."""
    _check_fields(api, model, tool, _TOOL_FIELDS)
    if not converted:
        return
    _check_name(api, as_object(tool.get("function") or tool.get("custom") or tool).get("name"))
    if api == "messages":
        schema = as_object(tool["input_schema"])
        if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf"}:
            raise UnsupportedError(
                "it takes a schema only of type object, with no oneOf, anyOf or allOf on top"
            )


def check_item(api: Api, model: str, item: JsonObject, *, converted: bool) -> None:
    """Raises UnsupportedError for an item, as laid out, that the API does not take."""
    _check_fields(api, model, item, _MESSAGE_FIELDS if "role" in item else _CALL_FIELDS)
    _check_values(api, item, converted=converted)
    for part in _parts(item):
        kind = str(part.get("type"))
        is_hosted_tool = kind.endswith(("_tool_use", "_tool_result"))
        if api != "messages" if is_hosted_tool else kind in _PART_TYPES[api]:
            raise UnsupportedError(f"it has no part of type {kind!r}")
        _check_fields(api, model, part, _PART_FIELDS)
        if converted and api == "messages" and kind == "text" and not str(part["text"]).strip():
            raise UnsupportedError("it takes no empty text")
    for id, name in _calls(item) if converted else ():
        pattern, allowed = _CALL_IDS[api]
        if not re.fullmatch(pattern, as_text(id)):
            raise UnsupportedError(f"it takes a call id of {allowed}, and not {id!r}")
        _check_name(api, name)


def check_pairing(api: Api, messages: Sequence[JsonObject], *, continues: bool) -> None:
    """Each call needs its result. Only Responses lets other items stand between the two.

    `continues` says that the server holds earlier items, among which a result's call may be.
    """
    waiting: list[Json] = []
    seen: set[str] = set()
    answering, role = False, ""
    for role, id in _turn_order(messages):
        if role == "call":
            if api == "messages" and str(id) in seen:
                raise UnsupportedError(f"two calls have the id {id!r}")
            seen.add(str(id))
            waiting.append(id)
        elif role == "result":
            if id in waiting:
                waiting.remove(id)
            elif not continues:
                raise UnsupportedError(f"the result of {id!r} does not directly follow its call")
            answering = bool(waiting)
        elif waiting and api != "responses":
            joins_the_call = api == "messages" and role == "assistant" and not answering
            if not joins_the_call:
                raise UnsupportedError(
                    f"a {role} message stands between the call {waiting[0]!r} and its result"
                )
    if waiting and role not in ("call", "assistant"):  # a history may end with a reply
        raise UnsupportedError(f"the call {waiting[0]!r} has no result")


def _check_values(api: Api, item: JsonObject, *, converted: bool) -> None:
    """What one API takes for a text, another may give as null, as an object or as an item of its own."""
    if api == "responses" and item.get("type") in _BLOCKS:
        raise UnsupportedError(f"it has no item of type {item['type']!r}")
    if "role" in item and api != "chat" and item.get("content", "") is None:
        raise UnsupportedError("it takes no message without content")
    if not converted:
        return
    if api == "messages" and item.get("content") == "":
        raise UnsupportedError("it takes no empty text")
    functions = [item, *(as_object(call.get("function")) for call in as_objects(item.get("tool_calls")))]
    if any(type(function.get("arguments")) is dict for function in functions):
        raise UnsupportedError("it takes a call's arguments only as text")
    if any(type(holder.get(key)) is dict for holder in (item, *_parts(item)) for key in _CONTENT):
        raise UnsupportedError("it takes content only as a text or a list of parts")


def _turn_order(messages: Sequence[JsonObject]) -> Iterator[tuple[str, Json]]:
    """Each `call` and `result` with its id, and the role of all that stands between them."""
    for message in messages:
        role = str(message.get("role"))
        if role == "tool" or message.get("type") == "function_call_output":
            yield "result", message.get("tool_call_id") or message.get("call_id")
            continue
        for block in as_objects(message.get("content")) or [{}]:
            yield ("result", block.get("tool_use_id")) if block.get("type") == "tool_result" else (role, None)
        yield from (("call", id) for id, _ in _calls(message))


def _calls(item: JsonObject) -> Iterator[tuple[Json, Json]]:
    """The id and name of each function call."""
    if item.get("type") == "function_call":
        yield item.get("call_id"), item.get("name")
    for call in as_objects(item.get("tool_calls")):
        yield call.get("id"), as_object(call.get("function") or call.get("custom")).get("name")
    for block in as_objects(item.get("content")):
        if block.get("type") == "tool_use":
            yield block.get("id"), block.get("name")


def _parts(item: JsonObject) -> Iterator[JsonObject]:
    """The parts of a message or of a function's result."""
    if item.get("type") in ("function_call_output", "custom_tool_call_output"):
        yield from as_objects(item.get("output"))
    elif "role" in item or item.get("type") == "tool_result":
        for part in as_objects(item.get("content")):
            yield part
            yield from _parts(part)


def _check_name(api: Api, name: Json) -> None:
    longest = _LONGEST_NAME[api]
    if not re.fullmatch(rf"[A-Za-z0-9_-]{{1,{longest}}}", str(name or "")):
        raise UnsupportedError(
            f"it takes a tool name of up to {longest} letters, digits, _ and -, not {name!r}"
        )


def _check_fields(api: Api, model: str, value: JsonObject, foreign: Foreign) -> None:
    for name in sorted(foreign[api].intersection(value)):
        # Gateways that serve other makers' models as Chat Completions read Anthropic's cache markers.
        if not (name == "cache_control" and api == "chat" and ("/" in model or "claude" in model)):
            raise UnsupportedError(f"it has no equivalent of the field {name!r}")


def _without_empty(api: Api, value: Json, foreign: Foreign) -> Json:
    if not isinstance(value, dict) or foreign[api].isdisjoint(value):
        return value
    return {
        name: inner
        for name, inner in value.items()
        if not (name in foreign[api] and (name in BOOKKEEPING or says_nothing(inner)))
    }
