"""Build the body of one request from the context it carried and the thread's setup."""

from collections.abc import Iterator
from functools import cached_property

from promptkit.agents.codex.rebuild import assumptions
from promptkit.agents.codex.rebuild.compaction import finish_compaction_request
from promptkit.agents.codex.rebuild.draft import CodexDraft, RequestFacts
from promptkit.agents.codex.rebuild.hypotheses import Hypotheses, Hypothesis
from promptkit.agents.codex.rebuild.instructions import base_instructions, first_unproven_prefix
from promptkit.agents.codex.rebuild.items import OWN_PROVENANCE, Converter, SentItem
from promptkit.agents.codex.rebuild.parameters import add_parameters
from promptkit.agents.codex.rebuild.setup import ThreadSetup
from promptkit.agents.codex.rebuild.tools import ToolProbe
from promptkit.agents.codex.rollout.context import ContextLoader
from promptkit.agents.codex.rollout.files import Rollouts
from promptkit.agents.codex.rollout.lines import is_model_output
from promptkit.agents.codex.rollout.steps import RequestPoint, RolloutStep, context_steps
from promptkit.agents.codex.rollout.timeline import Timeline
from promptkit.apis.content import LABELS
from promptkit.framing.codex import Layout, native_body
from promptkit.records.pointers import resolve
from promptkit.records.values import JsonObject, as_text

_ROLLBACK_NOTE = "A rollback crossed a compaction, and what it left is worked out."
_CHECKPOINT_NOTE = "An old checkpoint saved only its summary; what else it kept is worked out."
_GAP_NOTE = "The file that this thread continues is missing, so its first items are unknown."
_RESUME_NOTE = "A resume may have replaced the base instructions, which history would not show."


class Rebuilder:
    def __init__(self, setup: ThreadSetup, timeline: Timeline, rollouts: Rollouts) -> None:
        self.setup, self._timeline = setup, timeline
        self._loader, self._converter = ContextLoader(rollouts, timeline.imitations), Converter()
        self._hypotheses = Hypotheses(setup, timeline)
        self._probe = ToolProbe(setup, rollouts, timeline.called)

    def draft(self, point: RequestPoint) -> CodexDraft:
        """The request under the likeliest hypothesis, assumed wherever another gives another body."""
        facts = self._facts(point)
        likeliest, *others = self._hypotheses.about(facts)
        draft = CodexDraft(notes=list(self.setup.release.notes))
        adds_tools = likeliest.adds_prefix and likeliest.declares_tools(point)
        tools = self._probe.tools(draft, facts, likeliest) if adds_tools else []
        sent = self._build(draft, facts, likeliest, tools)
        _account_for_items(draft, facts, likeliest, sent)
        if likeliest.adds_prefix:
            self._account_for_prefix(draft, facts, likeliest)
        for other in others:
            alternative = CodexDraft()
            self._build(alternative, facts, other, tools)
            assumptions.assume_differences(draft, alternative, other.doubt)
        if point.restart and likeliest.rules.retries_with_output and not point.request.compaction:
            first_attempt = self._loader.at(point.restart)[len(facts.context) :]
            assumptions.assume_retry(draft, Converter().items(first_attempt, likeliest.item_rules(facts)))
        assumptions.assume_catalog(draft, facts)
        assumptions.allow_features(draft)
        assumptions.assume_cuts(draft, self.setup, likeliest.item_rules(facts), self._oversized_outputs)
        self._account_for_history(draft, facts)
        return draft

    def _facts(self, point: RequestPoint) -> RequestFacts:
        # A usage record may name the model that answered, which need not be the one asked for.
        asked = self.setup.model_called(point.request) if point.request.compaction else point.settings.model
        slug = asked or point.request.model
        context = self._loader.at(self._carried_up_to(point))
        return RequestFacts(
            setup=self.setup,
            point=point,
            slug=slug,
            entry=self.setup.entry(slug, point.request.time),
            context=context,
            begins_with_gap=self._loader.begins_with_gap,
        )

    def _carried_up_to(self, point: RequestPoint) -> RolloutStep | None:
        """Old versions retry with the same request, though the broken attempt's items stay in history."""
        head = point.head
        if not (self.setup.rules.retries_with_output or point.request.compaction):
            while head and head.kind == "item" and head.point and head.point.request.tokens is None:
                head = head.point.head
        return head

    def _build(
        self, draft: CodexDraft, facts: RequestFacts, hypothesis: Hypothesis, tools: list[JsonObject] | None
    ) -> list[SentItem]:
        item_rules = hypothesis.item_rules(facts)
        draft.body = {"model": facts.slug, "input": []}
        if hypothesis.adds_prefix:
            draft.body = _prefix(facts, hypothesis, tools)
        if facts.begins_with_gap:
            draft.body["input"].append(None)  # stands for any number of items
        draft.first_item = len(draft.body["input"])
        sent = self._converter.items(facts.context, item_rules)
        draft.body["input"] += [one.item for one in sent]
        add_parameters(draft, facts, hypothesis, item_rules)
        if facts.point.request.compaction:
            finish_compaction_request(draft, facts, hypothesis)
        return sent

    def _account_for_prefix(self, draft: CodexDraft, facts: RequestFacts, hypothesis: Hypothesis) -> None:
        for number, item in enumerate(filter(None, draft.body["input"][: draft.first_item])):
            draft.added[f"/input/{number}"] = "tools" if "tools" in item else "instructions"
        instructions, tools = list(_places_of(draft, "instructions")), list(_places_of(draft, "tools"))
        for pointer in _places_of(draft, "instructions", "tools"):
            if resolve(draft.body, pointer) is None:
                draft.lack(
                    [pointer], None if pointer in tools else "This rollout holds no base instructions."
                )
        may_be_resumed = (facts.point.index or 0) >= self._first_unproven_prefix
        if "base_instructions" not in self.setup.meta:
            if facts.entry.facts and facts.entry.facts["slug"] != facts.slug:
                draft.assume(instructions, "The instructions are those of a model with a similar name.")
        elif may_be_resumed:
            draft.assume([pointer for pointer in instructions if pointer not in draft.unknown], _RESUME_NOTE)
        if hypothesis.declares_tools(facts.point) and not set(tools) & set(draft.unknown):
            draft.probed += tools
            self._probe.assume(draft, facts, hypothesis, may_be_resumed=may_be_resumed)

    @cached_property
    def _first_unproven_prefix(self) -> int:
        return first_unproven_prefix(self._timeline.points, self.setup)

    @cached_property
    def _oversized_outputs(self) -> set[assumptions.SavedLine]:
        return assumptions.oversized_outputs(self._timeline.points)

    def _account_for_history(self, draft: CodexDraft, facts: RequestFacts) -> None:
        if facts.slug is None:
            draft.lack(["/model"])
        if self.setup.resumed_by:
            assumptions.assume_other_version(draft, self.setup.resumed_by)
        steps, doubtful = context_steps(facts.point.head), facts.point.state.doubtful_steps
        if doubtful is not None:
            assumptions.assume_items_before(draft, steps[doubtful:], _ROLLBACK_NOTE)
        if steps and steps[0] in self._loader.inferred:
            assumptions.assume_items_before(draft, steps[1:], _CHECKPOINT_NOTE)
        if facts.begins_with_gap:
            lost = [f"/input/{draft.first_item - 1}"]
            draft.lack(lost, _GAP_NOTE)
            draft.assume_inside("input", lost)


