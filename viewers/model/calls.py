"""Make a tool call's input readable: a command, a patch or a file in place of escaped JSON."""

import difflib
import shlex
from typing import NamedTuple

from promptkit.records.values import Json, JsonObject, as_text, compact, loads, pretty

_COMMANDS = ("command", "cmd")
_SUBJECTS = (*_COMMANDS, "file_path", "pattern", "path", "query", "url", "description")
_MOST_LINE_PAIRS = 1_000_000  # matching more would hold up the keys


class Arguments(NamedTuple):
    texts: list[tuple[str, str | None]]
    """Every argument, the main one first, as text with its syntax."""
    purpose: str = ""
    """What the model said the call was for."""


def read_arguments(text: str) -> Arguments:
    try:
        arguments = loads(text) if text.lstrip().startswith("{") else None
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict) or not arguments:
        return Arguments([(text, _free_syntax(text))])
    texts = _main_arguments(arguments)
    purpose = arguments.pop("description") if texts and isinstance(arguments.get("description"), str) else ""
    if rest := "\n".join(f"{key}: {_argument(value)}" for key, value in arguments.items()):
        texts.append((rest, "patch" if is_patch(rest) else "arguments"))
    return Arguments(texts, purpose)


def is_patch(text: str) -> bool:
    return "*** Begin Patch\n" in text[:200] or text.startswith(("diff --git ", "--- ", "@@ "))


def _main_arguments(arguments: JsonObject) -> list[tuple[str, str | None]]:
    """Take out the arguments that have a form of their own."""
    path = as_text(arguments.get("file_path") or arguments.get("path"))
    texts: list[tuple[str, str | None]] = []
    if key := next((key for key in _SUBJECTS if _command_line(arguments.get(key))), None):
        subject = _command_line(arguments.pop(key))
        texts.append((subject, ("patch" if is_patch(subject) else "bash") if key in _COMMANDS else None))
    if isinstance(arguments.get("old_string"), str) and isinstance(arguments.get("new_string"), str):
        texts.append((_edit(arguments.pop("old_string"), arguments.pop("new_string")), "patch"))
    if path and isinstance(arguments.get("content"), str):
        texts.append((arguments.pop("content"), path.rpartition(".")[2].lower()))
    return texts


def _edit(before: str, after: str) -> str:
    """A replacement as the body of a patch."""
    old, new = before.split("\n"), after.split("\n")
    if len(old) * len(new) > _MOST_LINE_PAIRS:
        return "\n".join([*(f"-{row}" for row in old), *(f"+{row}" for row in new)])
    return "\n".join(list(difflib.unified_diff(old, new, lineterm="", n=len(old)))[3:])


def _command_line(value: Json) -> str:
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return str(value[2]) if len(value) == 3 and value[1] in ("-c", "-lc") else shlex.join(value)
    return as_text(value)


def _argument(value: Json) -> str:
    if isinstance(value, str):
        return value
    short = compact(value).decode()
    return short if len(short) <= 70 else pretty(value)


def _free_syntax(text: str) -> str | None:
    if is_patch(text):
        return "patch"
    return "javascript" if "await tools." in text or text.startswith(("const ", "text(")) else None
