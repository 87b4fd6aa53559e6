"""From saved items to the items that Codex sends."""

import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from promptkit.agents.codex.rebuild.truncation import (
    Budget,
    likely_budgets,
    truncate_output,
    without_empty_parts,
)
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
_PLACEHOLDER_KINDS = {"image": "images.unsupported", "audio": "audio.unsupported"}
OWN_PROVENANCE = {"provenance": {"type": "harness", "hook": False}}
TRUNCATED_OUTPUTS = ("function_call_output", "custom_tool_call_output")


@dataclass(frozen=True, slots=True, kw_only=True)
class ItemRules:
    """What the model, the provider and the version do to each item."""

    lite: bool
    ids: bool
    first_party: bool
    labels_content: bool
    effort_updates: bool
    restates_shell_output: bool
    drops_empty_parts: bool
    budget: Budget | None
    placeholders: tuple[tuple[str, str | None], ...]
    """Each medium that the model does not take, with the text that stands in for it, if that is at hand."""


class SentItem(NamedTuple):
    saved: SavedItem | None
    """None for an output that Codex makes up on the spot."""
    item: JsonObject
    gaps: tuple[tuple[str, str], ...] = ()
    """The place in the item and the pin of each text that is not at hand."""


class Converter:
    """Converts contexts, so that consecutive requests share their converted items."""

    def __init__(self) -> None:
        self._converted: dict[ItemRules, dict[int, SentItem]] = {}
        self._context: list[SavedItem] = []
        self._sent: dict[ItemRules, list[SentItem]] = {}

    def items(self, context: list[SavedItem], rules: ItemRules) -> list[SentItem]:
        if context is not self._context:
            self._converted = {used: self._converted[used] for used in self._sent}
            self._context, self._sent = context, {}
        if rules not in self._sent:
            known = self._converted.get(rules, {})
            converted = self._converted[rules] = {
                id(saved): known.get(id(saved)) or _convert(saved, rules)
                for saved in _effort_updates(context, rules)
            }
            self._sent[rules] = list(_paired(list(converted.values()), rules))
        return self._sent[rules]


def could_be_sent(saved: SavedItem, rules: ItemRules, output: Json) -> bool:
    """Whether Codex would send a saved tool result as this output under some limit, or under none."""
    converted = (_convert(saved, replace(rules, budget=budget)) for budget in (None, *likely_budgets(output)))
    return any(sent.item["output"] == output for sent in converted)


def _effort_updates(context: list[SavedItem], rules: ItemRules) -> Iterator[SavedItem]:
    """Models that take effort as an item get the last of each run of updates; others get none."""
    updates = [saved.item.get("type") == "configuration_update" for saved in context]
    for saved, is_update, next_is_update in zip(context, updates, [*updates[1:], False], strict=False):
        if not is_update or (rules.effort_updates and not next_is_update):
            yield saved


def _paired(items: list[SentItem], rules: ItemRules) -> Iterator[SentItem]:
    """Give every call an output, and drop outputs that have no call."""
    keys = [(as_text(item.get("type")), as_text(item.get("call_id"))) for _, item, _ in items]
    wanted = {(_OUTPUT_OF[kind], call) for kind, call in keys if kind in _OUTPUT_OF and call}
    answered = set(keys)
    for sent, (kind, call) in zip(items, keys, strict=True):
        item = sent.item
        if call and kind in _ID_PREFIXES and (kind, call) not in wanted and item.get("execution") != "server":
            continue
        yield sent
        if call and kind in _OUTPUT_OF and (_OUTPUT_OF[kind], call) not in answered:
            yield SentItem(None, _aborted_output(item, _OUTPUT_OF[kind], rules))


def _aborted_output(call: JsonObject, kind: str, rules: ItemRules) -> JsonObject:
    output: JsonObject = {"type": kind}
    if rules.ids and call.get("id"):
        prefix = _ID_PREFIXES[kind]
        output["id"] = f"{prefix}_{uuid.uuid5(_ABORTED_OUTPUT_IDS, prefix + ':' + str(call['id']))}"
    output["call_id"] = call["call_id"]
    if kind == "tool_search_output":
        return output | {"status": "completed", "execution": "client", "tools": []}
    return output | {"output": "aborted"}


def _convert(saved: SavedItem, rules: ItemRules) -> SentItem:
    item = dict(saved.item)
    if not (rules.ids and _is_prefixed(item.get("id"))):
        item.pop("id", None)
    if not rules.first_party:
        item.pop(LABELS, None)
        item.pop("encrypted_function_args", None)
    elif labels := as_object(item.get(LABELS)):
        sent = {"content_item_metadata": rules.lite, "content_item_kinds": rules.labels_content}
        item[LABELS] = {key: value for key, value in labels.items() if sent.get(key, True)}
        if not item[LABELS]:
            del item[LABELS]
    if item.get("type") in TRUNCATED_OUTPUTS and "output" in item:
        if rules.drops_empty_parts:
            item["output"] = without_empty_parts(item["output"])
        override = saved.metadata.get("fallback_token_limit_override")
        if budget := Budget(override) if isinstance(override, int) else rules.budget:
            item["output"] = truncate_output(item["output"], budget)
        if rules.restates_shell_output:
            item["output"] = _restated(item["output"])
    return SentItem(saved, item, tuple(_adapt_media(item, rules)))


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


def _adapt_media(item: JsonObject, rules: ItemRules) -> list[tuple[str, str]]:
    """Replace the media that the model does not take. Returns the gaps that this leaves."""
    gaps = []
    for field, number, medium in list(media_in(item)):
        placeholders = dict(rules.placeholders)
        parts = item[field] = list(item[field])
        if medium in placeholders:
            parts[number] = {"type": "input_text", "text": placeholders[medium]}
            _relabel(item, number, _PLACEHOLDER_KINDS[medium])
            if placeholders[medium] is None:
                gaps.append((f"/{field}/{number}/text", f"turn/{medium}-placeholder"))
        elif rules.lite:
            parts[number] = {key: value for key, value in parts[number].items() if key != "detail"}
    return gaps


def _relabel(item: JsonObject, number: int, kind: str) -> None:
    """A placeholder is labelled as Codex's own text."""
    for name, label in (("content_item_kinds", kind), ("content_item_metadata", OWN_PROVENANCE)):
        labels = as_object(item.get(LABELS)).get(name)
        if item.get("type") == "message" and isinstance(labels, list) and number < len(labels):
            item[LABELS] = item[LABELS] | {name: [*labels[:number], label, *labels[number + 1 :]]}


def media_in(item: JsonObject) -> Iterator[tuple[str, int, str]]:
    """The field, the position and the medium of each image or sound in an item."""
    for field in ("content", "output"):
        if not isinstance(parts := item.get(field), list):
            continue
        for number, part in enumerate(parts):
            if (medium := as_text(as_object(part).get("type")).removeprefix("input_")) in _PLACEHOLDER_KINDS:
                yield field, number, medium


def _is_prefixed(id: Json) -> bool:
    return isinstance(id, str) and "_" in id[1:-1]
