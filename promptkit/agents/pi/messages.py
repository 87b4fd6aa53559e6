"""A conversation as pi sends it to the Messages API."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby

from promptkit.agents.pi import prompt
from promptkit.agents.pi.conversation import PiMessage, sendable
from promptkit.agents.pi.models import Model
from promptkit.agents.pi.tools import PiTool, added_by, declared_after, removed_by
from promptkit.agents.tracing import Item, Said, TracedDraft, joined, said, said_throughout
from promptkit.records.values import Json, JsonObject, as_object, as_text

_PLACEHOLDER_TOOL = {
    "name": "__pi_deferred_placeholder__",
    "description": "Reserved placeholder. Never available. Never call this.",
    "input_schema": {"type": "object", "properties": {}, "required": []},
    "defer_loading": True,
}
_LOOSE_KEYWORDS = re.compile(
    r"(exclusive)?[mM](in|ax)imum|multipleOf|(max|unique)Items|(min|max)(Contains|Properties)"
)
_STRICT_FORMATS = re.compile("date-time|time|date|duration|email|hostname|uri|ipv4|ipv6|uuid")
_SCHEMA_KEYS = ("additionalProperties", "$schema", "$defs", "definitions")
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192}
_LARGEST_BUDGET, _LEAST_ANSWER = 16_384, 1024

_SUBSCRIPTION = (
    "A Claude subscription, which pi does not record, adds a system block and capitalises tool names."
)
_SUBSCRIPTION_BLOCK = {"type": "text", "text": "You are Claude Code, Anthropic's official CLI for Claude."}
_CAPITALISED = ("read", "write", "edit", "bash", "grep", "glob", "skill", "task")


class MessagesForm:
    """For one model. Each message is given its form once, and requests share it."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._items = cache(self._make_items)
        self._opening = cache(self._make_opening)

    def conversation(self, messages: list[PiMessage], effort: str | None) -> list[Item]:
        """`effort` is set where each turn's effort travels as a message."""
        items: list[Item] = []
        updates: list[Item] = []  # they wait for the next reply, since they may not come before a user
        for role, group in groupby(messages, lambda message: message.role):
            for run in [tuple(group)] if role == "toolResult" else [(message,) for message in group]:
                made = self._items(run)
                if role == "assistant" and made:
                    items += updates
                    updates, earlier = [], as_text(run[0].saved.get("providerThinkingLevel"))
                    if effort and earlier and self._model.shares_api(run[0].saved):
                        items.append(_effort_message(earlier))
                (updates if role == "system" else items).extend(made)
        return items + updates + ([_effort_message(effort)] if effort else [])

    def fill(
        self, draft: TracedDraft, system: list[PiMessage], rest: list[PiMessage], reply: JsonObject
    ) -> None:
        """`system` makes the prompt and the first tools. Later system messages are among the `rest`."""
        draft.put("messages", self.conversation(rest, as_text(reply.get("providerThinkingLevel")) or None))
        if system:
            later = () if self._model.traits.inline_tools else (one for one in rest if one.role == "system")
            blocks, tools = self._opening(tuple(system), tuple(later))
            draft.put("system", blocks)
            if tools:
                draft.put("tools", tools)
        if self._model.provider == "anthropic":
            _allow_for_subscription(draft)

    def fill_as_chat(self, draft: TracedDraft, system: list[PiMessage], rest: list[PiMessage]) -> None:
        prompt_item = Item({"role": "system", "content": prompt.whole_prompt(system)}) if system else None
        items = (one for item in self.conversation(rest, None) for one in item.as_chat)
        draft.put("messages", [prompt_item, *items])
        keys = ("name", "description", "parameters")
        functions = (
            tool.traced({key: tool.saved.get(key) for key in keys}) for tool in declared_after(system)
        )
        draft.put("tools", [Item({"type": "function", "function": function}) for function in functions])

    def parameters(self, level: str, room: int, reply: JsonObject) -> JsonObject:
        traits, shown = self._model.traits, {"display": "summarized"}
        found: JsonObject = {"max_tokens": room, "stream": True}
        if reply.get("providerThinkingLevel"):
            binding = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
            return found | {
                "thinking": {"type": "adaptive"} | shown | binding,
                "output_config": {"effort": "low"},
            }
        if level == "off":
            return found | ({"thinking": {"type": "disabled"}} if traits.can_stop_thinking else {})
        if traits.adaptive:
            effort = "low" if level == "minimal" else level
            return found | {"thinking": {"type": "adaptive"} | shown, "output_config": {"effort": effort}}
        budget = min(_BUDGETS.get(level, _LARGEST_BUDGET), max(0, room - _LEAST_ANSWER)) or _LEAST_ANSWER
        return found | {"thinking": {"type": "enabled", "budget_tokens": budget} | shown}

    def _make_opening(
        self, system: tuple[PiMessage, ...], later: tuple[PiMessage, ...]
    ) -> tuple[list[Item], list[Item]]:
        tools = [self._tool(tool) for tool in declared_after([*system, *later])]
        if tools and self._model.traits.inline_tools:
            placeholder = PiTool(_PLACEHOLDER_TOOL, "pi 1.11.0: api/anthropic-messages.js")
            tools.append(placeholder.traced(_PLACEHOLDER_TOOL))
        return [Item({"type": "text", "text": prompt.whole_prompt(system)})], list(map(Item, tools))

    def _tool(self, tool: PiTool) -> JsonObject:
        strict = tool.strict_schema(_is_loose) if self._model.is_listed else None
        saved = strict or as_object(tool.saved.get("parameters"))
        schema = (strict or {}) | {key: saved[key] for key in _SCHEMA_KEYS if key in saved}
        schema |= {
            "type": "object",
            "properties": saved.get("properties", {}),
            "required": saved.get("required", []),
        }
        named = {
            "name": tool.name,
            "description": tool.saved.get("description"),
            "eager_input_streaming": True,
        }
        return tool.traced(named | ({"strict": True} if strict else {}) | {"input_schema": schema})

    def _make_items(self, run: tuple[PiMessage, ...]) -> list[Item]:
        first = run[0]
        if first.role == "toolResult":
            role, blocks = "user", _results(run)
        elif first.role == "system":
            role, blocks = "system", list(self._update(first))
        else:
            role, blocks = first.role, [sent for block in first.blocks if (sent := self._block(block, first))]
        return [Item({"role": role, "content": blocks})] if blocks else []

    def _update(self, message: PiMessage) -> Iterator[JsonObject]:
        if (text := prompt.update(message)).text:
            yield {"type": "text", "text": text}
        if self._model.traits.inline_tools:
            for name in removed_by(message):
                yield {"type": "tool_removal", "tool": {"type": "tool_reference", "name": name}}
            for tool in added_by(message):
                yield {
                    "type": "tool_addition",
                    "tool": {"type": "tool_definition", "definition": self._tool(tool)},
                }

    def _block(self, block: JsonObject, message: PiMessage) -> JsonObject | None:
        match block.get("type"):
            case "text" if block["text"].text.strip():
                return _content(block)
            case "image":
                return _content(block)
            case "thinking" if self._model.wrote(message.saved):
                return _thinking(block, message.source)
            case "toolCall":
                name = as_text(block.get("name"))
                arguments = said_throughout(
                    as_object(block.get("arguments")), "model", f"call to {name}", message.source
                )
                return {"type": "tool_use", "id": _call_id(block.get("id")), "name": name, "input": arguments}
        return None


