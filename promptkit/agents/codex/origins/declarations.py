"""Who declared each tool: Codex itself, an MCP server, or the program that hosts Codex."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from promptkit.agents.codex.origins.pieces import Piece, Topic, by_groups, runtime, split_by, whole
from promptkit.agents.codex.origins.recogniser import Recogniser
from promptkit.agents.codex.origins.user_files import UserFiles
from promptkit.apis.readable import readable_texts
from promptkit.inventory.templates import is_native_tool, tool_path
from promptkit.records.text import Origin
from promptkit.records.values import Json, as_object, as_objects, as_text

_MCP_NAME = re.compile(r"mcp__(.+?)(?:__|\.|$)")
# In code mode, the `exec` description has a section for each tool that scripts can call. A namespace's
# heading stands before its first tool, whose name repeats it.
_SECTION = re.compile(r"^(?:## (\S+)\n(?=(?:(?!### `).*\n)*?### `\1)|### `([^`\n]+)`.*\n)", re.MULTILINE)
_SIGNATURE = re.compile(r"(?:exec tool declaration:\n)?```ts\ndeclare const tools.*?\n```\s*\Z", re.DOTALL)
_SHARED_TYPES = re.compile(r"^Shared MCP Types:\n```ts\n(.*?)\n```\s*", re.DOTALL | re.MULTILINE)
_COMMENT = re.compile(r"^ *// (.*)$", re.MULTILINE)
_ROLE = re.compile(r"^([\w-]+): \{\n((?:(?!- This role's |\}$).*\n)+)", re.MULTILINE)
_BUILT_IN_ROLES = ("default", "explorer", "worker", "awaiter")
_MODEL_LINE = re.compile(r"^- `[^`\n]+`: .* Reasoning efforts: .*\n?", re.MULTILINE)


def mcp_server(name: str) -> str | None:
    """The server behind a tool or namespace, by the name that Codex gives it."""
    found = _MCP_NAME.match(name)
    return found[1] if found else None


class Declarations:
    """Splits the texts of tool declarations."""

    def __init__(self, recogniser: Recogniser, files: UserFiles, host_tools: Json, source: str) -> None:
        self._recogniser, self._files = recogniser, files
        self._hosted: Mapping[str, Origin] = {
            name: Origin(kind="runtime", source=source, label=f"host's tool {name}")
            for name in _host_names(host_tools)
        }

    def pieces(self, tools: Json, pointer: str, namespace: str = "") -> Iterator[tuple[str, list[Piece]]]:
        """Each text below a list of tools, by pointer."""
        for index, tool in enumerate(tools if isinstance(tools, list) else ()):
            own = {key: value for key, value in as_object(tool).items() if key != "tools"}
            name = as_text(own.get("name")) or as_text(own.get("type"))
            full_name = f"{namespace}.{name}" if namespace not in ("", "functions") else name
            for place, text in readable_texts(own, f"{pointer}/{index}"):
                nests = full_name == "exec" and place == f"{pointer}/{index}/description"
                yield place, list(self._code_mode(text) if nests else self.describe(full_name, text))
            yield from self.pieces(as_object(tool).get("tools"), f"{pointer}/{index}/tools", name)

    def describe(self, name: str, text: str) -> Iterator[Piece]:
        """A text that describes the tool or namespace of that name."""
        if outsider := self._outsider(name):
            return iter([(text, outsider)])
        topic = _topic(name)
        models = runtime("models that a sub-agent may use")
        rest = self._recogniser.framing(topic) if is_native_tool(name) else None

        def own(part: str) -> Iterable[Piece]:
            return self._recogniser.split(part, topic, rest)

        def role(found: re.Match[str]) -> Iterable[Piece]:
            """Codex lists its own roles and the user's alike."""
            described = self._files.agent_descriptions.get(found[2].strip())
            custom = Origin(kind="user", label=f"custom agent {found[1]}")
            is_built_in = found[1] in _BUILT_IN_ROLES and not described
            return own(found[0]) if is_built_in else [(found[0], described or custom)]

        def with_roles(part: str) -> Iterable[Piece]:
            return split_by(_ROLE, part, role, own) if name.endswith("spawn_agent") else own(part)

        return split_by(_MODEL_LINE, text, lambda found: [(found[0], models)], with_roles)

    def _outsider(self, name: str) -> Origin | None:
        if server := mcp_server(name):
            return Origin(kind="mcp", source=f"MCP server {server}", label=name)
        return self._hosted.get(name.replace("__", "."), self._hosted.get(name))

    def _code_mode(self, description: str) -> Iterator[Piece]:
        headings = list(_SECTION.finditer(description))
        starts = [heading.start() for heading in headings] + [len(description)]
        own, framing = partial(self.describe, "exec"), self._recogniser.framing(_topic("exec"))
        introduction = description[: starts[0]]
        yield from split_by(_SHARED_TYPES, introduction, lambda found: by_groups(found, framing, own), own)
        for heading, end in zip(headings, starts[1:], strict=True):
            yield from self._section(heading[1] or heading[2], heading[0], description[heading.end() : end])

    def _section(self, name: str, heading: str, text: str) -> Iterator[Piece]:
        """Heading and TypeScript are rendered from a tool's name and schema, so they are its author's."""
        signature = _SIGNATURE.search(text)
        prose = list(self.describe(name, text[: signature.start()] if signature else text))
        topic = _topic(name)
        is_native = is_native_tool(name) or any(origin.kind == "upstream" for _, origin in prose)
        author = self._outsider(name) or (
            self._recogniser.framing(topic) if is_native else Origin(kind="unknown", label=topic.label)
        )
        yield heading, author
        yield from prose
        if signature:
            yield from split_by(
                _COMMENT,
                signature[0],
                lambda found: by_groups(found, author, lambda comment: self.describe(name, comment)),
                whole(author),
            )


def _topic(name: str) -> Topic:
    return Topic(f"tool {name}", tool_path(name))


def _host_names(tools: Json) -> Iterator[str]:
    for tool in as_objects(tools):
        name, namespace = as_text(tool.get("name")), as_text(tool.get("namespace"))
        yield from (namespace, f"{namespace}.{name}") if namespace else (name,)
        yield from (f"{name}.{inner}" for inner in _host_names(tool.get("tools")))
