"""The stored form of a pinned Codex prompt: Codex's text, with slots for whatever a workspace decides.

Every later release opens a version 1 file, so slots and fields are added here and never changed.
"""

from typing import Any, Literal

from pydantic import Field, ValidationError

from promptkit.files.text import read_json
from promptkit.files.writing import write_file
from promptkit.records.errors import InputError, StrPath, UnsupportedError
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
    # What a conversation decides.
    "text",
    "json_text",
    "name",
    "path",
    "tenths_of_seconds",
    "seconds",
    "chunk",
    "exit_code",
    "session",
    "tokens",
    "lines",
    "bytes",
    "agent",
    "parent",
    "nickname",
    "agents",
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


class SkillFile(Record):
    name: str
    path: str
    text: str


class ChildForm(Record):
    """How a child's first request begins."""

    tools: tuple[dict[str, Any], ...]
    messages: tuple[FormMessage, ...]
    """Its context; for a child that inherits its parent's, what is added to that."""
    inherits_calls: bool = True
    dropped_labels: tuple[str, ...] = ()
    """Those of its parent's context messages that it does not inherit."""


class LocalCompaction(Record):
    """How the request for a written summary departs from the others."""

    parameters: dict[str, Any]
    has_tools: bool


class Later(Record):
    """What Codex sends after its first request. A prompt that was saved by an early promptkit has none."""

    wordings: tuple[FormPart, ...] = ()
    """What Codex writes around tool output, skills, summaries and messages between agents."""
    has_instructions_field: bool = False
    """Whether the instructions go in that field of the body, as they did before they became a message."""
    resends_annotations: bool = True
    """Whether a reply goes back with its annotations and log probabilities."""
    effort_items: tuple[dict[str, Any], ...] = ()
    """What follows a thread's first task, for a model that takes its reasoning effort as an item."""
    output_limit: int = 10_000
    limit_in_tokens: bool = True
    image_detail: str = "high"
    compacts_at: int | None = None
    skill_list_tokens: int | None = None
    context_follows_summary: bool = False
    local_compaction: LocalCompaction | None = None
    children: dict[str, ChildForm] = Field(default_factory=dict)
    """By kind: `fresh`, `fork`, and `fork of a child`."""
    skill_files: tuple[SkillFile, ...] = ()
    mcp_servers: tuple[str, ...] = ()
    deferred_tools: tuple[dict[str, Any], ...] = ()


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
    later: Later = Later()

    def parts(self) -> list[FormPart]:
        return [part for message in self.messages for part in message.parts]

    def find(self, label: str) -> FormPart | None:
        return next((part for part in self.later.wordings if part.label == label), None)

    def lacks(self, what: str) -> UnsupportedError:
        if not self.later.wordings:
            return UnsupportedError(f"this prompt holds only a first request; pin it again to get {what}")
        return UnsupportedError(f"Codex {self.release} showed no {what} when it was pinned for {self.model}")

    def origin(self, label: str) -> Origin:
        """The origin of Codex's own text."""
        return Origin(kind="upstream", source=f"codex {self.release} as run for {self.model}", label=label)


def save_form(form: Form, path: StrPath) -> None:
    stored = form.model_dump(mode="json", exclude={"later"} if form.later == Later() else None)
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
