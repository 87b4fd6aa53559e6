"""Turn one request of a real Codex into a form with named slots for whatever a workspace decides.

Codex runs in a scratch workspace whose every value is known, so each can be found again in what it sends.
"""

import logging
import re
import tempfile
from pathlib import Path

from promptkit.agents.codex.prompt.form import BundledSkill, Form, FormMessage, FormPart
from promptkit.agents.codex.prompt.slots import Slots, filled, workspace_slots
from promptkit.agents.codex.rollout.messages import labels_of
from promptkit.inventory.probe import ToolSetting, declared_tools, probe_request
from promptkit.records.errors import UnsupportedError
from promptkit.records.text import UNKNOWN, Text
from promptkit.records.values import JsonObject

EFFORT = "configuration_update"

_GLOBAL, _PROJECT = "promptkit global instructions", "promptkit project instructions"
_PER_REQUEST = ("model", "instructions", "tools", "input", "prompt_cache_key", "client_metadata")
_KNOWN_ITEMS = ("additional_tools", "message", EFFORT)
_SKILL_LINE = re.compile(r"^- (\S+): (?:(.*) )?\(file: .*?([^/\\]+/SKILL\.md)\)$", re.MULTILINE)

_logger = logging.getLogger("promptkit")


def pin_form(binary: Path, release: str, setting: ToolSetting) -> Form:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        home, workspace = scratch_folders(Path(scratch))
        body = probe_request(binary, setting, home, workspace)
        form, texts = _form(body, release, workspace)
        _check_refilled(form, texts, workspace, home / ".codex")
    for kind in sorted({item["type"] for item in body["input"]}.difference(_KNOWN_ITEMS)):
        _logger.warning("promptkit: Codex %s sends a %s item, which this pin leaves out", release, kind)
    return form


def scratch_folders(scratch: Path) -> tuple[Path, Path]:
    """A home and a workspace, each with instructions that can be found again."""
    home, workspace = scratch.resolve() / "home", scratch.resolve() / "workspace"
    for folder, text in ((home / ".codex", _GLOBAL), (workspace, _PROJECT)):
        folder.mkdir(parents=True)
        (folder / "AGENTS.md").write_text(text)
    return home, workspace


def parameters_of(body: JsonObject) -> JsonObject:
    return {key: value for key, value in body.items() if key not in _PER_REQUEST}


def _form(body: JsonObject, release: str, workspace: Path) -> tuple[Form, list[str]]:
    """The form of a request, and the text that each of its parts had."""
    *context, _task = (item for item in body["input"] if item["type"] == "message")
    instructions = body["instructions"] if "instructions" in body else context.pop(0)["content"][0]["text"]
    if not all(map(labels_of, context)):
        raise UnsupportedError(
            f"Codex {release} does not label its context; pin a prompt from 0.151 or later"
        )
    labelled = [pair for item in context for pair in labelled_texts(item)]
    by_label = dict(labelled)
    separator = re.search(f"{_GLOBAL}(.*){_PROJECT}", by_label.get("agents_md.instructions", ""), re.DOTALL)
    listed = _SKILL_LINE.findall(by_label.get("host_skills.instructions", ""))
    form = Form(
        release=release,
        model=body["model"],
        lite="tools" not in body,
        parameters=parameters_of(body),
        tools=tuple(declared_tools(body)),
        instructions=instructions,
        messages=tuple(form_message(item, workspace) for item in context),
        instructions_separator=separator[1] if separator else "\n\n",
        bundled_skills=tuple(
            BundledSkill(name=name, description=text, path=path) for name, text, path in listed
        ),
    )
    return form, [text for _, text in labelled]


def _check_refilled(form: Form, texts: list[str], workspace: Path, home: Path) -> None:
    """A release that words a part in a new way must not give a prompt that is quietly wrong."""
    slots = workspace_slots(form, workspace, home) | _machine_as_sent("".join(texts))
    scratch = workspace.parent.name
    for part, text in zip(form.parts(), texts, strict=True):
        keeps_scratch = any(isinstance(piece, str) and scratch in piece for piece in part.pieces)
        if keeps_scratch or str(filled(form, part, slots)) != text:
            message = "promptkit: Codex %s words its %s in a way that this pin does not reproduce"
            _logger.warning(message, form.release, part.label)


def _machine_as_sent(text: str) -> Slots:
    def sent(tag: str) -> Text:
        found = re.search(f"<{tag}>([^<]*)", text)
        return Text.of(found[1] if found else "", UNKNOWN)

    return {"date": sent("current_date"), "timezone": sent("timezone"), "shell": sent("shell")}


def labelled_texts(item: JsonObject) -> list[tuple[str, str]]:
    return [(label, part["text"]) for label, part in zip(labels_of(item), item["content"], strict=True)]


def form_message(item: JsonObject, workspace: Path) -> FormMessage:
    parts = (form_part(label, text, workspace) for label, text in labelled_texts(item))
    return FormMessage(role=item["role"], parts=tuple(parts))


def form_part(label: str, text: str, workspace: Path) -> FormPart:
    here = re.escape(str(workspace))
    patterns = {
        "agents_md.instructions": (
            rf"(?P<for_workspace> for {here})|(?P<instructions>{_GLOBAL}[\s\S]*{_PROJECT})"
        ),
        "environments.environment_context": (
            rf"(?P<xml_workspace>{here})|(?<=<shell>)(?P<shell>[^<]*)"
            r"|(?P<agents>\0)|(?<=<current_date>)(?P<date>[^<]*)|(?<=<timezone>)(?P<timezone>[^<]*)"
        ),
        "permissions.instructions": (
            rf"(?P<writable_roots>`/tmp`, `{here}`|`{here}`, `/tmp`)|(?P<workspace>{here})"
        ),
        "host_skills.instructions": (
            r"(?m)(?P<skill_roots>(?:^- `r\d+` = .*\n)+)|(?P<skill_names>(?:^- \S+: \(file: .*\)\n)+)"
            r"|(?P<skills>(?:^- \S+: .*SKILL\.md\)\n)+)"
        ),
    }
    return slotted(label, text, patterns.get(label, f"(?P<workspace>{here})"))


def slotted(label: str, text: str, pattern: str) -> FormPart:
    """A text with a slot wherever the pattern matches. Each of its groups is named for its slot."""
    pieces: list[str | JsonObject] = []
    end = 0
    for found in re.finditer(pattern, text):
        pieces += [text[end : found.start()], {"slot": found.lastgroup}]
        end = found.end()
    return FormPart.model_validate({"label": label, "pieces": [*pieces, text[end:]]})
