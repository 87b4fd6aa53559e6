"""Find a workspace's instruction files and skills where Codex looks for them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from promptkit.records.errors import InputError
from promptkit.records.text import Origin, Text
from promptkit.records.values import JsonObject, as_object, as_text

SYSTEM_SKILLS = Path("skills", ".system")

_INSTRUCTION_FILES = ("AGENTS.override.md", "AGENTS.md")
_PROJECT_INSTRUCTION_BYTES = 32 << 10
_SKILL_DEPTH = 6
_FRONT_MATTER = re.compile(r"---[ \t]*\r?\n(.*?)\n---", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    root: Path
    path: str
    """Of its SKILL.md, from the root."""
    origin: Origin


def global_instructions(codex_home: Path) -> Text:
    for path in (codex_home / name for name in _INSTRUCTION_FILES):
        if path.is_file() and (text := path.read_bytes().decode("utf-8", "replace").strip()):
            return Text.of(text, Origin(kind="file", source=f"{path}:1", label="global AGENTS.md"))
    return Text()


def project_instructions(workspace: Path) -> list[Text]:
    """One file a folder, from the repository's root down to the workspace, within one byte budget."""
    texts, budget = [], _PROJECT_INSTRUCTION_BYTES
    for folder in _project_folders(workspace):
        path = next((folder / name for name in _INSTRUCTION_FILES if (folder / name).is_file()), None)
        data = path.read_bytes()[:budget] if path else b""
        if data.strip():
            budget -= len(data)
            origin = Origin(kind="file", source=f"{path}:1", label="AGENTS.md")
            texts.append(Text.of(data.decode("utf-8", "replace"), origin))
    return texts


def skill_roots(workspace: Path, codex_home: Path | None) -> list[tuple[Path, bool]]:
    """Where skills are looked for, in Codex's order, and whether each place belongs to the project."""
    folders = _project_folders(workspace)
    own = [codex_home / "skills", codex_home.parent / ".agents" / "skills"] if codex_home else []
    return [
        *((folder / ".codex" / "skills", True) for folder in reversed(folders)),
        *((root, False) for root in own),
        *([(codex_home / SYSTEM_SKILLS, False)] if codex_home else []),
        *((folder / ".agents" / "skills", True) for folder in folders),
    ]


def skills_under(root: Path) -> Iterator[Skill]:
    """The skills that the model may choose by itself."""
    for path in sorted(root.glob("**/SKILL.md")):
        relative = path.relative_to(root)
        hidden = any(part.startswith(".") for part in relative.parts)
        if hidden or len(relative.parts) > _SKILL_DEPTH or not _allows_implicit_use(path.parent):
            continue
        found = _FRONT_MATTER.match(path.read_text(encoding="utf-8-sig", errors="replace"))
        fields = _yaml(found[1], path) if found else {}
        name, description = (" ".join(as_text(fields.get(key)).split()) for key in ("name", "description"))
        if description:  # Codex leaves out a skill that has none
            name = name or path.parent.name
            origin = Origin(kind="file", source=f"{path}:1", label=f"skill {name}")
            yield Skill(name, description, root, relative.as_posix(), origin)


def _allows_implicit_use(skill: Path) -> bool:
    path = skill / "agents" / "openai.yaml"
    settings = _yaml(path.read_text(encoding="utf-8", errors="replace"), path) if path.is_file() else {}
    return as_object(settings.get("policy")).get("allow_implicit_invocation") is not False


def _yaml(text: str, path: Path) -> JsonObject:
    try:
        return as_object(yaml.safe_load(text))
    except yaml.YAMLError as error:
        raise InputError(f"holds invalid YAML: {' '.join(str(error).split())}", path) from error


def _project_folders(workspace: Path) -> list[Path]:
    upward = [workspace, *workspace.parents]
    root = next((depth for depth, folder in enumerate(upward) if (folder / ".git").exists()), 0)
    return upward[: root + 1][::-1]
