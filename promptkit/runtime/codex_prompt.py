"""Codex's own prompt, for another runtime's workspace and task."""

import datetime
import html
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from promptkit.framing.layouts import frame
from promptkit.framing.public import to_public
from promptkit.inventory.probe import ToolSetting
from promptkit.inventory.release import open_release
from promptkit.records.errors import InputError, StrPath
from promptkit.records.request import Request
from promptkit.records.sources import Sources
from promptkit.records.text import Origin, Text
from promptkit.records.values import Json, JsonObject, as_object, loads, pretty, value_hash
from promptkit.runtime.codex_prompt_pin import Form, Part, Slot, pin_form
from promptkit.runtime.codex_prompt_workspace import (
    SYSTEM_SKILLS,
    Skill,
    global_instructions,
    project_instructions,
    skill_roots,
    skills_under,
)


class CodexPrompt:
    """The instructions, tools and context messages of one Codex release and model.

    Make one with `pin`, keep it with `save`, and from then on `load` it with no Codex installed.
    """

    def __init__(self, form: Form) -> None:
        self._form = form

    @classmethod
    def pin(
        cls,
        codex: StrPath,
        *,
        model: str,
        sandbox: Literal["read-only", "workspace-write", "danger-full-access"] = "workspace-write",
        approval_policy: str = "never",
        host_tools: Sequence[JsonObject] = (),
    ) -> Self:
        """Run this Codex once, in a scratch home against a loopback stub, and keep what it sends.

        `host_tools` are your own tools, as app-server's `dynamicTools` takes them.
        """
        release = open_release(Sources(codex=codex), None)
        assert release.binary
        setting = ToolSetting(
            model=model, sandbox=sandbox, approval_policy=approval_policy, dynamic_tools=host_tools
        )
        return cls(pin_form(release.binary, release.version or "of unknown release", setting))

    def save(self, path: StrPath) -> None:
        """Write the prompt as JSON. Unlike a lock file, this holds Codex's text."""
        stored = self._form.model_dump(mode="json")
        Path(path).write_text(pretty(stored | {"sha256": value_hash(stored)}) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a saved prompt. Raises InputError if it has been edited."""
        try:
            stored = as_object(loads(Path(path).read_text(encoding="utf-8-sig")))
            pinned = stored.pop("sha256", None)
            form = Form.model_validate(stored)
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}", path) from error
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"is no saved Codex prompt of version 1: {fault['loc']}: {fault['msg']}", path
            ) from None
        except ValueError as error:
            raise InputError(f"is not JSON: {error}", path, getattr(error, "lineno", None)) from error
        if pinned != value_hash(stored):
            raise InputError(
                f"no longer fits its pin: pinned SHA-256 {pinned}, found {value_hash(stored)}", path
            )
        return cls(form)

    def request(
        self,
        workspace: StrPath,
        task: str | Text,
        *,
        thread: str,
        framing: Literal["native", "responses"] = "native",
        codex_home: StrPath | None = None,
        date: datetime.date | None = None,
        timezone: str | None = None,
        shell: str | None = None,
    ) -> Request:
        """The first request of a thread. For the next, append to its `input`.

        `thread` becomes the prompt cache key. The global AGENTS.md and the user's and Codex's own skills
        are included only with a `codex_home`. The date, time zone and shell default to this machine's.
        """
        form, folder = self._form, Path(workspace).resolve()
        if not folder.is_dir():
            raise InputError("the workspace is no folder", workspace)
        home = None if codex_home is None else Path(codex_home).resolve()
        slots = {
            **_runtime_slots(folder, date or datetime.date.today(), timezone, shell),
            **self._instruction_slots(folder, home),
            **self._skill_slots(folder, home),
        }
        context = (
            _message(message.role, [self._fill(part, slots) for part in message.parts])
            for message in form.messages
        )
        typed = Text.of(task, Origin(kind="user", label="task")) if isinstance(task, str) else task
        request = Request(
            model=form.model,
            instructions=self._upstream(form.instructions, "model.base_instructions"),
            tools=form.tools,
            input=(*(message for message in context if message["content"]), _message("user", [typed])),
            parameters=form.parameters | {"prompt_cache_key": thread},
            framing="codex-lite/1" if form.lite else "codex/1",
        )
        if framing == "responses":
            public = to_public(frame(request).body).body
            parameters = {key: public[key] for key in request.parameters if key in public}
            changes = {"tools": tuple(public["tools"]), "parameters": parameters, "framing": "responses/1"}
            request = request.model_copy(update=changes)
        return request.model_copy(update={"tools": tuple(map(self._with_origins, request.tools))})

    def _upstream(self, text: str, label: str) -> Text:
        source = f"codex {self._form.release} as run for {self._form.model}"
        return Text.of(text, Origin(kind="upstream", source=source, label=label))

    def _with_origins(self, tool: Json, key: str = "") -> Json:
        if isinstance(tool, dict):
            return {name: self._with_origins(inner, name) for name, inner in tool.items()}
        if isinstance(tool, list):
            return [self._with_origins(inner) for inner in tool]
        is_prose = isinstance(tool, str) and key in ("description", "definition")
        return self._upstream(tool, "tool declaration") if is_prose else tool

    def _fill(self, part: Part, slots: dict[str, Text]) -> Text:
        """A part with its slots filled; empty if it would list no instructions or no skills."""
        names = {piece.slot for piece in part.pieces if isinstance(piece, Slot)}
        if any(not slots[name].segments for name in names & {"instructions", "skills"}):
            return Text()
        filled = (
            slots[piece.slot] if isinstance(piece, Slot) else self._upstream(piece, part.label)
            for piece in part.pieces
        )
        return sum(filled, Text())

    def _instruction_slots(self, workspace: Path, home: Path | None) -> dict[str, Text]:
        text, documents = global_instructions(home) if home else Text(), project_instructions(workspace)
        for number, document in enumerate(documents):
            separator = "\n\n" if number else self._form.instructions_separator
            text += self._upstream(separator if text.segments else "", "agents_md.instructions") + document
        return {
            "instructions": text,
            "for_workspace": _runtime(f" for {workspace}" * bool(documents), "workspace"),
        }

    def _skill_slots(self, workspace: Path, home: Path | None) -> dict[str, Text]:
        ranked: list[tuple[int, Skill]] = []
        for root, in_project in dict(skill_roots(workspace, home)).items():
            if home and root == home / SYSTEM_SKILLS:
                origin = self._upstream("skill", "bundled skill").segments[0].origin
                bundled = self._form.bundled_skills
                ranked += [
                    (0, Skill(each.name, each.description, root, each.path, origin)) for each in bundled
                ]
            else:
                ranked += [(1 if in_project else 2, skill) for skill in skills_under(root)]
        roots = list(dict.fromkeys(skill.root for _, skill in ranked))
        pieces = (piece for message in self._form.messages for part in message.parts for piece in part.pieces)
        aliased = Slot(slot="skill_roots") in pieces
        listing = Text()
        for _, skill in sorted(ranked, key=lambda entry: (entry[0], entry[1].name, entry[1].root)):
            root_name = f"r{roots.index(skill.root)}" if aliased else skill.root.as_posix()
            listing += Text.of(f"- {skill.name}: {skill.description}", skill.origin)
            listing += _runtime(f" (file: {root_name}/{skill.path})\n", "skill path")
        table = "".join(f"- `r{number}` = `{root.as_posix()}`\n" for number, root in enumerate(roots))
        return {"skills": listing, "skill_roots": _runtime(table, "skill roots")}


def _runtime_slots(
    workspace: Path, date: datetime.date, timezone: str | None, shell: str | None
) -> dict[str, Text]:
    roots = ", ".join(f"`{root}`" for root in sorted({Path("/tmp"), workspace}))
    return {
        "workspace": _runtime(str(workspace), "workspace"),
        "xml_workspace": _runtime(html.escape(str(workspace)).replace("&#x27;", "&apos;"), "workspace"),
        "writable_roots": _runtime(roots, "writable roots"),
        "date": _runtime(date.isoformat(), "current date"),
        "timezone": _runtime(timezone or _local_timezone(), "time zone"),
        "shell": _runtime(shell or _login_shell(), "shell"),
    }


def _local_timezone() -> str:
    _, found, name = os.path.realpath("/etc/localtime").partition("zoneinfo/")
    return name if found else "Etc/UTC"


def _login_shell() -> str:
    return "powershell" if os.name == "nt" else Path(os.environ.get("SHELL") or "bash").name


def _runtime(text: str, label: str) -> Text:
    return Text.of(text, Origin(kind="runtime", label=label))


def _message(role: str, texts: Sequence[Text]) -> JsonObject:
    content = [{"type": "input_text", "text": text} for text in texts if text.segments]
    return {"type": "message", "role": role, "content": content}
