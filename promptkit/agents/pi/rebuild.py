"""One request of a session, with the account of what its entries cannot tell."""

from promptkit.agents.pi.conversation import Conversations, Message
from promptkit.agents.pi.messages import MessagesForm
from promptkit.agents.pi.models import Model, model_of
from promptkit.agents.pi.responses import ResponsesForm
from promptkit.agents.pi.session import Node, Session
from promptkit.agents.pi.tools import added_by
from promptkit.agents.tracing import TracedDraft
from promptkit.records.rebuilt import ITEMS_KEY, Api
from promptkit.records.values import JsonObject, as_object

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
    return (
        "messages"
        if model.api == "anthropic-messages"
        else "responses"
        if "responses" in model.api
        else "chat"
    )


class Rebuilder:
    def __init__(self, session: Session) -> None:
        self._session, self._conversations = session, Conversations(session)
        self._messages_forms: dict[Model, MessagesForm] = {}
        self._responses_forms: dict[Model, ResponsesForm] = {}

    def request(self, node: Node) -> tuple[Api, TracedDraft]:
        if node.role == "assistant":
            return self.context(node.parent, node.message, node.thinking or "off")
        api = api_of(model_of(self.last_reply(node)))
        draft = TracedDraft({"model": self._session.requests[node].model})
        also = {"messages": ["system"], "responses": ["store"], "chat": []}[api]
        draft.leave_unknown([*also, ITEMS_KEY[api], *_UNSAVED_SETTINGS[api]], _NO_BODY)
        draft.body["stream"] = True
        draft.assume([""])
        return api, draft

    def last_reply(self, node: Node) -> JsonObject:
        return next((one.message for one in reversed(node.branch()) if one.role == "assistant"), {})

    def context(self, leaf: Node | None, reply: JsonObject, level: str = "off") -> tuple[Api, TracedDraft]:
        """What is sent after an entry to the model that gave `reply`."""
        model, saved = model_of(reply), self._conversations.up_to(leaf)
        api, draft = api_of(model), TracedDraft({"model": model.id})
        system, rest = _split_prompt(self._conversations.answered(saved), model)
        room = model.room_for_output(saved)
        if api == "responses":
            form = self._responses_forms.setdefault(model, ResponsesForm(model, self._session.id))
            form.fill(draft, system, rest, reply)
            draft.body |= form.parameters(level, room, reply, form.first_effort(rest))
        elif api == "messages":
            self._messages_form(model).fill(draft, system, rest, reply)
            draft.body |= self._messages_form(model).parameters(level, room, reply)
        else:
            self._messages_form(model).fill_as_chat(draft, system, rest)
        if not any(message.role == "system" for message in saved):
            prompts = {
                "messages": ["system"],
                "responses": ["instructions"] if "codex" in model.api else [],
                "chat": [],
            }
            draft.leave_unknown([*prompts[api], "tools"], _NO_PROMPT)
        draft.assume([f"/{name}" for name in _UNSAVED_SETTINGS[api]], _SETTINGS)
        if not _has_known_form(model, saved):
            draft.assume([""], _OTHER_FORM)
        return api, draft

    def _messages_form(self, model: Model) -> MessagesForm:
        return self._messages_forms.setdefault(model, MessagesForm(model))


def _split_prompt(messages: list[Message], model: Model) -> tuple[list[Message], list[Message]]:
    """A model that takes no system message between turns gets all of them folded into its prompt."""
    if model.traits.updates:
        return (messages[:1], messages[1:]) if messages and messages[0].role == "system" else ([], messages)
    return [one for one in messages if one.role == "system"], [
        one for one in messages if one.role != "system"
    ]


def _has_known_form(model: Model, messages: list[Message]) -> bool:
    """pi does not save its version, but only the latest ones name the model in their prompt."""
    system = [message for message in messages if message.role == "system"]
    is_recent = any("model" in as_object(message.saved.get("sections")) for message in system)
    sampling = (as_object(tool.saved.get("constrainedSampling")) for one in system for tool in added_by(one))
    has_grammar = api_of(model) == "responses" and any(one.get("type") == "grammar" for one in sampling)
    return model.is_listed and is_recent and not has_grammar
