"""The system prompt and its later updates, each part traced to the file or the agent that wrote it."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PureWindowsPath

from promptkit.agents.pi.conversation import PiMessage, sendable
from promptkit.agents.tracing import Piece, Said, joined, said
from promptkit.apis.content import blocks_of
from promptkit.records.text import OriginKind
from promptkit.records.values import JsonObject, as_object, as_text

_RULES_FILE = re.compile(
    r'(?<=<project_instructions path=")([^"]*)">\n(.*?)\n</project_instructions>', re.DOTALL
)
_LISTED_SKILL = re.compile(r"<skill>\s*<name>(.*?)</name>.*?<location>(.*?)</location>\s*</skill>", re.DOTALL)
_BUILT_IN_SECTIONS = ("preamble", "tools", "rules", "docs", "project_context", "skills")


def whole_prompt(messages: Iterable[PiMessage]) -> Said:
    """The prompt after some system messages have patched it in turn."""
    texts: list[Said] = []
    sections: dict[str, PiMessage] = {}
    for message in messages:
        texts += _free_text(message)
        for name, text in _sections(message).items():
            if text is None:
                sections.pop(name, None)
            else:
                sections[name] = message
    is_custom = "preamble" in sections and "tools" not in sections  # a custom prompt replaces pi's sections
    texts += (_section(name, message, is_custom) for name, message in sections.items())
    return joined("\n\n", [text for text in texts if text.text])


def update(message: PiMessage) -> Said:
    """What a model that takes system messages between turns is told of a change."""
    texts = _free_text(message)
    for name, text in _sections(message).items():
        heading = f'Updated system prompt section "{name}":'
        if text is None:
            heading = f'Removed system prompt section "{name}".'
        texts.append(said(heading, "runtime", "prompt update", message.source))
        if text is not None:
            texts.append(_section(name, message, is_custom=False))
    return joined("\n\n", texts)


def rules_files(saved: JsonObject) -> list[str]:
    """The paths of the rules files that a saved system message holds."""
    text = as_text(as_object(saved.get("sections")).get("project_context"))
    return [found[1] for found in _RULES_FILE.finditer(text)]


def _sections(message: PiMessage) -> dict[str, str | None]:
    return as_object(message.saved.get("sections"))


def _free_text(message: PiMessage) -> list[Said]:
    text = "\n".join(sendable(block.get("text")) for block in blocks_of(message.saved.get("content")))
    return [said(text, "runtime", "system message", message.source)] if text else []


def _section(name: str, message: PiMessage, is_custom: bool) -> Said:
    text = sendable(_sections(message)[name])
    if name == "addendum":
        return said(text, "user", "APPEND_SYSTEM.md or --append-system-prompt", message.source)
    if name == "preamble" and is_custom:
        return said(text, "user", "SYSTEM.md or --system-prompt", message.source)
    kind: OriginKind = "upstream" if name in _BUILT_IN_SECTIONS else "runtime"
    frame = Piece("", kind, f"system prompt: {name}", message.source)
    pieces, position = [], 0
    for start, piece in _files_in(name, text):
        pieces += [frame._replace(text=text[position:start]), piece]
        position = start + len(piece.text or "")
    return Said((*pieces, frame._replace(text=text[position:])))


def _files_in(name: str, text: str) -> Iterator[tuple[int, Piece]]:
    if name == "project_context":
        for found in _RULES_FILE.finditer(text):
            yield found.start(2), Piece(found[2], "file", PureWindowsPath(found[1]).name, f"{found[1]}:1")
    elif name == "skills":
        for found in _LISTED_SKILL.finditer(text):
            yield found.start(), Piece(found[0], "file", f"skill list: {found[1]}", found[2])
