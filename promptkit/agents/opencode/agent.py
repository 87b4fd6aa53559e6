"""opencode, as the rest of promptkit sees it."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from promptkit.agents.agent import Agent, Home, Sender, ToolKinds
from promptkit.records.errors import Problems
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.values import JsonObject

if TYPE_CHECKING:
    from promptkit.agents.places import Places
    from promptkit.records.rebuilt import Api

_DATABASES = "opencode*.db"
_JSON_SESSIONS = "storage/session/*/ses_*.json"
_SUMMARY_REQUESTS = (
    "Here is the conversation so far:",
    "You MUST summarize the conv",
    "Update the existing checkpoint",
)


class Opencode(Agent):
    name = "opencode"
    title = "opencode databases"
    needs_ancestors = False
    tool_kinds: ClassVar[ToolKinds] = {
        "bash": "command",
        "shell": "command",
        "edit": "edit",
        "write": "edit",
        "apply_patch": "edit",
        "websearch": "search",
    }

    def homes(self) -> Sequence[Home]:
        usual = Path.home() / ".local" / "share"
        root = Path(os.environ.get("XDG_DATA_HOME") or usual) / "opencode"
        history = [root / "opencode.db", *sorted(root.glob(_DATABASES)), root / "storage" / "session"]
        if named := os.environ.get("OPENCODE_DB"):
            history.append(root / named)
        return Home(root, tuple(history)), Home(usual / "opencode")

    def home_of(self, path: Path) -> Home | None:
        if path.absolute().match(f"opencode/{_JSON_SESSIONS}"):
            root = path.absolute().parents[3]
        elif path.absolute().match(f"opencode/{_DATABASES}"):
            root = path.absolute().parent
        else:
            return None
        return Home(root, (root,))

    def opens_with(self, start: bytes, path: Path) -> bool:
        """A file that cannot be read is still claimed by its name, so that a warning can say why."""
        if path.match(_DATABASES) or (path.suffix == ".json" and path.absolute().match(_JSON_SESSIONS)):
            return bool(start)
        if not start.startswith(b"SQLite format 3\0"):
            return False
        from promptkit.agents.opencode.database import holds_sessions

        return holds_sessions(path)

    def owns(self, record: JsonObject) -> bool:
        return False

    def open(self, paths: Sequence[Path], sources: Sources, problems: Problems) -> list[Thread]:
        from promptkit.agents.opencode.sessions import open_sessions
        from promptkit.agents.opencode.thread import OpencodeThread

        return [OpencodeThread(self.name, session) for session in open_sessions(paths, problems)]

    def related(self, path: Path) -> set[str]:
        """An upgrade copies sessions from one database into another."""
        return {self.name}

    def read_with(self, paths: Sequence[Path]) -> Iterable[Path]:
        from promptkit.agents.opencode.sessions import read_with

        return read_with(paths)

    def revisions(self, paths: Sequence[Path]) -> Mapping[str, int]:
        from promptkit.agents.opencode.sessions import revisions

        return revisions(paths)

    def sender(self, api: "Api", headers: Mapping[str, str], body: JsonObject) -> Sender | None:
        from promptkit.apis.parts import items_of, user_texts

        if not headers.get("user-agent", "").startswith("opencode/"):
            return None
        thread = headers.get("x-opencode-session-id") or headers.get("x-session-id")
        parent = headers.get("x-parent-session-id")
        if any(text.startswith(_SUMMARY_REQUESTS) for text in user_texts(items_of(body)[-1:])):
            return Sender(self.name, thread, parent, "compaction")
        return Sender(self.name, thread, parent, "turn" if body.get("tools") else "side")

    def places(self) -> "Places":
        from promptkit.agents.opencode.places import PLACES

        return PLACES

    def copy(self, path: Path, threads: Collection[str], hide: Callable[[str], str] | None) -> bytes:
        from promptkit.agents.opencode.database import extract

        return extract(path, threads, hide)


AGENT = Opencode()
