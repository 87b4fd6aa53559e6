"""The tools that are declared, and the strict form that pi gives to their schemas."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from promptkit.agents.pi.conversation import PiMessage
from promptkit.agents.tracing import said_throughout
from promptkit.records.text import OriginKind
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

_NEVER_STRICT = frozenset(
    {"$ref", "$defs", "definitions", "allOf", "oneOf", "not", "if", "then", "else", "contains", "prefixItems"}
    | {"patternProperties", "dependentSchemas", "dependencies", "unevaluatedProperties", "propertyNames"}
)


class PiTool(NamedTuple):
    saved: JsonObject
    source: str

    @property
    def name(self) -> str:
        return as_text(self.saved.get("name"))

    def traced(self, declaration: JsonObject) -> JsonObject:
        kind: OriginKind = "mcp" if self.name.startswith("mcp__") else "upstream"
        traced: JsonObject = said_throughout(declaration, kind, f"tool {self.name}", self.source)
        return traced

    def strict_schema(
        self, refuses: Callable[[str, Json], bool] = lambda key, value: False
    ) -> JsonObject | None:
        """None unless the tool asks for strict sampling and its schema allows it."""
        if as_object(self.saved.get("constrainedSampling")).get("type") != "json_schema":
            return None
        schema = _strict(self.saved.get("parameters"), refuses)
        return schema if schema and schema.get("type") == "object" else None


def added_by(message: PiMessage) -> list[PiTool]:
    return [PiTool(tool, message.source) for tool in as_objects(message.saved.get("toolsAdded"))]


def removed_by(message: PiMessage) -> list[str]:
    """A tool that the message declares again was only redefined."""
    added = {tool.name for tool in added_by(message)}
    names = (as_text(tool.get("name")) for tool in as_objects(message.saved.get("toolsRemoved")))
    return [name for name in names if name not in added]


def declared_after(messages: Iterable[PiMessage]) -> list[PiTool]:
    tools: dict[str, PiTool] = {}
    for message in messages:
        for removed in as_objects(message.saved.get("toolsRemoved")):
            tools.pop(as_text(removed.get("name")), None)
        tools |= {tool.name: tool for tool in added_by(message)}
    return list(tools.values())


def _strict(schema: Json, refuses: Callable[[str, Json], bool]) -> JsonObject | None:
    """Every property becomes required, and one that was optional may be null."""
    if not isinstance(schema, dict) or not _may_be_strict(schema, refuses):
        return None
    inner = {key: _strict(schema[key], refuses) for key in ("items",) if key in schema}
    variants = [_strict(variant, refuses) for variant in schema.get("anyOf", ())]
    properties = {
        name: _strict(value, refuses) for name, value in as_object(schema.get("properties")).items()
    }
    if None in (*inner.values(), *variants, *properties.values()):
        return None
    strict = schema | inner | ({"anyOf": variants} if variants else {})
    if schema.get("type") != "object":
        return strict
    for name, value in properties.items():
        if name not in schema.get("required", ()) and not _allows_null(value):
            properties[name] = {"anyOf": [value, {"type": "null"}]}
    listed = {"properties": properties} if "properties" in schema else {}
    return strict | listed | {"required": list(properties), "additionalProperties": False}


def _may_be_strict(schema: JsonObject, refuses: Callable[[str, Json], bool]) -> bool:
    if _NEVER_STRICT & schema.keys() or any(refuses(key, value) for key, value in schema.items()):
        return False
    variants, required = schema.get("anyOf", [{}]), schema.get("required", [])
    if not isinstance(variants, list) or not variants or any(map(_is_structured, variants)):
        return False
    if schema.get("type") != "object":
        return "properties" not in schema and bool({"type", "anyOf", "enum"} & schema.keys())
    named = list(as_object(schema.get("properties")))
    is_closed = schema.get("additionalProperties", False) is False
    return is_closed and isinstance(required, list) and all(name in named for name in required)


def _types(schema: JsonObject) -> list[Json]:
    return schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]


def _is_structured(schema: Json) -> bool:
    schema = as_object(schema)
    return any(kind in ("object", "array") for kind in _types(schema)) or bool(
        {"properties", "items"} & schema.keys()
    )


def _allows_null(schema: Json) -> bool:
    schema = as_object(schema)
    values = schema["enum"] if isinstance(schema.get("enum"), list) else []
    names_null = "null" in _types(schema) or None in values or schema.get("const", "") is None
    return names_null or any(map(_allows_null, as_objects(schema.get("anyOf"))))
