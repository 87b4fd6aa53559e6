"""Build the body of one request from the context it carried and the thread's setup."""

import math

from promptkit.framing.codex import LABELS, Layout, native_body
from promptkit.history.codex.context import Context
from promptkit.history.codex.draft import Draft
from promptkit.history.codex.evidence import SavedItem
from promptkit.history.codex.items import TRUNCATED_OUTPUTS, Sender, Style
from promptkit.history.codex.parameters import request_parameters
from promptkit.history.codex.rollout import Rollouts
from promptkit.history.codex.setup import Setup
from promptkit.history.codex.steps import Call, context_steps
from promptkit.history.codex.timeline import Timeline
from promptkit.history.codex.tools import ToolProbe
from promptkit.history.codex.truncation import BYTES_PER_TOKEN, Budget
from promptkit.records import pointers
from promptkit.records.values import JsonObject, as_object, compact

_SERIALISATION_ALLOWANCE = 1.2
_NEARLY_FULL = 0.8


class Rebuilder:
    def __init__(self, setup: Setup, timeline: Timeline, rollouts: Rollouts) -> None:
        self._setup = setup
        self._context, self._sender = Context(rollouts), Sender()
        self._probe = ToolProbe(setup, rollouts, used_mcp=timeline.used_mcp)
        # Only OpenAI's own provider compacts remotely, so a local compaction rules it out.
        compacted_locally = any(call.compaction == "local" for call in timeline.calls.own)
        self._provider_name = setup.provider_name or (setup.provider_id if compacted_locally else "OpenAI")
        self._provider_is_assumed = not setup.provider_name and not any(
            call.compaction for call in timeline.calls.own
        )

    def draft(self, call: Call) -> Draft:
        setup, draft = self._setup, Draft(notes=list(self._setup.release.notes))
        context = self._context.at(call.head)
        slug = self.model_of(call)
        model = setup.model(slug) or self._fallback_model(slug, draft)
        has_prefix = any(saved.item.get("type") == "additional_tools" for saved in context)
        style = self._style(call, model, has_prefix)
        sent = self._sender.items(context, style)
        items = [item for _, item in sent] + self._compaction_request(call)
        parameters = request_parameters(call, setup, model, style, draft)
        if has_prefix and style.lite:
            draft.body = {"model": slug, "input": items, **parameters}
        else:
            needs_tools = call.compaction != "local" and bool(parameters)
            tools = self._probe.tools(call, slug, self._provider_name, context, draft) if needs_tools else []
            self._lay_out(draft, slug, tools, items, parameters, style)
            self._account_for_prefix(draft, call, len(draft.body["input"]) - len(items))
        first = len(draft.body["input"]) - len(items)
        self._account_for_items(draft, sent, first, style)
        self._account_for_compaction(draft, call, model, first + len(sent))
        self._account_for_sources(draft, call, slug, model)
        return draft

    def model_of(self, call: Call) -> str | None:
        """A switch to a model that cannot read the old one's compactions is compacted by the old one."""
        old, new = call.settings.model, call.settings.next_model
        if not (call.compaction and new and old and new != old):
            return old or new
        old_facts, new_facts = (self._setup.model(slug) or {} for slug in (old, new))
        shrinks = (new_facts.get("context_window") or 0) < (old_facts.get("context_window") or 0)
        return old if shrinks or old_facts.get("comp_hash") != new_facts.get("comp_hash") else new

    def _fallback_model(self, slug: str | None, draft: Draft) -> JsonObject | None:
        """What Codex makes of a model that no catalog lists. OpenAI's own models are always in one."""
        draft.notes.append(
            f"No catalog at hand describes model {slug}; --catalog FILE or --codex BINARY may."
        )
        draft.assumed += ["/input", "/instructions", "/tools"]
        if slug is None or self._setup.provider_id == "openai":
            return None
        draft.assumed += ["/parallel_tool_calls", "/reasoning", "/include", "/stream_options"]
        capable = self._setup.era.unknown_models_reason
        return {
            "supports_parallel_tool_calls": capable,
            "supports_reasoning_summaries": capable,
            "truncation_policy": {"mode": "bytes", "limit": 10_000},
        }

    def _style(self, call: Call, model: JsonObject | None, has_prefix: bool) -> Style:
        facts, era = model or {}, self._setup.era
        policy = as_object(facts.get("truncation_policy"))
        limit = math.ceil(policy.get("limit", 0) * _SERIALISATION_ALLOWANCE)
        reads_images = "image" in facts.get("input_modalities", ["image"])
        return Style(
            lite=facts.get("use_responses_lite", False) if model else has_prefix,
            ids=call.settings.sends_ids,
            first_party=self._provider_name == "OpenAI",
            effort_updates=call.settings.updates_effort
            and facts.get("supports_reasoning_effort_updates", model is None),
            budget=Budget(limit, in_tokens=policy.get("mode") == "tokens") if limit else None,
            labels_content=era.labels_content,
            restates_shell_output=era.restates_shell_output
            and facts.get("apply_patch_tool_type") == "freeform",
            reads_images=reads_images,
            image_placeholder=None if reads_images else self._setup.release.text("turn/image-placeholder"),
        )

    def _compaction_request(self, call: Call) -> list[JsonObject]:
        """The last item of a compaction request, which Codex never saves."""
        if call.compaction == "local":
            prompt = self._setup.config.get("compact_prompt") or self._setup.release.text("compaction/prompt")
            return [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": prompt}]}]
        if call.compaction == "remote" and not self._setup.era.compacts_by_endpoint:
            return [{"type": "compaction_trigger"}]
        return []

    def _lay_out(
        self,
        draft: Draft,
        slug: str | None,
        tools: list[JsonObject] | None,
        items: list[JsonObject],
        parameters: JsonObject,
        style: Style,
    ) -> None:
        era = self._setup.era
        classic: Layout = "classic" if era.instructions_are_message else "classic-instructions"
        draft.body = native_body(
            model=slug,
            instructions=self._setup.instructions(slug),
            tools=tools,
            items=items,
            parameters=parameters,
            thread=self._setup.header.thread if era.labels_content else None,
            layout="lite" if style.lite else classic,
            labelled=style.first_party,
        )
        if not parameters:  # the oldest compaction endpoint takes no tools either
            del draft.body["tools"]

    def _account_for_prefix(self, draft: Draft, call: Call, length: int) -> None:
        body, places = draft.body, {"/instructions": "instructions", "/tools": "tools"}
        for number, item in enumerate(body["input"][:length]):
            part = "tools" if item["type"] == "additional_tools" else "instructions"
            draft.added[f"/input/{number}"] = part
            places[f"/input/{number}/{'tools' if part == 'tools' else 'content/0/text'}"] = part
            places[f"/input/{number}/id"] = part
        for pointer, part in places.items():
            try:
                value = pointers.resolve(body, pointer)
            except LookupError:
                continue
            if value is None:
                draft.unknown.append(pointer)
            elif part == "tools" and call.compaction != "local":
                draft.probed.append(pointer)
        if "/instructions" in draft.unknown:
            draft.notes.append("This rollout holds no base instructions; --codex BINARY may supply them.")

    def _account_for_items(
        self, draft: Draft, sent: list[tuple[SavedItem | None, JsonObject]], first: int, style: Style
    ) -> None:
        for number, (saved, item) in enumerate(sent, first):
            pointer = f"/input/{number}"
            if saved:
                draft.saved[pointer] = saved
            else:
                draft.added[pointer] = "aborted-output"
            if not style.reads_images and style.image_placeholder is None:
                draft.unknown += _missing_texts(item, pointer)
        if self._provider_is_assumed:
            items = enumerate(draft.body["input"])
            draft.assumed += [f"/input/{number}/{LABELS}" for number, item in items if LABELS in item]
            draft.assumed += ["/stream_options", *draft.probed]
            provider = self._setup.provider_id
            draft.notes.append(
                f"Provider {provider!r} is assumed to be named OpenAI; --provider-name corrects that."
            )

    def _account_for_compaction(self, draft: Draft, call: Call, model: JsonObject | None, end: int) -> None:
        items = draft.body["input"]
        if end < len(items):
            draft.added[f"/input/{end}"] = "compaction-request"
        if call.compaction == "local" and items[end]["content"][0]["text"] is None:
            pointer = f"/input/{end}/content/0/text"
            draft.unknown.append(pointer)
            draft.notes.append("Codex does not save its compaction prompt; --codex BINARY supplies it.")
            if pinned := self._setup.release.sha256("compaction/prompt"):
                draft.hashes[pointer] = pinned
        window = (model or {}).get("context_window")
        if call.compaction and window and len(compact(items)) / BYTES_PER_TOKEN > window * _NEARLY_FULL:
            # Whether the context overflowed turns on an estimate that Codex does not save.
            if call.compaction == "local":
                draft.assumed.append("/input")
            while call.compaction == "remote" and end and items[end - 1].get("type") in TRUNCATED_OUTPUTS:
                end -= 1
                draft.assumed.append(f"/input/{end}/output")
            draft.notes.append(
                "The context was nearly full, so Codex may have shortened this compaction request."
            )

    def _account_for_sources(
        self, draft: Draft, call: Call, slug: str | None, model: JsonObject | None
    ) -> None:
        if slug is None:
            draft.unknown.append("/model")
        if call.settings.undid_checkpoint:
            draft.assumed.append("/input")
            draft.notes.append(
                "A rollback undid a compaction; Codex is known to send less than this after that."
            )
        start = context_steps(call.head)[:1]
        if start and start[0].kind == "gap":
            draft.body["input"] = None
            draft.unknown = ["/input", *(p for p in draft.unknown if not pointers.within(p, ["/input"]))]
            draft.saved, draft.added = {}, {}
            draft.notes.append("The file that this thread continues is missing, so its input is unknown.")
        elif start and start[0] in self._context.inferred:
            draft.assumed.append("/input")
            draft.notes.append("An old checkpoint saved only its summary; what else it kept is worked out.")


def _missing_texts(item: JsonObject, pointer: str) -> list[str]:
    return [
        f"{pointer}/{field}/{number}/text"
        for field in ("content", "output")
        if isinstance(item.get(field), list)
        for number, part in enumerate(item[field])
        if isinstance(part, dict) and part.get("text", "") is None
    ]
