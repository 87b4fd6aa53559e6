"""Mask the credentials that agents save beside a conversation: in failures, and in the git remote.

Only the wrappers of a record are entered, so nothing changes that a model read or wrote.
"""

import io
import re

from promptkit.files.lines import scan
from promptkit.records.errors import Problems
from promptkit.records.values import Json, as_text, compact, loads
from promptkit.secrets.literals import rewritten_json
from promptkit.secrets.masking import Masker
from promptkit.secrets.placeholders import MASK

_WRAPPER = re.compile(r"payload|message|msg|params|result|data|thread|turns?|item|info|part|retry|git(Info)?")
_ERRORS = ("error", "errors", "errorMessage", "errorDetails")
_FAILURE_TYPE = re.compile(r"(?:stream_|api_)?error|warning")
_FAILURE_FIELDS = ("message", "content", "cause", "additional_details", "params", "result")
"""In a record that is a failure, these tell of it. The others tie the record to its thread."""
_SIGNS = re.compile(r'rror(?<!is_error)(?:Message|Details)?"|warning"|repository_url')
"""Most lines have none of these, and need not be parsed."""


def masked_history(record: Json, masker: Masker) -> Json:
    """A record of an agent's history, trace or protocol log."""
    if not isinstance(record, dict):
        return [masked_history(inner, masker) for inner in record] if isinstance(record, list) else record
    kind = as_text(record.get("subtype") or record.get("type") or record.get("method"))
    is_marked = record.get("isApiErrorMessage") or (record.get("is_error") and "result" in record)
    is_failure = _FAILURE_TYPE.fullmatch(kind) or is_marked or record.get("model") == "<synthetic>"

    def field(name: str, value: Json) -> Json:
        if name in _ERRORS or (is_failure and name in _FAILURE_FIELDS):
            return masker.error(value)
        if name in ("repository_url", "originUrl") and "://" in as_text(value):
            return masker.url(value)
        return masked_history(value, masker) if _WRAPPER.fullmatch(name) else value

    return {name: field(name, value) for name, value in record.items()}


def masked_history_text(text: str) -> str:
    """As `masked_history`, for JSON text, of which no other character changes.

    A damaged line that may hold a credential keeps only its whole records, and stays damaged.
    """
    if not _SIGNS.search(text):
        return text
    try:
        record = loads(text)
        masked = masked_history(record, Masker())
        return text if masked == record else rewritten_json(text, record, masked)
    except (ValueError, RecursionError):
        if '{"' not in text:  # a database also holds plain text
            return text
    whole = scan(io.BytesIO(text.encode("utf-8", "surrogateescape")), "", Problems(), dict)
    kept = "".join(compact(masked_history(record, Masker())).decode() for *_, record in whole)
    return kept + MASK + text[len(text.rstrip()) :]
