"""A request and its reply, as every capture format can give them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal
from urllib.parse import urlsplit

from promptkit.agents.agent import Sender
from promptkit.agents.registry import agents
from promptkit.apis.model_api import CUT_SHORT, Address, Reply
from promptkit.apis.outline import Outline
from promptkit.apis.registry import address_of
from promptkit.records.rebuilt import Api
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

_OTHER_APIS = {
    "Bedrock's Converse API": re.compile(r"/model/.+/converse(-stream)?$"),
    "the Gemini API": re.compile(r":(streamG|g)enerateContent$"),
    "a text completions API": re.compile(r"/v1/complet(e|ions)$"),
    "a batch API": re.compile(r"/v1/(messages/)?batches$"),
}


@dataclass(slots=True, kw_only=True)
class Exchange:
    """One attempt, before anything is concluded from its body."""

    api: Api = "responses"
    text: str = ""
    source: str
    unreadable: str | None = None
    """Why the request cannot be read, or why one may be lost at this place."""
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Under lower-case names. Like the URL they may hold credentials, so no wire carries them."""
    transport: Literal["http", "websocket"] = "http"
    time: datetime | None = None
    status: int | None = None
    reply: Reply = field(default_factory=Reply)
    held: tuple[Json, ...] | None = None
    """What the server held for a delta, where the capture says so itself."""
    steered: tuple[JsonObject, ...] = ()
    """Steering input that the server placed ahead of this request's own."""
    withheld: tuple[str, ...] = ()


def endpoint_of(url: Json) -> str:
    return as_text(url).partition("?")[0].partition("#")[0].rstrip("/")


def api_of(endpoint: str) -> Api | None:
    address = address_of(endpoint)
    return address.api if address else None


def posted_to(url: str, source: str, headers: Json) -> Exchange | None:
    """The start of an exchange for a POST to a model, or None for other traffic."""
    endpoint = endpoint_of(url)
    if address := address_of(endpoint):
        return Exchange(api=address.api, source=source, url=url, headers=header_map(headers))
    for name, path in _OTHER_APIS.items():
        if path.search(endpoint):
            return Exchange(source=source, unreadable=f"it went to {name}, which promptkit does not read")
    return None


def sender_of(api: Api, url: str, headers: Mapping[str, str], outline: Outline) -> Sender:
    """Who sent a request, and why. The API tells some purposes, and each agent knows its own requests."""
    senders = (agent.sender(api, headers, outline) for agent in agents().values())
    sender, address = next(filter(None, senders), Sender()), address_of(url)
    if address and address.purpose != "turn":
        return replace(sender, purpose=address.purpose)
    if outline.generate is False:
        return replace(sender, purpose="warmup")
    if any(item.get("type") == "compaction_trigger" for item in outline.last_items(1)):
        return replace(sender, purpose="compaction")
    # With no body to go by, it may have been a turn.
    return replace(sender, purpose="turn") if outline == Outline() else sender


def was_refused(transport: str, status: int | None, error: str | None, response_id: str | None) -> bool:
    if response_id:
        return False
    return error not in (None, CUT_SHORT) if transport == "websocket" else (status or 0) >= 400


def addressing(url: str, headers: Mapping[str, str], platform_betas: Json = None) -> dict[str, Any]:
    """The fields of a wire that its address and headers give. Nothing else is taken from either."""
    address = address_of(url) or Address(api="responses")
    betas = [beta.strip() for beta in headers.get("anthropic-beta", "").split(",") if beta.strip()]
    if address.platform == "bedrock" and isinstance(platform_betas, list):
        betas = platform_betas
    server = None
    with suppress(ValueError):
        parts = urlsplit(url)
        server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}" if parts.netloc else None
    return {
        "server": server,
        "platform": address.platform,
        "lifted": address.lifted | ({"betas": betas} if betas else {}),
        "counts_tokens": address.purpose == "side",
    }


def header_map(headers: Json) -> dict[str, str]:
    """Headers from HAR's list of pairs, or from a mapping to values or lists of values."""
    pairs = [(pair.get("name"), pair.get("value")) for pair in as_objects(headers)]
    values: dict[str, list[str]] = {}
    for name, value in pairs or as_object(headers).items():
        given = value if isinstance(value, list) else [value]
        values.setdefault(as_text(name).lower(), []).extend(map(as_text, given))
    return {name: ", ".join(dict.fromkeys(given)) for name, given in values.items()}


def status_of(value: Json) -> int | None:
    """An HTTP status. Browsers write 0 for a request that got no response."""
    return value if isinstance(value, int) and value >= 100 else None
