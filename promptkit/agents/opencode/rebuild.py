"""One request of a session: its conversation, with the prompt, tools and settings named as unknown."""

from promptkit.agents.opencode import version1, version2
from promptkit.agents.opencode.forms import Forms
from promptkit.agents.opencode.sessions import Contents
from promptkit.agents.opencode.steps import Media, SessionStep, ToolCall, Turn, Words, release_of, rules_piece
from promptkit.agents.tracing import Item, Piece, Said, TracedDraft, said
from promptkit.records.rebuilt import ITEMS_KEY, Api
from promptkit.records.values import as_object, as_objects

_NO_PROMPT = "opencode saves neither its system prompt nor its tools, limits and thinking settings."
_OTHER_FORM = (
    "The messages are as saved, but their form is assumed: it is known for opencode 1.19 and 2.2 "
    "with Anthropic and OpenAI, and not for documents, a provider's own tools or a change of effort."
)
_KEPT_STEPS = "A request for a summary carries the steps that will be kept only if they fit."
_KNOWN_FROM = {1: (1, 19), 2: (2, 2)}
_SETTINGS: dict[Api, tuple[str, ...]] = {
    "messages": ("tools", "tool_choice", "max_tokens", "thinking", "output_config", "temperature"),
    "responses": (
        *("tools", "tool_choice", "max_output_tokens", "reasoning", "text", "temperature"),
        *("include", "store", "prompt_cache_key", "service_tier"),
    ),
    "chat": ("tools",),
}
_GAP = Piece(None, "upstream", "system prompt")
_REQUEST_FOR_SUMMARY = Turn("user", (Words(said(None, "upstream", "request for a summary"), "context"),))


def api_of(reply: SessionStep) -> Api:
    """An API that promptkit has no form for is shown as Chat Completions."""
    marks = {key for part in reply.parts if not isinstance(part, Media) for key in part.native}
    if reply.provider == "anthropic" or "signature" in marks:
        return "messages"
    return "responses" if reply.provider == "openai" or "itemId" in marks else "chat"


def turns_before(earlier: list[SessionStep], reply: SessionStep) -> list[Turn]:
    return version1.turns(earlier, reply) if reply.version == 1 else version2.turns(earlier, reply)


def conversation(turns: list[Turn], reply: SessionStep, forms: Forms) -> list[Item]:
    if api_of(reply) == "responses":
        return forms.responses(turns, reply)
    items = forms.messages(turns, reply, needs_signature=api_of(reply) == "messages")
    return items if api_of(reply) == "messages" else [one for item in items for one in item.as_chat]


def draft_of(contents: Contents, reply: SessionStep, version: str, forms: Forms) -> TracedDraft:
    steps, api = contents.by_version[reply.version], api_of(reply)
    earlier = steps[: steps.index(reply)]
    draft, in_doubt = TracedDraft({"model": reply.model}), 0
    if reply.kind != "compaction":
        turns = turns_before(earlier, reply)
    elif reply.version == 1:
        turns = [_REQUEST_FOR_SUMMARY]
    else:
        least = turns_before(version2.before_kept(earlier, reply), reply)
        turns = turns_before(earlier, reply) if version2.summarised_all(earlier, reply) else least
        turns = [*turns, _REQUEST_FOR_SUMMARY]
        in_doubt = len(conversation(turns, reply, forms)) - len(conversation(least, reply, forms))
    items = conversation(turns, reply, forms)
    prompt = _prompt(contents, reply)
    if api == "chat" or (api, reply.version) == ("responses", 1):
        draft.put(ITEMS_KEY[api], [Item({"role": "system", "content": prompt}) if prompt else None, *items])
    else:
        _put_prompt(draft, api, prompt)
        draft.put(ITEMS_KEY[api], items)
    if in_doubt:
        key, end = ITEMS_KEY[api], len(draft.body[ITEMS_KEY[api]])
        draft.assume_inside(key, (f"/{key}/{place}" for place in range(end - in_doubt, end)), _KEPT_STEPS)
    draft.body["stream"] = True
    draft.leave_unknown(_SETTINGS[api], _NO_PROMPT)
    if not _has_known_form(earlier, turns, reply, version):
        draft.assume([""], _OTHER_FORM)
    return draft


def _prompt(contents: Contents, reply: SessionStep) -> Said | None:
    """Version 2 keeps the skills and rules files that its prompt has held since the last compaction."""
    saved = contents.prompt
    if reply.version == 1 or reply.order < saved.start:
        return None
    database = reply.source.rpartition("#")[0]
    held = [version2.skill_piece(skill, database) for skill in saved.skills]
    held += (rules_piece(str(file.get("path")), str(file.get("content"))) for file in saved.rules)
    return Said((_GAP, *(piece for one in held for piece in (one, _GAP)))) if held else None


def _put_prompt(draft: TracedDraft, api: Api, prompt: Said | None) -> None:
    key = "system" if api == "messages" else "instructions"
    if prompt is None:
        draft.leave_unknown([key], _NO_PROMPT)
    elif api == "responses":
        draft.put_text(key, prompt)
    else:
        draft.put(key, [Item({"type": "text", "text": prompt})])
        draft.assume(["/system"])  # it is sent as several blocks


def _has_known_form(earlier: list[SessionStep], turns: list[Turn], reply: SessionStep, version: str) -> bool:
    release = release_of(version)
    is_old = release[:1] == (reply.version,) and release < _KNOWN_FROM[reply.version]
    parts = [part for turn in turns for part in turn.parts]
    media = (one for part in parts for one in (part.result if isinstance(part, ToolCall) else [part]))
    has_document = any(isinstance(one, Media) and not one.mime.startswith("image/") for one in media)
    is_unusual = is_old or has_document or any(map(_is_unusual, earlier))
    return reply.provider in ("anthropic", "openai") and not is_unusual


def _is_unusual(step: SessionStep) -> bool:
    data = step.data
    if step.kind == "model-switched":
        return as_object(data.get("previous")).get("id") == step.model
    saved = data.get("content") if step.version == 2 else data["parts"]
    by_provider = (
        part.get("executed") or as_object(part.get("metadata")).get("providerExecuted")
        for part in as_objects(saved)
    )
    return any(by_provider) or "messages" in as_object(data.get("native"))
