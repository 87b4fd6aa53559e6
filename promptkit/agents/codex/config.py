"""The few settings of a Codex home that a replay needs. The rest of `config.toml` may hold credentials."""

import json
from collections.abc import Iterator
from pathlib import Path

from promptkit.agents.codex.home import read_config
from promptkit.records.errors import Problems
from promptkit.records.values import JsonObject, as_object, as_text

_SETTINGS = (
    "model_verbosity",
    "model_reasoning_summary",
    "service_tier",
    "compact_prompt",
    "developer_instructions",
)


def replay_settings(home: Path) -> str:
    """The text of a `config.toml` with only those settings; empty if the home has none of them."""
    lines = list(_assignments(read_config(home, Problems())))
    return "\n".join(["# Only the settings that promptkit reads.", *lines, ""]) if lines else ""


def _assignments(config: JsonObject) -> Iterator[str]:
    for name in _SETTINGS:
        if value := as_text(config.get(name)):
            yield f"{name} = {_quoted(value)}"
    if type(limit := config.get("tool_output_token_limit")) is int:
        yield f"tool_output_token_limit = {limit}"
    if as_object(as_object(config.get("tools")).get("update_plan")).get("enabled") is True:
        yield "tools.update_plan.enabled = true"
    for id, provider in as_object(config.get("model_providers")).items():
        if name := as_text(as_object(provider).get("name")):
            yield f"model_providers.{_quoted(id)}.name = {_quoted(name)}"


def _quoted(text: str) -> str:
    """A JSON string is a TOML string too, but for DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
