"""The fields of a transcript line that are decoded in a pass over a whole file. Bulk text is skipped.

`LineFields` holds what decides the requests. The survey and the reader each add fields of their own.
"""

from typing import Any, Generic, TypeVar

from msgspec import Struct, field

from promptkit.agents.claude.home import BOOKKEEPING_TYPES
from promptkit.agents.survey import ContentPart, Count
from promptkit.records.usage import Tokens
from promptkit.records.values import as_object, as_text

TREE_TYPES = frozenset({"user", "assistant", "attachment", "system", "progress"})
KNOWN_TYPES = TREE_TYPES | BOOKKEEPING_TYPES


class Block(Struct, gc=False):
    """A block of a message, without a tool's input or output."""

    type: str | None = None
    id: str | None = None
    tool_use_id: str | None = None
    text: str | None = None


AnyBlock = TypeVar("AnyBlock", Block, ContentPart)


class Terms(Struct, gc=False):
    """The model and the terms of service, which a request and a reply's usage name alike."""

    model: str | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None


class _CacheWrites(Struct, gc=False):
    ephemeral_1h_input_tokens: Count = 0


class _OutputDetails(Struct, gc=False):
    thinking_tokens: Count = 0


class _ServerTools(Struct, gc=False):
    web_search_requests: Count = 0


class Reported(Terms, gc=False):
    """The usage of a reply, or of one of its iterations."""

    input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    cache_creation: _CacheWrites | None = None
    output_tokens: Count = 0
    output_tokens_details: _OutputDetails | None = None
    server_tool_use: _ServerTools | None = None
    iterations: "list[Reported] | None" = None
    type: str | None = None

    def tokens(self) -> Tokens:
        cached, written = self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0
        for_an_hour = self.cache_creation.ephemeral_1h_input_tokens if self.cache_creation else 0
        thinking = self.output_tokens_details.thinking_tokens if self.output_tokens_details else 0
        sent = (self.input_tokens or 0) + cached + written
        return sent, cached, written, for_an_hour or 0, self.output_tokens or 0, thinking or 0


class Answer(Struct, gc=False):
    """What came back for a request."""

    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: Reported | None = None
    diagnostics: Any = None


class SavedMessage(Answer, Generic[AnyBlock], gc=False):
    content: str | list[AnyBlock] | None = None


class Attachment(Struct, gc=False):
    type: str | None = None
    tool_use_id: Any = field(default=None, name="toolUseID")
    hook_event: Any = field(default=None, name="hookEvent")
    # A `model_call` has a source, and either what was sent or what came.
    source: Any = None
    sent: Any = None
    came: Answer | None = None


class LineFields(Struct, Generic[AnyBlock], rename="camel", gc=False):
    type: str | None = None
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    timestamp: str | None = None
    session_id: str | None = None
    request_session_id: str | None = None
    forked_from: Any = None
    prompt_id: Any = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    api_error_status: Any = None
    truncated_after_output: bool | None = None
    message: SavedMessage[AnyBlock] | str | None = None
    attachment: Attachment | None = None
    request_id: str | None = None
    request_ref: str | None = None
    # An `api-request` has these.
    id: Any = None
    query_source: str | None = None
    params: Terms | None = None

    def written_in(self) -> str | None:
        """The session in which the line was first written, as far as it says."""
        if self.forked_from and (id := as_text(as_object(self.forked_from).get("sessionId"))):
            return id
        return self.request_session_id or self.session_id


class SurveyLine(LineFields[ContentPart], rename="camel", gc=False):
    custom_title: Any = None
    ai_title: Any = None
    start_time: Any = None
    model_usage: Any = None


class _Unread(Struct, gc=False):
    """An object of which only the presence matters."""


class Outcome(Struct, rename="camel", gc=False):
    agent_id: Any = None


class TreeLine(LineFields[Block], rename="camel", gc=False):
    logical_parent_uuid: str | None = None
    version: str | None = None
    is_sidechain: bool | None = None
    is_display_only: bool | None = None
    rendered: list[_Unread] | None = None
    compact_metadata: Any = None
    summarize_metadata: Any = None
    tool_use_result: Outcome | str | list[Any] | None = None
    requested_model: str | None = None
    attribution_agent: Any = None
    agent_setting: Any = None
    per_turn_effort: Any = None
    hash: Any = None
    shape_hash: str | None = None
