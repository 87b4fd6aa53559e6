"""Where Claude Code keeps its files, and the names that show a file to be one of them."""

import os
from collections.abc import Iterator
from pathlib import Path

NAME = "claude"
CALLS_FILE = "subagents/model-calls/calls.jsonl.record"
"""Below a session's folder, the record of its requests for a summary."""
BOOKKEEPING_TYPES = frozenset(
    """
    agent-color agent-name agent-setting ai-title api-request api-request-blob api-request-route
    api-request-shape atis-latch attribution-snapshot bridge-session call-started content-replacement
    cost-state custom-title declined-call file-history-delta file-history-snapshot frame-link last-prompt
    mode permission-mode pr-link queue-operation relocated summary tag tools-used worktree-state
    """.split()  # noqa: SIM905
)
"""The types of the lines that are no part of the conversation."""


def claude_home() -> Path:
    """The home that a Claude Code started now would write to."""
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def named_homes() -> list[Path]:
    """Those in `CLAUDE_CONFIG_DIR`. Usage tools take a list with commas there, so people write one."""
    named = os.environ.get("CLAUDE_CONFIG_DIR", "")
    names = [named] if os.path.isdir(named) else named.split(",")
    return [Path(os.path.expanduser(name.strip())) for name in names if name.strip()]


def usual_homes() -> Iterator[Path]:
    """The default home, that of some 1.0 releases, and the one that the desktop app makes for each task."""
    user = Path.home()
    config = Path(os.environ.get("XDG_CONFIG_HOME") or user / ".config")
    yield user / ".claude"
    yield from dict.fromkeys([config / "claude", user / ".config" / "claude"])
    app_data = [config, user / "Library" / "Application Support"]
    app_data.append(Path(os.environ.get("APPDATA") or user / "AppData" / "Roaming"))
    if local := os.environ.get("LOCALAPPDATA"):  # the Microsoft Store keeps an app's data apart
        app_data += Path(local).glob("Packages/Claude_*/LocalCache/Roaming")
    for folder in app_data:
        tasks = folder / "Claude" / "local-agent-mode-sessions"
        if os.path.isdir(tasks):
            for pattern in ("*/*/local_*/.claude", "*/*/agent/local_*/.claude"):
                yield from sorted(tasks.glob(pattern))
