"""Turn one request of a real Codex into a form with named slots for whatever a workspace decides.

Codex runs in a scratch workspace whose every value is known, so each can be found again in what it sends.
"""

import re
import tempfile
from pathlib import Path
from typing import Any, Literal

from promptkit.framing.codex import LABELS
from promptkit.inventory.probe import ToolSetting, declared_tools, probe_request
from promptkit.records.errors import UnsupportedError
from promptkit.records.text import Record
from promptkit.records.values import JsonObject, as_object

_GLOBAL, _PROJECT = "promptkit global instructions", "promptkit project instructions"
_PER_REQUEST = ("model", "instructions", "tools", "input", "prompt_cache_key", "client_metadata")
_SKILL_LINE = re.compile(r"^- (\S+): (.*) \(file: .*?([^/\\]+/SKILL\.md)\)$", re.MULTILINE)


class Slot(Record):
    slot: str


class Part(Record):
    label: str
    """Codex's own name for this kind of content."""
    pieces: tuple[str | Slot, ...]


class Message(Record):
    role: str
    parts: tuple[Part, ...]


class BundledSkill(Record):
    name: str
    description: str
    path: str


class Form(Record):
    """The stored form of a pinned prompt."""

    promptkit_codex_prompt: Literal[1] = 1
    release: str
    model: str
    lite: bool
    parameters: dict[str, Any]
    tools: tuple[dict[str, Any], ...]
    instructions: str
    messages: tuple[Message, ...]
    instructions_separator: str
    bundled_skills: tuple[BundledSkill, ...]


def pin_form(binary: Path, release: str, setting: ToolSetting) -> Form:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        home, workspace = Path(scratch).resolve() / "home", Path(scratch).resolve() / "workspace"
        for folder, text in ((home / ".codex", _GLOBAL), (workspace, _PROJECT)):
            folder.mkdir(parents=True)
            (folder / "AGENTS.md").write_text(text)
        body = probe_request(binary, setting, home, workspace)
    *context, _task = (item for item in body["input"] if item["type"] == "message")
    instructions = body["instructions"] if "instructions" in body else context.pop(0)["content"][0]["text"]
    if not all(as_object(item.get(LABELS)).get("content_item_kinds") for item in context):
        raise UnsupportedError(
            f"Codex {release} does not label its context; pin a prompt from 0.151 or later"
        )
    texts = {label: part["text"] for item in context for label, part in _labelled_parts(item)}
    separator = re.search(f"{_GLOBAL}(.*){_PROJECT}", texts.get("agents_md.instructions", ""), re.DOTALL)
    listed = _SKILL_LINE.findall(texts.get("host_skills.instructions", ""))
    return Form(
        release=release,
        model=setting.model,
        lite="tools" not in body,
        parameters={key: value for key, value in body.items() if key not in _PER_REQUEST},
        tools=tuple(declared_tools(body)),
        instructions=instructions,
        messages=tuple(_message(item, workspace) for item in context),
        instructions_separator=separator[1] if separator else "\n\n",
        bundled_skills=tuple(
            BundledSkill(name=name, description=text, path=path) for name, text, path in listed
        ),
    )


def _labelled_parts(item: JsonObject) -> "zip[tuple[str, JsonObject]]":
    return zip(item[LABELS]["content_item_kinds"], item["content"], strict=True)


def _message(item: JsonObject, workspace: Path) -> Message:
    parts = (
        Part(label=label, pieces=_pieces(label, part["text"], workspace))
        for label, part in _labelled_parts(item)
    )
    return Message(role=item["role"], parts=tuple(parts))


def _pieces(label: str, text: str, workspace: Path) -> tuple[str | Slot, ...]:
    here = re.escape(str(workspace))
    patterns = {
        "agents_md.instructions": (
            rf"(?P<for_workspace> for {here})|(?P<instructions>{_GLOBAL}[\s\S]*{_PROJECT})"
        ),
        "environments.environment_context": (
            rf"(?P<xml_workspace>{here})|(?<=<shell>)(?P<shell>[^<]*)"
            r"|(?<=<current_date>)(?P<date>[^<]*)|(?<=<timezone>)(?P<timezone>[^<]*)"
        ),
        "permissions.instructions": (
            rf"(?P<writable_roots>`/tmp`, `{here}`|`{here}`, `/tmp`)|(?P<workspace>{here})"
        ),
        "host_skills.instructions": (
            r"(?m)(?P<skill_roots>(?:^- `r\d+` = .*\n)+)|(?P<skills>(?:^- \S+: .*SKILL\.md\)\n)+)"
        ),
    }
    pieces: list[str | Slot] = []
    end = 0
    for found in re.finditer(patterns.get(label, f"(?P<workspace>{here})"), text):
        pieces += [text[end : found.start()], Slot(slot=found.lastgroup or "")]
        end = found.end()
    return (*pieces, text[end:])
