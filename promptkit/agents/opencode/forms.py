"""A conversation as opencode sends it to the Messages and Responses APIs."""

import html
import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby

from promptkit.agents.opencode.steps import Media, SessionStep, StepPart, ToolCall, Turn, Words
from promptkit.agents.tracing import Item, Said, said, said_throughout
from promptkit.records.values import Json, JsonObject, as_text, compact

_TAKES_SYSTEM_MESSAGES = re.compile(r"claude-(opus-4[-.][89]|[a-z]+-([5-9]|\d\d))\b")

Section = tuple[str, Turn]
"""A role, and the turn that speaks in it. The results of a reply's calls are a section of the user's."""


class Forms:
    """Each turn is given its form once, and requests share it."""

    def __init__(self) -> None:
        self._message = cache(_message)
        self._items = cache(_response_items)

    def messages(self, turns: list[Turn], reply: SessionStep, *, needs_signature: bool = True) -> list[Item]:
        takes_system = bool(_TAKES_SYSTEM_MESSAGES.search(reply.model or ""))
        groups: list[list[Section]] = []
        for role, turn in _in_order(turns, takes_system):
            # Version 1 joins neighbours of one role. Version 2 only adds an update to the user's message.
            joins = reply.version == 1 or (turn.role, role) == ("system", "user")
            if joins and groups and groups[-1][0][0] == role:
                groups[-1].append((role, turn))
            else:
                groups.append([(role, turn)])
        return [item for group in groups if (item := self._message(tuple(group), needs_signature))]

    def responses(self, turns: list[Turn], reply: SessionStep) -> list[Item]:
        return [item for turn in turns for item in self._items(turn, reply.version)]


def _in_order(turns: list[Turn], takes_system: bool) -> Iterator[Section]:
    """A system message must follow the user's, so it waits for the next reply."""
    waiting: list[Section] = []
    for turn in turns:
        if turn.role == "system" and takes_system:
            waiting.append(("system", turn))
        elif turn.role != "assistant":
            yield "user", turn
        else:
            yield from waiting
            waiting = []
            yield "assistant", turn
            if any(isinstance(part, ToolCall) for part in turn.parts):
                yield "user", turn
    yield from waiting


def _message(sections: tuple[Section, ...], needs_signature: bool) -> Item | None:
    blocks = [block for role, turn in sections for part in turn.parts if (block := _block(part, role, turn))]
    if needs_signature:
        blocks = [block for block in blocks if block["type"] != "thinking" or block["signature"]]
    return Item({"role": sections[0][0], "content": blocks}) if blocks else None


def _block(part: StepPart, role: str, turn: Turn) -> JsonObject | None:
    if isinstance(part, ToolCall):
        id = re.sub(r"[^a-zA-Z0-9_-]", "_", part.id)
        if role == "assistant":
            given = said_throughout(part.input, "model", f"call to {part.name}", part.source)
            return {"type": "tool_use", "id": id, "name": part.name, "input": given}
        content = _lone_text(part) or list(map(_content_block, part.result))
        result = {"type": "tool_result", "tool_use_id": id, "content": content}
        return result | {"is_error": True} if part.is_error else result
    if (turn.role, role) == ("assistant", "user"):
        return None
    if isinstance(part, Media):
        return _content_block(part)
    if part.kind == "reasoning":
        if hidden := part.native.get("redactedData"):
            return {"type": "redacted_thinking", "data": hidden}
        return {"type": "thinking", "thinking": part.text, "signature": part.native.get("signature")}
    if not part.text.text:
        return None
    return _content_block(_as_update(part.text) if (turn.role, role) == ("system", "user") else part.text)


def _as_update(text: Said) -> Said:
    pieces = [piece._replace(text=html.escape(piece.text or "", quote=False)) for piece in text.pieces]
    opening, closing = (pieces[0]._replace(text=tag) for tag in ("<system-update>\n", "\n</system-update>"))
    return Said((opening, *pieces, closing))


def _content_block(content: Said | Media) -> JsonObject:
    if isinstance(content, Said):
        return {"type": "text", "text": content}
    source = {"type": "base64", "media_type": content.mime, "data": content.url.partition(",")[2]}
    if not content.url.startswith("data:"):
        source = {"type": "url", "url": content.url}
    return {"type": "image" if content.mime.startswith("image/") else "document", "source": source}


def _lone_text(call: ToolCall) -> Said | None:
    return call.result[0] if len(call.result) == 1 and isinstance(call.result[0], Said) else None


def _response_items(turn: Turn, version: int) -> list[Item]:
    typed = {"type": "message"} if version == 2 else {}
    if turn.role == "assistant":
        return [Item(item) for item in _reply_items(turn, version)]
    contents = [
        part.text if isinstance(part, Words) else part
        for part in turn.parts
        if not isinstance(part, ToolCall)
    ]
    if turn.role == "system":
        return [Item(typed | {"role": "developer", "content": content}) for content in contents]
    parts = [_input_part(content) for content in contents if isinstance(content, Media) or content.text]
    return [Item(typed | {"role": "user", "content": parts})] if parts else []


def _reply_items(turn: Turn, version: int) -> Iterator[JsonObject]:
    def id_of(part: Words | ToolCall) -> JsonObject:
        is_sent = version == 2 and turn.is_own and "itemId" in part.native
        return {"id": part.native["itemId"]} if is_sent else {}

    # Each paragraph of one reasoning item is saved as a part of its own.
    for _, run in groupby(turn.parts, lambda part: _reasoning_id(part) or id(part)):
        part, *rest = run
        if isinstance(part, ToolCall):
            arguments = said(compact(part.input).decode(), "model", f"call to {part.name}", part.source)
            call = {"call_id": part.id, "name": part.name, "arguments": arguments}
            yield {"type": "function_call"} | id_of(part) | call
        elif isinstance(part, Words) and part.kind == "reasoning":
            yield from _reasoning_item([one for one in (part, *rest) if isinstance(one, Words)], id_of(part))
        elif isinstance(part, Words) and part.text.text:
            item = {"role": "assistant", "content": [{"type": "output_text", "text": part.text}]}
            item |= {"phase": part.native["phase"]} if turn.is_own and part.native.get("phase") else {}
            yield item | ({"type": "message", "status": "completed"} if version == 2 else {}) | id_of(part)
    for call_part in turn.parts:
        if isinstance(call_part, ToolCall):
            output: Json = _lone_text(call_part) or list(map(_input_part, call_part.result))
            yield {"type": "function_call_output", "call_id": call_part.id, "output": output}


def _reasoning_id(part: StepPart) -> str:
    return as_text(part.native.get("itemId")) if isinstance(part, Words) and part.kind == "reasoning" else ""


def _reasoning_item(parts: list[Words], id: JsonObject) -> Iterator[JsonObject]:
    hidden = [content for part in parts if (content := part.native.get("reasoningEncryptedContent"))]
    if hidden:
        summary = [{"type": "summary_text", "text": part.text} for part in parts if part.text.text]
        yield {"type": "reasoning"} | id | {"summary": summary, "encrypted_content": hidden[-1]}


def _input_part(content: Said | Media) -> JsonObject:
    if isinstance(content, Said):
        return {"type": "input_text", "text": content}
    if content.mime.startswith("image/"):
        return {"type": "input_image", "image_url": content.url}
    return {"type": "input_file", "filename": content.name, "file_data": content.url}
