"""A request and its reply, as every capture format can give them."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal
from urllib.parse import urlsplit

from promptkit.agents.agent import Sender
from promptkit.agents.registry import agents
from promptkit.apis.content import parsed_object
from promptkit.apis.model_api import CUT_SHORT, Address, Reply
from promptkit.apis.parts import items_of
from promptkit.apis.registry import address_of
from promptkit.apis.replies import parse_reply
from promptkit.records.errors import Problems
from promptkit.records.rebuilt import Api
from promptkit.records.thread import Purpose
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

UNANSWERED = "no response was recorded"

_OTHER_APIS = {
    "Bedrock's Converse API": re.compile(r"/model/.+/converse(-stream)?$"),
    "the Gemini API": re.compile(r":(streamG|g)enerateContent$"),
    "a text completions API": re.compile(r"/v1/complet(e|ions)$"),
    "a batch API": re.compile(r"/v1/(messages/)?batches$"),
}
_MODEL_SETTINGS = {"model", "anthropic_version", "max_tokens"}


@dataclass(slots=True, kw_only=True)
class Exchange:
    """One attempt, before anything is concluded from its body."""

    api: Api = "responses"
    text: str = ""
    source: str
    unreadable: str | None = None
    """Why the request cannot be read, or why one may be lost at this place."""
    warns: bool = True
    """False where the cause is reported elsewhere, or is in the nature of the format."""
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Under lower-case names. Like the URL they may hold credentials, so no wire carries them."""
    transport: Literal["http", "websocket"] = "http"
    time: datetime | None = None
    status: int | None = None
    reply: Reply = field(default_factory=Reply)
    held: tuple[Json, ...] | None = None
    """What the server held for a delta, where the capture says so itself."""
    steered: tuple[JsonObject, ...] | None = ()
    """Steering input that the server placed ahead of this request's own; None if the capture has lost it."""
    withheld: tuple[str, ...] = ()
    # A journal states these itself.
    thread: str | None = None
    parent: str | None = None
    request: int | None = None
    attempt: int | None = None
    purpose: Purpose = "turn"


def posted_to(url: str, source: str, headers: Json) -> Exchange | None:
    """The start of an exchange for a POST to a model, or None for other traffic."""
    if address := address_of(url):
        return Exchange(api=address.api, source=source, url=url, headers=header_map(headers))
    if name := unread_api_at(url):
        return Exchange(source=source, unreadable=f"it went to {name}, which promptkit does not read")
    return None


def http_exchange(
    url: str,
    source: str,
    headers: Json,
    sent: Callable[[], str],
    received: Callable[[], str],
    problems: Problems,
) -> Exchange | None:
    """A captured POST, or None if it is no model request. The two functions decode its bodies."""
    exchange = posted_to(url, source, headers)
    if exchange is None:
        return at_unknown_address(sent, source)
    try:
        exchange.text = sent()
    except (ValueError, TypeError) as error:
        exchange.unreadable = f"its body cannot be decoded: {error}"
    try:
        exchange.reply = parse_reply(exchange.api, received())
    except (ValueError, TypeError) as error:
        problems.add(f"the response body is unreadable: {error}", source)
    return exchange


def at_unknown_address(sent: Callable[[], str], source: str) -> Exchange | None:
    """A body that sends a conversation to a model is a model request wherever it went."""
    with suppress(ValueError, TypeError):
        body = parsed_object(sent())
        has_conversation = any("role" in item for item in as_objects(items_of(body)))
        if has_conversation and body.keys() & _MODEL_SETTINGS:
            return Exchange(source=source, unreadable="it went to an address that promptkit does not know")
    return None


def unread_api_at(url: str) -> str | None:
    """The name of a model API that promptkit does not read, if that is what a URL leads to."""
    return next((name for name, path in _OTHER_APIS.items() if path.search(url.partition("?")[0])), None)


def sender_of(exchange: Exchange, body: JsonObject) -> Sender:
    """Who sent a request, and why. The API tells some purposes, and each agent knows its own requests."""
    if exchange.request:  # the runtime has said so itself
        return Sender(thread=exchange.thread, purpose=exchange.purpose)
    senders = (agent.sender(exchange.api, exchange.headers, body) for agent in agents().values())
    sender, address = next(filter(None, senders), Sender()), address_of(exchange.url)
    if exchange.thread:
        sender = Sender(thread=exchange.thread, parent=exchange.parent)
    if exchange.purpose != "turn":
        return replace(sender, purpose=exchange.purpose)
    if address and address.purpose != "turn":
        return replace(sender, purpose=address.purpose)
    if body.get("generate") is False or sender.purpose == "warmup":
        # Only a WebSocket has warm-ups. Over HTTP the same body is a request like any other.
        is_frame = exchange.transport == "websocket" or (
            body.get("type") == "response.create" and not exchange.url
        )
        return replace(sender, purpose="warmup" if is_frame else "turn")
    if any(item.get("type") == "compaction_trigger" for item in as_objects(items_of(body)[-1:])):
        return replace(sender, purpose="compaction")
    # With no body to go by, it may have been a turn.
    return sender if body else replace(sender, purpose="turn")


def was_refused(exchange: Exchange) -> bool:
    if exchange.reply.response_id:
        return False
    if exchange.transport == "websocket":
        return exchange.reply.error not in (None, CUT_SHORT, UNANSWERED)
    return (exchange.status or 0) >= 400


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
        "compacts": address.purpose == "compaction" if url else None,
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
