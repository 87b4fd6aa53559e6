"""Named masks for what differs between any two runs, however faithful one is to the other.

A mask puts a token in place of a value and keeps the value, so that the gate can check that the two
runs use theirs in the same way. Masking keeps every item in its place and every text on its lines.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from promptkit.apis.content import LABELS
from promptkit.apis.parts import INSTRUCTION_FIELDS, as_blocks, is_tool_item
from promptkit.compare.parity import places
from promptkit.compare.parity.places import Author
from promptkit.records.pointers import join, strings
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

_CALLER_KEYS = ("prompt_cache_key", "safety_identifier", "user")
_REFERENCE_KEYS = ("call_id", "tool_use_id", "tool_call_id")
_CALL_TYPES = ("tool_use", "server_tool_use", "mcp_tool_use", "function", "custom")
_SEALED_KEYS = {"thinking": "signature", "redacted_thinking": "data"}
_ISSUED = ("call-ids", "encrypted-content")
_BLOCK_LISTS = ("content", "output", "tool_calls")
_TOKEN = re.compile(r"<(?:workspace|codex home|claude home|plan file|date|time|id|uuid)(?: \d+)?>")


@dataclass(frozen=True, slots=True)
class Hidden:
    """One value that a mask hid."""

    mask: str
    pointer: str
    """Its place within its item or field."""
    value: str
    is_name: bool = True
    """Whether it names one thing throughout a run. If not, it only has to stay as it was first sent."""


@dataclass(slots=True)
class Masked:
    """An item or a field of a body, under the masks."""

    value: Json = None
    hidden: list[Hidden] = field(default_factory=list)
    rules: set[str] = field(default_factory=set)


@dataclass(frozen=True, slots=True)
class Folder:
    """A folder as one run and the other have it."""

    mask: str
    token: str
    own: str
    other: str


@dataclass(frozen=True, slots=True)
class _TextMask:
    name: str
    patterns: Sequence[re.Pattern[str]]
    token: str
    authors: tuple[Author, ...]
    is_name: bool = True


_TEXT_MASKS = (
    _TextMask("date", places.DATES, "<date>", ("instructions", "runtime")),
    _TextMask("uuids", places.UUIDS_IN_PATHS, "<uuid>", ("instructions",)),
    _TextMask("uuids", places.UUIDS, "<uuid>", ("runtime", "tool", "model")),
    _TextMask("call-ids", places.CALL_IDS, "<id>", ("runtime", "tool")),
    _TextMask("process-ids", places.SESSION_IDS, "<id>", ("tool",)),
    _TextMask("process-ids", places.SESSION_ARGUMENTS, "<id>", ("model",)),
    _TextMask("process-ids", places.CHUNK_IDS, "<id>", ("tool",), is_name=False),
    _TextMask("wall-time", places.WALL_TIMES, "<time>", ("tool",), is_name=False),
    _TextMask("wall-time", places.AGENT_TIMES, "<time>", ("tool", "runtime"), is_name=False),
)


class Masker:
    """Masks the requests of one run, and remembers the ids that its model has been told."""

    def __init__(self) -> None:
        self.folders: list[Folder] = []
        self.issued: set[str] = set()
        """Call ids and ciphertexts that both runs were given, which must come back as they are."""
        self._told: set[str] = set()
        self._agents: set[str] = set()
        self._part = Masked()

    def field(self, name: str, value: Json) -> Masked:
        part = self._part = Masked()
        if name in _CALLER_KEYS:
            part.value = self._whole(value, "cache-key", "", "<masked>")
        elif name == "previous_response_id":
            part.value = self._whole(value, "response-ids", "", "<response id>")
        elif name == "diagnostics" and "previous_message_id" in as_object(value):
            id = self._whole(
                value["previous_message_id"], "response-ids", "/previous_message_id", "<response id>"
            )
            part.value = value | {"previous_message_id": id}
        elif name in (*INSTRUCTION_FIELDS, "tools", "safeguards"):
            part.value = self._texts(value, "instructions", "")
        else:
            part.value = value
        return part

    def item(self, item: Json, *, has_id: bool, is_instructions: bool) -> Masked:
        """`has_id` says whether the API gives each item an id of its own."""
        part = self._part = Masked(item)
        if not isinstance(item, dict):
            return part
        author, plain = "instructions" if is_instructions else _author_of(item), dict(item)
        is_reference = item.get("type") in (None, "item_reference") and "role" not in item
        if has_id and as_text(item.get("id")) and not is_reference:
            # A client may give its own items new ids in a child or after a compaction. No server has
            # issued those, so they only have to stay in place.
            self._whole(plain.pop("id"), "item-ids", "/id", "", is_name=author == "model")
        if has_id and isinstance(item.get(LABELS), dict):
            del plain[LABELS]
            part.rules.add("item-labels")
        part.value = plain if _is_typed(item) else self._block(plain, author, "")
        return part

    def _block(self, block: Json, author: Author, pointer: str) -> Json:
        """An item or one of its blocks. Inside a tool's arguments, no key has a special meaning."""
        if not isinstance(block, dict):
            return block
        kind = as_text(block.get("type"))
        author = "tool" if kind.endswith("tool_result") else author
        masked = {}
        for key in sorted(block):
            value, place = block[key], pointer + join(key)
            if key in _REFERENCE_KEYS or (key == "id" and kind in _CALL_TYPES):
                masked[key] = self._whole(value, "call-ids", place, "<call id>")
            elif key in ("encrypted_content", _SEALED_KEYS.get(kind)):
                masked[key] = self._whole(value, "encrypted-content", place, "<encrypted>")
            elif key in _BLOCK_LISTS and isinstance(value, list):
                masked[key] = [self._block(inner, author, f"{place}/{at}") for at, inner in enumerate(value)]
            else:
                masked[key] = self._texts(value, author, place)
        return masked

    def _whole(self, value: Json, mask: str, pointer: str, token: str, *, is_name: bool = True) -> Json:
        """An empty or missing value is a loss, and no other run's value."""
        if not as_text(value).strip() or (mask in _ISSUED and value in self.issued):
            return value
        self._part.hidden.append(Hidden(mask, pointer, value, is_name))
        self._part.rules.add(mask)
        return token

    def _texts(self, value: Json, author: Author, pointer: str) -> Json:
        if isinstance(value, dict):
            return {key: self._texts(value[key], author, pointer + join(key)) for key in sorted(value)}
        if isinstance(value, list):
            return [self._texts(inner, author, f"{pointer}/{at}") for at, inner in enumerate(value)]
        if not isinstance(value, str):
            return value
        for start, end, writer in reversed(_untyped_parts(value, author)):
            value = value[:start] + self._text(value[start:end], writer, pointer) + value[end:]
        return value

    def _text(self, text: str, author: Author, pointer: str) -> str:
        if len(text) < 2:
            return text
        text = _TOKEN.sub(r"\\\g<0>", text)  # so that an unfilled placeholder is not taken for a mask
        for folder in self.folders:
            # A scripted model names the folder of the run that it was recorded in, and tools echo that.
            names = [folder.own, folder.other] if author in ("model", "tool") else [folder.own]
            text, count = _mentions(*names).subn(folder.token, text)
            self._part.rules.update([folder.mask] if count else [])
        if author in ("tool", "runtime"):
            self._agents.update(id for pattern in places.AGENT_IDS for id in pattern.findall(text))
        masks = [mask for mask in _TEXT_MASKS if author in mask.authors]
        if agents := sorted(id for id in self._agents if id in text):
            masks.append(
                _TextMask("process-ids", [re.compile(rf"\b({'|'.join(agents)})\b")], "<id>", (author,))
            )
            self._told.update(agents)
        for mask in masks:
            for pattern in mask.patterns:
                text = pattern.sub(partial(self._hide, mask, author, pointer), text)
        return text

    def _hide(self, mask: _TextMask, author: Author, pointer: str, found: re.Match[str]) -> str:
        if author == "model" and found[1] not in self._told:  # what a model makes up is in its script
            return found[0]
        if mask.is_name:
            self._told.add(found[1])
        self._part.hidden.append(Hidden(mask.name, pointer, found[1], mask.is_name))
        self._part.rules.add(mask.name)
        text = found.string
        return text[found.start() : found.start(1)] + mask.token + text[found.end(1) : found.end()]


