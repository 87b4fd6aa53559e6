"""Token counts, with one meaning across providers."""

from dataclasses import dataclass

from promptkit.records.values import Json, JsonObject, as_object


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """Tokens as a provider reported them.

    `cached_input` and `cache_write` are parts of `input`, `cache_write_1h` is part of
    `cache_write`, and `reasoning` is part of `output`.
    """

    input: int = 0
    cached_input: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    output: int = 0
    reasoning: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: getattr(self, name) + getattr(other, name) for name in self.__slots__})


def codex_usage(reported: JsonObject) -> Usage:
    """Usage as Codex saves it."""
    return Usage(
        input=_count(reported.get("input_tokens")),
        cached_input=_count(reported.get("cached_input_tokens")),
        cache_write=_count(reported.get("cache_write_input_tokens")),
        output=_count(reported.get("output_tokens")),
        reasoning=_count(reported.get("reasoning_output_tokens")),
    )


def openai_usage(reported: JsonObject) -> Usage:
    """Usage from the Responses or the Chat Completions API."""
    read = as_object(reported.get("input_tokens_details") or reported.get("prompt_tokens_details"))
    written = as_object(reported.get("output_tokens_details") or reported.get("completion_tokens_details"))
    return Usage(
        input=_count(reported.get("input_tokens", reported.get("prompt_tokens"))),
        cached_input=_count(read.get("cached_tokens")),
        cache_write=_count(read.get("cache_write_tokens")),
        output=_count(reported.get("output_tokens", reported.get("completion_tokens"))),
        reasoning=_count(written.get("reasoning_tokens")),
    )


def anthropic_usage(reported: JsonObject) -> Usage:
    """Usage from the Messages API, whose `input_tokens` leaves out cache reads and writes."""
    cached = _count(reported.get("cache_read_input_tokens"))
    written = _count(reported.get("cache_creation_input_tokens"))
    return Usage(
        input=_count(reported.get("input_tokens")) + cached + written,
        cached_input=cached,
        cache_write=written,
        cache_write_1h=_count(as_object(reported.get("cache_creation")).get("ephemeral_1h_input_tokens")),
        output=_count(reported.get("output_tokens")),
    )


def _count(value: Json) -> int:
    """Tools that re-save JSON turn 12 into 12.0 or "12"."""
    if isinstance(value, int):
        return value
    try:
        return int(float(value))
    except (TypeError, ValueError, OverflowError):
        return 0
