"""A request as it was captured."""

import re
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from promptkit.records.rebuilt import ITEMS_KEY, Api
from promptkit.records.text import Record
from promptkit.records.thread import Purpose
from promptkit.records.usage import Usage
from promptkit.records.values import JsonObject, loads


class Wire(Record):
    """One attempt to send a request, and what came back."""

    api: Api
    text: str
    """The HTTP body or WebSocket frame as sent, where the capture kept that, with credentials masked."""
    unreadable: str | None = None
    """Why the request cannot be read, or why one may be lost at this place. `text` is then `{}`."""
    withheld: tuple[str, ...] = ()
    """Pointers to values that the capture replaced, such as the thinking in Claude Code's request dump."""
    transport: Literal["http", "websocket"] = "http"
    carried: tuple[Any, ...] | None = ()
    """Input items that the server already held for a delta; None if the capture lacks them."""
    inherited: dict[str, Any] = Field(default_factory=dict)
    """The `system` and `tools` that the server held for a request that continues a Messages thread."""
    server: str | None = None
    """The scheme, host and port that it went to."""
    platform: Literal["vertex", "bedrock"] | None = None
    lifted: dict[str, Any] = Field(default_factory=dict)
    """Fields that an SDK sends outside the body: `betas`, and for a platform `model` and `stream`."""
    purpose: Purpose = "turn"
    """As the request itself suggests. History may know a `side` request to be a turn."""
    counts_tokens: bool = False
    """Whether it only asks for the size of a request, which is not billed."""
    compacts: bool | None = None
    """Whether it went to the address that compacts a conversation; None if the capture has no address."""
    thread: str | None = None
    """The thread that the sender named in headers or metadata."""
    request: int | None = None
    """The request's number in its thread, where a journal ties the two together."""
    attempt: int = 1
    time: datetime | None = None
    status: int | None = None
    error: str | None = None
    refused: bool = False
    """Whether the attempt was turned away before a response began, and so used no tokens."""
    response_id: str | None = None
    output: tuple[Any, ...] = ()
    """The response's final items, content blocks or choices."""
    usage: Usage | None = None
    details: dict[str, Any] = Field(default_factory=dict)
    """The response's own fields beside its output, as given: the model, the usage, why it stopped."""
    source: str = ""
    """The file and the entry or line that holds it."""

    def body(self) -> JsonObject:
        """The whole request, with a delta expanded. Parsed anew on each call."""
        body: JsonObject = loads(self.text)
        body |= {name: value for name, value in self.inherited.items() if name not in body}
        if self.carried:
            new = body.get(ITEMS_KEY[self.api]) or []
            if not isinstance(new, list):
                new = [{"role": "user", "content": new}]
            body[ITEMS_KEY[self.api]] = [*self.carried, *new]
        return body

    def as_meant(self) -> JsonObject:
        """The body as it would have gone to the model's maker, had it not gone through a platform."""
        body = self.body()
        if self.platform:
            # The maker takes the API's version in a header. Older SDKs put the platform's name before it.
            if re.fullmatch(rf"({self.platform}-)?\d{{4}}-\d\d-\d\d", str(body.get("anthropic_version"))):
                del body["anthropic_version"]
            if self.platform == "bedrock" and body.get("anthropic_beta") == self.lifted.get("betas"):
                body.pop("anthropic_beta", None)
            body |= {name: value for name, value in self.lifted.items() if name != "betas"}
        return body
