"""A request and its reply, as every capture format can give them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from promptkit.apis.replies import Reply
from promptkit.records.rebuilt import Api
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

_ENDPOINTS: dict[Api, re.Pattern[str]] = {
    "responses": re.compile(r"/responses(/compact|/input_tokens)?$"),
    "messages": re.compile(
        r"/v1/messages(/count_tokens)?$|/anthropic/models/[^/]+:(rawPredict|streamRawPredict)$"
    ),
    "chat": re.compile(r"/chat/completions$"),
}


@dataclass(slots=True, kw_only=True)
class Exchange:
    """One attempt, before anything is concluded from its body."""

    api: Api
    text: str
    source: str
    endpoint: str = ""
    """The URL without its query."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """The request's headers under lower-case names. They stay in memory, and no wire carries them."""
    transport: Literal["http", "websocket"] = "http"
    time: datetime | None = None
    status: int | None = None
    reply: Reply = field(default_factory=Reply)
    held: tuple[Json, ...] | None = None
    """What the server held for a delta, where the capture says so itself."""
    steered: tuple[JsonObject, ...] = ()
    """Steering input that the server placed ahead of this request's own."""


def endpoint_of(url: Json) -> str:
    return as_text(url).partition("?")[0].partition("#")[0].rstrip("/")


def api_of(endpoint: str) -> Api | None:
    """The model API at an address, or None for any other traffic."""
    return next((api for api, pattern in _ENDPOINTS.items() if pattern.search(endpoint)), None)


def header_map(headers: Json) -> dict[str, str]:
    """Headers from HAR's list of pairs, or from a mapping to values or lists of values."""
    pairs = [(pair.get("name"), pair.get("value")) for pair in as_objects(headers)]
    return {
        as_text(name).lower(): as_text(value[0] if isinstance(value, list) and value else value)
        for name, value in pairs or as_object(headers).items()
    }


def status_of(value: Json) -> int | None:
    """An HTTP status. Browsers write 0 for a request that got no response."""
    return value if isinstance(value, int) and value >= 100 else None


def input_items(value: Json) -> list[Json]:
    """A Responses `input` as a list; a string is one user message."""
    if isinstance(value, str):
        return [{"role": "user", "content": value}]
    return value if isinstance(value, list) else []