def _prefix(facts: RequestFacts, hypothesis: Hypothesis, tools: list[JsonObject] | None) -> JsonObject:
    """A body with only its instructions and tools, for a thread that does not hold them as items."""
    rules = hypothesis.rules
    classic: Layout = "classic" if rules.instructions_are_message else "classic-instructions"
    body = native_body(
        model=facts.slug,
        instructions=base_instructions(facts, hypothesis),
        tools=tools,
        items=[],
        parameters={},
        thread=facts.setup.header.thread if rules.labels_content else None,
        layout="lite" if hypothesis.lite else classic,
        labelled=hypothesis.provider_name == "OpenAI" and hypothesis.labels_content,
    )
    if hypothesis.lite and rules.labels_provenance and LABELS in body["input"][-1]:
        body["input"][-1][LABELS]["content_item_metadata"] = [OWN_PROVENANCE]
    if facts.point.request.compaction == "remote" and not hypothesis.declares_tools(facts.point):
        body.pop("tools", None)
    return body


def _account_for_items(
    draft: CodexDraft, facts: RequestFacts, hypothesis: Hypothesis, sent: list[SentItem]
) -> None:
    for number, (saved, item, gaps) in enumerate(sent, draft.first_item):
        pointer = f"/input/{number}"
        if saved is None:
            draft.added[pointer] = "aborted-output"
            continue
        draft.saved[pointer] = saved
        for place, pin in gaps:
            draft.lack_pinned(pointer + place, pin, facts.setup.release)
        lacks_id = hypothesis.stores and "id" not in item
        if lacks_id and is_model_output(as_text(item.get("type")), item.get("role")):
            draft.body["input"][number] = item | {"id": None}
            draft.lack([f"{pointer}/id"], "This version sends Azure ids of items that it does not save.")


def _places_of(draft: CodexDraft, *parts: str) -> Iterator[str]:
    """Pointers to what the `instructions` or the `tools` decide: themselves, and then their item's id."""
    yield from (f"/{part}" for part in parts if part in draft.body)
    for pointer, part in draft.added.items():
        if part in parts:
            yield f"{pointer}/tools" if part == "tools" else f"{pointer}/content/0/text"
            if "id" in resolve(draft.body, pointer):
                yield f"{pointer}/id"
