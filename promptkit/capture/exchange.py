"""A request and its reply, as every capture format can give them."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from promptkit.agents.agent import Sender
from promptkit.agents.registry import agents
from promptkit.apis.content import parsed_object
from promptkit.apis.model_api import CUT_SHORT, Address, Reply
from promptkit.apis.parts import items_of
from promptkit.apis.registry import address_of
from promptkit.apis.replies import converse_reply, parse_reply
from promptkit.apis.responses import polled_response
from promptkit.records.errors import Problems
from promptkit.records.rebuilt import Api
from promptkit.records.thread import Purpose
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

UNANSWERED = "no response was recorded"

_CONVERSE = re.compile(r"/model/(.+)/converse(-stream)?$")
_OTHER_APIS = {
    "Bedrock's Converse API": _CONVERSE,
    # Anthropic's models are told before this. Those named here take no conversation.
    "Bedrock's API for another maker's model": re.compile(
        r"/model/(?!.*(?:embed|rerank|image|canvas|stability)).+/invoke(-with-response-stream)?$"
    ),
    "the Gemini API": re.compile(r":(streamG|g)enerateContent$"),
    "a text completions API": re.compile(r"/v1/complet(e|ions)$"),
    "a batch API": re.compile(r"/v1/(messages/)?batches$"),
}
_MODEL_SETTINGS = {"model", "anthropic_version", "max_tokens"}
_AZURE_DEPLOYMENT = re.compile(r"/deployments/([^/?]+)/chat/completions")
_TRANSPORT_BETAS = ("responses_websockets=", "responses=")
"""These only open an API or a transport, and change nothing for the model."""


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
    polls: str | None = None
    """The id of the response that it fetches, if it is no request of its own."""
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
        unreadable = f"it went to {name}, which promptkit does not read"
        return Exchange(source=source, url=url, unreadable=unreadable)
    return None


@dataclass(frozen=True, slots=True, kw_only=True)
class HttpCall:
    """A request and its response, as a format has saved them. A body is decoded only if it is needed."""

    method: str
    url: str
    headers: Json
    sent: Callable[[], str]
    received: Callable[[], str]
    source: str


def http_exchange(call: HttpCall, problems: Problems) -> Exchange | None:
    """None if the call neither is a model request nor fetches the reply to one."""
    method, path = call.method.upper() or "POST", call.url.partition("?")[0]
    exchange = posted_to(call.url, call.source, call.headers) if method == "POST" else None
    if polled := polled_response(method, path):
        exchange = Exchange(source=call.source, polls=polled)
    if exchange is None:
        return at_unknown_address(call.sent, call.source) if method == "POST" else None
    try:
        exchange.text = call.sent()
    except (ValueError, TypeError) as error:
        exchange.unreadable = f"its body cannot be decoded: {error}"
    try:
        exchange.reply = reply_in(exchange, call.received())
    except (ValueError, TypeError) as error:
        problems.add(f"the response body is unreadable: {error}", call.source)
    return exchange


def reply_in(exchange: Exchange, text: str) -> Reply:
    if converse := _CONVERSE.search(exchange.url.partition("?")[0]):
        return converse_reply(unquote(converse[1]), text)
    return parse_reply(exchange.api, text)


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
    header = headers.get("anthropic-beta") or headers.get("openai-beta", "")
    betas = [
        beta for beta in map(str.strip, header.split(",")) if beta and not beta.startswith(_TRANSPORT_BETAS)
    ]
    if address.platform == "bedrock" and isinstance(platform_betas, list):
        betas = platform_betas
    deployment = _AZURE_DEPLOYMENT.search(url)
    lifted = {
        "betas": betas,
        "deployment": deployment and unquote(deployment[1]),
        "service_tier": headers.get("x-amzn-bedrock-service-tier"),
    }
    server = None
    with suppress(ValueError):
        parts = urlsplit(url)
        server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}" if parts.netloc else None
    return {
        "server": server,
        "platform": address.platform,
        "lifted": address.lifted | {name: value for name, value in lifted.items() if value},
        "counts_tokens": address.purpose == "side",
        "compacts": address.purpose == "compaction" if url else None,
    }


def header_map(headers: Json) -> dict[str, str]:
    """Headers from HAR's list of pairs, or from a mapping to values or lists of values."""
    pairs = [(pair.get("name"), pair.get("value")) for pair in as_objects(headers)]
    values: dict[str, list[str]] = {}
    for name, value in pairs or as_object(headers).items():
        given = value if isinstance(value, list) else [value]
        values.setdefault(as_text(name).lower(), []).extend(map(_header_text, given))
    return {name: ", ".join(dict.fromkeys(given)) for name, given in values.items()}


def _header_text(value: Json) -> str:
    """botocore gives its headers as bytes, and a cassette keeps them so."""
    return value.decode("latin-1") if isinstance(value, bytes) else as_text(value)


def status_of(value: Json) -> int | None:
    """An HTTP status. Browsers write 0 for a request that got no response."""
    return value if isinstance(value, int) and value >= 100 else None
