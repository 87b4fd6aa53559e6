"""What `record` and `export` keep of a Claude Code session beside its conversation."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from typing import Any

from msgspec import Struct

from promptkit.agents.agent import Environment, RecordedRun
from promptkit.agents.claude.home import claude_home
from promptkit.agents.saving import copy_from_home, lines_of, texts_only
from promptkit.apis.content import text_of
from promptkit.files.folders import walk
from promptkit.files.text import read_json
from promptkit.records.errors import InputError, Problems
from promptkit.records.transcript import parse_time
from promptkit.records.values import Json, as_object, as_text

_RESUME_FLAGS = ("--continue", "-c", "--resume", "-r")
_FILE_CLOCK_SECONDS = 2  # the coarsest that file systems keep
_SESSION_OF_REQUEST = re.compile(
    rb'"metadata":\s*\{\s*"user_id":\s*".{0,400}?session_(?:id\W+)?([\da-f-]{36})'
)


class _EnvironmentLine(Struct, rename="camel", gc=False):
    type: Any = None
    uuid: Any = None
    cwd: Any = None
    git_branch: Any = None
    entrypoint: Any = None
    permission_mode: Any = None


class _Prompt(Struct, gc=False):
    type: Any = None
    cwd: Any = None
    timestamp: Any = None
    message: Any = None


def read_environment(paths: Sequence[str]) -> Environment:
    found = Environment()
    for line in lines_of(paths, _EnvironmentLine):
        if line.type == "user":
            found.thread.update(texts_only(git_branch=line.git_branch, originator=line.entrypoint))
            found.turns[as_text(line.uuid)] = texts_only(cwd=line.cwd, approval_policy=line.permission_mode)
    return found


def keep_history(run: RecordedRun, problems: Problems) -> int:
    """Copy the run's sessions with their sub-agents."""
    home, wanted = claude_home(), {*run.threads, *_dumped_sessions(run)}
    if not wanted and not run.traces:
        wanted = _unnamed_session(run, home, problems)
    sessions = [path for path in home.glob("projects/*/*") if path.name.removesuffix(".jsonl") in wanted]
    files = [Path(file) for session in sessions for file in walk(session, problems)]
    for file in files:
        copy_from_home(file, home, run.folder)
    return len(files)


def _dumped_sessions(run: RecordedRun) -> Iterator[str]:
    """Each request names its session, also one that failed, or that a version with no index dumped."""
    for request in (trace for trace in run.traces if trace.name.endswith(".request.json")):
        with suppress(OSError):
            yield from (id.decode() for id in _SESSION_OF_REQUEST.findall(request.read_bytes()))


def _unnamed_session(run: RecordedRun, home: Path, problems: Problems) -> set[str]:
    """The session of a run that named none: the one that began here while it ran.

    Others may have been at work meanwhile. Where that leaves several, it is the one that the
    command names or prompts, or else the one whose process has ended.
    """
    own = list(dropwhile(lambda word: "claude" not in Path(word).name, run.command))
    resumes = any(word.partition("=")[0] in _RESUME_FLAGS for word in own)
    prompts = {}
    for path in home.glob("projects/*/*.jsonl"):
        with suppress(OSError):
            if path.stat().st_mtime < run.started - _FILE_CLOCK_SECONDS:
                continue
            lines = [line for line in lines_of([str(path)], _Prompt) if line.type == "user"]
            new = [line for line in lines if _is_since(line.timestamp, run.started)]
            if any(line.cwd == os.getcwd() for line in new) and (resumes or len(new) == len(lines)):
                prompts[path.stem] = {text_of(as_object(line.message).get("content")) for line in new}
    words = {part for word in run.command for part in (word, word.partition("=")[2]) if part}
    named = {id for id, texts in prompts.items() if words & {id, *texts}}
    candidates = named or set(prompts)
    if len(candidates) > 1:
        candidates = candidates - _running_sessions(home) or candidates
    if len(candidates) > 1:
        sessions = ", ".join(sorted(candidates))
        problems.add(f"cannot tell which of these sessions the run had, so none is copied: {sessions}", home)
        return set()
    return candidates


def _running_sessions(home: Path) -> set[str]:
    """Each process of Claude Code names its session in a file, which it removes as it ends."""
    sessions = set()
    for path in home.glob("sessions/*.json"):
        with suppress(InputError):
            sessions.add(as_text(as_object(read_json(path)).get("sessionId")))
    return sessions


def _is_since(timestamp: Json, started: float) -> bool:
    time = parse_time(timestamp)
    return time is not None and time.timestamp() >= started
