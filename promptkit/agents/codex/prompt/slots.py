"""Fill the slots of a pinned Codex prompt for one workspace."""

import datetime
import html
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import cast

from promptkit.agents.codex.prompt.form import Form, FormPart, Slot, SlotName
from promptkit.agents.codex.prompt.workspace import (
    Scope,
    Skill,
    global_instructions,
    is_enabled,
    project_instructions,
    settings_of,
    skill_roots,
    skills_under,
)
from promptkit.records.text import Origin, Text

Slots = dict[SlotName, Text]

_LISTS: set[SlotName] = {"instructions", "skills", "skill_names"}


def filled(form: Form, part: FormPart, slots: Mapping[SlotName, Text]) -> Text:
    """A part with its slots filled; empty if it would list no instructions or no skills."""
    if any(not slots[name].segments for name in part.slots() & _LISTS):
        return Text()
    texts = (
        slots[piece.slot] if isinstance(piece, Slot) else _own_text(form, part.label, piece)
        for piece in part.pieces
    )
    return sum(texts, Text())


def _own_text(form: Form, label: str, text: str) -> Text:
    """Codex's text, in which the line that lists an MCP server is that server's."""
    if label != "tools.deferred_namespaces":
        return Text.of(text, form.origin(label))
    lines = re.split(r"(?m)^(?=- |</)", text)
    return sum((Text.of(line, tool_origin(form, line.removeprefix("- "), label)) for line in lines), Text())


def tool_origin(form: Form, name: str, label: str) -> Origin:
    """The MCP server whose tool or namespace has this name, or else Codex."""
    for server in form.later.mcp_servers:
        if re.match(rf"mcp__{re.sub(r'[^A-Za-z0-9_]', '.', server)}(__|:|$)", name):
            return Origin(kind="mcp", source=server, label=f"MCP server {server}")
    return form.origin(label)


def worded(form: Form, label: str, **values: str | Text | int | float) -> Text:
    """One of Codex's wordings around these values. Raises UnsupportedError if the pin lacks it."""
    part = form.find(label)
    if part is None:
        raise form.lacks(f"wording for {label}")
    slots: dict[str, Text] = {}
    for name, value in values.items():
        if name == "seconds" and not isinstance(value, str):
            slots |= {
                name: _runtime(f"{value:.4f}", name),
                "tenths_of_seconds": _runtime(f"{value:.1f}", name),
            }
        else:
            slots[name] = value if isinstance(value, Text) else _runtime(str(value), name.replace("_", " "))
    return filled(form, part, cast(Slots, slots))


def machine_slots(date: datetime.date | None, timezone: str | None, shell: str | None) -> Slots:
    return {
        "date": _runtime(f"{date or datetime.date.today():%Y-%m-%d}", "current date"),
        "timezone": _runtime(timezone or _local_timezone(), "time zone"),
        "shell": _runtime(shell or _login_shell(), "shell"),
    }


def workspace_slots(form: Form, workspace: Path, home: Path | None) -> Slots:
    roots = ", ".join(f"`{root}`" for root in sorted({Path("/tmp"), workspace}))
    return {
        "workspace": _runtime(str(workspace), "workspace"),
        "xml_workspace": _runtime(html.escape(str(workspace)).replace("&#x27;", "&apos;"), "workspace"),
        "writable_roots": _runtime(roots, "writable roots"),
        **_instruction_slots(form, workspace, home),
        **_skill_slots(form, [skill for skill in workspace_skills(form, workspace, home) if skill.is_listed]),
    }


def _instruction_slots(form: Form, workspace: Path, home: Path | None) -> Slots:
    text = global_instructions(home) if home else Text()
    documents = project_instructions(workspace, settings_of(workspace, home))
    for number, document in enumerate(documents):
        if text.segments:
            separator = "\n\n" if number else form.instructions_separator
            text += Text.of(separator, form.origin("agents_md.instructions"))
        text += document
    return {
        "instructions": text,
        "for_workspace": _runtime(f" for {workspace}" if documents else "", "workspace"),
    }


def workspace_skills(form: Form, workspace: Path, home: Path | None) -> list[Skill]:
    settings = settings_of(workspace, home)
    return [skill for skill in _found_skills(form, workspace, home) if is_enabled(skill, settings)]


def _found_skills(form: Form, workspace: Path, home: Path | None) -> Iterator[Skill]:
    """In the order of their roots. Codex's own are known from the pin, as it need not be installed."""
    seen: set[Path] = set()
    origin, listed = form.origin("bundled skill"), {one.path: one for one in form.bundled_skills}
    for root, scope in skill_roots(workspace, home):
        if scope is Scope.SYSTEM:
            for one in listed.values():
                yield Skill(scope, one.name, root, one.path, one.description, origin)
            for file in form.later.skill_files:
                if file.path not in listed:
                    yield Skill(scope, file.name, root, file.path, "", origin, is_listed=False)
        else:
            yield from skills_under(root, scope, seen)


def _skill_slots(form: Form, skills: list[Skill]) -> Slots:
    aliases = {root: f"r{number}" for number, root in enumerate(dict.fromkeys(one.root for one in skills))}
    uses_aliases = any("skill_roots" in part.slots() for part in form.parts())
    described = named = Text()
    for skill in sorted(skills):
        root = aliases[skill.root] if uses_aliases else skill.root.as_posix()
        place = _runtime(f" (file: {root}/{skill.path})\n", "skill path")
        described += Text.of(f"- {skill.name}: {skill.description}", skill.origin) + place
        named += Text.of(f"- {skill.name}:", skill.origin) + place
    table = "".join(f"- `{alias}` = `{root.as_posix()}`\n" for root, alias in aliases.items())
    return {"skills": described, "skill_names": named, "skill_roots": _runtime(table, "skill roots")}


def _local_timezone() -> str:
    _, found, name = os.path.realpath("/etc/localtime").partition("zoneinfo/")
    return name if found else "Etc/UTC"


def _login_shell() -> str:
    """Codex takes the account's shell, whatever `SHELL` says, if it is one that it knows."""
    if sys.platform == "win32":
        return "powershell"
    import pwd

    with suppress(KeyError):
        if (name := Path(pwd.getpwuid(os.getuid()).pw_shell).name) in ("bash", "zsh", "sh"):
            return name
    return "zsh" if sys.platform == "darwin" else "bash"


def _runtime(text: str, label: str) -> Text:
    return Text.of(text, Origin(kind="runtime", label=label))
