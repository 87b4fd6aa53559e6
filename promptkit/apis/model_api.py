"""What each model API provides, and the reply that all of them are read into.

Final items overrule streamed deltas. A field of the wrong type counts as absent.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from promptkit.records.rebuilt import Api
from promptkit.records.transcript import Entry
from promptkit.records.usage import Usage
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

CUT_SHORT = "the stream ended before the response did"
DROPPED = "connection_dropped"
"""A detail of our own: the connection broke, where a stream might also have ended in order."""
STREAM_DONE: JsonObject = {"type": "[DONE]"}
"""Stands for the last line of a Chat Completions stream, which is not JSON."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Address:
    """What a URL says about the model request that was sent to it."""

    api: Api
    purpose: Literal["turn", "compaction", "side"] = "turn"
    """The only side request that an address shows is a count of tokens, which is not billed."""
    platform: Literal["vertex", "bedrock"] | None = None
    lifted: JsonObject = field(default_factory=dict)
    """The fields that a platform takes in the address, and not in the body."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """The outcome of one request."""

    response_id: str | None = None
    output: tuple[Any, ...] = ()
    """Finished items (Responses), content blocks (Messages) or choices (Chat Completions)."""
    usage: Usage | None = None
    error: str | None = None
    incomplete: str | None = None
    """Why the model stopped early, in the provider's word: `steered`, `max_tokens`, `length`."""
    details: JsonObject = field(default_factory=dict)
    """The response's own fields beside its output, as given: the model, the usage, why it stopped."""


class ReplyStream(ABC):
    """Gathers the events of one response. Events are never changed, so a caller may still use them."""

    def __init__(self, api: "ModelApi") -> None:
        self.ended = False
        self._api = api
        self._failure: JsonObject = {}

    def add(self, event: JsonObject) -> None:
        if event.get("type") == "error" or (event.get("error") and "type" not in event):
            self._fail(event)
        else:
            self._add(event)

    def reply(self) -> Reply:
        """The reply so far. Until the stream has ended, its error says that it was cut short."""
        return self._api.reply(self._response() | self._failure, None if self.ended else CUT_SHORT)

    def _fail(self, holder: JsonObject) -> None:
        error = as_object(holder.get("error")) or {"code": holder.get("code")}
        self._failure, self.ended = {"error": error | {"message": error_message(holder)}}, True

    @abstractmethod
    def _add(self, event: JsonObject) -> None: ...

    @abstractmethod
    def _response(self) -> JsonObject:
        """What has arrived, as the body of an unstreamed response."""


class ModelApi(ABC):
    """One provider API: where it is served, how it shapes items, and how its replies are read and written."""

    name: ClassVar[Api]
    output_key: ClassVar[str]
    detail_keys: ClassVar[tuple[str, ...]]
    """What `Reply.details` keeps. A response may also echo its request, credentials included."""

    @abstractmethod
    def address(self, url: str) -> Address | None:
        """None if this API is not served at the URL, which has no query."""

    @abstractmethod
    def entries(self, item: JsonObject) -> Iterable[Entry]:
        """The transcript entries of one input item or message."""

    @abstractmethod
    def output_items(self, output: tuple[Json, ...]) -> list[JsonObject]:
        """A response's output in the form that the next request would carry it in."""

    @abstractmethod
    def reply_stream(self) -> ReplyStream:
        """An empty stream: `add` each parsed event, and ask for the `reply` at any time."""

    @abstractmethod
    def usage(self, reported: JsonObject) -> Usage: ...

    @abstractmethod
    def early_stop(self, response: JsonObject) -> str | None: ...

    @abstractmethod
    def has_ended(self, response: JsonObject) -> bool:
        """Whether a response that another tool joined from a stream says how it ended."""

    @abstractmethod
    def response(self, reply: Reply, request: JsonObject) -> JsonObject:
        """The unstreamed response that gives a reply. What a capture did not keep of it is filled in."""

    @abstractmethod
    def events(self, response: JsonObject, request: JsonObject, *, ends: bool) -> Iterable[JsonObject]:
        """The stream that gives a response, or only its finished output if it never `ends`."""

    def reply(self, response: JsonObject, error: str | None = None) -> Reply:
        """The reply in a parsed, unstreamed response."""
        reported = as_object(response.get("usage"))
        details = {key: response[key] for key in self.detail_keys if response.get(key) is not None}
        if response.get("object") == "error":  # vLLM and Mistral put an error's fields at the top
            response = {"error": response}
        failure = as_object(response.get("error"))
        if kind := {key: failure[key] for key in ("type", "code", "param") if as_text(failure.get(key))}:
            details["error"] = kind  # clients act on these; the message may quote a key
        return Reply(
            response_id=as_text(response.get("id")) or None,
            output=tuple(as_objects(response.get(self.output_key))),
            usage=self.usage(reported) if reported else None,
            error=error_message(response) if response.get("error") else error,
            incomplete=self.early_stop(response),
            details=details,
        )


def error_message(holder: JsonObject) -> str:
    """The message of an error body or event, in any provider's shape."""
    error = holder.get("error")
    details = as_object(error) or holder
    return as_text(error) or as_text(details.get("message")) or as_text(details.get("code")) or "failed"
