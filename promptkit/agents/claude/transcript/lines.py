"""The few fields of a transcript line that give a transcript its shape. Bulk text is skipped."""

from typing import Any

import msgspec

TREE_TYPES = frozenset({"user", "assistant", "attachment", "system", "progress"})
BOOKKEEPING_TYPES = frozenset(
    """
    agent-color agent-name agent-setting ai-title api-request-route atis-latch attribution-snapshot
    bridge-session call-started content-replacement cost-state custom-title file-history-delta
    file-history-snapshot frame-link last-prompt mode permission-mode pr-link queue-operation relocated
    summary tag tools-used worktree-state
    """.split()  # noqa: SIM905
)


class Block(msgspec.Struct, gc=False):
    type: str | None = None
    id: str | None = None
    tool_use_id: str | None = None


class Message(msgspec.Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[Block] | None = None
    stop_reason: str | None = None
    usage: dict[str, Any] | None = None


class Attachment(msgspec.Struct, gc=False):
    type: str | None = None


class Unread(msgspec.Struct, gc=False):
    """An object of which only the presence matters."""


class Outcome(msgspec.Struct, rename="camel", gc=False):
    agent_id: Any = None


class Row(msgspec.Struct, rename="camel", gc=False):
    type: str | None = None
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    timestamp: str | None = None
    version: str | None = None
    session_id: str | None = None
    request_session_id: str | None = None
    forked_from: Any = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    message: Message | str | None = None
    attachment: Attachment | None = None
    rendered: list[Unread] | None = None
    compact_metadata: Any = None
    tool_use_result: Outcome | str | list[Any] | None = None
    request_id: str | None = None
    requested_model: str | None = None
    request_ref: str | None = None
    attribution_agent: Any = None
    per_turn_effort: Any = None
    # The request log's keys.
    id: Any = None
    hash: Any = None
    shape_hash: str | None = None
    query_source: str | None = None
