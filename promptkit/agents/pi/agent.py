"""pi, as the rest of promptkit sees it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from promptkit.agents.agent import Agent, Home, Sender, ToolKinds
from promptkit.records.errors import Problems
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.values import JsonObject, as_object

if TYPE_CHECKING:
    from promptkit.agents.places import Places
    from promptkit.records.rebuilt import Api

_SUMMARY_REQUESTS = ("<conversation>\n", "# Conversation\n")


class Pi(Agent):
    name = "pi"
    title = "pi sessions"
    needs_ancestors = False
    tool_kinds: ClassVar[ToolKinds] = {"bash": "command", "edit": "edit", "write": "edit"}

    def homes(self) -> Sequence[Home]:
        usual = Path.home() / ".pi"
        root = Path(os.environ.get("PI_CODING_AGENT_DIR") or usual / "agent").expanduser()
        homes = [Home(root, (root / "sessions",)), Home(usual)]
        if moved := os.environ.get("PI_CODING_AGENT_SESSION_DIR"):
            homes.append(Home(Path(moved).expanduser(), (Path(moved).expanduser(),)))
        return homes

    def home_of(self, path: Path) -> Home | None:
        project = path.absolute().parent
        if project.parent.name == "sessions" and re.fullmatch("--.*--", project.name):
            return Home(project.parent.parent, (project.parent,))
        return None

    def owns(self, record: JsonObject) -> bool:
        kind = record.get("type")
        if kind == "session":
            return {"id", "timestamp", "cwd"} <= record.keys()
        # Other agents save messages in the same envelope, but with no time of their own.
        is_own = kind == "model_change" or (
            kind == "message" and "timestamp" in as_object(record.get("message"))
        )
        return is_own and {"id", "parentId", "timestamp"} <= record.keys()

    def open(self, paths: Sequence[Path], sources: Sources, problems: Problems) -> list[Thread]:
        from promptkit.agents.pi.session import open_sessions
        from promptkit.agents.pi.thread import PiThread

        return [PiThread(self.name, session) for session in open_sessions(paths, problems)]

    def related(self, path: Path) -> set[str]:
        from promptkit.agents.pi.session import sessions_in

        sessions = sessions_in([path], Problems())
        return {id for session in sessions for id in (session.id, session.branched_from) if id}

    def sender(self, api: "Api", headers: Mapping[str, str], body: JsonObject) -> Sender | None:
        from promptkit.apis.parts import items_of, user_texts

        if not re.match(r"pi[/ ]", headers.get("user-agent", "")):
            return None
        thread = headers.get("session-id") or None
        if body.get("max_tokens") == 1:  # it repeats the last request, to keep the cache warm
            return Sender(self.name, thread, purpose="side")
        texts = [] if body.get("tools") else user_texts(items_of(body)[-2:])
        summarises = any(text.startswith(_SUMMARY_REQUESTS) for text in texts)
        return Sender(self.name, thread, purpose="compaction" if summarises else "turn")

    def places(self) -> "Places":
        from promptkit.agents.pi.places import PLACES

        return PLACES


AGENT = Pi()
