"""Find a workspace's instruction files and skills where Codex looks for them."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

import yaml

from promptkit.agents.codex.home import INSTRUCTION_FILES, project_folders
from promptkit.records.text import Origin, Text
from promptkit.records.values import JsonObject, as_object, as_text, compact

_PROJECT_INSTRUCTION_BYTES = 32 << 10
_SKILL_DEPTH = 6
_LONGEST_NAME, _LONGEST_DESCRIPTION = 64, 1024
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)\n---", re.DOTALL)
_BLOCK_OR_PROSE = re.compile(
    r"""
    ^(?P<indent>[ ]*) [\w-]+:[ ]+ [|>].* (?:\n(?:(?P=indent)[ ].*)?$)*  # a block of text
    | ^(?P<key>[ ]*[\w-]+:[ ]+) (?P<prose>[\[{@`].*? | [^\s"'].*?:(?:[ ].*?)?) (?:[ ]+\#.*)?$
    """,
    re.MULTILINE | re.VERBOSE,
)

_logger = logging.getLogger("promptkit")


class Scope(IntEnum):
    """Whose a skill is, in the order that Codex lists them."""

    SYSTEM = 0
    PROJECT = 1
    USER = 2


@dataclass(frozen=True, slots=True, order=True)
class Skill:
    scope: Scope
    name: str
    root: Path
    path: str
    """Of its SKILL.md, from the root."""
    description: str
    origin: Origin = field(compare=False)
    is_listed: bool = True
    """Whether the model may choose it by itself. A user may name any skill."""


def global_instructions(codex_home: Path) -> Text:
    for path in (codex_home / name for name in INSTRUCTION_FILES):
        if path.is_file() and (text := path.read_bytes().decode("utf-8", "replace").strip()):
            return Text.of(text, Origin(kind="file", source=f"{path}:1", label="global AGENTS.md"))
    return Text()


def project_instructions(workspace: Path) -> list[Text]:
    """One file a folder, from the repository's root down to the workspace, within one byte budget."""
    texts, budget = [], _PROJECT_INSTRUCTION_BYTES
    for folder in project_folders(workspace):
        path = next((folder / name for name in INSTRUCTION_FILES if (folder / name).is_file()), None)
        data = path.read_bytes()[:budget] if path else b""
        if data.strip():
            budget -= len(data)
            origin = Origin(kind="file", source=f"{path}:1", label="AGENTS.md")
            texts.append(Text.of(data.decode("utf-8", "replace"), origin))
    return texts


def skill_roots(workspace: Path, codex_home: Path | None) -> Iterator[tuple[Path, Scope]]:
    """Where skills are looked for, in Codex's order."""
    folders = project_folders(workspace)
    for folder in reversed(folders):
        if folder / ".codex" != codex_home:  # as when a home folder is itself a repository
            yield folder / ".codex" / "skills", Scope.PROJECT
    if codex_home:
        yield codex_home / "skills", Scope.USER
        yield codex_home.parent / ".agents" / "skills", Scope.USER
        yield codex_home / "skills" / ".system", Scope.SYSTEM
    for folder in folders:
        yield folder / ".agents" / "skills", Scope.PROJECT


def skills_under(root: Path, scope: Scope, seen: set[Path]) -> Iterator[Skill]:
    """Like Codex, this warns of a broken skill and goes on."""
    root = Path(os.path.realpath(root))
    for path in _skill_files(root, seen):
        try:
            name, description = _name_and_description(path)
        except (OSError, ValueError, yaml.YAMLError) as error:
            _logger.warning("promptkit: %s: left out, as Codex does: %s", path, _one_line(str(error)))
            continue
        origin = Origin(kind="file", source=f"{path}:1", label=f"skill {name}")
        place = path.relative_to(root).as_posix()
        yield Skill(scope, name, root, place, description, origin, _allows_implicit_use(path.parent))


def _skill_files(root: Path, seen: set[Path]) -> Iterator[Path]:
    """Level by level and through links. `seen` gathers the real folders, so that each counts once."""
    level = [root]
    for _ in range(_SKILL_DEPTH + 1):
        below: list[Path] = []
        for folder in level:
            if folder.is_dir() and folder.resolve() not in seen:
                seen.add(folder.resolve())
                if (folder / "SKILL.md").is_file():
                    yield folder / "SKILL.md"
                below += sorted(folder.glob("[!.]*"))
        level = below


def _name_and_description(path: Path) -> tuple[str, str]:
    found = _FRONT_MATTER.match(path.read_text(encoding="utf-8"))
    if not found:
        raise ValueError("it does not begin with front matter")
    try:
        fields = _yaml(found[1])
    except yaml.YAMLError:  # Codex forgives prose such as `description: Use when: it rains`
        fields = _yaml(_BLOCK_OR_PROSE.sub(_quoted, found[1]))
    name = _one_line(as_text(fields.get("name"))) or path.parent.resolve().name
    description = _one_line(as_text(fields.get("description")))
    if not description:
        raise ValueError("it has no description")
    if len(name) > _LONGEST_NAME:
        raise ValueError(f"its name has over {_LONGEST_NAME} characters")
    if len(description) > _LONGEST_DESCRIPTION:
        description = description[: _LONGEST_DESCRIPTION - len("...")] + "..."
    return name, description


def _quoted(found: re.Match[str]) -> str:
    return found["key"] + compact(found["prose"]).decode() if found["prose"] else found[0]


def _allows_implicit_use(skill: Path) -> bool:
    try:
        settings = _yaml((skill / "agents" / "openai.yaml").read_text(encoding="utf-8"))
    except (OSError, ValueError, yaml.YAMLError):
        return True
    return as_text(as_object(settings.get("policy")).get("allow_implicit_invocation")).lower() != "false"


def _yaml(text: str) -> JsonObject:
    """Every scalar stays a string, so that a skill can be named `12` or `yes`."""
    return as_object(yaml.load(text, yaml.BaseLoader))


def _one_line(text: str) -> str:
    return " ".join(text.split())