@cache
def _effort_message(effort: str) -> Item:
    return Item({"role": "system", "content": [], "output_config": {"effort": effort}})


def _thinking(block: JsonObject, source: str) -> JsonObject | None:
    signature = as_text(block.get("thinkingSignature"))
    text = said(sendable(block.get("thinking")), "model", "thinking", source)
    if block.get("redacted"):
        return {"type": "redacted_thinking", "data": signature}
    if signature.strip():
        return {"type": "thinking", "thinking": text, "signature": signature}
    return {"type": "text", "text": text} if text.text.strip() else None


def _results(results: tuple[PiMessage, ...]) -> list[JsonObject]:
    """The API refuses an image in a failed result, so those follow the results."""
    blocks, moved = [], []
    for result in results:
        id, failed = _call_id(result.saved.get("toolCallId")), bool(result.saved.get("isError"))
        parts = [block for block in result.blocks if block.get("type") in ("text", "image")]
        images = [_content(part) for part in parts if part["type"] == "image"]
        content: Json = joined("\n", [part["text"] for part in parts if part["type"] == "text"])
        if images and failed:
            caption = f"Images from the error result of tool call {id} ({result.saved.get('toolName')}):"
            moved += [_added(caption, result), *images]
            content = joined("\n", _texts_with_notes_for_images(parts, result))
        elif images:
            lead = [_added("(see attached image)", result)] if len(images) == len(parts) else []
            content = lead + [_content(part) for part in parts]
        blocks.append({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": failed})
    return blocks + moved


def _texts_with_notes_for_images(parts: list[JsonObject], result: PiMessage) -> Iterator[Said]:
    for kind, run in groupby(parts, lambda part: part["type"]):
        if kind == "text":
            yield from (part["text"] for part in run)
        else:
            yield _added("(image attached after the tool results)", result)["text"]


def _added(text: str, message: PiMessage) -> JsonObject:
    return {"type": "text", "text": said(text, "runtime", "note on an image", message.source)}


def _content(block: JsonObject) -> JsonObject:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    source = {"type": "base64", "media_type": block.get("mimeType"), "data": block.get("data")}
    return {"type": "image", "source": source}


def _call_id(id: Json) -> str:
    """Another provider's ids are made to fit."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", as_text(id))[:64]


def _is_loose(keyword: str, value: Json) -> bool:
    """Whether Anthropic's strict mode refuses a keyword of a schema."""
    if keyword == "minItems":
        return value not in (0, 1)
    if keyword == "format":
        return not _STRICT_FORMATS.fullmatch(as_text(value))
    return bool(_LOOSE_KEYWORDS.fullmatch(keyword))


def _allow_for_subscription(draft: TracedDraft) -> None:
    if system := draft.body.get("system"):
        draft.assume(["/system"], _SUBSCRIPTION, otherwise=[_SUBSCRIPTION_BLOCK, *system])
    for place, item in draft.placed:
        blocks = enumerate(item.value.get("content", ()))
        for pointer, named in [(place, item.value), *((f"{place}/content/{at}", one) for at, one in blocks)]:
            if named.get("name") in _CAPITALISED:
                draft.assume([f"{pointer}/name"], otherwise=named["name"].capitalize())
