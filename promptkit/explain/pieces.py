"""Cut a request into the pieces that are sized one by one: a tool, a block, a call, a result.

A piece keeps its length and a hash, and not its text, so a whole thread's pieces fit in memory.
"""

import re
from collections.abc import Hashable, Iterator
from functools import cached_property, lru_cache
from sys import intern
from typing import Literal, NamedTuple

from msgspec import Struct

from promptkit.apis.content import parsed_object
from promptkit.apis.parts import (
    is_billing,
    is_tool_item,
    items_field,
    items_of,
    tools_of,
    value_at,
    without_cache_markers,
)
from promptkit.apis.readable import ARGUMENT_KEYS, FORMAT_PLACES, RESULT_KEYS, TEXT_KEYS
from promptkit.explain.assumptions import added_by_provider
from promptkit.explain.prefix import is_held_by_server
from promptkit.explain.subjects import Subject, split_source, tool_name, used_by
from promptkit.records.pointers import within
from promptkit.records.rebuilt import Rebuilt
from promptkit.records.text import Origin, OriginKind
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, compact

Role = Literal[
    "tool", "instructions", "input", "reply", "reasoning", "call", "result", "unsaved", "unexplained"
]

WRITTEN: tuple[Role, ...] = ("reply", "reasoning", "call")
"""The roles of what a model wrote."""
ANY_SIZE = 10**9
_SEALED_BYTES_PER_TOKEN = 8
"""For encrypted reasoning, where the provider's own count is not at hand."""
_EXCERPT = 200
_CALL_FRAME = 40
"""The tokens that the Messages API spends on the markup of a call."""
_DESCRIBING_KEYS = frozenset({"description", "parameters", "input_schema", "function", "custom"})
_MEASURED_KEYS = TEXT_KEYS | {"summary"}
_TELLING_ARGUMENTS = (
    "command",
    "cmd",
    "file_path",
    "path",
    "pattern",
    "query",
    "url",
    "skill",
    "description",
)
_PATCHED_FILE = re.compile(r"\*\*\* \w+ File: (.+?)(?:\\n|\n)")
_OPEN_QUOTATION = re.compile(r"""(?<=[=: ])(?:'[^']{0,64}|"[^"]{0,64})$""")
_TEXT_PLACES = ("/text", "/content", "/output", "/tools")


class Unseen(NamedTuple):
    """How many tokens something has that shows no text for them."""

    usual: int
    most: int


_IMAGE = Unseen(1_000, 12_000)
_DOCUMENT = Unseen(2_000, 1_000_000)
_LOADED_TOOL = Unseen(400, 5_000)
_BUILT_IN_TOOL = Unseen(100, 20_000)
_HOSTED_RESULT = Unseen(0, 100_000)
_SEALED_SUMMARY = Unseen(1_000, 100_000)
_WORDING = Unseen(80, 10_000)


class Credit(Struct, frozen=True, gc=False):
    """The part of a piece that has one origin. A thread has so many that an `Origin` each is too large."""

    kind: OriginKind
    label: str
    place: str
    line: int | None
    """With `place`, its source. Kept apart, so that the lines of a file share one string."""
    characters: int

    @classmethod
    def of(cls, origin: Origin, characters: int) -> "Credit":
        place, line = split_source(origin.source)
        return cls(origin.kind, intern(origin.label), intern(place), line, characters)

    @property
    def origin(self) -> Origin:
        source = self.place if self.line is None else f"{self.place}:{self.line}"
        return Origin(kind=self.kind, label=self.label, source=source)


