"""Tool declarations in the form that an API wants.

A tool already in that form passes untouched, whatever its type. One in another API's form is
converted if it has an exact equivalent, by way of the Responses form, and refused otherwise.
"""

import re

from promptkit.framing.fields import fields, present
from promptkit.records.errors import UnsupportedError
from promptkit.records.rebuilt import Api
from promptkit.records.values import JsonObject, as_object

_ANTHROPIC_SERVER_TOOL = re.compile(r"\w+_\d{8}|mcp_toolset|tool_search_tool_\w+")


def tool_for(api: Api, tool: JsonObject) -> JsonObject:
    written_for = _api_of(tool)
    if written_for == api:
        return tool
    if written_for == "messages":
        tool = _from_messages(tool)
    elif written_for == "chat":
        tool = _from_chat(tool)
    if api == "responses":
        return tool
    return _to_messages(tool) if api == "messages" else _to_chat(tool)


def _api_of(tool: JsonObject) -> Api:
    kind = str(tool.get("type"))
    if "input_schema" in tool or _ANTHROPIC_SERVER_TOOL.fullmatch(kind):
        return "messages"
    return "chat" if kind in ("function", "custom") and kind in tool else "responses"


def _from_messages(tool: JsonObject) -> JsonObject:
    if "input_schema" not in tool:
        raise _no_equivalent(tool)
    name, description, schema, strict = fields(tool, "name", "description", "input_schema", "strict")
    return present(
        type="function", name=name, description=description, parameters=schema, strict=bool(strict)
    )


def _from_chat(tool: JsonObject) -> JsonObject:
    kind = tool["type"]
    (inner,) = fields(tool, kind)
    if kind == "function":
        name, description, schema, strict = fields(inner, "name", "description", "parameters", "strict")
        # Left out, `strict` is off for Chat Completions but on for Responses.
        return present(type=kind, name=name, description=description, strict=bool(strict)) | {
            "parameters": schema
        }
    name, description, form = fields(inner, "name", "description", "format")
    if "grammar" in as_object(form):
        form = {"type": "grammar", **as_object(form["grammar"])}
    return present(type=kind, name=name, description=description, format=form)


def _to_messages(tool: JsonObject) -> JsonObject:
    if tool.get("type") != "function":
        raise _no_equivalent(tool)
    name, description, schema, strict = fields(tool, "name", "description", "parameters", "strict")
    schema = schema or {"type": "object", "properties": {}}
    return present(name=name, description=description, input_schema=schema, strict=strict or None)


def _to_chat(tool: JsonObject) -> JsonObject:
    if tool.get("type") == "function":
        name, description, schema, strict = fields(tool, "name", "description", "parameters", "strict")
        inner = present(name=name, description=description, parameters=schema, strict=strict)
        return {"type": "function", "function": inner}
    if tool.get("type") != "custom":
        raise _no_equivalent(tool)
    name, description, form = fields(tool, "name", "description", "format")
    if as_object(form).get("type") == "grammar":
        syntax, definition = fields(form, "syntax", "definition")
        form = {"type": "grammar", "grammar": {"syntax": syntax, "definition": definition}}
    return {"type": "custom", "custom": present(name=name, description=description, format=form)}


def _no_equivalent(tool: JsonObject) -> UnsupportedError:
    named = f" ({tool['name']})" if "name" in tool else ""
    return UnsupportedError(f"it has no tool of type {tool.get('type')!r}{named}")
