"""Named masks for what differs between any two runs, however faithful one is to the other.

A mask puts a token in place of a value and keeps the value, so that the gate can check that the two
runs use theirs in the same way. Masking keeps every item in its place and every text on its lines.
"""

import html
import json
import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial

from promptkit.agents.places import Author, Value
from promptkit.apis.content import LABELS
from promptkit.apis.parts import INSTRUCTION_FIELDS
from promptkit.compare.parity.authors import PLACES, authored_ranges, item_author
from promptkit.records.pointers import join
from promptkit.records.values import Json, as_object, as_text

_CALLER_KEYS = ("prompt_cache_key", "safety_identifier", "user")
_SERVER_HELD = {
    "previous_response_id": None,
    "conversation": "id",
    "container": "id",
    "diagnostics": "previous_message_id",
    "prompt_cache_options": "comparison_response_id",
}
"""The fields that name something that a server holds, with the key of that id if the field is an object."""
_REFERENCE_KEYS = ("call_id", "tool_use_id", "tool_call_id", "approval_request_id", "tool_id", "caller_id")
_CALL_TYPES = ("tool_use", "server_tool_use", "mcp_tool_use", "mcp_approval_request", "function", "custom")
_SEALED_KEYS = {"thinking": "signature", "redacted_thinking": "data"}
_ISSUED = ("call-ids", "encrypted-content")
_BLOCK_LISTS = ("content", "output", "tool_calls")
_FOLDERS = [(mask, each) for places in PLACES for mask, named in places.folders.items() for each in named]
_SETTINGS = {path: mask for places in PLACES for mask, paths in places.settings.items() for path in paths}
_CHILD_IDS = [pattern for places in PLACES for pattern in places.child_ids]

FOLDER_TOKENS = {mask: mask.replace("-", " ") for mask, _ in _FOLDERS}
_TOKENS = {"date": "date", "uuids": "uuid", "wall-time": "time", "temp-folder": "temp folder"}
_ANY_TOKEN = re.compile(rf"<(?:{'|'.join([*FOLDER_TOKENS.values(), *_TOKENS.values(), 'id'])})(?: \d+)?>")
_UUID = r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b"
_IN_MASKED_FOLDER = rf"<(?:{'|'.join(FOLDER_TOKENS.values())})(?: \d+)?>(?:[/\\][\w.-]+)*?[/\\]"
_ANY_UUID = Value("uuids", rf"\b{_UUID}", ("developer", "runtime", "tool", "model"))
_VALUES = (
    Value("uuids", _IN_MASKED_FOLDER + _UUID, ("instructions", "developer")),
    _ANY_UUID,
    *(value for places in PLACES for value in places.values),
)


@dataclass(frozen=True, slots=True)
class Hidden:
    """One value that a mask hid."""

    mask: str
    pointer: str
    """Its place within its item or field."""
    value: str
    is_name: bool = True
    """Whether it names one thing throughout a run. If not, it only has to stay as it was first sent."""
    is_echo: bool = False
    """Whether a model wrote it. A scripted one may repeat the id of the run that it was recorded in."""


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


