"""The formats that are no agent's history. That has the agent's name as its format."""

import re
from enum import StrEnum
from pathlib import Path

from promptkit.records.values import JsonObject, as_object


class Format(StrEnum):
    JOURNAL = "journal"
    RELAY = "relay"
    APP_SERVER = "app-server"
    CODEX_EXEC = "codex-exec"
    CLAUDE_STREAM = "claude-stream"
    ACP = "acp"
    HAR = "har"
    CLAUDE_TAP = "claude-tap"
    CODEX_TRACE = "codex-trace"
    CLAUDE_DUMP = "claude-dump"
    VCR = "vcr"


PROTOCOLS = frozenset({Format.RELAY, Format.APP_SERVER, Format.CODEX_EXEC, Format.CLAUDE_STREAM, Format.ACP})
CAPTURES = frozenset({Format.HAR, Format.CLAUDE_TAP, Format.CODEX_TRACE, Format.CLAUDE_DUMP, Format.VCR})

ACCEPTED_CAPTURES = (
    "HAR files, Codex trace folders, Claude Code request dumps, claude-tap traces, "
    "cassettes and promptkit journals"
)

_OPENINGS = (
    (Format.HAR, re.compile(rb'\s*\{[^{]{0,300}"log"\s*:\s*\{(?s:.*?)"(?:entries|creator)"\s*:')),
    (Format.CLAUDE_TAP, re.compile(rb'\s*\{\s*"__claude_tap_compact_trace__"')),
    (Format.CLAUDE_TAP, re.compile(rb'\s*\{\s*"blobs"\s*:\s*\{\s*"sha256:')),
    (Format.CLAUDE_TAP, re.compile(rb'\s*\{\s*"records"\s*:\s*\[\s*\{\s*"__claude_tap_compact_record__"')),
    (Format.CLAUDE_TAP, re.compile(rb'\s*\{[^{]{0,300}"request_id"[^{]{0,300}"request"\s*:\s*\{')),
    (Format.VCR, re.compile(rb'(?:\s|#.*\n|---|version:.*\n)*+(?:interactions:|\{[^{]{0,40}"interactions")')),
)


def bodies_of(path: Path, format: str | None) -> list[Path]:
    """The files beside a capture's index that hold its requests and replies. They need not exist."""
    if format == Format.CODEX_TRACE:
        return [path.with_name("manifest.json"), *sorted(path.parent.glob("payloads/*"))]
    if format == Format.CLAUDE_DUMP:
        return sorted([*path.parent.glob("*.request.json"), *path.parent.glob("*.response.json")])
    return []


def format_opening_with(start: bytes) -> Format | None:
    return next((found for found, opening in _OPENINGS if opening.match(start)), None)


def format_of(record: JsonObject) -> Format | None:
    """The format that one record belongs to, if it alone tells."""
    kind = record.get("type")
    if "promptkit_journal" in record:
        return Format.JOURNAL
    if "promptkit_relay" in record:
        return Format.RELAY
    if {"rollout_id", "seq", "payload"} <= record.keys():
        return Format.CODEX_TRACE
    if {"request_file", "session_id"} <= record.keys():
        return Format.CLAUDE_DUMP
    if {"path", "body"} <= as_object(record.get("request")).keys() and "response" in record:
        return Format.CLAUDE_TAP
    if isinstance(record.get("method"), str):
        return _rpc_format(record)
    if kind in ("thread.started", "turn.started", "item.completed"):
        return Format.CODEX_EXEC
    if "session_id" in record and kind in ("system", "assistant", "user", "result", "stream_event"):
        return None if "parentUuid" in record else Format.CLAUDE_STREAM
    return None


def opens_foreign_stream(record: JsonObject) -> bool:
    """Other agents imitate Claude Code's stream, and only their first event gives them away.

    Claude Code's names its version. Before it did, it had both of two fields of which they have one.
    """
    if record.get("subtype") != "init" or "claude_code_version" in record:
        return False
    names_another = any(key.endswith("_version") for key in record)
    return names_another or ("apiKeySource" in record) != ("mcp_servers" in record)


def _rpc_format(message: JsonObject) -> Format | None:
    method: str = message["method"]
    if method.startswith("session/"):
        return Format.ACP
    return Format.APP_SERVER if method.startswith(("thread/", "turn/", "item/")) else None
