"""Find the file behind a command, skill, agent or output style, where the transcript has only its name.

A file is named only if it still holds the text that was sent.
"""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from promptkit.files.streams import read_start
from promptkit.records.errors import InputError

_MAX_BYTES = 1 << 20
_MAX_FILES = 500
# What Claude Code fills in when it expands a command or a skill. Its front matter may name the arguments.
_PLACEHOLDER = r"(?s)\$ARGUMENTS(?:\[\d+\])?|\$\d+|\$\{\w+\}|!`[^`]*`|```!.*?```"
_FRONT_MATTER = re.compile(r"---\s*\n.*?\n---[^\S\n]*\n?", re.DOTALL)
_NAMED_ARGUMENTS = re.compile(r"^arguments:.*(?:\n[ \t-]+\w.*)*", re.MULTILINE)
_PLAIN_NAME = re.compile(r"\w[\w. -]*(?::\w[\w. -]*)*")


class UserFiles:
    """The `.claude` folders that a session could load from: its project's, those above that, and its home."""

    def __init__(self, transcript: str, project: str | None) -> None:
        above = Path(transcript).absolute().parents
        self._home = next((folder.parent for folder in above if folder.name == "projects"), None)
        work = [Path(project), *Path(project).parents] if project and _is_local(project) else []
        folders = [*(folder / ".claude" for folder in work), *filter(None, [self._home])]
        self._folders = [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder)]
        self._texts: dict[str, str] = {}
        self._listed: dict[tuple[str, str], list[str]] = {}

    def named(self, kind: str, name: str) -> list[str]:
        """The files that may define something. `kind` is the folder for such things, as `commands`."""
        if (kind, name) not in self._listed:
            found = self._candidates(kind, name) if _PLAIN_NAME.fullmatch(name) else ()
            self._listed[kind, name] = [str(path) for path in islice(found, _MAX_FILES)]
        return self._listed[kind, name]

    def holding(self, paths: Sequence[str], text: str) -> tuple[str, int] | None:
        """The first of these files that holds a text, with the line on which that starts."""
        for path in paths if text else ():
            if (at := self._text(path).find(text)) >= 0:
                return path, self._text(path).count("\n", 0, at) + 1
        return None

    def expanded(self, paths: Sequence[str], text: str) -> tuple[str, list[tuple[str, int]]] | None:
        """The first of these files that a text was expanded from, with its fixed passages and their lines."""
        for path in paths:
            whole = self._text(path)
            start = front.end() if (front := _FRONT_MATTER.match(whole)) else 0
            names = re.findall(r"\w+", " ".join(_NAMED_ARGUMENTS.findall(whole, 0, start)))[1:]
            placeholder = "|".join([_PLACEHOLDER, *(rf"\${name}\b" for name in names)])
            passages, position = [], 0
            for passage in filter(None, map(str.strip, re.split(placeholder, whole[start:]))):
                start, position = whole.find(passage, start), text.find(passage, position)
                if position < 0:
                    break
                passages.append((passage, whole.count("\n", 0, start) + 1))
                start, position = start + len(passage), position + len(passage)
            if passages and position >= 0:
                return path, passages
        return None

    def _candidates(self, kind: str, name: str) -> Iterator[Path]:
        plugin, _, short = name.rpartition(":")
        places = [(folder, name.replace(":", "/")) for folder in self._folders]
        if plugin and self._home:
            releases = self._home.glob(f"plugins/cache/*/{plugin.partition(':')[0]}/*")
            places += [(release, short) for release in releases]
        for folder, inner in places:
            if kind in ("agents", "output-styles"):  # these take their names from inside the file
                yield from sorted((folder / kind).rglob("*.md"), key=lambda path: path.stem != short)
            else:
                yield folder / kind / (f"{inner}/SKILL.md" if kind == "skills" else f"{inner}.md")

    def _text(self, path: str) -> str:
        if path not in self._texts:
            try:
                data = read_start(path, _MAX_BYTES) if _is_local(path) and os.path.isfile(path) else b""
            except InputError:
                data = b""
            self._texts[path] = data.decode("utf-8", "replace").replace("\r\n", "\n")
        return self._texts[path]


def _is_local(path: str) -> bool:
    """A path comes from a transcript, and Windows would contact the host that a share names."""
    return os.path.isabs(path) and not path.replace("\\", "/").startswith("//")