def issued_in(output: Iterable[Json]) -> set[str]:
    """The call ids and ciphertexts in the items of a reply."""
    masker = Masker()
    hidden = (one for item in output for one in masker.item(item, has_id=False, is_instructions=False).hidden)
    return {one.value for one in hidden if one.mask in _ISSUED}


def folders_named(body: JsonObject, items: Iterable[Json]) -> Iterator[tuple[str, list[str]]]:
    """For each way to name a folder, its mask and the folders that the instructions and some items name."""
    texts = list(_context_texts(body, items))
    for mask, patterns in places.FOLDERS.items():
        for pattern in patterns:
            yield mask, list(dict.fromkeys(name for text in texts for name in pattern.findall(text)))


def _context_texts(body: JsonObject, items: Iterable[Json]) -> Iterator[str]:
    yield from (text for _, text in strings([body.get(name) for name in INSTRUCTION_FIELDS]))
    for item in as_objects(list(items)):
        texts = [as_text(block.get("text")) for block in as_objects(as_blocks(item.get("content")))]
        for text in texts if not _is_typed(item) else ():
            parts = _untyped_parts(text, _author_of(item))
            yield from (text[start:end] for start, end, author in parts if author == "runtime")
        for block in as_objects(item.get("content")):  # a reminder may be folded into a tool's result
            for _, text in strings(block.get("content")) if block.get("type") == "tool_result" else ():
                yield from text.split("<system-reminder>")[1:]


