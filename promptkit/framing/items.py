"""Conversation items in the form that an API wants.

An item already in that form passes untouched, whatever its type. Text messages, function calls and
their text results in another API's form are converted, by way of the Responses form. All else is refused.
"""

from collections.abc import Iterator

from promptkit.framing.fields import fields
from promptkit.framing.plain import flatten
from promptkit.records.errors import UnsupportedError
from promptkit.records.rebuilt import Api
from promptkit.records.sdk_objects import sdk_json
from promptkit.records.values import Json, JsonObject, as_object, as_objects, compact, loads

_TEXT_PARTS = ("text", "input_text", "output_text")
_PART_TYPES: dict[Api, set[str]] = {
    "responses": {"input_text", "output_text", "input_image", "input_file", "input_audio", "refusal"},
    "chat": {"text", "image_url", "file", "input_audio", "refusal"},
    "messages": {"text", "image", "document", "tool_use", "tool_result", "thinking", "redacted_thinking"},
}
_KNOWN_PART_TYPES = set[str]().union(*_PART_TYPES.values())


def append_item(api: Api, framed: list[JsonObject], item: JsonObject) -> bool:
    """Add an item to those framed so far, and say whether it had to be converted.

    Calls and results join the message before where they must.
    """
    for key in ("content", "tool_calls"):
        if isinstance(item.get(key), list | tuple):
            item = item | {key: [sdk_json(part) for part in item[key]]}
    if _is_written_for(api, item):
        framed.append(item)
        return False
    for step in _as_responses(item):
        if api == "responses":
            framed.append(step)
        elif api == "messages":
            _append_to_messages(framed, step)
        else:
            _append_to_chat(framed, step)
    return True


def _is_written_for(api: Api, item: JsonObject) -> bool:
    """Whether an item bears no mark of another API."""
    if "role" not in item or item.get("type", "message") != "message":
        return api == "responses"
    if item["role"] in ("tool", "function") or "tool_calls" in item:
        return api == "chat"
    if ("type" in item and api != "responses") or (item["role"] == "developer" and api == "messages"):
        return False
    part_types = {str(part.get("type")) for part in as_objects(item.get("content"))}
    return part_types & _KNOWN_PART_TYPES <= _PART_TYPES[api]


def _as_responses(item: JsonObject) -> Iterator[JsonObject]:
    if item.get("type") in ("function_call", "function_call_output"):
        yield item
    elif item.get("type", "message") != "message":
        raise UnsupportedError(f"it has no item of type {item['type']!r}")
    elif item.get("role") == "tool":
        _, call_id, content = fields(item, "role", "tool_call_id", "content")
        yield _result(call_id, content)
    else:
        role, content, calls = fields(item, "role", "content", "tool_calls")
        if isinstance(content, list):
            yield from _split_message(role, content)
        elif content is not None:
            yield {"role": role, "content": content}
        for call in calls or ():
            (function,) = fields(call, "function")
            yield _call(call.get("id"), *fields(function, "name", "arguments"))


def _split_message(role: str, parts: list[Json]) -> Iterator[JsonObject]:
    """Messages holds calls and results inside a message; Responses holds them beside it."""
    texts: list[Json] = []
    for part in parts:
        kind = as_object(part).get("type")
        if kind not in ("tool_use", "tool_result"):
            texts.append(part)
            continue
        yield from _text_messages(role, texts)
        texts = []
        if kind == "tool_use":
            name, arguments = fields(part, "name", "input")
            yield _call(part.get("id"), name, _json_text(arguments))
        else:
            yield _result(*fields(part, "tool_use_id", "content"))
    yield from _text_messages(role, texts)


def _text_messages(role: str, parts: list[Json]) -> Iterator[JsonObject]:
    if role == "assistant":
        # Responses takes an assistant's text in parts only with the id that its own server gave.
        yield from ({"role": role, "content": part["text"]} for part in _retyped(parts, "text"))
    elif parts:
        yield {"role": role, "content": _retyped(parts, "input_text")}


def _call(call_id: Json, name: Json, arguments: Json) -> JsonObject:
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}


def _result(call_id: Json, content: Json) -> JsonObject:
    return {
        "type": "function_call_output",
        "call_id": call_id,
        "output": _retyped(content or "", "input_text"),
    }


def _retyped(content: Json, part_type: str) -> Json:
    """Text content with its parts, if it has parts, under another API's name."""
    if not isinstance(content, list):
        return content
    for part in content:
        if as_object(part).get("type") not in _TEXT_PARTS:
            raise UnsupportedError(
                f"it has no exact equivalent of a part of type {as_object(part).get('type')!r}"
            )
    return [{"type": part_type, "text": fields(part, "text")[0]} for part in content]


def _append_to_messages(framed: list[JsonObject], step: JsonObject) -> None:
    if step.get("type") == "function_call":
        call_id, name, arguments = fields(step, "call_id", "name", "arguments")
        role = "assistant"
        block = {"type": "tool_use", "id": call_id, "name": name, "input": _object(arguments)}
    elif step.get("type") == "function_call_output":
        call_id, output = fields(step, "call_id", "output")
        role = "user"
        block = {"type": "tool_result", "tool_use_id": call_id, "content": _retyped(output, "text")}
    elif step["role"] == "developer":
        raise UnsupportedError("it has no role 'developer'; put that text in the instructions")
    else:
        framed.append({"role": step["role"], "content": _retyped(step["content"], "text")})
        return
    earlier = framed.pop().get("content") if framed and framed[-1].get("role") == role else []
    if not isinstance(earlier, list):
        earlier = [{"type": "text", "text": earlier}] if earlier else []
    framed.append({"role": role, "content": [*earlier, block]})


def _append_to_chat(framed: list[JsonObject], step: JsonObject) -> None:
    if step.get("type") == "function_call":
        call_id, name, arguments = fields(step, "call_id", "name", "arguments")
        call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
        earlier = framed.pop() if framed and framed[-1].get("role") == "assistant" else {"role": "assistant"}
        framed.append(earlier | {"tool_calls": [*(earlier.get("tool_calls") or ()), call]})
    elif step.get("type") == "function_call_output":
        call_id, output = fields(step, "call_id", "output")
        framed.append({"role": "tool", "tool_call_id": call_id, "content": _retyped(output, "text")})
    else:
        framed.append({"role": step["role"], "content": _retyped(step["content"], "text")})


def _json_text(arguments: Json) -> str:
    return compact(flatten(arguments)[0]).decode()


def _object(arguments: Json) -> JsonObject:
    try:
        parsed = loads(str(arguments))
    except ValueError:
        parsed = None
    if not isinstance(parsed, dict):
        raise UnsupportedError("it takes a call's arguments only as a JSON object")
    return parsed
