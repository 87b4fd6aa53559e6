"""Mark what a rebuilt request only assumes.

A replay excuses any change at an assumed place, so each assumption names as little as it can.
"""

import operator
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

from promptkit.agents.codex.rebuild.draft import CodexDraft, RequestFacts
from promptkit.agents.codex.rebuild.items import (
    TRUNCATED_OUTPUTS,
    ItemRules,
    SentItem,
    could_be_sent,
    media_in,
)
from promptkit.agents.codex.rebuild.parameters import OUTPUT_REPLAY
from promptkit.agents.codex.rebuild.setup import ThreadSetup
from promptkit.agents.codex.rebuild.truncation import SMALLEST_BUDGET, text_size, texts_of, truncate_output
from promptkit.agents.codex.rollout.context import SavedItem
from promptkit.agents.codex.rollout.messages import labels_of
from promptkit.agents.codex.rollout.steps import RequestPoint, RolloutStep
from promptkit.apis.content import LABELS
from promptkit.records.pointers import join, within
from promptkit.records.usage import usage_of
from promptkit.records.values import Json, as_object, as_objects
from promptkit.secrets.placeholders import holds_placeholder

SavedLine = tuple[Path, int]

_LINE_BYTES = 1_000
"""More than a rollout's line takes besides its item's text."""
_MOST_BYTES_PER_TOKEN = 8
_LIMIT_NOTE = "This version does not save its limit on tool output, which may have been another."
_CATALOG_SETTINGS = ("/parallel_tool_calls", "/reasoning", "/include", "/stream_options", "/service_tier")


def assume_differences(draft: CodexDraft, other: CodexDraft, why: str) -> None:
    """Wherever another hypothesis gives another body, allow that one's value too."""
    start = other_start = 0
    if draft.first_item != other.first_item:
        start, other_start = draft.first_item, other.first_item
        _assume_layout(draft, why)
    differing = list(_differences(draft.body | {"input": None}, other.body | {"input": None}))
    ours, theirs = draft.body["input"][start:], other.body["input"][other_start:]
    if ours != theirs:
        for offset, item in enumerate(theirs):
            pointer = f"/input/{start + offset}"
            if offset < len(ours):
                differing += _differences(ours[offset], item, pointer)
            else:
                draft.assume_inside("input", [pointer], why, otherwise=item)
    for pointer, value in differing:
        if not within(pointer, draft.unknown):
            draft.assume([pointer], why, otherwise=value)


def _differences(ours: Json, theirs: Json, pointer: str = "") -> Iterator[tuple[str, Json]]:
    """The smallest places at which two values differ, each with the second one's value."""
    if ours == theirs:
        return
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for name in ours | theirs:
            yield from _differences(ours.get(name), theirs.get(name), pointer + join(name))
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for number, (one, other) in enumerate(zip(ours, theirs, strict=True)):
            yield from _differences(one, other, f"{pointer}/{number}")
    else:
        yield pointer, theirs


def assume_catalog(draft: CodexDraft, facts: RequestFacts) -> None:
    """Doubt the defaults of a catalog entry that may have been another."""
    entry, settings, rules = facts.entry, facts.point.settings, facts.setup.rules
    if entry.facts is None:
        _assume_unlisted_model(draft, facts)
    elif entry.doubt and draft.body.get("reasoning") is not None:
        if not settings.effort and rules.sends_default_effort:
            draft.assume(["/reasoning/effort"], entry.doubt)
        if not (settings.summary or (settings.turn_summary and rules.turn_context_has_summary)):
            draft.assume(["/reasoning/summary"], entry.doubt)
            if rules.delivers_summaries_in_sequence:
                draft.assume(["/stream_options"])


def _assume_unlisted_model(draft: CodexDraft, facts: RequestFacts) -> None:
    """Doubt all that a catalog entry decides."""
    setup = facts.setup
    note = f"No catalog at hand describes model {facts.slug}; --catalog FILE or --codex BINARY may."
    draft.assume(_CATALOG_SETTINGS, note)
    if setup.provider_id != "openai" and setup.release.knows_every_model:
        return  # only OpenAI's service adds to the catalog that Codex was built with
    for pointer, saved in draft.saved.items():
        draft.assume(pointer + place for place in _shaped_by_model(saved, setup))
    if not facts.saves_prefix and setup.rules.knows_lite:
        _assume_layout(draft, None)


