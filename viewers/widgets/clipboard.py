"""Hand text to the clipboard programs that are at hand."""

import os
import shutil
import subprocess
from contextlib import suppress
from typing import NamedTuple

_PATIENCE_SECONDS = 2


class _Program(NamedTuple):
    arguments: tuple[str, ...]
    needs: str = "PATH"
    """The environment variable without which it has no clipboard to reach."""
    encoding: str = "utf-8"


_DESKTOP = (
    _Program(("pbcopy",)),
    _Program(("wl-copy",), "WAYLAND_DISPLAY"),
    _Program(("xclip", "-selection", "clipboard"), "DISPLAY"),
    _Program(("xsel", "--clipboard", "--input"), "DISPLAY"),
    _Program(("clip.exe",), encoding="utf-16-le"),
)
# By default tmux ignores a program's own escape code, but passes on what it is given this way.
_TMUX = _Program(("tmux", "load-buffer", "-w", "-"), "TMUX")


def copy(text: str) -> None:
    _give(_TMUX, text)
    for program in _DESKTOP:
        if _give(program, text):
            return


def _give(program: _Program, text: str) -> bool:
    name, *options = program.arguments
    path = shutil.which(name) if os.environ.get(program.needs) else None
    if path is None:
        return False
    with suppress(OSError, subprocess.SubprocessError):
        subprocess.run(
            [path, *options],
            input=text.encode(program.encoding),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_PATIENCE_SECONDS,
            check=True,
        )
        return True
    return False
