"""Build the body of one request from the context it carried and the thread's setup."""

from collections.abc import Iterator
from functools import partial

from promptkit.agents.codex.rebuild.assumptions import (
    assume_items_before,
    assume_model,
    assume_provider,
    assume_redacted_cuts,
    assume_retry,
    assume_upgrade,
    provider_note,
)
from promptkit.agents.codex.rebuild.compaction import finish_compaction_request
from promptkit.agents.codex.rebuild.draft import Draft
from promptkit.agents.codex.rebuild.items import Sender, Style
from promptkit.agents.codex.rebuild.models import model_called, style_of, unlisted_model
from promptkit.agents.codex.rebuild.parameters import add_parameters
from promptkit.agents.codex.rebuild.setup import Setup
from promptkit.agents.codex.rebuild.tools import ToolProbe
from promptkit.agents.codex.rollout.context import Context, SavedItem
from promptkit.agents.codex.rollout.lines import Rollouts
from promptkit.agents.codex.rollout.steps import RequestPoint, Step, context_steps
from promptkit.agents.codex.rollout.timeline import Timeline
from promptkit.framing.codex import Layout, native_body
from promptkit.records.pointers import within
from promptkit.records.values import Json, JsonObject

_PLAN_NOTE = "Codex's plan tool is assumed to be off, as it is by default."
_ROLLBACK_NOTE = "A rollback undid a compaction, after which Codex is known to lose context."
_CHECKPOINT_NOTE = "An old checkpoint saved only its summary; what else it kept is worked out."


