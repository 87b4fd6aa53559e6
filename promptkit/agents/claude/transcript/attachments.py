"""What an attachment put into a request, in the versions that save its data but not its wording."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate

from promptkit.apis.content import text_of
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

USER_ATTACHMENTS = ("instructions", "session_context", "remote_session_change")
"""Those that stay out of system turns, in versions that do not save each one's role."""

_SILENT = frozenset(
    """
    already_read_file command_permissions context_efficiency current_session_memory deferred_tools_record
    dynamic_skill edited_image_file goal_status hook_cancelled hook_deferred_tool hook_error_during_execution
    hook_non_blocking_error hook_permission_decision hook_system_message max_turns_reached prompt_snapshot
    structured_output teammate_shutdown_batch
    """.split()  # noqa: SIM905
)
_WORDING_ALONE = frozenset(
    """
    auto_mode auto_mode_exit budget_usd output_token_usage plan_mode plan_mode_exit plan_mode_reentry
    token_usage ultra_effort_enter ultra_effort_exit ultrathink_effort workflow_keyword_request
    """.split()  # noqa: SIM905
)
_HOOKS_HEARD_BY_MODEL = ("SessionStart", "UserPromptSubmit", "UserPromptExpansion")
_BUILT_IN_STYLES = ("Explanatory", "Learning", "Proactive")
_SELECTION_LIMIT = 2000
_DIAGNOSTICS_LIMIT = 4000
_DIAGNOSTIC_WORDING = 40


class Excerpt(tuple[str | None, ...]):
    """A text that is known only in part. None stands for wording that was not saved."""

    __slots__ = ()


UNSAVED = Excerpt([None])


def text_block(text: str | Excerpt) -> JsonObject:
    return {"type": "text", "text": text}


def messages_for(attachment: JsonObject) -> list[list[JsonObject]] | None:
    """The blocks of each message that an attachment became; None for an unfamiliar type."""
    kind = as_text(attachment.get("type"))
    if kind in _SILENT or _says_nothing(kind, attachment):
        return []
    if kind in _WORDING_ALONE:
        return [[_around()]]
    if kind in _SAVED:
        return [[_around(*_SAVED[kind](attachment))]]
    return _LAYOUTS[kind](attachment) if kind in _LAYOUTS else None


def holds_media(attachment: JsonObject) -> bool:
    """No version saves the wording of an attachment with an image or a document."""
    blocks = [as_object(attachment.get("content")), *as_objects(attachment.get("prompt"))]
    is_sent = attachment.get("type") in ("file", "queued_command")
    return is_sent and any(block.get("type") in ("image", "pdf") for block in blocks)


def likely_message(attachment: JsonObject) -> list[JsonObject]:
    """For an unfamiliar type: one text, around the field in which most types keep theirs."""
    return [_around(*(attachment.get(key) for key in ("content", "text", "prompt")))]


def numbered_lines(attachment: JsonObject) -> str:
    """An attached text file as the Read tool shows it."""
    file = as_object(as_object(attachment.get("content")).get("file"))
    text, start = as_text(file.get("content")), file.get("startLine")
    lines = enumerate(re.split(r"\r?\n", text) if text else (), start if isinstance(start, int) else 1)
    return "\n".join(f"{number}\t{line}" for number, line in lines)


def texts_in(value: Json) -> list[str]:
    """A text, or the texts in a list."""
    return [text for text in (value if isinstance(value, list) else [value]) if isinstance(text, str)]


def _around(*saved: Json) -> JsonObject:
    """A text block with unsaved wording before, between and after these. Claude Code may trim their ends."""
    texts = filter(None, (as_text(text).strip() for text in saved))
    return text_block(Excerpt([None, *(piece for text in texts for piece in (text, None))]))


def _says_nothing(kind: str, attachment: JsonObject) -> bool:
    if kind == "hook_success":
        return not attachment.get("content") or attachment.get("hookEvent") not in _HOOKS_HEARD_BY_MODEL
    if kind == "output_style":
        return attachment.get("style") not in _BUILT_IN_STYLES
    return kind in ("hook_additional_context", "skill_listing") and not attachment.get("content")


def _fields(*keys: str) -> Callable[[JsonObject], Iterable[Json]]:
    return lambda data: (data.get(key) for key in keys)


def _listed(key: str, separator: str) -> Callable[[JsonObject], Iterable[Json]]:
    return lambda data: [separator.join(texts_in(data.get(key)))]


def _each(key: str, field: str) -> Callable[[JsonObject], Iterable[Json]]:
    return lambda data: (item.get(field) for item in as_objects(data.get(key)))


def _inside(key: str, *fields: str) -> Callable[[JsonObject], Iterable[Json]]:
    return lambda data: _fields(*fields)(as_object(data.get(key)))


