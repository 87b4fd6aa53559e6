"""Merge the tool lists that Codex declares over the course of a thread into one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from promptkit.records.values import Json, as_object

DEFAULT_NAMESPACE = "functions"


class Declared(NamedTuple):
    """A tool and its pointer in the native body."""

    pointer: str
    tool: Json


@dataclass
class MergedTools:
    tools: list[Json] = field(default_factory=list)
    places: dict[str, str | None] = field(default_factory=dict)
    """Public pointers by native pointer."""
    unwrapped: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)


def merge_tools(declared: Iterable[Declared]) -> MergedTools:
    """Each tool once, where it was first declared and as it was last declared.

    Namespaces of one name are merged, and the tools of the default namespace stand on their own.
    """
    merged = MergedTools()
    merged.tools = _merge(_without_default_namespace(declared, merged), "/tools", merged)
    return merged


def _without_default_namespace(declared: Iterable[Declared], merged: MergedTools) -> Iterator[Declared]:
    for one in declared:
        if _is_namespace(one.tool) and one.tool["name"] == DEFAULT_NAMESPACE:
            merged.unwrapped.append(one.pointer)
            merged.places[one.pointer] = None
            yield from _members(one)
        else:
            yield one


def _merge(declared: Iterable[Declared], place: str, merged: MergedTools) -> list[Json]:
    versions: dict[str, list[Declared]] = {}
    for one in declared:
        versions.setdefault(_identity(one), []).append(one)
    tools = []
    for index, (*earlier, latest) in enumerate(versions.values()):
        tool = latest.tool
        merged.places[latest.pointer] = f"{place}/{index}"
        if _is_namespace(tool):
            merged.places |= {one.pointer: None for one in earlier}
            members = [member for one in (*earlier, latest) for member in _members(one)]
            tool = tool | {"tools": _merge(members, f"{place}/{index}/tools", merged)}
        else:
            merged.replaced += [one.pointer for one in earlier]
        tools.append(tool)
    return tools


def _identity(declared: Declared) -> str:
    """What makes two declarations the same tool. Hosted tools have no name, and an unknown one is alone."""
    tool = as_object(declared.tool)
    if _is_namespace(tool):
        return f"namespace {tool['name']}"
    if tool.get("name"):
        return f"tool {tool['name']}"
    return f"hosted {tool['type']} {tool.get('server_label')}" if tool else declared.pointer


def _is_namespace(tool: Json) -> bool:
    return as_object(tool).get("type") == "namespace" and isinstance(tool.get("tools"), list)


def _members(namespace: Declared) -> list[Declared]:
    return [
        Declared(f"{namespace.pointer}/tools/{index}", tool)
        for index, tool in enumerate(namespace.tool["tools"])
    ]
