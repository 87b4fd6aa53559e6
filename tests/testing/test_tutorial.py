"""The runtime tutorial runs as it is printed, against the real Codex."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "tutorial-runtime.md"
BLOCKS = re.findall(r"^```(\w+)(?: (\S+))?\n(.*?)^```", PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.skipif(sys.platform == "win32", reason="runs a POSIX shell")
def test_the_tutorial_runs_from_top_to_bottom(codex_binary, tmp_path):
    for _, name, text in BLOCKS:
        if name:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, "utf-8")
    commands = "".join(text for language, _, text in BLOCKS if language == "sh")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    environment = {"PATH": path, "HOME": str(tmp_path / "own"), "XDG_CACHE_HOME": str(tmp_path / "cache")}

    done = subprocess.run(
        ["sh", "-ec", commands], cwd=tmp_path, env=environment, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    printed = done.stdout.replace(str(tmp_path), "…")
    shown = "".join(text for language, _, text in BLOCKS if language == "text")
    assert [line for line in shown.splitlines() if line != "…" and line not in printed] == [], printed
    assert (tmp_path / "agent.py").read_text().count("\n") < 60
