"""A pinned prompt in one workspace: the context messages, and the skills that a user names."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from promptkit.agents.codex.prompt.form import Form, FormMessage, FormPart, SlotName
from promptkit.agents.codex.prompt.slots import Slots, filled, worded, workspace_skills, workspace_slots
from promptkit.agents.codex.prompt.workspace import Scope, Skill, left_out_of
from promptkit.agents.codex.rebuild.truncation import Budget
from promptkit.records.errors import InputError, StrPath
from promptkit.records.text import Text
from promptkit.records.values import JsonObject

ENVIRONMENT = "environments.environment_context"

_MENTION = re.compile(r"\[\$(?P<linked>[\w:-]+)\]\s*\(\s*(?P<path>[^)]+?)\s*\)|\$(?P<name>[\w:-]+)", re.ASCII)
_VARIABLES = re.compile(r"PATH|HOME|USER|SHELL|PWD|TMPDIR|TEMP|TMP|LANG|TERM|XDG_CONFIG_HOME", re.IGNORECASE)
_INVOKED_ORDER = (Scope.PROJECT, Scope.USER, Scope.SYSTEM)

_logger = logging.getLogger("promptkit")


class WorkspacePrompt:
    def __init__(self, form: Form, workspace: StrPath, codex_home: StrPath | None, machine: Slots) -> None:
        self.form = form
        self._workspace = Path(workspace).resolve()
        if not self._workspace.is_dir():
            raise InputError("the workspace is no folder", workspace)
        self._home = None if codex_home is None else Path(codex_home).expanduser().resolve()
        with _reading():
            self._slots = workspace_slots(form, self._workspace, self._home) | machine
        if self._home and (names := left_out_of(self._workspace, self._home, form.later.mcp_servers)):
            _logger.warning("promptkit: %s in %s: left out, unlike in Codex", ", ".join(names), self._home)
        limit = form.later.skill_list_tokens
        lines = (line for name in _skill_lists(form) for line in str(self._slots[name]).splitlines(True))
        if limit and sum(Budget(limit).cost(len(line.encode())) for line in lines) > limit:
            _logger.warning("promptkit: Codex would shorten this list of skills to %d tokens", limit)

    def context_message(self, form: FormMessage, agents: Sequence[Text] = ()) -> JsonObject:
        """A message with its slots filled, which may leave it empty. The environment lists the `agents`."""
        slots: Slots = {**self._slots, "agents": sum(agents, Text())}
        listing = self.form.find("an environment with agents") if agents else None
        parts = (
            FormPart(label=ENVIRONMENT, pieces=listing.pieces)
            if listing and part.label == ENVIRONMENT
            else part
            for part in form.parts
        )
        return message(form.role, *(filled(self.form, part, slots) for part in parts))

    def invoked_skills(self, said: str) -> list[JsonObject]:
        """A message for each skill that is named as `[$name](path)`, or as `$name` if no other has it."""
        mentions = [
            found for found in _MENTION.finditer(said) if not _VARIABLES.fullmatch(found["name"] or "")
        ]
        if not mentions:
            return []
        names = {found["name"] for found in mentions}
        paths = {os.path.realpath(one["path"].removeprefix("skill://")) for one in mentions if one["path"]}
        with _reading():
            skills = sorted(
                workspace_skills(self.form, self._workspace, self._home),
                key=lambda one: (_INVOKED_ORDER.index(one.scope), one),
            )
            uses = Counter(skill.name for skill in skills)
            linked = [skill for skill in skills if str(skill.file) in paths]
            named = [one for one in skills if one.name in names and uses[one.name] == 1 and one not in linked]
            if (linked or named) and not self.form.find("a skill"):
                _logger.warning("promptkit: a skill is left out: %s", self.form.lacks("wording for a skill"))
                return []
            return [self._skill_message(skill) for skill in (*linked, *named)]

    def _skill_message(self, skill: Skill) -> JsonObject:
        if skill.scope is Scope.SYSTEM:
            text = next(one.text for one in self.form.later.skill_files if one.path == skill.path)
        else:
            text = skill.file.read_bytes().decode("utf-8", "replace")
        whole = Text.of(text, skill.origin)
        return message(
            "user", worded(self.form, "a skill", name=skill.name, path=str(skill.file), text=whole)
        )


def message(role: str, *texts: Text) -> JsonObject:
    return {"type": "message", "role": role, "content": text_parts(*texts)}


def text_parts(*texts: Text) -> list[JsonObject]:
    return [{"type": "input_text", "text": text} for text in texts if text]


def _skill_lists(form: Form) -> set[SlotName]:
    return {name for part in form.parts() for name in part.slots() if name.startswith("skill")}


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", error.filename) from error
