"""Who sent a request, and why. The API tells some purposes, and each agent knows its own requests."""

from promptkit.agents.agent import Purpose, Sender
from promptkit.agents.registry import agents
from promptkit.apis.outline import Outline
from promptkit.capture.exchange import Exchange


def sender_of(exchange: Exchange, outline: Outline) -> Sender:
    senders = (agent.sender(exchange.api, exchange.headers, outline) for agent in agents().values())
    return next(filter(None, senders), Sender())


def purpose_of(exchange: Exchange, outline: Outline, sender: Sender) -> Purpose:
    if exchange.endpoint.endswith(("/count_tokens", "/input_tokens")):
        return "side"
    if outline.generate is False:
        return "warmup"
    if exchange.endpoint.endswith("/compact"):
        return "compaction"
    last = outline.last_items(2)
    if last and last[-1].get("type") == "compaction_trigger":
        return "compaction"
    return sender.purpose