class Piece(Struct, eq=False, gc=False):
    """One part of a context, the same object in every request that holds it."""

    role: Role
    key: Hashable
    """Equal for pieces that read alike."""
    text_bytes: int = 0
    """The UTF-8 bytes of its text."""
    usual_unseen: int = 0
    most_unseen: int = 0
    """With `usual_unseen`: the tokens of an image or the like in it, at most and as a rule."""
    characters: int = 0
    """The characters that its origins should cover, or zero if that is not known."""
    name: str = ""
    """The tool that it declares, calls or answers for, or else its type."""
    call_id: str | None = None
    hosted: bool = False
    """Whether the provider ran the tool."""
    detail: str = ""
    """What a call was given, in short."""
    uses: tuple[Subject, ...] = ()
    """The tools, servers and skills that a call uses."""
    credits: tuple[Credit, ...] = ()
    """Empty until the piece is traced."""

    def add_unseen(self, unseen: Unseen) -> None:
        self.usual_unseen += unseen.usual
        self.most_unseen += unseen.most

    def is_tool_text(self, credit: Credit) -> bool:
        """Whether a part of it belongs to its tool, as a reminder inside a result does not."""
        if self.role == "result":
            return credit.kind == "tool" or len(self.credits) == 1
        return self.role in ("call", "tool")


PlacedPiece = tuple[str, Piece]


