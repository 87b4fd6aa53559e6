"""The fields of a transcript line that a survey needs. The decoder skips all others."""

from typing import Any

from msgspec import Struct

from promptkit.agents.survey import Count, Part, Tokens


class _CacheWrites(Struct, gc=False):
    ephemeral_1h_input_tokens: Count = 0


class Reported(Struct, gc=False):
    """The usage of a reply, or of one of its iterations."""

    input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    cache_creation: _CacheWrites | None = None
    output_tokens: Count = 0
    service_tier: str | None = None
    speed: str | None = None
    iterations: "list[Reported] | None" = None
    type: str | None = None
    model: str | None = None

    def tokens(self) -> Tokens:
        cached, written = self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0
        for_an_hour = self.cache_creation.ephemeral_1h_input_tokens if self.cache_creation else 0
        sent = (self.input_tokens or 0) + cached + written
        return sent, cached, written, for_an_hour or 0, self.output_tokens or 0, 0


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[Part] | None = None
    stop_reason: str | None = None
    usage: Reported | None = None


class _Outcome(Struct, gc=False):
    usage: Reported | None = None
    stop_reason: str | None = None


class Attachment(Struct, gc=False):
    type: str | None = None
    sent: Any = None
    came: _Outcome | None = None


class Line(Struct, rename="camel", gc=False):
    type: str | None = None
    subtype: str | None = None
    uuid: str | None = None
    timestamp: str | None = None
    session_id: str | None = None
    request_session_id: str | None = None
    forked_from: Any = None
    request_id: str | None = None
    query_source: str | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    message: Message | str | None = None
    attachment: Attachment | None = None
    custom_title: Any = None
    ai_title: Any = None
