"""Codex, as the rest of promptkit sees it."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from promptkit.agents.agent import Agent, Environment, Home, RecordedRun, Sender, Surveyor, ToolKinds
from promptkit.agents.codex.home import HISTORY_FOLDERS, NAME, codex_home, home_of
from promptkit.files.lines import read_objects
from promptkit.records.errors import InputError, Problems
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.values import JsonObject, as_text

if TYPE_CHECKING:
    from promptkit.agents.places import Places
    from promptkit.records.rebuilt import Api

_OPENING = re.compile(rb'\s*\{[^{]{0,200}"type":\s*"session_meta"')
_LINE_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_THREAD_NAMES = "session_index.jsonl"


class Codex(Agent):
    name = NAME
    title = "Codex rollouts"
    tool_kinds: ClassVar[ToolKinds] = {
        "exec_command": "command",
        "local_shell": "command",
        "shell": "command",
        "shell_command": "command",
        "apply_patch": "edit",
        "web_search": "search",
    }

    # Naming an executor keeps the terminal UI off its background server, and an empty name is the usual one.
    standalone_env: ClassVar[Mapping[str, str]] = {"CODEX_EXEC_SERVER_URL": ""}

    def homes(self) -> Sequence[Home]:
        return _home(codex_home()), Home(Path.home() / ".codex")

    def home_of(self, path: Path) -> Home | None:
        root = home_of(path)
        return _home(root) if root else None

    def opens_with(self, start: bytes, path: Path) -> bool:
        return bool(_OPENING.match(start))

    def owns(self, record: JsonObject) -> bool:
        return (record.get("type") in _LINE_TYPES and "payload" in record) or _predates_envelope(record)

    def open(self, paths: Sequence[Path], sources: Sources, problems: Problems) -> list[Thread]:
        from promptkit.agents.codex.thread import open_threads

        return open_threads(paths, sources, problems)

    def surveyor(self) -> Surveyor:
        from promptkit.agents.codex import surveyor

        return surveyor

    def titles(self, roots: Sequence[Path], files: Collection[str]) -> Mapping[str, str]:
        """One file of the home holds the names, and the last entry for an id is the one in force."""
        beside = [str(root.parent / _THREAD_NAMES) for root in roots if root.name == "sessions"]
        titles = {}
        for file in (*beside, *(file for file in files if file.endswith(_THREAD_NAMES))):
            with suppress(InputError):
                for _, record in read_objects(file, Problems()):
                    if title := as_text(record.get("thread_name")).strip():
                        titles[as_text(record.get("id"))] = title
        return titles

    def sender(self, api: "Api", headers: Mapping[str, str], body: JsonObject) -> Sender | None:
        from promptkit.agents.codex.sender import sender_of

        return None if api == "messages" else sender_of(headers, body)

    def places(self) -> "Places":
        from promptkit.agents.codex.places import PLACES

        return PLACES

    def environment(self, thread: str, paths: Sequence[str]) -> Environment:
        from promptkit.agents.codex.environment import read_environment

        return read_environment(thread, paths)

    def settings(self, home: Home) -> Mapping[str, str]:
        from promptkit.agents.codex.config import home_files

        return home_files(home.root)

    def recording_env(self, folder: Path) -> Mapping[str, str]:
        return {"CODEX_ROLLOUT_TRACE_ROOT": str(folder.absolute() / "trace")}

    def interactive_command(self, command: Sequence[str]) -> Sequence[str]:
        if Path(command[0]).stem != NAME:
            return command
        from promptkit.agents.codex.saving import without_daemon

        return without_daemon(command)

    def pointed_at(self, command: list[str], openai_base_url: str) -> list[str]:
        from promptkit.agents.codex.sender import pointed_at

        return pointed_at(command, openai_base_url)

    def service_reply(self, path: str, headers: Mapping[str, str], run: Path) -> JsonObject | None:
        from promptkit.agents.codex.saving import service_reply

        return service_reply(path, headers, run)

    def keep_history(self, run: RecordedRun, problems: Problems) -> int:
        from promptkit.agents.codex.saving import keep_history

        return keep_history(run, problems)


def _home(root: Path) -> Home:
    return Home(root, tuple(root / name for name in HISTORY_FOLDERS))


def _predates_envelope(record: JsonObject) -> bool:
    header = {"id", "timestamp"} <= record.keys() <= {"id", "timestamp", "instructions", "git"}
    return (header and len(record) > 2) or record.get("record_type") == "state"


AGENT = Codex()
