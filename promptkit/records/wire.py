"""A request as it was captured."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, computed_field

from promptkit.records.rebuilt import ITEMS_KEY, Api
from promptkit.records.text import Record
from promptkit.records.thread import Purpose
from promptkit.records.usage import Usage
from promptkit.records.values import JsonObject, loads


class SentBody(ABC):
    """A body that is kept in parts, which it shares with the other requests of its capture."""

    @abstractmethod
    def text(self) -> str: ...

    @abstractmethod
    def value(self) -> JsonObject: ...

    def __eq__(self, other: object) -> bool:
        return self.text() == (other.text() if isinstance(other, SentBody) else other)


class Wire(Record):
    """One attempt to send a request, and what came back."""

    api: Api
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
    """Fields that an SDK sends outside the body: `betas`, and for a platform `model` and `stream`.

    It also holds Azure's `deployment` and Bedrock's `service_tier`, which no body has.
    """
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
    _sent: str | SentBody = PrivateAttr()

    def __init__(self, *, text: str | SentBody, **fields: Any) -> None:
        super().__init__(**fields)
        self._sent = text

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        """The HTTP body or WebSocket frame as sent, where the capture kept that, with credentials masked."""
        return self._sent if isinstance(self._sent, str) else self._sent.text()

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        fields = dict(update or {})
        sent = fields.pop("text", self._sent)
        copy = super().model_copy(update=fields, deep=deep)
        copy._sent = sent
        return copy

    def as_sent(self) -> JsonObject:
        """The body with no delta expanded. Wires share their items and fields: copy before changing one."""
        return loads(self._sent) if isinstance(self._sent, str) else self._sent.value()

    def body(self) -> JsonObject:
        """The whole request, with a delta expanded. It shares its parts as `as_sent` does."""
        body = self.as_sent()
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
            body |= {name: value for name, value in self.lifted.items() if name in ("model", "stream")}
        return body
