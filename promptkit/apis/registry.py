"""The model APIs, by name and by address."""

import re
from collections.abc import Mapping

from promptkit.apis.chat import Chat
from promptkit.apis.content import content_kinds
from promptkit.apis.messages import Messages
from promptkit.apis.model_api import Address, ModelApi
from promptkit.apis.responses import Responses
from promptkit.records.rebuilt import Api
from promptkit.records.transcript import Entry
from promptkit.records.values import Json, JsonObject

APIS: Mapping[Api, ModelApi] = {api.name: api for api in (Responses(), Messages(), Chat())}

_INJECTED = re.compile(r"\s*<([a-z][\w -]*)>.*</\1>\s*|# (AGENTS\.md) instructions.*", re.DOTALL)


def address_of(url: str) -> Address | None:
    """What a URL or a path says about a model request, or None for any other traffic."""
    endpoint = url.partition("?")[0].partition("#")[0].rstrip("/")
    return next(filter(None, (api.address(endpoint) for api in APIS.values())), None)


def item_entries(api: Api, item: JsonObject, *, from_agent: bool) -> list[Entry]:
    """The entries of one input item or message. An agent's tagged user text counts as context."""
    entries = list(APIS[api].entries(item))
    for entry in entries:
        entry.item = item
        if from_agent and entry.kind == "user" and (label := injected_as(entry.text, item)):
            entry.kind, entry.label = "context", label
    return entries


def injected_as(text: str, item: JsonObject) -> str | None:
    """The tag around a text that an agent put into a user message, or None for the user's own words."""
    if set(content_kinds(item)) == {"user.text"}:
        return None
    tagged = _INJECTED.fullmatch(text)
    return tagged[1] or tagged[2] if tagged else None


def output_items(api: Api, output: tuple[Json, ...]) -> list[JsonObject]:
    """A response's output in the form that the next request would carry it in."""
    return APIS[api].output_items(output)
