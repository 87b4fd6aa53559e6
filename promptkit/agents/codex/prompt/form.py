"""The stored form of a pinned Codex prompt: Codex's text, with slots for whatever a workspace decides.

Every later release opens a version 1 file, so slots and fields are added here and never changed.
"""

from typing import Any, Literal

from pydantic import ValidationError

from promptkit.files.text import read_json
from promptkit.files.writing import write_file
from promptkit.records.errors import InputError, StrPath
from promptkit.records.pointers import join
from promptkit.records.text import Origin, Record
from promptkit.records.values import as_object, pretty, value_hash

SlotName = Literal[
    "workspace",
    "xml_workspace",
    "for_workspace",
    "writable_roots",
    "date",
    "timezone",
    "shell",
    "instructions",
    "skill_roots",
    "skills",
    "skill_names",
]


class Slot(Record):
    slot: SlotName


class FormPart(Record):
    label: str
    """Codex's own name for this kind of content."""
    pieces: tuple[str | Slot, ...]

    def slots(self) -> set[SlotName]:
        return {piece.slot for piece in self.pieces if isinstance(piece, Slot)}


class FormMessage(Record):
    role: str
    parts: tuple[FormPart, ...]


class BundledSkill(Record):
    name: str
    description: str
    path: str


class Form(Record):
    promptkit_codex_prompt: Literal[1] = 1
    release: str
    model: str
    lite: bool
    parameters: dict[str, Any]
    tools: tuple[dict[str, Any], ...]
    instructions: str
    messages: tuple[FormMessage, ...]
    instructions_separator: str
    bundled_skills: tuple[BundledSkill, ...]

    def parts(self) -> list[FormPart]:
        return [part for message in self.messages for part in message.parts]

    def origin(self, label: str) -> Origin:
        """The origin of Codex's own text."""
        return Origin(kind="upstream", source=f"codex {self.release} as run for {self.model}", label=label)


def save_form(form: Form, path: StrPath) -> None:
    stored = form.model_dump(mode="json")
    write_file(path, pretty(stored | {"sha256": value_hash(stored)}) + "\n")


def load_form(path: StrPath) -> Form:
    stored = as_object(read_json(path))
    version = stored.get("promptkit_codex_prompt")
    if version is None:
        raise InputError("is not a file that `CodexPrompt.save` wrote", path)
    if version != 1:
        raise InputError(f"is a Codex prompt of version {version!r}; this promptkit reads 1", path)
    pinned = stored.pop("sha256", None)
    if pinned != value_hash(stored):
        raise InputError(f"no longer fits its pin: pinned SHA-256 {pinned}, found {value_hash(stored)}", path)
    try:
        return Form.model_validate(stored)
    except ValidationError as error:
        fault = error.errors()[-1]
        raise InputError(f"may need a later promptkit: {join(*fault['loc'])}: {fault['msg']}", path) from None
