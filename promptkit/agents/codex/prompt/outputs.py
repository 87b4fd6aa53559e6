"""What Codex makes of a tool's output: its heading, and the two times that it may be cut.

A tool cuts its output to what the model asked for, and says so. History then cuts what is still too long.
"""

import logging
import os
import re
from collections.abc import Sequence
from itertools import dropwhile
from operator import not_

from promptkit.agents.codex.prompt.context import text_parts
from promptkit.agents.codex.prompt.form import Form
from promptkit.agents.codex.prompt.slots import worded
from promptkit.agents.codex.rebuild.truncation import Budget, history_budget, truncate_output
from promptkit.apis.content import parsed_object
from promptkit.framing.plain import flatten
from promptkit.records.text import Origin, Text
from promptkit.records.values import Json, JsonObject, as_objects, as_text, compact

DEFAULT_TOKENS = 10_000
KEPT_BYTES = 1 << 20
"""Codex keeps this much of a command's output, half from each end."""

_PRAGMA = re.compile(r"\s*// @exec:(.*)")

_logger = logging.getLogger("promptkit")


def of_script(form: Form, call: JsonObject, shown: Sequence[Json], status: str, **values: Json) -> Json:
    """`shown` holds what the script passed to `text()`, and any image as a content part."""
    parts = [
        one if _is_medium(one) else {"type": "input_text", "text": _tool_text(one, call)} for one in shown
    ]
    if status == "a failed script":
        parts += text_parts(worded(form, "a script's error", text=_tool_text(values.pop("error"), call)))
    budget = Budget(_asked_tokens(call))
    joined = "\n".join(dropwhile(not_, (str(part["text"]) for part in parts if "text" in part)))
    if _size(joined) > KEPT_BYTES:
        _logger.warning("promptkit: a script showed over 1 MiB, which Codex cuts in other words")
    if any(map(_is_medium, parts)):
        parts = _cut(parts, budget)
    elif tokens_in(joined) > budget.limit:
        parts = text_parts(_cut_with_notice(form, joined, budget, call))
    heading = worded(form, status, **values)
    return [*text_parts(heading), *(part for part in parts if part.get("text", True))] if parts else heading


def of_command(form: Form, call: JsonObject, output: str, ended: JsonObject, seconds: float) -> Text:
    """`ended` holds the `exit_code`, or the `session` of a command that is still running."""
    own = Budget(form.later.output_limit, form.later.limit_in_tokens)
    text = command_text(form, output, min(own, Budget(_asked_tokens(call)), key=Budget.in_bytes), call)
    label = "a running command" if "session" in ended else "a command"
    return worded(
        form, label, chunk=chunk_id(), seconds=seconds, tokens=tokens_in(output), text=text, **ended
    )


def command_text(form: Form, output: str, budget: Budget | None, call: JsonObject) -> Text:
    data = output.encode("utf-8", "replace")
    omitted, kept = len(data) - KEPT_BYTES, output
    if omitted > 0:
        ends = (end.decode("utf-8", "replace") for end in (data[: KEPT_BYTES // 2], data[-KEPT_BYTES // 2 :]))
        kept = str(worded(form, "omitted bytes", bytes=omitted)).join(ends)
    if budget is None or _size(kept) <= budget.in_bytes():
        return _tool_text(kept, call)
    if omitted <= 0:
        return _cut_with_notice(form, output, budget, call)
    text = _tool_text(truncate_output(kept, budget), call)
    return worded(form, "a cut with omitted bytes", tokens=tokens_in(output), bytes=omitted, text=text)


def of_mcp_tool(form: Form, call: JsonObject, result: JsonObject, seconds: float) -> Json:
    """It is cut to the size that history keeps, and so history cuts the mark of that cut out again."""
    if (structured := result.get("structuredContent")) is not None:
        text = worded(form, "structured MCP output", seconds=seconds, text=_tool_text(structured, call))
        return _cut(text, _history_budget(form))
    parts = text_parts(worded(form, "MCP output", seconds=seconds))
    for block in as_objects(result.get("content")):
        if block.get("type") == "image":
            url = f"data:{block.get('mimeType')};base64,{block.get('data')}"
            parts.append({"type": "input_image", "image_url": url, "detail": form.later.image_detail})
        else:
            if block.get("type") == "audio":
                _logger.warning("promptkit: a tool's sound is sent as text, unlike in Codex")
            parts += text_parts(_tool_text(block.get("text") if block.get("type") == "text" else block, call))
    return _cut(parts, _history_budget(form))


def of_patch(form: Form, call: JsonObject, output: str, seconds: float) -> Text:
    return worded(form, "a patch", seconds=f"{round(seconds, 1):g}", text=_tool_text(output, call))


def result_item(form: Form, call: JsonObject, output: Json) -> JsonObject:
    """The item that answers a call, within the size that Codex keeps in history."""
    if isinstance(output, str):
        output = _tool_text(output, call) or ""
    kept = _cut(output, _history_budget(form))
    return {"type": f"{call['type']}_output", "call_id": call["call_id"], "output": kept}


def chunk_id() -> str:
    return os.urandom(3).hex()


def tokens_in(text: str) -> int:
    return Budget(0).cost(_size(text))


def _history_budget(form: Form) -> Budget:
    return history_budget(form.later.output_limit, in_tokens=form.later.limit_in_tokens)


def _cut(output: Json, budget: Budget) -> Json:
    """An output that fits keeps its origins."""
    plain = flatten(output)[0]
    cut = truncate_output(plain, budget)
    return output if cut == plain else cut


def _cut_with_notice(form: Form, text: str, budget: Budget, call: JsonObject) -> Text:
    lines = text.count("\n") + (not text.endswith("\n"))
    kept = _tool_text(truncate_output(text, budget), call)
    return worded(form, "a cut", tokens=tokens_in(text), lines=lines, text=kept)


def _asked_tokens(call: JsonObject) -> int:
    """The limit in a function's arguments, or in the comment on a script's first line."""
    pragma = _PRAGMA.match(as_text(call.get("input")))
    given = parsed_object(pragma[1] if pragma else call.get("arguments"))
    limit = given.get("max_output_tokens", given.get("max_tokens"))
    return limit if isinstance(limit, int) and limit >= 0 else DEFAULT_TOKENS


def _tool_text(value: Json, call: JsonObject) -> Text:
    if isinstance(value, Text):
        return value
    text = value if isinstance(value, str) else compact(flatten(value)[0]).decode()
    return Text.of(text, Origin(kind="tool", label=as_text(call.get("name"))))


def _is_medium(value: Json) -> bool:
    return isinstance(value, dict) and value.get("type") in ("input_image", "input_audio")


def _size(text: str) -> int:
    return len(text.encode("utf-8", "replace"))
