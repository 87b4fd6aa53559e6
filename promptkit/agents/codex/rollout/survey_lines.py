"""The fields of a rollout line that a survey needs. The decoder skips all others."""

from typing import Any

from msgspec import Struct

from promptkit.agents.survey import Content, Count, Tokens


class _Counter(Struct, gc=False):
    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0
    reasoning_output_tokens: Count = 0

    def tokens(self) -> Tokens:
        return (
            self.input_tokens or 0,
            self.cached_input_tokens or 0,
            self.cache_write_input_tokens or 0,
            0,
            self.output_tokens or 0,
            self.reasoning_output_tokens or 0,
        )


class Counters(Struct, gc=False):
    total_token_usage: _Counter | None = None
    last_token_usage: _Counter | None = None


class _Item(Struct, gc=False):
    type: Any = None
    content: Any = None


class _Typed(Struct, gc=False):
    type: Any = None


class Payload(Struct, gc=False):
    type: str | None = None
    role: Any = None
    call_id: Any = None
    output: Content = None
    turn_id: str | None = None
    message: Any = None
    item: _Item | None = None
    info: Counters | None = None
    usage: _Counter | None = None
    response_id: str | None = None
    history_base: Any = None
    model: str | None = None
    service_tier: str | None = None
    thread_settings: Any = None
    thread_name: Any = None
    compaction_response_id: Any = None
    replacement_history: list[_Typed] | None = None


class _Metadata(Struct, gc=False):
    sampled_through_sequence: Any = None


class Line(Struct, gc=False):
    """Before the envelope, an item's own fields stood at this level."""

    type: str | None = None
    timestamp: str | None = None
    ordinal: int | None = None
    payload: Payload | None = None
    metadata: _Metadata | None = None
    role: Any = None
    content: Any = None
    call_id: Any = None
    output: Content = None
