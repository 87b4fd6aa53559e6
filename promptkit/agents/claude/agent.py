"""Claude Code, as the rest of promptkit sees it."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from promptkit.agents.agent import Agent, Environment, Home, RecordedRun, Sender, Surveyor, ToolKinds
from promptkit.agents.claude.home import BOOKKEEPING_TYPES, CALLS_FILE, NAME, named_homes, usual_homes
from promptkit.records.errors import Problems
from promptkit.records.sources import Sources
from promptkit.records.thread import Thread
from promptkit.records.values import JsonObject, as_object, as_text

if TYPE_CHECKING:
    from promptkit.agents.places import Places
    from promptkit.records.rebuilt import Api

_OPENING = re.compile(
    rb'\s*\{\s*(?:"parentUuid":\s*(?:null|"[^"]*"),\s*"isSidechain"'
    rb'|"type":\s*"api-request[\w-]*",\s*"sessionId")'
)
_PROJECTS = re.compile(r"(.*/)projects/(?:[A-Za-z]-)?-[^/]*/")


class ClaudeCode(Agent):
    name = NAME
    title = "Claude Code transcripts"
    tool_kinds: ClassVar[ToolKinds] = {
        "Bash": "command",
        "Edit": "edit",
        "MultiEdit": "edit",
        "NotebookEdit": "edit",
        "Write": "edit",
        "WebSearch": "search",
    }

    def homes(self) -> Sequence[Home]:
        if named := named_homes():
            return [*map(_home, named), *map(Home, usual_homes())]
        return list(map(_home, usual_homes()))

    def home_of(self, path: Path) -> Home | None:
        found = _PROJECTS.match(path.absolute().as_posix())
        return _home(Path(found[1])) if found else None

    def opens_with(self, start: bytes, path: Path) -> bool:
        return bool(_OPENING.match(start))

    def owns(self, record: JsonObject) -> bool:
        """Other agents have copied the envelope, so a line must also hold what Claude Code puts in it."""
        kind, message = as_text(record.get("type")), as_object(record.get("message"))
        if kind in ("user", "assistant"):
            is_placed = "parentUuid" in record or "sessionId" in record
            return is_placed and isinstance(message.get("content"), str | list)
        if kind in ("system", "attachment", "progress"):
            return "parentUuid" in record and ("userType" in record or "attachment" in record)
        return "leafUuid" in record or (kind in BOOKKEEPING_TYPES and ("-" in kind or "sessionId" in record))

    def open(self, paths: Sequence[Path], sources: Sources, problems: Problems) -> list[Thread]:
        from promptkit.agents.claude.thread import open_threads

        return open_threads(paths, problems)

    def surveyor(self) -> Surveyor:
        from promptkit.agents.claude.transcript import survey

        return survey

    def counted_with(self, path: Path) -> Iterable[Path]:
        return [path.parent / path.stem / CALLS_FILE]

    def sender(self, api: "Api", headers: Mapping[str, str], body: JsonObject) -> Sender | None:
        from promptkit.agents.claude.sender import sender_of

        return sender_of(headers, body) if api == "messages" else None

    def places(self) -> "Places":
        from promptkit.agents.claude.places import PLACES

        return PLACES

    def environment(self, thread: str, paths: Sequence[str]) -> Environment:
        from promptkit.agents.claude.saving import read_environment

        return read_environment(paths)

    def side_files(self, path: Path) -> Iterable[Path]:
        stem = path.name.partition(".jsonl")[0]
        yield path.with_name(f"{stem}.meta.json")
        yield from sorted((path.parent / stem).glob("tool-results/*.txt"))
        yield from (path.parent / stem).glob("subagents/model-calls/*.record")

    def recording_env(self, folder: Path) -> Mapping[str, str]:
        dump = folder.absolute() / "trace" / f"claude-{os.urandom(6).hex()}"  # each run has its own index
        return {"OTEL_LOG_RAW_API_BODIES": f"file:{dump}"}

    def keep_history(self, run: RecordedRun, problems: Problems) -> int:
        from promptkit.agents.claude.saving import keep_history

        return keep_history(run, problems)


def _home(root: Path) -> Home:
    return Home(root, (root / "projects",))


AGENT = ClaudeCode()
