"""Codex's own prompt, for another runtime's workspace and task."""

import datetime
import logging
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, get_args

from promptkit.agents.codex.prompt.context import WorkspacePrompt
from promptkit.agents.codex.prompt.conversation import CodexConversation
from promptkit.agents.codex.prompt.form import Form, load_form, save_form
from promptkit.agents.codex.prompt.slots import machine_slots
from promptkit.inventory.lock import version_key
from promptkit.records.errors import StrPath, UnsupportedError
from promptkit.records.request import Request
from promptkit.records.text import Text
from promptkit.records.values import JsonObject, compact, loads

_Sandbox = Literal["read-only", "workspace-write", "danger-full-access"]
_Framing = Literal["native", "responses"]

_OLDEST_CHECKED, _NEWEST_CHECKED = (0, 151), (0, 177)
_UNCHECKED = (
    "promptkit: Codex %s may keep a conversation by other rules than %d.%d to %d.%d, which promptkit follows;"
    " `promptkit play` shows any difference"
)
_logger = logging.getLogger("promptkit")


class CodexPrompt:
    """What one Codex release sends to one model: its instructions, tools, context and wordings.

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
        mcp_servers: Mapping[str, JsonObject] = {},
    ) -> Self:
        """Run this Codex in a scratch home against a script on loopback, and keep what it sends.

        `host_tools` are your own tools, as app-server's `dynamicTools` takes them. `mcp_servers` is that
        table of Codex's `config.toml`; each server is started and asked for its tools, and none is called.
        """
        from promptkit.agents.codex.prompt.pin import pin_form
        from promptkit.agents.codex.prompt.pin_later import pin_later
        from promptkit.inventory.probe import ToolSetting
        from promptkit.inventory.release import open_release
        from promptkit.records.sources import Sources

        _check_choice("sandbox", sandbox, get_args(_Sandbox))
        release = open_release(Sources(codex=codex), None)
        assert release.binary
        # Without `required`, Codex goes on without a server that is slow or broken.
        servers = {name: {**server, "required": True} for name, server in mcp_servers.items()}
        setting = ToolSetting(
            model=model,
            sandbox=sandbox,
            approval_policy=approval_policy,
            dynamic_tools=host_tools,
            mcp_servers=servers,
        )
        if not _OLDEST_CHECKED <= version_key(release.version or "")[:2] <= _NEWEST_CHECKED:
            _logger.warning(
                _UNCHECKED, release.version or "of unknown release", *_OLDEST_CHECKED, *_NEWEST_CHECKED
            )
        form = pin_form(release.binary, release.version or "of unknown release", setting)
        later = pin_later(release.binary, form, setting, release.model(model) or {})
        return cls(form.model_copy(update={"later": later}))

    def save(self, path: StrPath) -> None:
        """Write the prompt as JSON. Unlike a lock file, this holds Codex's text."""
        save_form(self._form, path)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a saved prompt. Raises InputError if it has been edited."""
        return cls(load_form(path))

    @property
    def mcp_tools(self) -> list[dict[str, Any]]:
        """The MCP tools that Codex holds back: as a tool search gives them, or as a script's `ALL_TOOLS`."""
        tools: list[JsonObject] = loads(compact(self._form.later.deferred_tools))
        return tools

    def conversation(
        self,
        workspace: StrPath,
        *,
        thread: str,
        framing: _Framing = "native",
        codex_home: StrPath | None = None,
        date: datetime.date | None = None,
        timezone: str | None = None,
        shell: str | None = None,
    ) -> CodexConversation:
        """A new thread in this workspace, which keeps its context as Codex would.

        `thread` becomes the prompt cache key. The global AGENTS.md and the user's and Codex's own skills
        are included only with a `codex_home`. The date, time zone and shell default to this machine's.
        """
        _check_choice("framing", framing, get_args(_Framing))
        prompt = WorkspacePrompt(self._form, workspace, codex_home, machine_slots(date, timezone, shell))
        return CodexConversation(prompt, thread, public=framing == "responses")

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
        """The first request of a `conversation` in which the user gives this task."""
        conversation = self.conversation(
            workspace,
            thread=thread,
            framing=framing,
            codex_home=codex_home,
            date=date,
            timezone=timezone,
            shell=shell,
        )
        conversation.add_user(task)
        return conversation.request()


def _check_choice(option: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        raise UnsupportedError(f"unknown {option} {given!r}; there are: {', '.join(choices)}")
