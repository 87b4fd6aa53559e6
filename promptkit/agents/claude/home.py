"""Where Claude Code keeps its files."""

import os
from pathlib import Path

NAME = "claude"


def claude_home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
