"""Build a request from texts that know their origins, so that its body and its spans cannot disagree."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from promptkit.records.draft import Draft
from promptkit.records.pointers import join
from promptkit.records.rebuilt import excerpt_text
from promptkit.records.text import Origin, OriginKind, Span
from promptkit.records.values import Json, JsonObject, compact

_MISSING_WORDING = (
    "The agent adds wording of its own that it does not save; the saved text around it is shown."
)


class Piece(NamedTuple):
    text: str | None
    """None for wording that history does not hold."""
    kind: OriginKind
    label: str
    source: str = ""
    sha256: str | None = None
    """Of the missing wording, by which a capture can still be checked."""


@dataclass(frozen=True, slots=True)
class Said:
    """Stands for a string in an `Item`."""

    pieces: tuple[Piece, ...]

    @property
    def text(self) -> str:
        return excerpt_text(piece.text for piece in self.pieces)


def said(text: str | None, kind: OriginKind, label: str, source: str = "") -> Said:
    return Said((Piece(text, kind, label, source),))


def joined(separator: str, texts: Iterable[Said]) -> Said:
    """A separator belongs to the piece before it."""
    pieces: list[Piece] = []
    for text in texts:
        if pieces and separator:
            pieces.append(pieces[-1]._replace(text=separator, sha256=None))
        pieces += text.pieces
    return Said(tuple(pieces))


def said_throughout(value: Json, kind: OriginKind, label: str, source: str) -> Json:
    """A tool's declaration or a call's arguments, in which every string has one origin."""
    if isinstance(value, str):
        return said(value, kind, label, source)
    if isinstance(value, list):
        return [said_throughout(inner, kind, label, source) for inner in value]
    if isinstance(value, dict):
        return {key: said_throughout(inner, kind, label, source) for key, inner in value.items()}
    return value


class Item:
    """A message, tool or block with `Said` for its texts. Requests that carry it share its one `value`."""

    def __init__(self, tree: Json) -> None:
        self.tree = tree
        self.texts: list[tuple[str, Said]] = []
        self.value = self._plain(tree, "")
        self.gaps = [(at, text) for at, text in self.texts if any(p.text is None for p in text.pieces)]

    def _plain(self, node: Json, pointer: str) -> Json:
        if isinstance(node, Said):
            self.texts.append((pointer, node))
            return None if any(piece.text is None for piece in node.pieces) else node.text
        if isinstance(node, list):
            return [self._plain(inner, f"{pointer}/{index}") for index, inner in enumerate(node)]
        if isinstance(node, dict):
            return {key: self._plain(inner, pointer + join(key)) for key, inner in node.items()}
        return node

    @cached_property
    def as_chat(self) -> "list[Item]":
        """A message of the Messages API as those of Chat Completions, thinking included."""
        role, content = self.tree["role"], self.tree["content"]
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        results = [
            {"role": "tool", "tool_call_id": block["tool_use_id"], "content": _chat_result(block["content"])}
            for block in blocks
            if block["type"] == "tool_result"
        ]
        parts = [_chat_part(block) for block in blocks if block["type"] in ("text", "image")]
        calls = [_chat_call(block) for block in blocks if block["type"] == "tool_use"]
        message = {"role": role, "content": parts or None} | ({"tool_calls": calls} if calls else {})
        if thoughts := [block["thinking"] for block in blocks if block["type"] == "thinking"]:
            message["reasoning_content"] = joined("\n", thoughts)
        return [Item(tree) for tree in (*results, *([message] if parts or calls else []))]


def _chat_part(block: JsonObject) -> JsonObject:
    if not (source := block.get("source")):
        return block
    url = source.get("url") or f"data:{source['media_type']};base64,{source['data']}"
    return {"type": "image_url", "image_url": {"url": url}}


def _chat_result(content: Json) -> Json:
    if not isinstance(content, list):
        return content
    if all(block["type"] == "text" for block in content):
        return joined("\n", [block["text"] for block in content])
    return list(map(_chat_part, content))


def _chat_call(block: JsonObject) -> JsonObject:
    arguments = Item(block["input"])
    first = arguments.texts[0][1].pieces[0] if arguments.texts else Piece("", "model", "")
    text = Said((first._replace(text=compact(arguments.value).decode()),))
    return {"id": block["id"], "type": "function", "function": {"name": block["name"], "arguments": text}}


@dataclass
class TracedDraft(Draft):
    placed: list[tuple[str, Item]] = field(default_factory=list)

    def put(self, key: str, items: Iterable[Item | None]) -> None:
        """Set a list of the body. None is an item that history does not hold."""
        self.body[key] = [self._place(f"/{key}/{index}", item) for index, item in enumerate(items)]

    def put_text(self, key: str, text: Said) -> None:
        self.body[key] = self._place(f"/{key}", Item(text))

    def _place(self, place: str, item: Item | None) -> Json:
        if item is None:
            self.lack([place])
            return None
        self.placed.append((place, item))
        for pointer, text in item.gaps:
            self._lack_wording(place + pointer, text)
        return item.value

    def leave_unknown(self, keys: Iterable[str], why: str) -> None:
        keys = list(keys)
        self.body |= dict.fromkeys(keys)
        self.lack([f"/{key}" for key in keys], why)

    def _lack_wording(self, pointer: str, text: Said) -> None:
        self.lack([pointer], _MISSING_WORDING)
        if any(piece.text for piece in text.pieces):
            self.excerpts[pointer] = tuple(piece.text for piece in text.pieces)
        missing = [piece for piece in text.pieces if piece.text is None]
        if len(missing) == 1 and missing[0].sha256:
            self.hashes[pointer] = missing[0].sha256

    def spans(self) -> Iterator[Span]:
        for place, item in self.placed:
            for pointer, text in item.texts:
                yield from _spans(place + pointer, text)


def _spans(pointer: str, text: Said) -> Iterator[Span]:
    start = end = 0
    for piece, following in zip(text.pieces, (*text.pieces[1:], None), strict=False):
        end += len(excerpt_text([piece.text]))
        if following is None or following[1:4] != piece[1:4]:
            origin = Origin(kind=piece.kind, label=piece.label, source=piece.source)
            yield Span(pointer=pointer, start=start, end=end, origin=origin)
            start = end