class Masker:
    """Masks the requests of one run, and remembers the ids that its model has been told."""

    def __init__(self, typed: Container[str], children: set[str]) -> None:
        """Two runs share these: the texts that a user is known to have typed, and the ids of sub-agents."""
        self.folders: list[Folder] = []
        self.issued_items: set[str] = set()
        """The ids of the items in this run's replies, which a later request may refer to."""
        self._typed, self._children = typed, children
        self._told: set[str] = set()
        self._typed_ids: set[str] = set()
        self._part = Masked()

    def field(self, name: str, value: Json) -> Masked:
        part = self._part = Masked()
        if name in _CALLER_KEYS:
            part.value = self._whole(value, "cache-key", "", "<masked>")
        elif (key := _SERVER_HELD.get(name)) and key in as_object(value):
            part.value = value | {key: self._whole(value[key], "response-ids", join(key), "<response id>")}
        elif name in _SERVER_HELD:
            part.value = self._whole(value, "response-ids", "", "<response id>")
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
        author, plain = "instructions" if is_instructions else item_author(item), dict(item)
        is_reference = item.get("type") in (None, "item_reference") and "role" not in item
        if is_reference and as_text(item.get("id")) in self.issued_items:
            plain["id"] = self._whole(item["id"], "response-ids", "/id", "<response id>")
        elif has_id and as_text(item.get("id")) and not (is_reference or item.get("type") in _CALL_TYPES):
            # A client may give its own items new ids in a child or after a compaction. No server has
            # issued those, so they only have to stay in place.
            self._whole(plain.pop("id"), "item-ids", "/id", "", is_name=author == "model")
        if has_id and isinstance(item.get(LABELS), dict):
            del plain[LABELS]
            part.rules.add("item-labels")
        part.value = self._block(plain, author, "")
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
            elif key == "caller":
                masked[key] = self._block(value, author, place)
            else:
                masked[key] = self._texts(value, author, place)
        return masked

    def _whole(self, value: Json, mask: str, pointer: str, token: str, *, is_name: bool = True) -> Json:
        """An empty or missing value is a loss, and no other run's value."""
        if not as_text(value).strip():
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
        if mask := _SETTINGS.get(pointer.lstrip("/0123456789")):
            return self._whole(value, mask, pointer, "<masked>")
        for start, end, writer in reversed(authored_ranges(value, author, self._typed)):
            value = value[:start] + self._text(value[start:end], writer, pointer) + value[end:]
        if author == "user":
            self._typed_ids |= set(_compiled(_UUID).findall(value)) - self._told
        return value

    def _text(self, text: str, author: Author, pointer: str) -> str:
        if len(text) < 2:
            return text
        text = _ANY_TOKEN.sub(r"\\\g<0>", text)  # so that an unfilled placeholder is not taken for a mask
        for folder in self.folders:
            # A scripted model names the folder of the run that it was recorded in, and tools echo that.
            # Fixed instructions may by chance name either run's, as with /workspace.
            names = [folder.own] if author in ("developer", "runtime") else [folder.own, folder.other]
            text, count = _mentions(*names).subn(folder.token, text)
            self._part.rules.update([folder.mask] if count else [])
        if author in ("tool", "developer", "runtime"):
            self._children.update(id for pattern in _CHILD_IDS for id in _compiled(pattern).findall(text))
        values = [value for value in _VALUES if author in value.authors]
        if children := sorted(id for id in self._children if id in text):
            values.append(Value("process-ids", rf"\b({'|'.join(children)})\b", (author,)))
            self._told.update(children)
        for value in values:
            text = _compiled(value.pattern).sub(partial(self._hide, value, author, pointer), text)
        return text

    def _hide(self, value: Value, author: Author, pointer: str, found: re.Match[str]) -> str:
        # In a developer message, an id that the run has not told is the user's too.
        is_untold = author == "developer" and value is _ANY_UUID and found[1] not in self._told
        if is_untold or found[1] in self._typed_ids:
            return found[0]
        if value.is_name and author != "model":
            self._told.add(found[1])
        self._part.hidden.append(Hidden(value.mask, pointer, found[1], value.is_name, author == "model"))
        self._part.rules.add(value.mask)
        before, after = found.string[found.start() : found.start(1)], found.string[found.end(1) : found.end()]
        return f"{before}<{_TOKENS.get(value.mask, 'id')}>{after}"


def issued_in(items: Iterable[Json]) -> list[Hidden]:
    """The call ids and ciphertexts in the items of a reply."""
    masker = Masker((), set())
    hidden = (one for item in items for one in masker.item(item, has_id=False, is_instructions=False).hidden)
    return [one for one in hidden if one.mask in _ISSUED]


def folders_named(texts: list[str]) -> Iterator[tuple[str, list[str]]]:
    """For each way to name a folder, its mask and the folders that some texts name in that way."""
    for mask, pattern in _FOLDERS:
        names = dict.fromkeys(name for text in texts for name in _compiled(pattern).findall(text))
        yield mask, [html.unescape(name) if ";" in name else name for name in names]


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.MULTILINE | re.ASCII)


@cache
def _mentions(*folders: str) -> re.Pattern[str]:
    """A folder as it is, escaped for JSON or XML, or with dashes as in the name of a project's history."""
    forms = {
        form
        for folder in folders
        for form in (
            folder,
            json.dumps(folder)[1:-1],
            json.dumps(folder, ensure_ascii=False)[1:-1],
            html.escape(folder).replace("&#x27;", "&apos;"),
            re.sub(r"[^A-Za-z0-9]", "-", folder),
        )
    }
    either = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    # It may follow an escaped line break or a terminal's colour code, which end in a letter.
    return re.compile(rf"(?:(?<![\w.-])|(?<=\\[nt])|(?<=[\d\[]m))(?:{either})(?![\w-]|\.\w)")
