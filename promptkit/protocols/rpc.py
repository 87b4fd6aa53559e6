"""Pair JSON-RPC responses with requests, though each side numbers its own and ids collide."""

from collections import defaultdict

from promptkit.protocols.messages import LogMessage
from promptkit.records.values import Json, as_object, as_text, compact

_AGENT_ASKS = ("item/", "fs/read_", "fs/write_", "terminal/", "session/request_permission", "elicitation/")
_AGENT_RESULTS = frozenset({"stopReason", "messageId", "sessionId", "thread", "turn", "turnId"})


class OpenRequests:
    def __init__(self) -> None:
        self._open: dict[bytes, list[LogMessage]] = defaultdict(list)

    def pair(self, message: LogMessage) -> LogMessage | None:
        """Take each message in order. For a response, returns the request that it answers."""
        if "id" not in message.body:
            return None
        if message.body.get("method") == "initialize":  # a new process counts from the start again
            self._open.clear()
        candidates = self._open[compact(message.body["id"])]
        if "method" in message.body:
            candidates.append(message)
            return None
        fitting = [request for request in candidates if _may_answer(message, request)]
        if not fitting:
            return None
        candidates.remove(fitting[-1])
        return fitting[-1]


def error_text(error: Json) -> str:
    return as_text(error) or as_text(as_object(error).get("message")) or "failed"


def _may_answer(response: LogMessage, request: LogMessage) -> bool:
    if response.sender and request.sender:
        return response.sender != request.sender
    from_agent = not _AGENT_RESULTS.isdisjoint(as_object(response.body.get("result")))
    return not (from_agent and as_text(request.body["method"]).startswith(_AGENT_ASKS))
