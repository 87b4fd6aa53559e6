"""Build the body of one request from the context it carried and the thread's setup."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from promptkit.agents.codex.home import provider_name
from promptkit.agents.codex.rebuild import assumptions
from promptkit.agents.codex.rebuild.catalogs import Entry
from promptkit.agents.codex.rebuild.compaction import finish_compaction_request
from promptkit.agents.codex.rebuild.draft import CodexDraft
from promptkit.agents.codex.rebuild.instructions import base_instructions, first_unproven_prefix
from promptkit.agents.codex.rebuild.items import OWN_PROVENANCE, Converter, SentItem
from promptkit.agents.codex.rebuild.parameters import add_parameters
from promptkit.agents.codex.rebuild.reading import Reading, is_azure, unlisted_model
from promptkit.agents.codex.rebuild.setup import Setup
from promptkit.agents.codex.rebuild.tools import ToolProbe
from promptkit.agents.codex.rebuild.versions import lookalikes, version_rules
from promptkit.agents.codex.rollout.context import Context, SavedItem
from promptkit.agents.codex.rollout.files import Rollouts
from promptkit.agents.codex.rollout.header import subagent_of
from promptkit.agents.codex.rollout.lines import is_model_output
from promptkit.agents.codex.rollout.steps import RequestPoint, Step, context_steps
from promptkit.agents.codex.rollout.timeline import Timeline
from promptkit.apis.content import LABELS
from promptkit.framing.codex import Layout, native_body
from promptkit.records.values import Json, JsonObject, as_object, as_text

_ROLLBACK_NOTE = "A rollback undid a compaction, after which Codex is known to lose context."
_CHECKPOINT_NOTE = "An old checkpoint saved only its summary; what else it kept is worked out."
_CONFIG_NOTE = "The configuration may have changed since the run."


class Rebuilder:
    def __init__(self, setup: Setup, timeline: Timeline, rollouts: Rollouts) -> None:
        self.setup, self._timeline = setup, timeline
        self._context, self._converter = Context(rollouts, timeline.imitations), Converter()
        self._probe = ToolProbe(setup, rollouts, timeline.called)

    def draft(self, point: RequestPoint) -> CodexDraft:
        setup = self.setup
        context = self._context.at(self._carried_up_to(point))
        # A usage record may name the model that answered, which need not be the one asked for.
        slug = setup.model_called(point.request) if point.request.compaction else point.settings.model
        slug = slug or point.request.model
        entry = setup.entry(slug, point.request.time)
        lost = [None] if self._context.begins_with_gap else []  # stands for any number of items
        records_prefix = any(saved.item.get("type") == "additional_tools" for saved in context) or bool(
            lost and setup.rules.records_prefix and (entry.facts or {}).get("use_responses_lite")
        )
        reading = self._reading(point, slug, entry.facts, records_prefix)
        others = list(self._other_readings(point, slug, entry, reading, records_prefix))
        draft = CodexDraft(notes=list(setup.release.notes))
        has_prefix = not (records_prefix and reading.lite)
        tools: list[JsonObject] | None = []
        if has_prefix and _declares_tools(point, reading):
            tools = self._probe.tools(point, slug, entry, reading, context, draft)

        def build(draft: CodexDraft, reading: Reading) -> list[SentItem]:
            style = reading.style(point.state, setup.release)
            draft.body = {"model": slug, "input": []}
            if not (records_prefix and reading.lite):
                draft.body = self._prefix(point, slug, reading, tools)
            sent, items = self._converter.items(context, style)
            draft.body["input"] += lost
            draft.first_item = len(draft.body["input"])
            draft.body["input"] += items
            add_parameters(draft, point, setup, reading, style, self._cache_key(reading))
            if point.request.compaction:
                finish_compaction_request(draft, point, setup, reading, sent)
            return sent

        sent = build(draft, reading)
        self._account_for_items(draft, sent, reading)
        if has_prefix:
            self._account_for_prefix(draft, point, entry, reading, [other for other, _ in others])
        for other, why in others:
            alternative = CodexDraft()
            build(alternative, other)
            assumptions.assume_differences(draft, alternative, why)
        if point.restart and reading.rules.retries_with_output and not point.request.compaction:
            first_attempt = self._context.at(point.restart)[len(context) :]
            assumptions.assume_retry(
                draft, Converter().items(first_attempt, reading.style(point.state, setup.release))[1]
            )
        assumptions.assume_catalog(draft, point, setup, entry, layout_is_saved=records_prefix)
        self._account_for_history(draft, point)
        return draft

    def _carried_up_to(self, point: RequestPoint) -> Step | None:
        """Old versions retry with the same request, though the broken attempt's items stay in history."""
        head = point.head
        if not (self.setup.rules.retries_with_output or point.request.compaction):
            while head and head.kind == "item" and head.point and head.point.request.tokens is None:
                head = head.point.head
        return head

    @cached_property
    def _provider(self) -> tuple[str, str | None]:
        """Its name, and why that is in doubt. Only one named OpenAI compacts remotely, which settles it."""
        setup, id = self.setup, self.setup.provider_id
        if name := setup.sources.provider_name or provider_name(id, {}):
            return name, None
        compactions = {point.request.compaction for point in self._timeline.points} - {None}
        if name := provider_name(id, setup.configuration.table):
            return name, _CONFIG_NOTE if setup.configuration.may_have_changed and not compactions else None
        if compactions:
            return id if "local" in compactions else "OpenAI", None
        return "OpenAI", f"Provider {id!r} is assumed to be named OpenAI; see --provider-name."

    def _reading(
        self, point: RequestPoint, slug: str | None, facts: JsonObject | None, records_prefix: bool
    ) -> Reading:
        setup, name, config = self.setup, self._provider[0], self.setup.configuration.table
        if (
            facts is None and slug and setup.provider_id != "openai"
        ):  # OpenAI's own are always in some catalog
            facts = unlisted_model(setup.rules)
        recorded_by_it = records_prefix and (facts is None or slug == point.state.first_model)
        return Reading(
            rules=setup.rules,
            model=facts,
            lite=recorded_by_it or (setup.rules.knows_lite and bool((facts or {}).get("use_responses_lite"))),
            provider_name=name,
            at_azure=is_azure(
                name, as_object(as_object(config.get("model_providers")).get(setup.provider_id))
            ),
            plan_tool="update_plan" in self._timeline.called
            or as_object(as_object(config.get("tools")).get("update_plan")).get("enabled") is True,
            config=config,
        )

    def _other_readings(
        self, point: RequestPoint, slug: str | None, entry: Entry, reading: Reading, records_prefix: bool
    ) -> Iterator[tuple[Reading, str]]:
        """Each other way in which Codex may have been set up, with the reason for the doubt."""
        setup = self.setup
        if (
            reading.rules.drops_plan_passages
            and "update_plan" not in self._timeline.called
            and not (records_prefix and reading.lite)
        ):
            state = "on, as it is configured" if reading.plan_tool else "off, as it is by default"
            yield (
                replace(reading, plan_tool=not reading.plan_tool),
                f"Codex's plan tool is assumed to be {state}.",
            )
        if doubt := self._provider[1]:
            name = setup.provider_id if reading.provider_name == "OpenAI" else "OpenAI"
            yield replace(reading, provider_name=name, at_azure=False), doubt
            if reading.rules.stores_at_azure:
                yield replace(reading, provider_name="Azure", at_azure=True), doubt
        if setup.configuration.may_have_changed and "tool_output_token_limit" in reading.config:
            yield replace(reading, config=reading.config | {"tool_output_token_limit": None}), _CONFIG_NOTE
        if entry.doubt and entry.rival and entry.rival != entry.facts:
            yield self._reading(point, slug, entry.rival, records_prefix), entry.doubt
        if point.turn is not self._timeline.points[0].turn:
            for version in lookalikes(setup.version):
                why = f"Codex {version} may have resumed this thread; its lines would look the same."
                yield replace(reading, rules=version_rules(version)), why

    def _prefix(
        self, point: RequestPoint, slug: str | None, reading: Reading, tools: list[JsonObject] | None
    ) -> JsonObject:
        """A body with only its instructions and tools, for a thread that does not hold them as items."""
        rules = reading.rules
        classic: Layout = "classic" if rules.instructions_are_message else "classic-instructions"
        body = native_body(
            model=slug,
            instructions=base_instructions(self.setup, slug, reading),
            tools=tools,
            items=[],
            parameters={},
            thread=self.setup.header.thread if rules.labels_content else None,
            layout="lite" if reading.lite else classic,
            labelled=reading.provider_name == "OpenAI",
        )
        if reading.lite and rules.labels_provenance and LABELS in body["input"][-1]:
            body["input"][-1][LABELS]["content_item_metadata"] = [OWN_PROVENANCE]
        if point.request.compaction == "remote" and not _declares_tools(point, reading):
            body.pop("tools", None)
        return body

    def _cache_key(self, reading: Reading) -> str:
        meta, header = self.setup.meta, self.setup.header
        if subagent_of(meta).get("other") == "guardian":
            return f"guardian:{header.parent}"  # a reviewer of approvals
        session = as_text(meta.get("session_id"))
        return session if session and reading.rules.cache_key_is_session else header.thread

    def _account_for_items(self, draft: CodexDraft, sent: list[SentItem], reading: Reading) -> None:
        for number, (saved, item, gaps) in enumerate(sent, draft.first_item):
            pointer = f"/input/{number}"
            if saved is None:
                draft.added[pointer] = "aborted-output"
                continue
            draft.saved[pointer] = saved
            for place, pin in gaps:
                draft.lack_pinned(pointer + place, pin, self.setup.release)
            if reading.stores and "id" not in item and _is_from_model(saved):
                draft.body["input"][number] = item | {"id": None}
                draft.lack([f"{pointer}/id"], "This version sends Azure ids of items that it does not save.")

    def _account_for_prefix(
        self, draft: CodexDraft, point: RequestPoint, entry: Entry, reading: Reading, others: list[Reading]
    ) -> None:
        setup, parts = self.setup, list(_prefix_parts(draft))
        for number, item in enumerate(filter(None, draft.body["input"][: draft.first_item])):
            draft.added[f"/input/{number}"] = "tools" if "tools" in item else "instructions"
        instructions, tools = (
            [pointer for pointer, part, _ in parts if part == name] for name in ("instructions", "tools")
        )
        for pointer, part, value in parts:
            if value is None:
                draft.lack([pointer], "This rollout holds no base instructions." if part != "tools" else None)
        known = [pointer for pointer in instructions if pointer not in draft.unknown]
        may_be_resumed = (point.index or 0) >= self._first_unproven_prefix
        if "base_instructions" not in setup.meta:
            if entry.facts and entry.facts["slug"] != draft.body["model"]:
                draft.assume(instructions, "The instructions are those of a model with a similar name.")
        elif may_be_resumed:
            draft.assume(
                known, "A resume may have replaced the base instructions, which history would not show."
            )
        if _declares_tools(point, reading) and not set(tools) & set(draft.unknown):
            draft.probed += tools
            self._probe.assume(draft, tools, point, entry, [reading, *others], may_be_resumed=may_be_resumed)

    @cached_property
    def _first_unproven_prefix(self) -> int:
        return first_unproven_prefix(self._timeline.points, self.setup)

    def _account_for_history(self, draft: CodexDraft, point: RequestPoint) -> None:
        if draft.body["model"] is None:
            draft.lack(["/model"])
        assumptions.assume_cuts(draft, limit_may_have_changed=self.setup.configuration.may_have_changed)
        if self.setup.resumed_by:
            assumptions.assume_other_version(draft, self.setup.resumed_by)
        steps = context_steps(point.head)
        if point.state.doubtful_steps is not None:
            assumptions.assume_items_before(draft, steps[point.state.doubtful_steps :], _ROLLBACK_NOTE)
        start = next(iter(steps), None)
        if start in self._context.inferred:
            assumptions.assume_items_before(draft, steps[1:], _CHECKPOINT_NOTE)
        if self._context.begins_with_gap:
            lost = f"/input/{draft.first_item - 1}"
            draft.lack(
                [lost], "The file that this thread continues is missing, so its first items are unknown."
            )
            draft.assume_inside("input", [lost])


def _declares_tools(point: RequestPoint, reading: Reading) -> bool:
    rules, compaction = reading.rules, point.request.compaction
    if compaction == "remote" and rules.compacts_by_endpoint:
        return "tools" in rules.compact_endpoint_fields
    return compaction != "local"


def _is_from_model(saved: SavedItem) -> bool:
    return is_model_output(as_text(saved.item.get("type")), saved.item.get("role"))


def _prefix_parts(draft: CodexDraft) -> Iterator[tuple[str, str, Json]]:
    """Pointer, part and value of everything that the instructions and the tools decide."""
    body = draft.body
    yield from ((f"/{part}", part, body[part]) for part in ("instructions", "tools") if part in body)
    for number, item in enumerate(filter(None, body["input"][: draft.first_item])):
        part = "tools" if "tools" in item else "instructions"
        if part == "tools":
            yield f"/input/{number}/tools", part, item["tools"]
        else:
            yield f"/input/{number}/content/0/text", part, item["content"][0]["text"]
        if "id" in item:
            yield f"/input/{number}/id", part, item["id"]