def _author_of(item: JsonObject) -> Author:
    role, kind = item.get("role"), as_text(item.get("type"))
    if is_tool_item(item):
        return "instructions"
    if role in ("system", "developer"):
        return "runtime"
    if role == "tool" or kind.endswith("_output") or kind == "agent_message":
        return "tool"
    return "model" if role == "assistant" or kind.endswith(("_call", "reasoning")) else "user"


def _is_typed(item: JsonObject) -> bool:
    """Whether its labels say that a user typed it, whatever it looks like."""
    return as_object(item.get(LABELS)).get("content_item_kinds") == ["user.text"]


def _untyped_parts(text: str, author: Author) -> list[tuple[int, int, Author]]:
    """The start, end and author of each part of a text that no user wrote."""
    parts: list[tuple[int, int, Author]] = []
    for start, end, writer in _wrapped_parts(text, author):
        first = start if writer == "runtime" else text.find(places.REMINDER, start, end)
        for found in places.USER_TEXT.finditer(text, first, end) if first >= 0 else ():
            parts.append((start, found.start(1), writer))
            start = found.end(1)
        parts.append((start, end, writer))
    return parts


def _wrapped_parts(text: str, author: Author) -> list[tuple[int, int, Author]]:
    if author != "user":
        return [(0, len(text), author)]
    for pattern, writer in places.NOT_TYPED.items():
        if found := pattern.match(text):
            return [(*found.span(group), writer) for group, part in enumerate(found.groups(), 1) if part]
    return []


@cache
def _mentions(*folders: str) -> re.Pattern[str]:
    """A folder as it is, escaped for JSON, or with dashes as in the name of a project's history."""
    forms = {
        form
        for folder in folders
        for form in (folder, folder.replace("\\", "\\\\"), re.sub(r"[^A-Za-z0-9]", "-", folder))
    }
    either = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    return re.compile(rf"(?:(?<![\w.-])|(?<=\\[nt]))(?:{either})(?![\w-]|\.\w)")
