"""Find a workspace's instruction files and skills where Codex looks for them."""

import logging
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

import yaml

from promptkit.agents.codex.config import CONFIG, SETTINGS, readable_config
from promptkit.agents.codex.home import INSTRUCTION_FILES, project_config_files, project_folders
from promptkit.files.text import read_json
from promptkit.inventory.stub import QUIET_FEATURES
from promptkit.records.errors import InputError
from promptkit.records.text import Origin, Text
from promptkit.records.values import JsonObject, as_object, as_objects, as_text, compact

_PROJECT_INSTRUCTION_BYTES = 32 << 10
_SKILL_DEPTH = 6
_LONGEST_NAME, _LONGEST_DESCRIPTION = 64, 1024
_PLUGIN_FOLDERS = (".codex-plugin", ".claude-plugin", ".cursor-plugin")
_OTHER_SETTINGS = re.compile(
    r"include_\w+|mcp_servers|plugins|hooks|sandbox_workspace_write|project_root_markers"
    r"|model_context_window|model_auto_compact_token_limit"
)
_FRONT_MATTER = re.compile(r"[ \t]*---[ \t]*\n(.*?)\n[ \t]*---[ \t]*$", re.DOTALL | re.MULTILINE)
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

    @property
    def file(self) -> Path:
        return Path(os.path.realpath(self.root / self.path))


def settings_of(workspace: Path, codex_home: Path | None) -> JsonObject:
    """The home's settings, under those of the project if it is trusted."""
    if codex_home is None:
        return {}
    settings = readable_config(codex_home / CONFIG)
    for path in project_config_files(codex_home, settings, workspace):
        settings |= readable_config(path)
    return settings


def left_out_of(workspace: Path, codex_home: Path, pinned_servers: Collection[str]) -> list[str]:
    """The settings and files of a home that would change what Codex sends, and that no prompt follows."""
    settings = settings_of(workspace, codex_home)
    for table, known in (("mcp_servers", pinned_servers), ("features", QUIET_FEATURES)):
        settings[table] = as_object(settings.get(table)).keys() - known or None
    settings |= {"model": None, "skills": as_object(settings.get("skills")).keys() - {"config"} or None}
    names = [
        name
        for name, value in settings.items()
        if value not in (None, {}) and (name in (*SETTINGS, "skills") or _OTHER_SETTINGS.fullmatch(name))
    ]
    files = ("agents/*.toml", "rules/*.rules", "hooks.json")
    return names + [pattern for pattern in files if any(codex_home.glob(pattern))]


def global_instructions(codex_home: Path) -> Text:
    for path in (codex_home / name for name in INSTRUCTION_FILES):
        if path.is_file() and (text := path.read_bytes().decode("utf-8", "replace").strip()):
            return Text.of(text, Origin(kind="file", source=f"{path}:1", label="global AGENTS.md"))
    return Text()


def project_instructions(workspace: Path, settings: JsonObject) -> list[Text]:
    """One file a folder, from the repository's root down to the workspace, within one byte budget."""
    folders, projects = project_folders(workspace), as_object(settings.get("projects"))
    project = projects.get(str(workspace)) or projects.get(str(folders[0]))
    if as_object(project).get("trust_level") == "untrusted":
        return []
    size, fallbacks = settings.get("project_doc_max_bytes"), settings.get("project_doc_fallback_filenames")
    texts, budget = [], size if isinstance(size, int) else _PROJECT_INSTRUCTION_BYTES
    names = (*INSTRUCTION_FILES, *map(as_text, fallbacks if isinstance(fallbacks, list) else ()))
    for folder in folders:
        path = next((folder / name for name in names if (folder / name).is_file()), None)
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
        except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
            _logger.warning("promptkit: %s: left out, as Codex does: %s", path, _one_line(str(error)))
            continue
        policy, name = _policy(path.parent), _plugin_prefix(path.parent) + name
        if "codex" not in str(policy.get("products") or "codex").lower():
            continue
        origin = Origin(kind="file", source=f"{path}:1", label=f"skill {name}")
        is_listed = as_text(policy.get("allow_implicit_invocation")).lower() != "false"
        yield Skill(scope, name, root, path.relative_to(root).as_posix(), description, origin, is_listed)


def is_enabled(skill: Skill, settings: JsonObject) -> bool:
    """The last entry of `skills.config` that names a skill or its file decides."""
    for rule in reversed(as_objects(as_object(settings.get("skills")).get("config"))):
        file = os.path.realpath(os.path.expanduser(as_text(rule.get("path"))))
        if rule.get("name") == skill.name or Path(file) == skill.file:
            return rule.get("enabled") is not False
    return True


def _skill_files(root: Path, seen: set[Path]) -> Iterator[Path]:
    """Level by level and through linked folders. `seen` gathers the real ones, so that each counts once."""
    level = [root]
    for _ in range(_SKILL_DEPTH + 1):
        below: list[Path] = []
        for folder in level:
            if folder.is_dir() and folder.resolve() not in seen:
                seen.add(folder.resolve())
                if (folder / "SKILL.md").is_file() and not (folder / "SKILL.md").is_symlink():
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


def _policy(skill: Path) -> JsonObject:
    with suppress(OSError, ValueError, RecursionError, yaml.YAMLError):
        return as_object(_yaml((skill / "agents" / "openai.yaml").read_text(encoding="utf-8")).get("policy"))
    return {}


def _plugin_prefix(skill: Path) -> str:
    """A skill that lies in a plugin's folder is named after it, whether or not the plugin is installed."""
    for folder in (skill.resolve(), *skill.resolve().parents):
        for manifest in (folder / name / "plugin.json" for name in _PLUGIN_FOLDERS):
            with suppress(InputError):
                return f"{as_text(as_object(read_json(manifest)).get('name')) or folder.name}:"
    return ""


def _yaml(text: str) -> JsonObject:
    """Scalars stay strings, so that a skill can be named `12`. PyYAML alone would refuse inner tabs."""
    return as_object(yaml.load(re.sub(r"(?<=\S)[ \t]+", " ", text), yaml.BaseLoader))


def _one_line(text: str) -> str:
    return " ".join(text.split())
