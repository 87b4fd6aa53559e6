"""One request of a session, with the account of what its entries cannot tell."""

from functools import cache

from promptkit.agents.pi.conversation import Conversations, PiMessage
from promptkit.agents.pi.messages import MessagesForm
from promptkit.agents.pi.models import Model, model_of
from promptkit.agents.pi.responses import ResponsesForm
from promptkit.agents.pi.session import Node, Session
from promptkit.agents.pi.tools import added_by
from promptkit.agents.tracing import TracedDraft
from promptkit.records.rebuilt import ITEMS_KEY, Api
from promptkit.records.values import JsonObject, as_object, as_text

_NO_PROMPT = "pi saves its system prompt and tools only from 0.86 on."
_NO_BODY = "pi saves the outcome of this request, but not what it asked."
_OTHER_FORM = (
    "The messages are as saved, but their form is assumed: "
    "it is known only for recent releases of pi, with the models that pi lists for Anthropic and OpenAI."
)
_SETTINGS = (
    "Limits and thinking settings follow pi's own catalog; your settings or another version may differ."
)
_UNSAVED_SETTINGS: dict[Api, tuple[str, ...]] = {
    "messages": ("max_tokens", "thinking", "output_config", "fallbacks", "temperature"),
    "responses": (
        *("max_output_tokens", "reasoning", "include", "text", "service_tier", "temperature"),
        *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
    ),
    "chat": (),
}


def api_of(model: Model) -> Api:
    """An API that promptkit has no form for is shown as Chat Completions."""
    if model.api == "anthropic-messages":
        return "messages"
    return "responses" if "responses" in model.api else "chat"


def last_reply(node: Node) -> JsonObject:
    return next((one.message for one in reversed(node.branch()) if one.role == "assistant"), {})


def request_for_summary(node: Node, model: str | None) -> tuple[Api, TracedDraft]:
    api, draft = api_of(model_of(last_reply(node))), TracedDraft({"model": model})
    also = {"messages": ["system"], "responses": ["store"], "chat": []}[api]
    draft.leave_unknown([*also, ITEMS_KEY[api], *_UNSAVED_SETTINGS[api]], _NO_BODY)
    draft.body["stream"] = True
    draft.assume([""])
    return api, draft


class Rebuilder:
    """Builds the requests of one session, which share the messages that they have in common."""

    def __init__(self, session: Session) -> None:
        self._conversations = Conversations(session)
        self._messages_form = cache(MessagesForm)
        self._responses_form = cache(lambda model: ResponsesForm(model, as_text(session.header.get("id"))))

    def context(self, leaf: Node | None, reply: JsonObject, level: str = "off") -> tuple[Api, TracedDraft]:
        """What is sent after an entry to the model that gave `reply`, at a thinking level."""
        model, saved = model_of(reply), self._conversations.up_to(leaf)
        api, draft = api_of(model), TracedDraft({"model": model.id})
        system, rest = _split_prompt(self._conversations.answered(saved), model)
        room = model.room_for_output(saved)
        if api == "responses":
            self._responses_form(model).fill(draft, system, rest, reply)
            draft.body |= self._responses_form(model).parameters(level, room, reply, rest)
        elif api == "messages":
            self._messages_form(model).fill(draft, system, rest, reply)
            draft.body |= self._messages_form(model).parameters(level, room, reply)
        else:
            self._messages_form(model).fill_as_chat(draft, system, rest)
        if not any(message.role == "system" for message in saved):
            draft.leave_unknown([*_prompt_keys(model), "tools"], _NO_PROMPT)
        draft.assume([f"/{name}" for name in _UNSAVED_SETTINGS[api]], _SETTINGS)
        if not _has_known_form(model, saved):
            draft.assume([""], _OTHER_FORM)
        return api, draft


def _prompt_keys(model: Model) -> list[str]:
    """The body's field for the system prompt, unless that is sent as the first item."""
    if api_of(model) == "messages":
        return ["system"]
    return ["instructions"] if model.api == "openai-codex-responses" else []


def _split_prompt(messages: list[PiMessage], model: Model) -> tuple[list[PiMessage], list[PiMessage]]:
    """A model that takes no system message between turns gets all of them folded into its prompt."""
    if model.traits.updates:
        return (messages[:1], messages[1:]) if messages and messages[0].role == "system" else ([], messages)
    system = [message for message in messages if message.role == "system"]
    return system, [message for message in messages if message.role != "system"]


def _has_known_form(model: Model, messages: list[PiMessage]) -> bool:
    """pi does not save its version, but only the latest ones name the model in their prompt."""
    system = [message for message in messages if message.role == "system"]
    is_recent = any("model" in as_object(message.saved.get("sections")) for message in system)
    sampling = (as_object(tool.saved.get("constrainedSampling")) for one in system for tool in added_by(one))
    has_grammar = api_of(model) == "responses" and any(one.get("type") == "grammar" for one in sampling)
    return model.is_listed and is_recent and not has_grammar