def assume_cuts(
    draft: CodexDraft, setup: ThreadSetup, rules: ItemRules, oversized: Collection[SavedLine]
) -> None:
    """Doubt where Codex cut a tool's output, if its limit or its text may have been another.

    Old versions do not save the limit, and a flag can set any. So a replay allows every cut of such an
    output, and it is called assumed where there is a reason to expect one.
    """
    for pointer, saved in draft.saved.items():
        if not (whole := saved.item.get("output")):
            continue
        place = f"{pointer}/output"
        is_cut = draft.body["input"][int(pointer.removeprefix("/input/"))]["output"] != whole
        # Parts share one budget, so a secret that redaction has shortened may have cut or dropped others.
        has_parts = isinstance(whole, list) and len(whole) > 1
        if (is_cut or has_parts) and any(map(holds_placeholder, texts_of(whole))):
            draft.assume([place], "A redacted tool output may have been cut at other places.")
        elif _lacks_budget(saved):
            draft.could_hold[place] = partial(could_be_sent, saved, rules)
            if is_cut and rules.budget and truncate_output(whole, rules.budget) != whole:
                draft.assume([place], _LIMIT_NOTE, otherwise=whole)
            elif _may_be_shorter(saved, setup, oversized):
                draft.assume([place], _LIMIT_NOTE)


def oversized_outputs(points: Sequence[RequestPoint]) -> set[SavedLine]:
    """The saved tool outputs that are too long for the tokens by which their request grew."""
    lines = set()
    for before, point in pairwise(points):
        if point.turn is not before.turn or not (before.request.tokens and point.request.tokens):
            continue
        growth = usage_of(point.request.tokens).input - usage_of(before.request.tokens).input
        step = point.head
        while step and step.kind == "item" and step is not before.head:
            if growth > 0 and step.place.length > _LINE_BYTES + growth * _MOST_BYTES_PER_TOKEN:
                lines.add((step.place.path, step.place.line))
            step = step.previous
    return lines


def allow_features(draft: CodexDraft) -> None:
    """A flag can switch two features with no trace: one drops the labels, and one includes more."""
    draft.could_hold["/input"] = partial(_is_without_kinds, draft.body["input"])
    if include := draft.body.get("include"):
        draft.could_hold["/include"] = partial(operator.eq, [*include, OUTPUT_REPLAY])


def _is_without_kinds(items: list[Json], sent: Json) -> bool:
    if not isinstance(sent, list) or len(sent) != len(items) or any(map(labels_of, as_objects(sent))):
        return False
    labelled = [(item, other) for item, other in zip(items, sent, strict=True) if labels_of(as_object(item))]
    return bool(labelled) and all(
        item | {LABELS: None} == as_object(other) | {LABELS: None} for item, other in labelled
    )


def assume_items_before(draft: CodexDraft, certain: Sequence[RolloutStep], why: str) -> None:
    """Doubt the saved items that the context holds besides those of its last, `certain` steps."""
    lines = {(step.place.path, step.place.line) for step in certain}
    earlier = [pointer for pointer, saved in draft.saved.items() if (saved.path, saved.line) not in lines]
    draft.assume_inside("input", earlier or ["/input/0"], why)


def assume_other_version(draft: CodexDraft, version: str) -> None:
    """A newer version labels the messages that an older one saved bare, and those that it adds."""
    relabelled = [
        f"/input/{number}/{LABELS}"
        for number, item in enumerate(draft.body["input"])
        if item
        and item.get("type") == "message"
        and (f"/input/{number}" in draft.added or not labels_of(item))
    ]
    why = f"Another Codex resumed this thread; by its lines it is read as {version}."
    draft.assume(["/stream_options", *relabelled], why)


def assume_retry(draft: CodexDraft, resent: Sequence[SentItem]) -> None:
    """Items that were finished before a stream broke stay in history, and the retry carries them."""
    why = "The response may be two attempts, the second of which also carried the first one's output."
    for number, sent in enumerate(resent, len(draft.body["input"])):
        draft.assume_inside("input", [f"/input/{number}"], why, otherwise=sent.item)


def _assume_layout(draft: CodexDraft, why: str | None) -> None:
    """Lite moves the instructions and the tools to the start of the input."""
    start = [f"/input/{number}" for number in range(max(draft.first_item, 1))]
    draft.assume_inside("input", start, why)
    for name in ("instructions", "tools"):
        if name in draft.body:
            draft.assume([f"/{name}"], otherwise=None)
        else:
            draft.assume([f"/{name}"])


def _shaped_by_model(saved: SavedItem, setup: ThreadSetup) -> Iterator[str]:
    is_output = saved.item.get("type") in TRUNCATED_OUTPUTS
    if (_lacks_budget(saved) and _is_long(saved)) or (is_output and setup.rules.restates_shell_output):
        yield "/output"
    yield from (f"/{field}/{number}" for field, number, _ in media_in(saved.item))


def _may_be_shorter(saved: SavedItem, setup: ThreadSetup, oversized: Collection[SavedLine]) -> bool:
    if oversized and (saved.path, saved.line) in oversized:  # an image makes a line long too
        return text_size(saved.item["output"]) > _LINE_BYTES
    return setup.configuration.is_in_doubt and _is_long(saved)


def _lacks_budget(saved: SavedItem) -> bool:
    return (
        saved.item.get("type") in TRUNCATED_OUTPUTS and "fallback_token_limit_override" not in saved.metadata
    )


def _is_long(saved: SavedItem) -> bool:
    return text_size(saved.item.get("output")) > SMALLEST_BUDGET
