"""Mask the credentials that agents save beside a conversation: in failures, and in the git remote.

Only the wrappers of a record are entered, so nothing changes that a model read or wrote.
"""

import re
from contextlib import suppress

from promptkit.records.values import Json, as_text, loads
from promptkit.secrets.literals import rewritten_json
from promptkit.secrets.masking import Masker

_WRAPPERS = ("payload", "message", "params", "turn", "item", "info", "part", "retry", "git")
_ERRORS = ("error", "errorMessage", "errorDetails")
_FAILURE_TYPE = re.compile(r"(?:stream_|api_)?error|warning")
_FAILURE_FIELDS = ("message", "content", "cause", "additional_details")
"""In a record that is a failure, these tell of it. The others tie the record to its thread."""
_REMOTE = "repository_url"
_SIGNS = re.compile(rf'rror(?:Message|Details)?"|warning"|{_REMOTE}')
"""Most lines have none of these, and need not be parsed."""


def masked_history(record: Json, masker: Masker) -> Json:
    """A record of an agent's history, trace or protocol log."""
    if not isinstance(record, dict):
        return record
    kind = as_text(record.get("subtype") or record.get("type"))
    is_failure = _FAILURE_TYPE.fullmatch(kind) or record.get("isApiErrorMessage")

    def field(name: str, value: Json) -> Json:
        if name in _ERRORS or (is_failure and name in _FAILURE_FIELDS):
            return masker.error(value)
        if name == _REMOTE and "://" in as_text(value):
            return masker.url(value)
        return masked_history(value, masker) if name in _WRAPPERS else value

    return {name: field(name, value) for name, value in record.items()}


def masked_history_text(text: str) -> str:
    """As `masked_history`, for JSON text, of which no other character changes."""
    if _SIGNS.search(text):
        with suppress(ValueError, RecursionError):
            record = loads(text)
            if (masked := masked_history(record, Masker())) != record:
                return rewritten_json(text, record, masked)
    return text
