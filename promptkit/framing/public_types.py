"""What the public Responses API accepts, after the request types of the `openai` package, 3.76."""

from dataclasses import dataclass, field

from promptkit.records.values import JsonObject


@dataclass(frozen=True, slots=True)
class Shape:
    """The fields of one public type."""

    required: frozenset[str]
    optional: frozenset[str]
    defaults: JsonObject = field(default_factory=dict)
    """Values for required fields that Codex may leave out."""


def _shape(required: str = "", optional: str = "", **defaults: object) -> Shape:
    return Shape(frozenset(required.split()), frozenset([*optional.split(), *defaults, "type"]), defaults)


BODY = Shape(
    frozenset(),
    frozenset(
        """access_programs background background_options context_management conversation image include input
        instructions max_output_tokens max_tool_calls metadata model moderation parallel_tool_calls
        previous_response_id prompt prompt_cache_key prompt_cache_options prompt_cache_retention reasoning
        safety_identifier service_tier storage_routing store stream stream_options temperature text
        tool_choice tools top_logprobs top_p truncation user""".split()  # noqa: SIM905
    ),
)
SETTINGS = {
    "reasoning": _shape(optional="context effort experimental generate_summary mode summary"),
    "stream_options": _shape(optional="include_obfuscation"),
    "text": _shape(optional="format verbosity"),
}
"""Objects that have no `type`, by the field that holds them."""

CHOICES = {
    "effort": ("none", "minimal", "low", "medium", "high", "xhigh", "max"),
    "service_tier": ("auto", "default", "flex", "scale", "priority", "fast", "ultrafast"),
}

INPUT_MESSAGE = _shape("role content", "phase")
OUTPUT_MESSAGE = _shape("id role content", "phase", status="completed")

# In the tables below, None marks a public type that Codex never sends, which passes as it is.
ITEMS: dict[str, Shape | None] = {
    "compaction": _shape("encrypted_content", "id"),
    "compaction_trigger": _shape(optional="id"),
    "configuration_update": _shape(optional="id reasoning text tools"),
    "custom_tool_call": _shape("call_id name input", "id async caller namespace"),
    "custom_tool_call_output": _shape("call_id output", "id caller"),
    "function_call": _shape("call_id name arguments", "id async caller namespace status"),
    "function_call_output": _shape("output", "id call_id caller name namespace status"),
    "image_generation_call": _shape("id result", "revised_prompt size quality", status="completed"),
    "local_shell_call": _shape("id call_id action", status="completed"),
    "reasoning": _shape("id", "content encrypted_content status", summary=[]),
    "tool_search_call": _shape("arguments", "id call_id execution status"),
    "tool_search_output": _shape("tools", "id call_id execution status"),
    "web_search_call": _shape("id action", "results", status="completed"),
    **dict.fromkeys(
        """apply_patch_call apply_patch_call_output clock_call clock_call_output code_interpreter_call
        computer_call computer_call_output current_time_reminder file_search_call item_reference
        local_shell_call_output mcp_approval_request mcp_approval_response mcp_call mcp_list_tools program
        program_output reasoning_deadline shell_call shell_call_output video_metadata_call
        video_metadata_call_output video_read_call video_read_call_output""".split()  # noqa: SIM905
    ),
}
SERVER_TRACES = ("reasoning", "web_search_call", "image_generation_call")
"""Items that nothing else in a request refers to, so that the rest stands without them."""

PARTS: dict[str, Shape | None] = {
    "input_text": _shape("text", "prompt_cache_breakpoint"),
    "input_image": _shape(optional="file_id image_url prompt_cache_breakpoint", detail="auto"),
    "output_text": _shape("text", "logprobs", annotations=[]),
    "summary_text": _shape("text"),
    "reasoning_text": _shape("text"),
    **dict.fromkeys(("input_file", "refusal")),
}

_CALLABLE = "allowed_callers async defer_loading description"
TOOLS: dict[str, Shape | None] = {
    "custom": _shape("name", f"{_CALLABLE} format"),
    "function": _shape("name", f"{_CALLABLE} output_schema", parameters=None, strict=None),
    "namespace": _shape("name tools", description=""),
    "tool_search": _shape(optional="description execution parameters"),
    "web_search": _shape(
        optional="external_web_access filters image_settings search_content_types search_context_size "
        "user_location"
    ),
    **dict.fromkeys(
        """apply_patch clock code_interpreter computer computer_use_preview file_search image_generation
        local_shell mcp programmatic_tool_calling shell video_read web_search_2025_08_26 web_search_preview
        web_search_preview_2025_03_11""".split()  # noqa: SIM905
    ),
}

MEMBERS = {"content": PARTS, "output": PARTS, "summary": PARTS, "tools": TOOLS}
"""The types that each list-valued field may hold."""
