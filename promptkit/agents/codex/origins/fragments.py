"""Split the context that Codex writes into a conversation between its sources."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Literal

from promptkit.agents.codex.origins.declarations import Declarations
from promptkit.agents.codex.origins.pieces import Piece, Splitter, Topic, by_groups, runtime, split_by, whole
from promptkit.agents.codex.origins.recogniser import Recogniser
from promptkit.agents.codex.origins.user_files import UserFiles
from promptkit.inventory.markers import marker_for
from promptkit.records.text import Origin

_WRAPPED = re.compile(r"\s*<([\w ]+)(?: [^<>\n]*=[^<>\n]*)?>\n?(.*?)\n?</\1>\s*", re.DOTALL)
_AGENTS_MD = re.compile(
    r"# AGENTS\.md instructions(?: for ([^\n]*))?\n\n<INSTRUCTIONS>\n(.*)\n</INSTRUCTIONS>\s*", re.DOTALL
)
_SKILLS_IN_AGENTS_MD = re.compile(r"(?:\n\n|\A)## Skills\n(?:These skills are|A skill is a set)")
_ELEMENT = re.compile(r"[ \t]*<(\w+)[^<>]*?(?:/>|>.*?</\1>)\n?", re.DOTALL)
_SKILL = re.compile(r"<name>([^\n]*)</name>\n<path>([^\n]*)</path>\n(.*)", re.DOTALL)
_SKILL_LINE = re.compile(
    r"^- (?:`(?P<alias>\w+)` = `(?P<root>.*)`"
    r"|(?P<name>\S.*?): .*\((?:file|\w+ package|\w+ resource): (?P<path>.*)\))$\n?",
    re.MULTILINE,
)
_NAMESPACE_LINE = re.compile(
    r"^- ([^\s:]+)(?:: (.*))?$\n?|^(?:\w+ d|D)eferred tool namespaces:$\n?", re.MULTILINE
)
_LISTED = re.compile(r"^- .*\n?", re.MULTILINE)
_APPROVED = re.compile(
    r"(?:[\w ]{1,40} already been approved: |Approved command prefix saved:\n)((?:- \[.*\]\n?)+)"
)
_PREFIX = re.compile(r"- (\[.*\])\n?")
_MEMORY_NAME = "memory_summary.md"
_MEMORY_SUMMARY = re.compile(
    r"^=+ MEMORY_SUMMARY BEGINS =+\n(.*)\n=+ MEMORY_SUMMARY ENDS =+$", re.DOTALL | re.MULTILINE
)
_MEMORY_FILE = re.compile(r"^- (.*[/\\]memory_summary\.md)", re.MULTILINE)
_REPLACEMENT = re.compile(r"([^\n]*:)\n\n(.*)", re.DOTALL)
_OBJECTIVE = re.compile(r"<(?:untrusted_)?objective>(.*)</(?:untrusted_)?objective>", re.DOTALL)
_PLUGIN_LINE = re.compile(r"^- `([^`\n]+)`.*\n?", re.MULTILINE)
_REVIEW = re.compile(
    r"\s*<context>[^<]*</context>\s*<action>review</action>\s*<results>(.*)</results>\s*", re.DOTALL
)
_SHELL_COMMAND = re.compile(r"<command>\n?(.*?)\n?</command>\s*<result>\n?(.*?)\n?</result>", re.DOTALL)


class Fragments:
    """Splits one part of an injected message, by Codex's label for it or else by how it opens."""

    def __init__(self, recogniser: Recogniser, declarations: Declarations, files: UserFiles) -> None:
        self._recogniser, self._declarations, self._files = recogniser, declarations, files

    def split(self, text: str, kind: str, source: str) -> Iterable[Piece]:
        """`kind` is empty where the part has no label, and `source` is its line in the rollout."""
        marker = marker_for(kind, text)
        topic = Topic(marker.title, marker.path) if marker else Topic(kind or "injected message")
        framing = self._recogniser.framing(topic)
        if marker and marker.kind == "agents_md.instructions" and (found := _AGENTS_MD.fullmatch(text)):
            directory = whole(runtime("working directory", source))
            return by_groups(found, framing, directory, partial(self._agents_md, found[1], framing))
        upstream = partial(
            self._recogniser.split, topic=topic, rest=framing if marker and marker.is_fixed else None
        )
        inner = partial(self._body, marker.kind if marker else kind, topic, upstream, source)
        wrapped = _WRAPPED.fullmatch(text) if marker or kind else None
        return by_groups(wrapped, framing, whole(framing), inner) if wrapped else inner(text)

    def _body(self, kind: str, topic: Topic, upstream: Splitter, source: str, text: str) -> Iterable[Piece]:
        framing, value = self._recogniser.framing(topic), runtime(topic.label, source)

        def written_by(author: Literal["model", "user", "tool"]) -> Splitter:
            return whole(Origin(kind=author, source=source, label=topic.label))

        match kind:
            case "environments.environment_context":
                return split_by(_ELEMENT, text, partial(_named_value, "", source), whole(value))
            case "host_skills.instructions":
                return self._skills(text, topic, source)
            case "skills.selected_skill_instructions" if found := _SKILL.fullmatch(text):
                skill = Origin(kind="file", source=f"{found[2]}:1", label=f"skill {found[1]}")
                return by_groups(found, framing, whole(skill))
            case "tools.deferred_namespaces":
                return split_by(_NAMESPACE_LINE, text, partial(self._namespace, framing, value), upstream)
            case "tools.removed_definition":
                return split_by(_LISTED, text, lambda found: [(found[0], value)], upstream)
            case "exec.command_sessions":
                return [(text, value)]
            case "multi_agent.subagent_notification":
                return written_by("model")(text)
            case "review.result" if found := _REVIEW.fullmatch(text):
                return by_groups(found, framing, written_by("model"))
            case "shell.user_command" if found := _SHELL_COMMAND.fullmatch(text):
                return by_groups(found, framing, written_by("user"), written_by("tool"))
            case "agents_md.instructions":
                return self._agents_md(None, framing, text)
        return self._with_users_text(kind, topic, upstream, source, text)

    def _with_users_text(
        self, kind: str, topic: Topic, upstream: Splitter, source: str, text: str
    ) -> Iterable[Piece]:
        """Codex's wording around what the user approved, installed or asked for."""
        framing = self._recogniser.framing(topic)
        match kind:
            case "permissions.instructions" | "permissions.approved_command_prefix_saved":
                return self._permissions(text, framing, upstream, source)
            case "memories.instructions":
                return split_by(_MEMORY_SUMMARY, text, partial(self._memory, framing, text), upstream)
            case "model.instructions" if found := _REPLACEMENT.fullmatch(text):
                return by_groups(found, framing, upstream, partial(self._new_instructions, topic, source))
            case "goal.internal_context":
                goal = whole(Origin(kind="user", source=source, label="goal"))
                return split_by(_OBJECTIVE, text, lambda found: by_groups(found, framing, goal), upstream)
            case "plugins.instructions":
                return split_by(_PLUGIN_LINE, text, partial(_named_value, "plugin ", source), upstream)
        return upstream(text)

    def _permissions(self, text: str, framing: Origin, upstream: Splitter, source: str) -> Iterator[Piece]:
        def rule(found: re.Match[str]) -> list[Piece]:
            return [(found[0], self._files.rule(found[1], source))]

        def approved(found: re.Match[str]) -> Iterator[Piece]:
            return by_groups(found, framing, lambda listed: split_by(_PREFIX, listed, rule, whole(framing)))

        return split_by(_APPROVED, text, approved, upstream)

    def _memory(self, framing: Origin, text: str, summary: re.Match[str]) -> Iterator[Piece]:
        """The instructions around the summary name its file."""
        path = _MEMORY_FILE.search(text)
        origin = Origin(kind="file", source=f"{path[1] if path else _MEMORY_NAME}:1", label="memory summary")
        return by_groups(summary, framing, whole(origin))

    def _new_instructions(self, topic: Topic, source: str, text: str) -> Iterable[Piece]:
        """A resume may bring a model's own instructions, or the user's."""
        custom, pieces = self._files.custom_instructions(text, source), self._recogniser.split(text, topic)
        known = sum(len(part) for part, origin in pieces if origin.kind == "upstream")
        return pieces if custom.kind != "file" and 2 * known > len(text) else [(text, custom)]

    def _agents_md(self, directory: str | None, framing: Origin, text: str) -> Iterator[Piece]:
        """Old releases append the list of skills to the same message."""
        skills = _SKILLS_IN_AGENTS_MD.search(text)
        end = skills.start() if skills else len(text)
        yield from self._files.agents_md(text[:end], directory, framing)
        yield from self._skills(text[end:], Topic("skills list"), "")

    def _skills(self, text: str, topic: Topic, source: str) -> Iterator[Piece]:
        roots: dict[str, str] = {}

        def listed(found: re.Match[str]) -> list[Piece]:
            if found["alias"]:
                roots[found["alias"]] = found["root"]
                return [(found[0], runtime("skill roots", source))]
            alias, _, below = found["path"].partition("/")
            path = f"{roots[alias]}/{below}" if alias in roots else found["path"]
            return [(found[0], Origin(kind="file", source=f"{path}:1", label=f"skill list: {found['name']}"))]

        return split_by(_SKILL_LINE, text, listed, partial(self._recogniser.split, topic=topic))

    def _namespace(self, framing: Origin, value: Origin, found: re.Match[str]) -> Iterator[Piece]:
        return by_groups(found, framing, whole(value), partial(self._declarations.describe, found[1]))


def _named_value(prefix: str, source: str, found: re.Match[str]) -> list[Piece]:
    """A value of the run, labelled by the first group of its match."""
    return [(found[0], runtime(prefix + found[1], source))]