def _first_units(text: str, count: int) -> str:
    """The start of a text, as JavaScript measures it."""
    return text.encode("utf-16-le", "surrogatepass")[: 2 * count].decode("utf-16-le", "ignore")


def _diagnostics(data: JsonObject) -> Iterator[str]:
    """Claude Code cuts a long report short, so only the messages that surely precede the cut."""
    found = [
        (as_text(one.get("message")), len(f"{file.get('uri')}{one.get('source')}{one.get('code')}"))
        for file in as_objects(data.get("files"))
        for one in as_objects(file.get("diagnostics"))
    ]
    ends = accumulate(len(message) + labels + _DIAGNOSTIC_WORDING for message, labels in found)
    return (message for (message, _), end in zip(found, ends, strict=True) if end < _DIAGNOSTICS_LIMIT)


_SAVED: Mapping[str, Callable[[JsonObject], Iterable[Json]]] = {
    "agent_listing_delta": _listed("addedLines", "\n"),
    "agent_mention": _fields("agentType"),
    "compact_file_reference": _fields("filename"),
    "critical_system_reminder": _fields("content"),
    "date_change": _fields("newDate"),
    "deferred_tools_delta": _listed("addedLines", "\n"),
    "diagnostics": _diagnostics,
    "edited_text_file": _fields("filename", "snippet"),
    "hook_additional_context": _listed("content", "\n"),
    "hook_blocking_error": _inside("blockingError", "command", "blockingError"),
    "hook_stopped_continuation": _fields("message"),
    "hook_success": _fields("content"),
    "invoked_skills": _each("skills", "content"),
    "mcp_instructions_delta": _listed("addedBlocks", "\n\n"),
    "nested_memory": _inside("content", "path", "content"),
    "opened_file_in_ide": _fields("filename"),
    "output_style": _fields("style"),
    "pdf_reference": _fields("filename"),
    "plan_file_reference": _fields("planFilePath", "planContent"),
    "selected_lines_in_ide": lambda data: (
        data.get("filename"),
        _first_units(as_text(data.get("content")), _SELECTION_LIMIT),
    ),
    "skill_listing": _fields("content"),
    "task_reminder": _each("content", "subject"),
    "task_status": _fields("description"),
    "todo_reminder": _each("content", "content"),
    "total_tokens_reminder": _fields("text"),
}
"""The types that become one text, with the saved values that stand in it."""


def _file(data: JsonObject) -> list[list[JsonObject]]:
    """A call to the Read tool, its result, and a warning if that was cut short."""
    content = as_object(data.get("content"))
    file = as_object(content.get("file"))
    if content.get("type") == "image":
        source = {"type": "base64", "data": file.get("base64"), "media_type": file.get("type")}
        result = {"type": "image", "source": source}
    elif content.get("type") == "notebook":
        cells = (as_text(cell.get("source")) for cell in as_objects(file.get("cells")))
        result = _around(*(json.dumps(cell, ensure_ascii=False)[1:-1] for cell in cells))
    elif content.get("type") == "pdf":
        result = _around()
    else:
        result = _around(numbered_lines(data))
    warning = [[_around(data.get("filename"))]] if data.get("truncated") else []
    call = _around(json.dumps(as_text(data.get("filename")), ensure_ascii=False)[1:-1])
    return [[call], [result], *warning]


def _queued(data: JsonObject) -> list[list[JsonObject]]:
    blocks = as_objects(data.get("prompt"))
    texts = [block for block in blocks if block.get("type") == "text"]
    said = _around(*map(text_of, texts)) if blocks else _around(data.get("prompt"))
    return [[said, *(block for block in blocks if block.get("type") == "image")]]


def _resource(data: JsonObject) -> list[list[JsonObject]]:
    blocks = []
    for part in as_objects(as_object(data.get("content")).get("contents")):
        blocks += [_around(), _around(part["text"]), _around()] if "text" in part else [_around()]
    return [blocks or [_around()]]


def _late_hook(data: JsonObject) -> list[list[JsonObject]]:
    said = as_object(data.get("response"))
    texts = (said.get("systemMessage"), as_object(said.get("hookSpecificOutput")).get("additionalContext"))
    return [[_around(text)] for text in texts if text]


_LAYOUTS: Mapping[str, Callable[[JsonObject], list[list[JsonObject]]]] = {
    "async_hook_response": _late_hook,
    "directory": lambda data: [[_around()], [_around(data.get("content"))]],
    "file": _file,
    "mcp_resource": _resource,
    "queued_command": _queued,
    "relevant_memories": lambda data: [[_around(text)] for text in _each("memories", "content")(data)],
}
