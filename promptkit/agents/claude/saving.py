"""What `record` and `export` keep of a Claude Code session beside its conversation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from promptkit.agents.agent import Environment, RecordedRun
from promptkit.agents.claude.home import claude_home
from promptkit.agents.saving import copy_from_home, lines_of, texts_only
from promptkit.files.folders import walk
from promptkit.records.errors import Problems
from promptkit.records.values import as_text


class _Line(Struct, rename="camel", gc=False):
    type: Any = None
    uuid: Any = None
    cwd: Any = None
    git_branch: Any = None
    entrypoint: Any = None
    permission_mode: Any = None


def read_environment(paths: Sequence[str]) -> Environment:
    found = Environment()
    for line in lines_of(paths, _Line):
        if line.type == "user":
            found.thread.update(texts_only(git_branch=line.git_branch, originator=line.entrypoint))
            found.turns[as_text(line.uuid)] = texts_only(cwd=line.cwd, approval_policy=line.permission_mode)
    return found


def keep_history(run: RecordedRun, problems: Problems) -> int:
    """Copy the run's sessions with their sub-agents."""
    home, wanted = claude_home(), set(run.threads)
    sessions = [path for path in home.glob("projects/*/*") if path.name.removesuffix(".jsonl") in wanted]
    files = [Path(file) for session in sessions for file in walk(session, problems)]
    for file in files:
        copy_from_home(file, home, run.folder)
    return len(files)
