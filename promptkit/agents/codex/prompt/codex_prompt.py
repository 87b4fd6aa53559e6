"""Codex's own prompt, for another runtime's workspace and task."""

import datetime
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self, get_args

from promptkit.agents.codex.prompt.form import Form, load_form, save_form
from promptkit.agents.codex.prompt.pin import pin_form
from promptkit.agents.codex.prompt.slots import filled, machine_slots, workspace_slots
from promptkit.framing.layouts import frame
from promptkit.framing.public import to_public
from promptkit.inventory.probe import ToolSetting
from promptkit.inventory.release import open_release
from promptkit.records.errors import InputError, StrPath, UnsupportedError
from promptkit.records.request import Request
from promptkit.records.sources import Sources
from promptkit.records.text import Origin, Text
from promptkit.records.values import Json, JsonObject

_Sandbox = Literal["read-only", "workspace-write", "danger-full-access"]
_Framing = Literal["native", "responses"]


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
        sandbox: _Sandbox = "workspace-write",
        approval_policy: str = "never",
        host_tools: Sequence[JsonObject] = (),
    ) -> Self:
        """Run this Codex once, in a scratch home against a loopback stub, and keep what it sends.

        `host_tools` are your own tools, as app-server's `dynamicTools` takes them.
        """
        _check_choice("sandbox", sandbox, get_args(_Sandbox))
        release = open_release(Sources(codex=codex), None)
        assert release.binary
        setting = ToolSetting(
            model=model, sandbox=sandbox, approval_policy=approval_policy, dynamic_tools=host_tools
        )
        return cls(pin_form(release.binary, release.version or "of unknown release", setting))

    def save(self, path: StrPath) -> None:
        """Write the prompt as JSON. Unlike a lock file, this holds Codex's text."""
        save_form(self._form, path)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a saved prompt. Raises InputError if it has been edited."""
        return cls(load_form(path))

    def request(
        self,
        workspace: StrPath,
        task: str | Text,
        *,
        thread: str,
        framing: _Framing = "native",
        codex_home: StrPath | None = None,
        date: datetime.date | None = None,
        timezone: str | None = None,
        shell: str | None = None,
    ) -> Request:
        """The first request of a thread. Later ones are copies with a longer `input`.

        `thread` becomes the prompt cache key. The global AGENTS.md and the user's and Codex's own skills
        are included only with a `codex_home`. The date, time zone and shell default to this machine's.
        """
        _check_choice("framing", framing, get_args(_Framing))
        form, folder = self._form, Path(workspace).resolve()
        if not folder.is_dir():
            raise InputError("the workspace is no folder", workspace)
        home = None if codex_home is None else Path(codex_home).expanduser().resolve()
        try:
            slots = workspace_slots(form, folder, home) | machine_slots(date, timezone, shell)
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}", error.filename) from error
        context = (
            _message(message.role, [filled(form, part, slots) for part in message.parts])
            for message in form.messages
        )
        typed = Text.of(task, Origin(kind="user", label="task")) if isinstance(task, str) else task
        request = Request(
            model=form.model,
            instructions=Text.of(form.instructions, form.origin("model.base_instructions")),
            tools=form.tools,
            input=(*(message for message in context if message["content"]), _message("user", [typed])),
            parameters=form.parameters | {"prompt_cache_key": thread},
            framing="codex-lite/1" if form.lite else "codex/1",
        )
        if framing == "responses":
            request = _for_public_api(request)
        origin = form.origin("tool declaration")
        tools = tuple(_with_origin(tool, origin) for tool in request.tools)
        return request.model_copy(update={"tools": tools})


def _check_choice(option: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        raise UnsupportedError(f"unknown {option} {given!r}; there are: {', '.join(choices)}")


def _for_public_api(request: Request) -> Request:
    public = to_public(frame(request).body).body
    parameters = {key: public[key] for key in request.parameters if key in public}
    return request.model_copy(
        update={"tools": tuple(public["tools"]), "parameters": parameters, "framing": "responses/1"}
    )


def _with_origin(value: Json, origin: Origin, key: str = "") -> Json:
    """A copy of a tool in which each description and grammar is a `Text`."""
    if isinstance(value, dict):
        return {name: _with_origin(inner, origin, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_with_origin(inner, origin) for inner in value]
    is_prose = isinstance(value, str) and key in ("description", "definition")
    return Text.of(value, origin) if is_prose else value


def _message(role: str, texts: Sequence[Text]) -> JsonObject:
    content = [{"type": "input_text", "text": text} for text in texts if text.segments]
    return {"type": "message", "role": role, "content": content}
