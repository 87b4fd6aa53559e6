"""From saved items to the items that Codex sends."""

import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

from promptkit.agents.codex.rebuild.truncation import Budget, truncate_output, without_empty_parts
from promptkit.agents.codex.rollout.context import SavedItem
from promptkit.apis.content import LABELS, parsed_object
from promptkit.records.values import Json, JsonObject, as_object, as_text

_ABORTED_OUTPUT_IDS = uuid.UUID("90d38d3e-6a5b-4d52-bfe2-2f1e634bfac4")
_OUTPUT_OF = {
    "function_call": "function_call_output",
    "local_shell_call": "function_call_output",
    "custom_tool_call": "custom_tool_call_output",
    "tool_search_call": "tool_search_output",
}
_LINE_COUNT = re.compile(r"(Total output lines: \d+\n)\n?")
_ID_PREFIXES = {"function_call_output": "fco", "custom_tool_call_output": "ctco", "tool_search_output": "tso"}
TRUNCATED_OUTPUTS = ("function_call_output", "custom_tool_call_output")


@dataclass(frozen=True, slots=True, kw_only=True)
class Style:
    """What the model, the provider and the version do to each item."""

    lite: bool
    ids: bool
    first_party: bool
    labels_content: bool
    effort_updates: bool
    restates_shell_output: bool
    drops_empty_parts: bool
    budget: Budget | None
    reads_images: bool
    image_placeholder: str | None


class Sender:
    """Converts contexts, so that consecutive requests share their converted items."""

    def __init__(self) -> None:
        self._style: Style | None = None
        self._converted: dict[int, tuple[SavedItem, JsonObject]] = {}

    def items(self, context: list[SavedItem], style: Style) -> list[tuple[SavedItem | None, JsonObject]]:
        """Each item to send, beside the saved one it came from; None for an output made up on the spot."""
        known = self._converted if style == self._style else {}
        self._style = style
        self._converted = {
            id(saved): known.get(id(saved)) or (saved, _convert(saved, style))
            for saved in _effort_updates(context, style)
        }
        return list(_paired(list(self._converted.values()), style))


def _effort_updates(context: list[SavedItem], style: Style) -> Iterator[SavedItem]:
    """Models that take effort as an item get the last of each run of updates; others get none."""
    updates = [saved.item.get("type") == "configuration_update" for saved in context]
    for saved, is_update, next_is_update in zip(context, updates, [*updates[1:], False], strict=False):
        if not is_update or (style.effort_updates and not next_is_update):
            yield saved


def _paired(
    items: list[tuple[SavedItem, JsonObject]], style: Style
) -> Iterator[tuple[SavedItem | None, JsonObject]]:
    """Give every call an output, and drop outputs that have no call."""
    keys = [(as_text(item.get("type")), as_text(item.get("call_id"))) for _, item in items]
    wanted = {(_OUTPUT_OF[kind], call) for kind, call in keys if kind in _OUTPUT_OF and call}
    answered = set(keys)
    for (saved, item), (kind, call) in zip(items, keys, strict=True):
        if call and kind in _ID_PREFIXES and (kind, call) not in wanted and item.get("execution") != "server":
            continue
        yield saved, item
        if call and kind in _OUTPUT_OF and (_OUTPUT_OF[kind], call) not in answered:
            yield None, _aborted_output(item, _OUTPUT_OF[kind], style)


def _aborted_output(call: JsonObject, kind: str, style: Style) -> JsonObject:
    output: JsonObject = {"type": kind}
    if style.ids and call.get("id"):
        prefix = _ID_PREFIXES[kind]
        output["id"] = f"{prefix}_{uuid.uuid5(_ABORTED_OUTPUT_IDS, prefix + ':' + str(call['id']))}"
    output["call_id"] = call["call_id"]
    if kind == "tool_search_output":
        return output | {"status": "completed", "execution": "client", "tools": []}
    return output | {"output": "aborted"}


def _convert(saved: SavedItem, style: Style) -> JsonObject:
    item = dict(saved.item)
    if not (style.ids and _is_prefixed(item.get("id"))):
        item.pop("id", None)
    if not style.first_party:
        item.pop(LABELS, None)
        item.pop("encrypted_function_args", None)
    elif labels := as_object(item.get(LABELS)):
        sent = {"content_item_metadata": style.lite, "content_item_kinds": style.labels_content}
        item[LABELS] = {key: value for key, value in labels.items() if sent.get(key, True)}
        if not item[LABELS]:
            del item[LABELS]
    if item.get("type") in TRUNCATED_OUTPUTS and "output" in item:
        if style.drops_empty_parts:
            item["output"] = without_empty_parts(item["output"])
        override = saved.metadata.get("fallback_token_limit_override")
        if budget := Budget(override) if isinstance(override, int) else style.budget:
            item["output"] = truncate_output(item["output"], budget)
        if style.restates_shell_output:
            item["output"] = _restated(item["output"])
    for field in ("content", "output"):
        if isinstance(item.get(field), list):
            item[field] = [_image(part, style) if is_image(part) else part for part in item[field]]
    return item


def _restated(output: Json) -> Json:
    result = parsed_object(output)
    facts = as_object(result.get("metadata"))
    seconds = facts.get("duration_seconds")
    if not (
        isinstance(result.get("output"), str) and "exit_code" in facts and isinstance(seconds, int | float)
    ):
        return output
    count = _LINE_COUNT.match(result["output"])
    header = f"Exit code: {facts['exit_code']}\nWall time: {seconds:g} seconds\n{count[1] if count else ''}"
    return f"{header}Output:\n{result['output'][count.end() if count else 0 :]}"


def _image(part: JsonObject, style: Style) -> JsonObject:
    if not style.reads_images:
        return {"type": "input_text", "text": style.image_placeholder}
    return {key: value for key, value in part.items() if key != "detail"} if style.lite else part


def is_image(part: Json) -> bool:
    return isinstance(part, dict) and part.get("type") == "input_image"


def _is_prefixed(id: Json) -> bool:
    return isinstance(id, str) and "_" in id[1:-1]