class BodyCutter:
    """Cuts one body."""

    def __init__(self, rebuilt: Rebuilt, calls: dict[str, Piece]) -> None:
        """`calls` holds the thread's tool calls by id, and gains those that are cut."""
        self._rebuilt, self._calls = rebuilt, calls
        self._field, self._items = items_field(rebuilt.body), items_of(rebuilt.body)

    def head(self) -> Iterator[PlacedPiece]:
        """What stands before the items, in the order in which providers read it."""
        body, unknown = self._rebuilt.body, self._rebuilt.unknown
        for field in ("tools", "instructions", "system", self._field):
            if f"/{field}" in unknown:  # what was sent in place of all the items differs each time
                key = (field, self._rebuilt.index if field == self._field else 0)
                yield f"/{field}", Piece("unsaved", key, most_unseen=ANY_SIZE)
        for field in ("tools", "functions"):
            yield from _declarations(body.get(field), f"/{field}")
        for pointer in FORMAT_PLACES:
            if {"schema", "json_schema"} & (format := as_object(value_at(body, pointer))).keys():
                declared = compact(format)
                yield pointer, Piece("instructions", hash(declared), len(declared), name="output schema")
        for pointer in added_by_provider(body):
            yield pointer, Piece("unsaved", hash(compact(value_at(body, pointer))), most_unseen=ANY_SIZE)
        if variables := as_object(as_object(body.get("prompt")).get("variables")):
            yield "/prompt/variables", _measured("instructions", list(variables.values()))
        for field in ("instructions", "system"):
            yield from self._instructions(f"/{field}", body.get(field))
        if is_held_by_server(body):
            yield "", Piece("unsaved", ("server", self._rebuilt.index), most_unseen=ANY_SIZE)
        if isinstance(body.get(self._field), str):
            yield f"/{self._field}", _measured("input", body[self._field])

    def _instructions(self, field: str, content: Json) -> Iterator[PlacedPiece]:
        """Of a text that is known in part, that part has its size, and the rest is unsaved."""
        excerpts = self._rebuilt.excerpts
        for pointer, block in _blocks("" if field in excerpts else content or None, field):
            piece = _measured("instructions", block)
            holes = [hole for hole in (pointer, f"{pointer}/text") if hole in excerpts]
            if holes:
                self._add_excerpts(piece, holes)
            if holes and pointer != field:
                yield pointer, Piece("unsaved", ("wording", pointer), most_unseen=ANY_SIZE)
            if not is_billing(block):
                yield pointer, piece

    def item(self, index: int) -> list[PlacedPiece]:
        item, pointer = as_object(self._items[index]), f"/{self._field}/{index}"
        lacking = self._lacking.get(index)
        if is_tool_item(item):
            unsaved = [(pointer, Piece("unsaved", ("tools", 0), most_unseen=ANY_SIZE))] if lacking else []
            return [*_declarations(item.get("tools"), f"{pointer}/tools"), *unsaved]
        parts = self._message(item, pointer) if "role" in item else self._typed_item(item, pointer)
        return list(self._with_holes(parts, lacking)) if lacking else parts

    def _typed_item(self, item: JsonObject, pointer: str) -> list[PlacedPiece]:
        """A call that the provider ran holds its result too, which the model did not write."""
        piece = self._block(item, "input")
        keys = filter(item.get, RESULT_KEYS) if piece.hosted and piece.role == "call" else ()
        results = [(f"{pointer}/{key}", self._result({key: item[key]}, piece.call_id)) for key in keys]
        return [(pointer, piece), *results]

    def _message(self, message: JsonObject, pointer: str) -> list[PlacedPiece]:
        if message["role"] == "tool":
            return [(pointer, self._result(message, message.get("tool_call_id")))]
        role: Role = "reply" if message["role"] == "assistant" else "input"
        content, calls, parts = message.get("content"), message.get("tool_calls"), []
        if key := next(filter(message.get, ("reasoning_content", "reasoning")), None):
            parts.append((f"{pointer}/{key}", _measured("reasoning", message[key])))
        for place, block in _blocks("" if content is None and not calls else content, f"{pointer}/content"):
            parts.append((place, self._block(block, role)))
        for at, call in enumerate(as_objects(calls) if calls else ()):
            inner = as_object(call.get("function") or call.get("custom"))
            parts.append((f"{pointer}/tool_calls/{at}", self._call(inner, "function", call.get("id"))))
        return parts

    def _block(self, block: JsonObject, role: Role) -> Piece:
        kind = as_text(block.get("type"))
        role = _role_of(kind) or role
        if role == "call":
            return self._call(block, kind, block.get("call_id") or block.get("id"))
        if role == "result":
            return self._result(block, block.get("call_id") or block.get("tool_use_id"))
        return _measured(role, block)

    def _call(self, call: JsonObject, kind: str, id: Json) -> Piece:
        given = next((call[key] for key in ARGUMENT_KEYS if call.get(key) is not None), "")
        if isinstance(given, str):
            text, arguments = given, parsed_object(given) if given.startswith("{") else {}
        else:
            text, arguments = compact(given).decode(), as_object(given)
        name, id = as_text(call.get("name")) or kind.removesuffix("_call"), as_text(id)
        if call.get("namespace") not in (None, "", "functions"):
            name = tool_name(f"{call['namespace']}.{name}")
        piece = Piece(
            "call",
            key=hash((id, text)),
            text_bytes=_bytes(text) + len(name),
            usual_unseen=_CALL_FRAME if kind.endswith("tool_use") else 0,
            name=intern(name),
            call_id=id or None,
            hosted=kind.endswith("_tool_use") or (kind.endswith("_call") and "call_id" not in call),
            detail=_detail(arguments, text),
            uses=used_by(name, arguments, text),
        )
        if id:
            self._calls[id] = piece
        return piece

    def _result(self, result: JsonObject, id: Json) -> Piece:
        piece, id = _measured("result", result), as_text(id)
        piece.call_id, piece.name, piece.key = id or None, "", hash((id, piece.key))
        if call := self._calls.get(id):
            piece.call_id, piece.name = call.call_id, call.name
            piece.detail, piece.hosted = call.detail, call.hosted
        return piece

    def _with_holes(self, parts: list[PlacedPiece], lacking: list[str]) -> Iterator[PlacedPiece]:
        """A part with an unknown text is what history holds of it, followed by its unsaved wording."""
        for place, piece in parts:
            if not (holes := [hole for hole in lacking if within(hole, [place])]):
                yield place, piece
                continue
            self._add_excerpts(piece, holes)
            if piece.text_bytes or piece.call_id:
                yield place, piece
            wording = Piece("unsaved", ("wording", piece.key))
            wording.add_unseen(_WORDING)
            yield place, wording

    def _add_excerpts(self, piece: Piece, holes: list[str]) -> None:
        saved = [text for hole in holes for text in self._rebuilt.excerpts.get(hole, ()) if text]
        piece.text_bytes += sum(map(_bytes, saved))
        piece.characters += sum(map(len, saved))
        piece.key = (piece.key, hash(tuple(saved)))

    @cached_property
    def _lacking(self) -> dict[int, list[str]]:
        """The unknown texts of each item."""
        found: dict[int, list[str]] = {}
        start = f"/{self._field}/"
        for pointer in self._rebuilt.unknown:
            if pointer.startswith(start) and pointer.endswith(_TEXT_PLACES):
                found.setdefault(int(pointer.split("/", 3)[2]), []).append(pointer)
        return found


