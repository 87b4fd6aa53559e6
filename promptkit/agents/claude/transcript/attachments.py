"""What an attachment became in a request, in the versions that save its data but not its wording."""

from promptkit.records.values import JsonObject, as_text

USER_ATTACHMENTS = ("instructions", "session_context", "remote_session_change")
"""Those that stay out of system turns, in versions that do not save each one's role."""

_SILENT = frozenset(
    """
    already_read_file command_permissions context_efficiency current_session_memory deferred_tools_record
    dynamic_skill edited_image_file hook_cancelled hook_deferred_tool hook_error_during_execution
    hook_non_blocking_error hook_permission_decision hook_system_message max_turns_reached prompt_snapshot
    structured_output teammate_shutdown_batch
    """.split()  # noqa: SIM905
)
_TEXTS = {
    "agent_listing_delta": 1,
    "deferred_tools_delta": 1,
    "directory": 2,
    "hook_additional_context": 1,
    "mcp_instructions_delta": 1,
    "nested_memory": 1,
    "queued_command": 1,
    "skill_listing": 1,
    "total_tokens_reminder": 1,
}
_HOOKS_HEARD_BY_MODEL = ("SessionStart", "UserPromptSubmit")


def count_texts(attachment: JsonObject) -> int | None:
    """How many texts the model got for an attachment; None for an unfamiliar type."""
    kind = as_text(attachment.get("type"))
    if kind == "hook_success":
        return 1 if attachment.get("content") and attachment.get("hookEvent") in _HOOKS_HEARD_BY_MODEL else 0
    if kind == "file":  # a call, its result, and a warning if that was cut short
        return 3 if attachment.get("truncated") else 2
    return 0 if kind in _SILENT else _TEXTS.get(kind)
