"""Which skill, MCP server, tool, agent or rules file a text belongs to, going by its origin."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from promptkit.records.text import Origin, OriginKind
from promptkit.records.values import JsonObject, as_text

Category = Literal["skill", "MCP server", "tool", "agent", "rules file"]

_DELEGATING_TOOLS = ("Agent", "Task")
_LINE_NUMBER = re.compile(r"[1-9][0-9]{0,8}")
_MCP_NAME = re.compile(r"\bmcp__(.+?)(?:__|\.|$)")
_MCP_MENTION = re.compile(r"(?:MCP server|^instructions of) ([^),]+)")
_SKILL_FILE = re.compile(r"(?<![\w.:-])([\w.:-]+)[/\\]+SKILL\.md")
_TOOL_LABEL = re.compile(r"tool (list: )?(\S+)")
_NAMESPACE = re.compile(r"(?!mcp__)(\w+?)(?:__|\.)")
_LOADED = re.compile(r"(?:skill |command /)(?!list$|listing$|roots$)(\S+)")
_SCRIPTED_CALL = re.compile(r"\btools\.(\w+)\(")
_RULES_FILE = re.compile(r"(?:AGENTS|CLAUDE|GEMINI|MEMORY)(?:\.\w+)?\.md\b|[/\\]rules[/\\].*\.mdc?$")


class Subject(NamedTuple):
    """Something that a user has installed or written, and can take away."""

    category: Category
    name: str


def subject_of(origin: Origin, declared: str = "") -> Subject | None:
    """What a text stands in the context for, used or not. `declared` is the tool that it describes."""
    label = origin.label
    if label.startswith("skill list: "):
        return Subject("skill", label.removeprefix("skill list: "))
    if label.startswith("agent list: "):
        return Subject("agent", label.removeprefix("agent list: "))
    named = _TOOL_LABEL.fullmatch(label)
    if named and (declared or named[1]):  # a tool that runs scripts describes others inside its own text
        declared = tool_name(named[2])
    if origin.kind == "mcp" or declared.startswith("mcp__"):
        return _server_in(origin.source if origin.source.startswith("MCP") else "", label, declared)
    if declared:
        return Subject("tool", declared)
    path = file_of(origin)
    if origin.kind == "file" and (_RULES_FILE.search(label) or _RULES_FILE.search(path)):
        return Subject("rules file", path if _RULES_FILE.search(path) else f"{label} in {path}")
    return None


def _server_in(*names: str) -> Subject | None:
    """The first MCP server that these name, spelt as in the names of its tools."""
    for name in names:
        if found := _MCP_MENTION.search(name) or _MCP_NAME.search(name):
            return Subject("MCP server", re.sub(r"[^\w-]", "_", found[1]))
    return None


def skill_folder(path: str) -> str | None:
    """The name by which a call that reads this file is counted, if it is a skill's."""
    found = _SKILL_FILE.search(path)
    return found[1] if found else None


def skill_loaded(kind: OriginKind, label: str) -> str | None:
    """The skill whose body this text is, whether a call or a slash command loaded it."""
    found = _LOADED.fullmatch(label)
    return found[1] if found and kind in ("file", "runtime") else None


def used_by(tool: str, arguments: JsonObject, text: str) -> tuple[Subject, ...]:
    """What a call uses: its tool, those that its script calls, their servers, and any skill or agent."""
    scripted = _SCRIPTED_CALL.findall(text) if not arguments and "tools." in text else ()
    used = _tools_and_servers(tool, *scripted)
    if tool in _DELEGATING_TOOLS:
        used += (Subject("agent", as_text(arguments.get("subagent_type")) or "general-purpose"),)
    if tool.lower() == "skill":
        named = as_text(next(filter(None, map(arguments.get, ("skill", "name", "command", "id"))), None))
        used += (Subject("skill", named.lstrip("/")),)
    elif "SKILL.md" in text:
        used += tuple(Subject("skill", name) for name in dict.fromkeys(_SKILL_FILE.findall(text)))
    return used


@lru_cache(maxsize=256)
def _tools_and_servers(*tools: str) -> tuple[Subject, ...]:
    return (
        *(Subject("tool", name) for name in tools),
        *(Subject("tool", found[1]) for name in tools if (found := _NAMESPACE.match(name))),
        *filter(None, (_server_in(name) for name in tools if name.startswith("mcp__"))),
    )


def tool_name(qualified: str) -> str:
    """One spelling for an MCP tool, which a request may name as `namespace.tool`."""
    return re.sub(r"_*\._*", "__", qualified, count=1) if qualified.startswith("mcp__") else qualified


def split_source(source: str) -> tuple[str, int | None]:
    """An origin's source as its file and, if it names one, its line."""
    file, _, line = source.rpartition(":")
    return (file, int(line)) if file and _LINE_NUMBER.fullmatch(line) else (source, None)


def file_of(origin: Origin) -> str:
    return split_source(origin.source)[0]
