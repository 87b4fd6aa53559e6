"""Group a request's items for people: by kind, then by source, then one by one."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from promptkit.explain.subjects import file_of, subject_of
from promptkit.records.text import Origin

if TYPE_CHECKING:  # a repeated `promptkit context` has no time to import it
    from promptkit.explain.ledger import LedgerItem, RequestContext

Key = TypeVar("Key")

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
OUTPUT = "output (writing the replies)"
UNSAVED = "unsaved (sent, but not in history)"
_STEP = r"[/\\][^\s/\\]+"
_LONG_PATH = re.compile(rf"(?<![^\s\"'=])(?:[A-Z]:|~|[\w.-]+)?(?:{_STEP}){{2,}}((?:{_STEP}){{2}})")
_PLURALS = {"result of ": "results of ", "call to ": "calls to "}
_NAMES = {
    "reply": "the model's earlier replies",
    "reasoning": "the model's earlier reasoning",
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
    kinds = _grouped(filled.items, lambda item: KIND_NAMES[item.origin.kind])
    branches = [
        *(_kind_branch(name, items) for name, items in kinds.items()),
        Branch(name=UNSAVED, tokens=filled.unsaved),
        Branch(name="unexplained", tokens=filled.unexplained),
    ]
    return _ranked(branches)


def source_name(origin: Origin, *, is_declaration: bool = False) -> str:
    """What to call all the text of an origin. A list of skills or tools is one source, as is a server."""
    label = origin.label
    if origin.kind == "mcp" and (server := subject_of(origin)):
        return f"MCP server {server.name}"
    if listed := list_name(label):
        return listed
    if is_declaration or (label.startswith("tool ") and origin.kind not in ("tool", "model")):
        return "tool declarations"
    for one, many in _PLURALS.items():
        if label.startswith(one):
            return many + label.removeprefix(one)
    return _NAMES.get(label) or label or file_of(origin) or KIND_NAMES[origin.kind]


def list_name(label: str) -> str | None:
    """Such as `list of skills`, if a label names one entry of such a list."""
    kind, is_entry, _ = label.partition(" list: ")
    return f"list of {kind}s" if is_entry and kind in ("skill", "tool", "agent") else None


def call_name(tool: str, detail: str) -> str:
    """Such as `Bash: git log -p`."""
    return ": ".join(filter(None, (tool or "a tool", with_short_paths(detail))))


def with_short_paths(text: str) -> str:
    """Of a long path only the end is kept, which is what tells it from others."""
    return _LONG_PATH.sub(r"…\1", text)


def _item_name(item: "LedgerItem") -> str:
    origin = item.origin
    if item.tool:
        return call_name(item.tool, item.detail)
    if listed := origin.label.partition(" list: ")[2]:
        return listed
    if origin.kind == "file":
        return with_short_paths(file_of(origin))
    return origin.label if origin.kind == "mcp" else f"from request {item.first_request}"


def _kind_branch(name: str, items: "Sequence[LedgerItem]") -> Branch:
    sources = _grouped(items, lambda item: source_name(item.origin, is_declaration=item.is_declaration))
    return _branch(name, items, [_source_branch(source, own) for source, own in sources.items()])


def _source_branch(name: str, items: "Sequence[LedgerItem]") -> Branch:
    """Each call is a leaf of its own. A lone leaf that is no call would only repeat its source."""
    leaves = _grouped(items, lambda item: (_item_name(item), item.call_id if item.tool else None))
    if len(leaves) == 1 and not items[0].tool:
        return _branch(name, items, [])
    return _branch(name, items, [_branch(leaf, own, []) for (leaf, _), own in leaves.items()])


def _grouped(
    items: "Sequence[LedgerItem]", key: "Callable[[LedgerItem], Key]"
) -> "dict[Key, list[LedgerItem]]":
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _branch(name: str, items: "Sequence[LedgerItem]", below: list[Branch]) -> Branch:
    tokens = sum(item.tokens for item in items)
    estimated = sum(item.tokens for item in items if item.basis == "estimated")
    return Branch(
        name=name, tokens=tokens, is_estimated=2 * estimated > tokens, branches=tuple(_ranked(below))
    )


def _ranked(branches: list[Branch]) -> list[Branch]:
    return sorted((branch for branch in branches if branch.tokens), key=lambda branch: -branch.tokens)