class Rebuilder:
    def __init__(self, setup: Setup, timeline: Timeline, rollouts: Rollouts) -> None:
        self.setup = setup
        self._context, self._sender = Context(rollouts, timeline.imitations), Sender()
        self._probe = ToolProbe(setup, rollouts, timeline)
        self._plan_tool = setup.configures_plan_tool or timeline.used_plan_tool
        # Only a provider named OpenAI compacts remotely, so any compaction settles the name.
        compactions = {point.compaction for point in timeline.calls.own} - {None}
        self._provider_name = setup.provider_name or (
            setup.provider_id if "local" in compactions else "OpenAI"
        )
        self._provider_is_assumed = not (setup.provider_name or compactions)

    def draft(self, point: RequestPoint) -> Draft:
        setup, draft = self.setup, Draft(notes=list(self.setup.release.notes))
        context = self._context.at(self._carried_up_to(point))
        records_prefix = any(saved.item.get("type") == "additional_tools" for saved in context)
        slug = model_called(point, setup)
        listed = setup.model(slug)
        model = listed or unlisted_model(slug, setup)
        shown = {"use_responses_lite": records_prefix, "supports_reasoning_effort_updates": True}
        style = style_of(point, setup, model or shown, first_party=self._provider_name == "OpenAI")
        draft.body = {"model": slug, "input": []}
        if not (records_prefix and style.lite):
            self._add_prefix(draft, point, style, context)
        self._add_items(draft, context, style)
        add_parameters(draft, point, setup, model, style)
        if point.compaction:
            finish_compaction_request(draft, point, setup)
        elif point.restart and setup.rules.retries_with_output:
            first_attempt = self._context.at(point.restart)[len(context) :]
            assume_retry(draft, [item for _, item in Sender().items(first_attempt, style)])
        if not listed:
            assume_model(draft, setup, layout_is_saved=records_prefix)
        self._add_assumptions(draft, point)
        return draft

    def _carried_up_to(self, point: RequestPoint) -> Step | None:
        """Old versions retry with the same request, though the broken attempt's items stay in history."""
        head = point.head
        if not (self.setup.rules.retries_with_output or point.compaction):
            while head and head.kind == "item" and head.call and head.call.usage is None:
                head = head.call.head
        return head

    def _add_prefix(self, draft: Draft, point: RequestPoint, style: Style, context: list[SavedItem]) -> None:
        """Instructions and tools, where history does not hold them as items."""
        rules, slug = self.setup.rules, draft.body["model"]
        omits_tools = (
            point.compaction == "remote"
            and rules.compacts_by_endpoint
            and "tools" not in rules.compact_endpoint_fields
        )
        is_probed = not omits_tools and point.compaction != "local"
        classic: Layout = "classic" if rules.instructions_are_message else "classic-instructions"
        probe = partial(self._probe.tools, point, context, draft)

        def lay_out(
            provider_name: str = self._provider_name, plan_tool: bool = self._plan_tool
        ) -> JsonObject:
            return native_body(
                model=slug,
                instructions=self.setup.instructions(slug, plan_tool=plan_tool),
                tools=probe(provider_name=provider_name, plan_tool=plan_tool) if is_probed else [],
                items=[],
                parameters={},
                thread=self.setup.header.thread if rules.labels_content else None,
                layout="lite" if style.lite else classic,
                labelled=style.first_party,
            )

        draft.body = lay_out()
        if omits_tools:
            draft.body.pop("tools", None)
        for pointer, part, value in _prefix_parts(draft.body):
            if value is None:
                draft.lack([pointer], "This rollout holds no base instructions." if part != "tools" else None)
            elif part == "tools" and is_probed:
                draft.probed.append(pointer)
        if self.setup.guesses_instructions(slug):
            draft.assume(["/instructions"], "The instructions are those of a model with a similar name.")
        if not self._plan_tool:
            _assume_over(draft, lay_out(plan_tool=True), _PLAN_NOTE)
        if self._provider_is_assumed:
            _assume_over(draft, lay_out(provider_name=self.setup.provider_id), provider_note(self.setup))
        for number, item in enumerate(draft.body["input"]):
            draft.added[f"/input/{number}"] = "tools" if "tools" in item else "instructions"

    def _add_items(self, draft: Draft, context: list[SavedItem], style: Style) -> None:
        items = draft.body["input"]
        for saved, item in self._sender.items(context, style):
            pointer = f"/input/{len(items)}"
            items.append(item)
            if saved:
                draft.saved[pointer] = saved
            else:
                draft.added[pointer] = "aborted-output"
            if not style.reads_images and style.image_placeholder is None:
                draft.lack(_missing_texts(item, pointer))

    def _add_assumptions(self, draft: Draft, point: RequestPoint) -> None:
        if draft.body["model"] is None:
            draft.lack(["/model"])
        assume_redacted_cuts(draft)
        if self.setup.upgrade:
            assume_upgrade(draft, self.setup.upgrade)
        if self._provider_is_assumed:
            assume_provider(draft, self.setup)
        steps = context_steps(point.head)
        if point.settings.doubtful_steps is not None:
            assume_items_before(draft, steps[point.settings.doubtful_steps :], _ROLLBACK_NOTE)
        start = next(iter(steps), None)
        if start in self._context.inferred:
            assume_items_before(draft, steps[1:], _CHECKPOINT_NOTE)
        if start and start.kind == "gap":
            draft.body["input"], draft.saved, draft.added = None, {}, {}
            draft.unknown = [pointer for pointer in draft.unknown if not within(pointer, ["/input"])]
            draft.lack(["/input"], "The file that this thread continues is missing, so its input is unknown.")


def _assume_over(draft: Draft, alternative: JsonObject, why: str) -> None:
    """Doubt the instructions and tools wherever another way to lay them out differs."""
    others = {pointer: value for pointer, _, value in _prefix_parts(alternative)}
    for pointer, _, value in _prefix_parts(draft.body):
        if value != others[pointer]:
            draft.assume([pointer], why, otherwise=others[pointer])


def _prefix_parts(body: JsonObject) -> Iterator[tuple[str, str, Json]]:
    """Pointer, part and value of everything that the instructions and the tools decide."""
    yield from ((f"/{part}", part, body[part]) for part in ("instructions", "tools") if part in body)
    for number, item in enumerate(body["input"]):
        part = "tools" if "tools" in item else "instructions"
        if part == "tools":
            yield f"/input/{number}/tools", part, item["tools"]
        else:
            yield f"/input/{number}/content/0/text", part, item["content"][0]["text"]
        if "id" in item:
            yield f"/input/{number}/id", part, item["id"]


def _missing_texts(item: JsonObject, pointer: str) -> list[str]:
    return [
        f"{pointer}/{field}/{number}/text"
        for field in ("content", "output")
        if isinstance(item.get(field), list)
        for number, part in enumerate(item[field])
        if isinstance(part, dict) and part.get("text", "") is None
    ]
