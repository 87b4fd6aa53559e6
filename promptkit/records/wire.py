"""A request as it was captured."""

from datetime import datetime
from typing import Any, Literal

from promptkit.records.rebuilt import Api
from promptkit.records.text import Record
from promptkit.records.usage import Usage
from promptkit.records.values import JsonObject, loads


class Wire(Record):
    """One attempt to send a request, and what came back."""

    api: Api
    text: str
    """The HTTP body or WebSocket frame, exactly as sent where the capture kept that."""
    transport: Literal["http", "websocket"] = "http"
    carried: tuple[Any, ...] | None = ()
    """Input items that the server already held for a WebSocket delta; None if the capture lacks them."""
    purpose: Literal["turn", "compaction", "warmup", "side"] = "turn"
    thread: str | None = None
    """The thread that the sender named in headers or metadata."""
    request: int | None = None
    """The request's number in its thread, where a journal ties the two together."""
    attempt: int = 1
    time: datetime | None = None
    status: int | None = None
    error: str | None = None
    response_id: str | None = None
    output: tuple[Any, ...] = ()
    """The response's final items, content blocks or choices."""
    usage: Usage | None = None
    source: str = ""
    """The file and the entry or line that holds it."""

    def body(self) -> JsonObject:
        """The whole request, with a WebSocket delta expanded. Parsed anew on each call."""
        body: JsonObject = loads(self.text)
        if self.carried:
            new = body.get("input") or []
            body["input"] = [
                *self.carried,
                *([{"role": "user", "content": new}] if isinstance(new, str) else new),
            ]
        return body
