"""Who sent a request, and why, judged from its own headers and body.

Agents name both in recent versions. The wording looked for here serves older ones, and is only
ever looked for at the start of the last user message, in a request that the agent itself sent.
"""

import re
from dataclasses import dataclass
from typing import Literal

from promptkit.apis.content import parsed_object
from promptkit.apis.outline import Outline
from promptkit.capture.exchange import Exchange
from promptkit.records.values import JsonObject, as_object, as_objects, as_text

Purpose = Literal["turn", "compaction", "warmup", "side"]

_CODEX_KINDS: dict[str, Purpose] = {"compaction": "compaction", "prewarm": "warmup", "memory": "side"}
_CODEX_COMPACTION = "You are performing a CONTEXT CHECKPOINT COMPACTION"
_CLAUDE_COMPACTION = re.compile(
    r"(CRITICAL: Respond with TEXT ONLY.{0,1000})?Your task is to create a detailed summary", re.DOTALL
)
_CLAUDE_SUGGESTION = "[SUGGESTION MODE"
_CLAUDE_OLD_SESSION = re.compile(r"_account_.*_session_([0-9a-f-]{36})$")


@dataclass(frozen=True, slots=True)
class Sender:
    agent: Literal["codex", "claude", "sdk"] = "sdk"
    thread: str | None = None
    parent: str | None = None


def sender_of(exchange: Exchange, outline: Outline) -> Sender:
    if exchange.api == "messages":
        return _claude_sender(exchange, outline)
    named = _codex_metadata(exchange, outline)
    if "originator" not in named and not any(name.startswith("x-codex-") for name in named):
        return Sender()
    # A child's `session_id` is its root's in the versions that also send a thread id.
    threads = (as_text(named.get(name)) for name in ("thread_id", "thread-id", "session_id"))
    parent = as_text(named.get("x-codex-parent-thread-id") or named.get("parent_thread_id"))
    return Sender("codex", next(filter(None, threads), None), parent or None)


def purpose_of(exchange: Exchange, outline: Outline, sender: Sender) -> Purpose:
    if exchange.endpoint.endswith(("/count_tokens", "/input_tokens")):
        return "side"
    if outline.generate is False:
        return "warmup"
    if exchange.endpoint.endswith("/compact"):
        return "compaction"
    last = outline.last_items(2)
    if last and last[-1].get("type") == "compaction_trigger":
        return "compaction"
    if sender.agent == "codex":
        return _codex_purpose(exchange, outline, last[-1:])
    return _claude_purpose(outline, last) if sender.agent == "claude" else "turn"


def _codex_metadata(exchange: Exchange, outline: Outline) -> JsonObject:
    """The body overrules the headers, which on a WebSocket describe only the first request."""
    named = {**exchange.headers, **as_object(outline.client_metadata)}
    return named | parsed_object(named.get("x-codex-turn-metadata"))


def _codex_purpose(exchange: Exchange, outline: Outline, last: list[JsonObject]) -> Purpose:
    kind = as_text(_codex_metadata(exchange, outline).get("request_kind"))
    if kind in _CODEX_KINDS and (kind != "prewarm" or outline.client_metadata):
        return _CODEX_KINDS[kind]
    texts = _user_texts(last)
    if not kind and any(text.startswith(_CODEX_COMPACTION) for text in texts):
        return "compaction"
    schema = as_object(as_object(as_object(outline.text).get("format")).get("schema"))
    wants_title = as_object(schema.get("properties")).keys() == {"title"}
    return "side" if wants_title and any("title" in text[:200] for text in texts) else "turn"


def _claude_sender(exchange: Exchange, outline: Outline) -> Sender:
    user = as_text(as_object(outline.metadata).get("user_id"))
    old = _CLAUDE_OLD_SESSION.search(user)
    session = (
        exchange.headers.get("x-claude-code-session-id")
        or as_text(parsed_object(user).get("session_id"))
        or (old[1] if old else None)
    )
    if not session:
        is_claude = exchange.headers.get("user-agent", "").startswith("claude-cli/")
        return Sender("claude") if is_claude else Sender()
    if child := exchange.headers.get("x-claude-code-agent-id"):
        return Sender("claude", child, session)
    return Sender("claude", session)


def _claude_purpose(outline: Outline, last: list[JsonObject]) -> Purpose:
    texts = _user_texts(last)
    if any(_CLAUDE_COMPACTION.match(text) for text in texts[-1:]):
        return "compaction"
    if outline.max_tokens == 1 or any(text.startswith(_CLAUDE_SUGGESTION) for text in texts):
        return "side"
    # A conversation offers tools of its own or marks its end for caching; a one-off question does neither.
    has_tools = any(b'"input_schema"' in bytes(tool) for tool in outline.tools or ())
    cached = any("cache_control" in block for item in last for block in as_objects(item.get("content")))
    return "turn" if has_tools or cached else "side"


def _user_texts(items: list[JsonObject]) -> list[str]:
    """The texts of the last user message among some items."""
    for item in reversed(items):
        if item.get("role") == "user":
            content = item.get("content")
            parts = as_objects(content)
            return [content] if isinstance(content, str) else [as_text(part.get("text")) for part in parts]
    return []
