"""The instructions and tool schemas of a body, in one form for every provider."""

from collections.abc import Sequence

from promptkit.apis.content import blocks_of
from promptkit.apis.parts import (
    INSTRUCTION_FIELDS,
    Tool,
    is_billing,
    is_tool_item,
    items_field,
    items_of,
    prose_of,
    tools_of,
    value_at,
)
from promptkit.records.pointers import join, within
from promptkit.records.values import JsonObject, as_object


def neutral(body: JsonObject) -> JsonObject:
    """Tools are in name order, since providers differ in where each may stand."""
    tools = {tool.name: _schema(tool) for tool in tools_of(body)}  # a later declaration overrules
    return {
        "instructions": _instructions(body),
        "tools": sorted(tools.values(), key=lambda tool: tool["name"]),
    }


def may_lack(part: str, body: JsonObject, unknown: Sequence[str]) -> bool:
    """Whether the `tools` or the `instructions` of the neutral form may lie in an unknown place."""
    if not unknown:
        return False
    field = items_field(body)
    if part == "tools":
        has_own_field = "tools" in body
        places = ["/tools", *(join(field, n) for n, item in enumerate(items_of(body)) if is_tool_item(item))]
    else:
        has_own_field = any(name in body for name in INSTRUCTION_FIELDS)
        places = [*map(join, INSTRUCTION_FIELDS)] if has_own_field else [join(field, first_message(body))]
    return any(
        not pointer or within(pointer, places) or (pointer == join(field) and not has_own_field)
        for pointer in unknown
    )


def instructions_item(body: JsonObject) -> int | None:
    """The position of the message that holds the instructions, in a body with no field for them."""
    number = first_message(body)
    role = as_object(value_at(body, join(items_field(body), number))).get("role")
    has_own_field = any(map(body.get, INSTRUCTION_FIELDS))
    return number if role in ("system", "developer") and not has_own_field else None


def first_message(body: JsonObject) -> int:
    return next((number for number, item in enumerate(items_of(body)) if not is_tool_item(item)), 0)


def _instructions(body: JsonObject) -> str:
    given = body.get("instructions") or body.get("system")
    if (number := instructions_item(body)) is not None:
        given = as_object(items_of(body)[number]).get("content")
    return "\n\n".join(prose_of(block) for block in blocks_of(given) if not is_billing(block))


def _schema(tool: Tool) -> JsonObject:
    declared = (
        as_object(tool.declaration.get("function") or tool.declaration.get("custom")) or tool.declaration
    )
    form = as_object(declared.get("format"))
    schema = {
        "name": tool.name.replace(".", "__"),  # only the Responses API has namespaces
        "description": declared.get("description"),
        "parameters": declared.get("parameters", declared.get("input_schema")),
        "grammar": as_object(form.get("grammar", form)).get("definition"),
    }
    return {key: value for key, value in schema.items() if value or key == "name"}
