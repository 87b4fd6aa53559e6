"""Group a request's items for people: by kind, then by source, then one by one."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from promptkit.explain.subjects import file_of, subject_of
from promptkit.records.text import Origin

if TYPE_CHECKING:  # a repeated `promptkit context` has no time to import it
    from promptkit.explain.ledger import LedgerItem, RequestContext

KIND_NAMES = {
    "upstream": "the agent's own text",
    "template": "templates",
    "file": "files",
    "mcp": "MCP servers",
    "runtime": "added by the agent",
    "user": "the user",
    "model": "the model",
    "tool": "tool results",
    "unknown": "of unknown origin",
}
UNSAVED = "unsaved (sent, but not in history)"
_LONG_PATH = re.compile(r"(?<![^\s\"'=])(?:[A-Z]:|~)?(?:[/\\][^\s/\\]+){2,}((?:[/\\][^\s/\\]+){2})")
_PLURALS = {"result of ": "results of ", "call to ": "calls to "}
_NAMES = {
    "reply": "the model's replies",
    "reasoning": "the model's reasoning",
    "message": "the user's messages",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Branch:
    name: str
    tokens: int
    is_estimated: bool = False
    """Whether most of its tokens are."""
    branches: tuple["Branch", ...] = ()


def request_tree(filled: "RequestContext") -> list[Branch]:
    """The largest first at each level. The top level adds up to the request's input."""
    levels = (lambda item: KIND_NAMES[item.origin.kind], _source_of)
    branches = [
        *_grouped(filled.items, levels),
        Branch(name=UNSAVED, tokens=filled.unsaved),
        Branch(name="unexplained", tokens=filled.unexplained),
    ]
    return _ranked(branches)


def source_name(origin: Origin, *, is_declaration: bool = False) -> str:
    """What to call all the text of an origin. A list of skills or tools is one source, as is a server."""
    label = origin.label
    if is_declaration and origin.kind != "mcp":
        return "tool declarations"
    if origin.kind == "mcp" and (server := subject_of(origin)):
        return f"MCP server {server.name}"
    if label.startswith(("skill list: ", "tool list: ", "agent list: ")):
        return f"list of {label.partition(' ')[0]}s"
    for one, many in _PLURALS.items():
        if label.startswith(one):
            return many + label.removeprefix(one)
    return _NAMES.get(label) or label or file_of(origin) or KIND_NAMES[origin.kind]


def call_name(tool: str, detail: str) -> str:
    """Such as `Bash: git log -p`."""
    return ": ".join(filter(None, (tool or "a tool", with_short_paths(detail))))


def with_short_paths(text: str) -> str:
    """Of a long path only the end is kept, which is what tells it from others."""
    return _LONG_PATH.sub(r"…\1", text)


def _source_of(item: "LedgerItem") -> str:
    return source_name(item.origin, is_declaration=item.is_declaration)


def _item_name(item: "LedgerItem") -> str:
    if item.tool:
        return call_name(item.tool, item.detail)
    listed = item.origin.label.partition(" list: ")[2]
    if item.origin.kind == "mcp":
        return listed or item.origin.label
    return listed or (
        with_short_paths(file_of(item.origin))
        if item.origin.kind == "file"
        else f"from request {item.first_request}"
    )


def _grouped(items: "Sequence[LedgerItem]", levels: "Sequence[Callable[[LedgerItem], str]]") -> list[Branch]:
    groups = defaultdict[object, "list[LedgerItem]"](list)
    for item in items:
        groups[levels[0](item) if levels else (_item_name(item), item.call_id)].append(item)
    branches = []
    for members in groups.values():
        tokens = sum(item.tokens for item in members)
        below = _grouped(members, levels[1:]) if levels else []
        is_bare = len(levels) == 1 and len(below) == 1 and not members[0].tool
        branch = Branch(
            name=levels[0](members[0]) if levels else _item_name(members[0]),
            tokens=tokens,
            is_estimated=2 * sum(item.tokens for item in members if item.basis == "estimated") > tokens,
            branches=() if is_bare else tuple(below),
        )
        branches.append(branch)
    return _ranked(branches)


def _ranked(branches: list[Branch]) -> list[Branch]:
    return sorted((branch for branch in branches if branch.tokens), key=lambda branch: -branch.tokens)