def _declarations(tools: Json, pointer: str) -> Iterator[PlacedPiece]:
    for tool in tools_of({"tools": tools}):
        if tool.declaration.get("defer_loading"):
            continue  # it enters the context only when a search loads it
        declared = compact(without_cache_markers(tool.declaration))
        piece = Piece("tool", hash(declared), len(declared), name=tool_name(tool.name))
        if _DESCRIBING_KEYS.isdisjoint(tool.declaration):
            piece.add_unseen(_BUILT_IN_TOOL)
        yield pointer + tool.pointer.removeprefix("/tools"), piece


def _blocks(content: Json, pointer: str) -> list[tuple[str, JsonObject]]:
    if isinstance(content, list):
        return [(f"{pointer}/{at}", as_object(block)) for at, block in enumerate(content)]
    return [(pointer, {"text": content})] if isinstance(content, str) else []


@lru_cache(maxsize=256)
def _role_of(kind: str) -> Role | None:
    if kind.endswith(("_call", "tool_use")):
        return "call"
    if kind.endswith(("_output", "tool_result")):
        return "result"
    return "reasoning" if kind.endswith(("reasoning", "thinking")) else None


@lru_cache(maxsize=256)
def _unseen_of(kind: str) -> Unseen | None:
    if "image" in kind or "screenshot" in kind:
        return _IMAGE
    if kind.endswith(("document", "file", "audio")):
        return _DOCUMENT
    if kind.startswith("compaction"):
        return _SEALED_SUMMARY
    return {"tool_reference": _LOADED_TOOL, "item_reference": _HOSTED_RESULT}.get(kind)


def _measured(role: Role, block: Json) -> Piece:
    piece = Piece(role, None)
    marks: list[Hashable] = [role]
    _measure(block, piece, marks)
    piece.key = hash(tuple(marks))
    return piece


def _measure(value: Json, piece: Piece, marks: list[Hashable]) -> None:
    """Add a value's text and media to a piece, and to `marks` whatever tells it from another."""
    if isinstance(value, str):
        piece.text_bytes += _bytes(value)
        piece.characters += len(value)
        marks.append(value)
    elif isinstance(value, list):
        for inner in value:
            _measure(inner, piece, marks)
    elif isinstance(value, dict) and not _add_unseen(value, piece, marks):
        for key in sorted(_MEASURED_KEYS.intersection(value)):
            _measure(value[key] or None, piece, marks)
        if "tools" in value:
            marks.append(declared := compact(value["tools"]))
            piece.text_bytes += len(declared)


def _add_unseen(block: JsonObject, piece: Piece, marks: list[Hashable]) -> bool:
    """Add to a piece what a block holds in place of text, and say whether that is all it holds."""
    kind = as_text(block.get("type"))
    sealed = block.get("encrypted_content") or block.get("signature") or block.get("data")
    if piece.role == "reasoning" and sealed and isinstance(sealed, str):
        piece.usual_unseen = len(sealed) // _SEALED_BYTES_PER_TOKEN
        marks.append(sealed)
        return False
    unseen = _unseen_of(kind) or (_HOSTED_RESULT if sealed and isinstance(sealed, str) else None)
    if not unseen or (unseen is _SEALED_SUMMARY and block.get("content")):
        return False
    piece.add_unseen(unseen)
    piece.name = piece.name or kind.removeprefix("input_").removesuffix("_url")
    marks.append(compact({key: block[key] for key in block if key not in ("id", "cache_control")}))
    return True


def _detail(arguments: JsonObject, text: str) -> str:
    told = next(filter(None, map(arguments.get, _TELLING_ARGUMENTS)), text)
    if patched := _PATCHED_FILE.search(text, 0, _EXCERPT * 2):
        told = patched[1]
    elif isinstance(told, list):
        told = " ".join(map(str, told))
    whole = str(told)
    line = " ".join(whole[: 2 * _EXCERPT].split())
    if len(line) <= _EXCERPT and len(whole) <= 2 * _EXCERPT:
        return line
    # A credential in half a word, or half a quotation, could no longer be recognised and hidden.
    return _OPEN_QUOTATION.sub("", line[:_EXCERPT]).rpartition(" ")[0]


def _bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))
