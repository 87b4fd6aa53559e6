"""Tell a file's format from its content, never from its name."""

import codecs
import re
from enum import StrEnum
from itertools import islice

from promptkit.files.lines import MAX_LINE_BYTES, first_objects
from promptkit.files.streams import read_start
from promptkit.records.errors import StrPath
from promptkit.records.values import JsonObject, as_object


class Format(StrEnum):
    CODEX = "codex"
    CLAUDE = "claude"
    JOURNAL = "journal"
    RELAY = "relay"
    APP_SERVER = "app-server"
    CODEX_EXEC = "codex-exec"
    CLAUDE_STREAM = "claude-stream"
    ACP = "acp"
    HAR = "har"
    CLAUDE_TAP = "claude-tap"
    CODEX_TRACE = "codex-trace"
    VCR = "vcr"


HISTORIES = frozenset({Format.CODEX, Format.CLAUDE, Format.JOURNAL})
PROTOCOLS = frozenset({Format.RELAY, Format.APP_SERVER, Format.CODEX_EXEC, Format.CLAUDE_STREAM, Format.ACP})
CAPTURES = frozenset({Format.HAR, Format.CLAUDE_TAP, Format.CODEX_TRACE, Format.VCR})

ACCEPTED_HISTORY = (
    "Codex rollouts, Claude Code transcripts, promptkit journals, "
    "and app-server, exec, stream-json or ACP journals"
)
ACCEPTED_CAPTURES = (
    "HAR files, Codex trace folders, claude-tap traces, vcrpy cassettes and promptkit journals"
)

_START_BYTES = (4 << 10, 256 << 10, 16 << 20, MAX_LINE_BYTES)
_RECORDS_TRIED = 50
_OPENINGS = (
    (Format.CODEX, re.compile(rb'\s*\{[^{]{0,200}"type":\s*"session_meta"')),
    (Format.CLAUDE, re.compile(rb'\s*\{\s*"parentUuid"\s*:')),
    (Format.CLAUDE, re.compile(rb'\s*\{\s*"type":\s*"api-request[\w-]*",\s*"sessionId"\s*:')),
    (Format.HAR, re.compile(rb'\s*\{[^{]{0,300}"log"\s*:\s*\{(?s:.*?)"(?:entries|creator)"\s*:')),
    (Format.CLAUDE_TAP, re.compile(rb'\s*\{\s*"__claude_tap_compact_trace__"')),
    (Format.CLAUDE_TAP, re.compile(rb'\s*\{\s*"blobs"\s*:\s*\{\s*"sha256:')),
    (Format.CLAUDE_TAP, re.compile(rb'\s*\{\s*"records"\s*:\s*\[\s*\{\s*"__claude_tap_compact_record__"')),
    (Format.CLAUDE_TAP, re.compile(rb'\s*\{[^{]{0,300}"request_id"[^{]{0,300}"request"\s*:\s*\{')),
    (Format.VCR, re.compile(rb'(?:\s|#.*\n|---|version:.*\n)*+(?:interactions:|\{[^{]{0,40}"interactions")')),
)
_CODEX_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_CLAUDE_BOOKKEEPING = ("file-history-snapshot", "queue-operation", "permission-mode", "last-prompt")


def detect(path: StrPath) -> Format | None:
    """The format of a file, or None if promptkit does not read it."""
    for size in _START_BYTES:
        start = read_start(path, size)
        for found, opening in _OPENINGS:
            if opening.match(start):
                return found
        is_whole = len(start) < size - len(codecs.BOM_UTF8)
        lines, _, unfinished = (start, b"", b"") if is_whole else start.rpartition(b"\n")
        tried = 0
        for record in islice(first_objects(lines), _RECORDS_TRIED):
            tried += 1
            if told := format_of(record):
                return told
        # Past the second size, only a record that is still going on is worth more reading.
        goes_on = size == _START_BYTES[0] or unfinished.lstrip().startswith(b'{"')
        if is_whole or tried == _RECORDS_TRIED or not goes_on:
            break
    return None


def format_of(record: JsonObject) -> Format | None:
    """The format that one record belongs to, if it alone tells."""
    kind = record.get("type")
    if "promptkit_journal" in record:
        return Format.JOURNAL
    if "promptkit_relay" in record:
        return Format.RELAY
    if (kind in _CODEX_TYPES and "payload" in record) or _is_bare_codex(record):
        return Format.CODEX
    if {"rollout_id", "seq", "payload"} <= record.keys():
        return Format.CODEX_TRACE
    if {"path", "body"} <= as_object(record.get("request")).keys() and "response" in record:
        return Format.CLAUDE_TAP
    if isinstance(record.get("method"), str):
        return _rpc_format(record)
    if kind in ("thread.started", "turn.started", "item.completed"):
        return Format.CODEX_EXEC
    if "session_id" in record and kind in ("system", "assistant", "user", "result", "stream_event"):
        return Format.CLAUDE if "parentUuid" in record else Format.CLAUDE_STREAM
    is_claude = "parentUuid" in record or "leafUuid" in record or kind in _CLAUDE_BOOKKEEPING
    return Format.CLAUDE if is_claude or ("sessionId" in record and isinstance(kind, str)) else None


def _is_bare_codex(record: JsonObject) -> bool:
    """Rollouts from before the envelope."""
    header = {"id", "timestamp"} <= record.keys() <= {"id", "timestamp", "instructions", "git"}
    return (header and len(record) > 2) or record.get("record_type") == "state"


def _rpc_format(message: JsonObject) -> Format | None:
    method: str = message["method"]
    if method.startswith("session/"):
        return Format.ACP
    return Format.APP_SERVER if method.startswith(("thread/", "turn/", "item/")) else None
