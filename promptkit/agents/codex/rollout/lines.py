"""The fields of a rollout line that tell where requests begin and end. The decoder skips all others.

The survey and the timeline each add the fields that they alone need.
"""

from typing import Any

from msgspec import Struct, field

from promptkit.agents.survey import Count
from promptkit.apis.content import LABELS
from promptkit.records.usage import Tokens

ITEM_TYPES = frozenset(
    {
        "additional_tools",
        "agent_message",
        "compaction",
        "compaction_summary",
        "configuration_update",
        "context_compaction",
        "custom_tool_call",
        "custom_tool_call_output",
        "function_call",
        "function_call_output",
        "ghost_snapshot",
        "image_generation_call",
        "local_shell_call",
        "message",
        "reasoning",
        "tool_search_call",
        "tool_search_output",
        "web_search_call",
    }
)
IGNORED_LINES = frozenset(
    {
        "",
        "session_meta",
        "world_state",
        "inter_agent_communication",
        "inter_agent_communication_metadata",
        "realtime_item",
        "retained_context",
        "security_risk_score",
    }
)


class TokenCounts(Struct, gc=False):
    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0
    reasoning_output_tokens: Count = 0

    def tokens(self) -> Tokens | None:
        """None if nothing went in or out, as in an estimate or from a gateway that does not count."""
        if not (self.input_tokens or self.output_tokens):
            return None
        return (
            self.input_tokens or 0,
            self.cached_input_tokens or 0,
            self.cache_write_input_tokens or 0,
            0,
            self.output_tokens or 0,
            self.reasoning_output_tokens or 0,
        )


class TokenInfo(Struct, gc=False):
    total_token_usage: TokenCounts | None = None
    last_token_usage: TokenCounts | None = None


class Labels(Struct, gc=False):
    content_item_kinds: list[str] | None = None


class Typed(Struct, gc=False):
    type: Any = None


class Metadata(Struct, gc=False):
    sampled_through_sequence: Any = None


class AppliedSettings(Struct, gc=False):
    model: Any = None
    model_provider_id: Any = None
    reasoning_effort: Any = None
    reasoning_summary: Any = None
    service_tier: Any = None


class RolloutPayload(Struct, gc=False):
    """Every kind of payload in one shape."""

    type: str | None = None
    role: Any = None
    call_id: Any = None
    action: Any = None
    labels: Labels | None = field(default=None, name=LABELS)
    turn_id: str | None = None
    item: Typed | None = None
    message: Any = None
    info: TokenInfo | None = None
    usage: TokenCounts | None = None
    response_id: str | None = None
    model: str | None = None
    effort: Any = None
    summary: Any = None
    service_tier: Any = None
    thread_settings: AppliedSettings | None = None
    compaction_response_id: Any = None
    replacement_history: list[Typed | None] | None = None
    history_base: Any = None


class RolloutLine(Struct, gc=False):
    type: str | None = None
    timestamp: Any = None
    ordinal: int | None = None
    metadata: Metadata | None = None
    # Before the envelope, an item stood bare on its line.
    role: Any = None
    call_id: Any = None


def is_model_output(type: str, role: object) -> bool:
    return role == "assistant" or type == "reasoning" or type.endswith("_call")
