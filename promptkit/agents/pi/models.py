"""What pi's catalog says of a model, which shapes a request but is not saved with it. As of pi 1.11.0."""

import math
import re
from dataclasses import dataclass, replace

from promptkit.agents.pi.conversation import PiMessage
from promptkit.agents.pi.requests import has_failed, usage_of
from promptkit.records.values import JsonObject, as_text, compact

_CHARACTERS_PER_TOKEN, _IMAGE_CHARACTERS = 3.5, 4800
_MARGIN, _MARGIN_SHARE, _LEAST_ROOM = 4096, 0.15, 32_768


@dataclass(frozen=True, slots=True)
class Traits:
    window: int
    max_output: int
    updates: bool = False
    """Whether it takes system messages between turns, so that the first prompt never changes."""
    inline_tools: bool = False
    """Whether tools are added and removed in those messages too."""
    reasons: bool = True
    adaptive: bool = True
    """Whether it takes an effort, and not a budget of tokens to think with."""
    can_stop_thinking: bool = True


_LATEST_CLAUDE = Traits(1_000_000, 128_000, updates=True, inline_tools=True)
_LATEST_GPT = Traits(272_000, 128_000, updates=True, inline_tools=True)
_CATALOG = {
    r"anthropic/claude-(haiku|opus|sonnet)-4-5(-\d{8})?": Traits(200_000, 64_000, adaptive=False),
    r"anthropic/claude-(opus-4-[67]|sonnet-4-6|sonnet-5)": Traits(1_000_000, 128_000),
    r"anthropic/claude-(opus-4-8|opus-5|haiku-5-5)": _LATEST_CLAUDE,
    r"anthropic/claude-(fable-5(-[12])?|(opus|sonnet)-5-[56])": replace(
        _LATEST_CLAUDE, can_stop_thinking=False
    ),
    r"openai/gpt-4o.*": Traits(128_000, 16_384, reasons=False),
    r"openai/gpt-4\.1(-mini)?": Traits(1_047_576, 32_768, reasons=False),
    r"openai/gpt-5\.(1|2|3-codex|4-nano)": Traits(400_000, 128_000),
    r"openai/gpt-5\.4-mini": Traits(400_000, 128_000, updates=True),
    r"openai/gpt-5\.[45]": Traits(272_000, 128_000, updates=True),
    r"openai-codex/gpt-6\.[12]-(sol|terra)": replace(_LATEST_GPT, window=500_000),
    r"openai(-codex)?/gpt-(5\.6|6(\.[123])?)-(luna|sol|terra|astra)": _LATEST_GPT,
}
_PLAINEST = Traits(200_000, 64_000)


@dataclass(frozen=True, slots=True)
class Model:
    api: str
    provider: str
    id: str
    traits: Traits
    is_listed: bool

    def wrote(self, reply: JsonObject) -> bool:
        return self.shares_api(reply) and reply.get("model") == self.id

    def shares_api(self, reply: JsonObject) -> bool:
        return (reply.get("provider"), reply.get("api")) == (self.provider, self.api)

    def room_for_output(self, messages: list[PiMessage]) -> int:
        """pi lowers the limit as the context nears the window."""
        sent = _estimate(messages)
        room = self.traits.window - sent - max(_MARGIN, math.ceil(sent * _MARGIN_SHARE))
        if room < _LEAST_ROOM:
            room = min(_LEAST_ROOM, self.traits.window - sent - _MARGIN)
        return min(self.traits.max_output, max(1, room))


def model_of(reply: JsonObject) -> Model:
    api, provider, id = (as_text(reply.get(key)) for key in ("api", "provider", "model"))
    traits = next(
        (traits for name, traits in _CATALOG.items() if re.fullmatch(name, f"{provider}/{id}")), None
    )
    return Model(api, provider, id, traits or _PLAINEST, is_listed=traits is not None)


def _estimate(messages: list[PiMessage]) -> int:
    """The last count that a provider gave since any compaction, and a guess at what has followed."""
    guessed = 0
    summary = next((message for message in messages[:2] if "summary" in message.saved), None)
    first_counted = summary.line if summary else 0
    for message in reversed(messages):
        usage = usage_of(message.saved)
        is_sound = message.role == "assistant" and not has_failed(message.saved)
        if is_sound and usage.input and message.line > first_counted:
            return guessed + usage.input + usage.output
        guessed += math.ceil(_characters(message) / _CHARACTERS_PER_TOKEN)
    return guessed


def _characters(message: PiMessage) -> int:
    if message.role == "system":
        return len(compact([message.saved.get("sections"), message.saved.get("toolsAdded")]))
    return sum(map(_block_characters, message.blocks))


def _block_characters(block: JsonObject) -> int:
    match block.get("type"):
        case "text":
            return len(block["text"].text)
        case "image":
            return _IMAGE_CHARACTERS
        case "toolCall":
            return len(as_text(block.get("name"))) + len(compact(block.get("arguments")))
    return len(as_text(block.get("thinking")))
