"""A conversation as pi sends it to the Responses API, with an API key or a ChatGPT sign-in."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from promptkit.agents.pi import prompt
from promptkit.agents.pi.conversation import PiMessage, sendable
from promptkit.agents.pi.models import Model
from promptkit.agents.pi.tools import PiTool, added_by, declared_after, removed_by
from promptkit.agents.tracing import Item, Piece, Said, TracedDraft, joined, said
from promptkit.apis.content import parsed_object
from promptkit.records.values import Json, JsonObject, as_objects, as_text, compact

_WORDING = Piece(None, "upstream", "change of tools", "pi 1.11.0: api/openai-responses-shared.js")
_MORE_TOOLS = _WORDING._replace(sha256="92b3ffb251f424a360c527d43cc4e590529b7d0bf1a3f61006f51af4a2422549")
_FEWER_TOOLS = _WORDING._replace(sha256="a8048347af7b77bc14d799b54541ef2c245d0e091f3010ee6647e1df9e08ed34")
_LEAST_OUTPUT = 16


class ResponsesForm:
    """For one model. Each message is given its form once, and requests share it."""

    def __init__(self, model: Model, session: str) -> None:
        self._model, self._session = model, session
        self._is_codex = model.api == "openai-codex-responses"
        self._role = "developer" if model.traits.reasons else "system"
        self._items = cache(self._make_items)
        self._opening = cache(self._make_opening)
        self._update = cache(self._make_update)

    def fill(
        self, draft: TracedDraft, system: list[PiMessage], rest: list[PiMessage], reply: JsonObject
    ) -> None:
        """`system` makes the prompt and the first tools. Later system messages are among the `rest`."""
        updates = [message for message in rest if message.role == "system"]
        unsaved_prompt: list[Item | None] = [] if self._is_codex else [None]
        opening = self._opening(tuple(system)) if system else unsaved_prompt
        efforts = self._efforts(rest, reply)
        draft.put("input", [*opening, *self._conversation(rest, efforts)])
        if system and not self._model.traits.inline_tools and (tools := declared_after([*system, *updates])):
            draft.put("tools", [Item(self._tool(tool)) for tool in tools])

    def _conversation(self, messages: list[PiMessage], efforts: dict[PiMessage | None, str]) -> list[Item]:
        items: list[Item] = []
        removed: dict[str, None] = {}
        for position, message in enumerate(messages):
            if message.role == "system":
                for tool in added_by(message):
                    removed.pop(tool.name, None)
                items += self._update(message, tuple(removed))
                removed |= dict.fromkeys(removed_by(message))
                continue
            if message in efforts:
                items.append(_effort_item(efforts[message]))
            # pi numbers the replies of other models by their place.
            items += self._items(message, position if message.role == "assistant" else 0)
        return items + ([_effort_item(efforts[None])] if None in efforts else [])

    def parameters(self, level: str, room: int, reply: JsonObject, rest: list[PiMessage]) -> JsonObject:
        found: JsonObject = {"stream": True, "prompt_cache_key": self._session[:64], "store": False}
        found["max_output_tokens"] = max(room, _LEAST_OUTPUT)
        if self._is_codex:
            found |= {"text": {"verbosity": "low"}, "tool_choice": "auto", "parallel_tool_calls": True}
        if self._is_codex or (self._model.traits.reasons and level != "off"):
            found["include"] = ["reasoning.encrypted_content"]
        if not self._model.traits.reasons:
            return found
        if effort := reply.get("providerThinkingLevel"):  # the turn's own effort then travels as an item
            level = next(iter(self._earlier_efforts(rest).values()), effort) if self._is_codex else "medium"
        found["reasoning"] = {"effort": "none"} if level == "off" else {"effort": level, "summary": "auto"}
        return found

    def _earlier_efforts(self, messages: list[PiMessage]) -> dict[PiMessage | None, str]:
        return {
            message: as_text(message.saved["providerThinkingLevel"])
            for message in messages
            if message.blocks
            and message.saved.get("providerThinkingLevel")
            and self._model.wrote(message.saved)
        }

    def _efforts(self, messages: list[PiMessage], reply: JsonObject) -> dict[PiMessage | None, str]:
        """The effort to state before each earlier reply, and under None the one for this request."""
        if not reply.get("providerThinkingLevel"):
            return {}
        efforts = self._earlier_efforts(messages) | {None: as_text(reply["providerThinkingLevel"])}
        if not self._is_codex:
            return efforts
        changes = pairwise(efforts.items())
        return {message: effort for (_, before), (message, effort) in changes if effort != before}

    def _make_opening(self, system: tuple[PiMessage, ...]) -> list[Item | None]:
        text = Item({"role": self._role, "content": prompt.whole_prompt(system)})
        return [*self._additional_tools(declared_after(system)), text]

    def _make_update(self, message: PiMessage, unavailable: tuple[str, ...]) -> list[Item]:
        items, texts = self._additional_tools(added_by(message)), [prompt.update(message)]
        if items:
            still = f"\nStill unavailable: {', '.join(unavailable)}." if unavailable else ""
            notice = Said((_MORE_TOOLS, _WORDING._replace(text=still)))
            items.insert(0, Item({"role": self._role, "content": notice}))
        if self._model.traits.inline_tools and (names := removed_by(message)):
            listed = "".join(f"\n- {name}" for name in names)
            texts.append(Said((_FEWER_TOOLS, _WORDING._replace(text=listed))))
        text = joined("\n\n", [text for text in texts if text.text])
        return items + ([Item({"role": self._role, "content": text})] if text.text else [])

    def _additional_tools(self, tools: list[PiTool]) -> list[Item]:
        if not tools or not self._model.traits.inline_tools:
            return []
        declared = [self._tool(tool) for tool in tools]
        return [Item({"type": "additional_tools", "role": "developer", "tools": declared})]

    def _tool(self, tool: PiTool) -> JsonObject:
        strict = tool.strict_schema()
        named = {"type": "function", "name": tool.name, "description": tool.saved.get("description")}
        schema = {"parameters": strict or tool.saved.get("parameters"), "strict": bool(strict)}
        return tool.traced(named | schema | ({"strict": None} if self._is_codex and not strict else {}))

    def _make_items(self, message: PiMessage, position: int) -> list[Item]:
        if message.role == "assistant":
            return [Item(item) for item in self._reply(message, position)]
        parts = [_part(block) for block in message.blocks if block.get("type") in ("text", "image")]
        if message.role == "user":
            return [Item({"role": "user", "content": parts})] if parts else []
        text = joined("\n", [part["text"] for part in parts if "text" in part])
        output: Json = text if text.text.strip() else said("(no tool output)", "runtime", "empty result")
        if images := [part for part in parts if "text" not in part]:
            output = ([{"type": "input_text", "text": text}] if text.text.strip() else []) + images
        call = _call_id(message.saved.get("toolCallId"))
        return [Item({"type": "function_call_output", "call_id": call, "output": output})]

    def _reply(self, message: PiMessage, position: int) -> Iterator[JsonObject]:
        is_own, texts = self._model.wrote(message.saved), 0
        for block in message.blocks:
            kind = block.get("type")
            if kind == "thinking" and is_own and (item := parsed_object(block.get("thinkingSignature"))):
                yield _traced_reasoning(item, message.source)
            elif kind == "text":
                signature = as_text(block.get("textSignature")) if is_own else ""
                told = parsed_object(signature) or {"id": signature}
                id = told.get("id") or f"msg_pi_{position}" + (f"_{texts}" if texts else "")
                content = [{"type": "output_text", "text": block["text"], "annotations": []}]
                item = {"type": "message", "role": "assistant", "content": content, "status": "completed"}
                yield item | {"id": id} | ({"phase": told["phase"]} if told.get("phase") else {})
                texts += 1
            elif kind == "toolCall":
                yield self._call(block, message, is_own)

    def _call(self, block: JsonObject, message: PiMessage, is_own: bool) -> JsonObject:
        name, id = as_text(block.get("name")), as_text(block.get("id")).partition("|")[2]
        arguments = sendable(compact(block.get("arguments")).decode())
        item: JsonObject = {"type": "function_call"}
        if is_own and id.startswith("fc_"):
            item["id"] = id
        elif id and not self._model.shares_api(message.saved):
            item["id"] = said(None, "runtime", "id of another provider's call")
        item |= {"call_id": _call_id(block.get("id")), "name": name, "status": "completed"}
        if is_own and "namespace" in block:
            item["namespace"] = block["namespace"]
        return item | {"arguments": said(arguments, "model", f"call to {name}", message.source)}


@cache
def _effort_item(effort: str) -> Item:
    return Item({"type": "configuration_update", "reasoning": {"effort": effort}})


def _part(block: JsonObject) -> JsonObject:
    if block["type"] == "text":
        return {"type": "input_text", "text": block["text"]}
    url = f"data:{block.get('mimeType')};base64,{block.get('data')}"
    return {"type": "input_image", "detail": "auto", "image_url": url}


def _call_id(id: Json) -> str:
    """pi saves `CALL|ITEM`. Another provider's ids are made to fit."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", as_text(id).partition("|")[0])[:64]


def _traced_reasoning(item: JsonObject, source: str) -> JsonObject:
    return item | {
        key: [part | {"text": said(as_text(part.get("text")), "model", "thinking", source)} for part in parts]
        for key in ("summary", "content")
        if (parts := as_objects(item.get(key)))
    }
