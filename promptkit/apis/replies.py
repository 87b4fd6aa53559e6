"""What a model sent back, from a JSON body or from the events of a stream.

Final items overrule streamed deltas. A field of the wrong type counts as absent.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from promptkit.apis.content import parsed_object
from promptkit.apis.deltas import finished_block, merge_delta, without_indexes
from promptkit.records.rebuilt import Api
from promptkit.records.usage import Usage, anthropic_usage, openai_usage
from promptkit.records.values import JsonObject, as_object, as_objects, as_text

CUT_SHORT = "the stream ended before the response did"

_EARLY_STOPS = ("max_tokens", "model_context_window_exceeded", "length", "content_filter")
_EVENT_END = re.compile(r"\r?\n\r?\n")
_DATA = re.compile(r"^data: ?(.*)", re.MULTILINE)
_RESPONSES_DELTA = re.compile(r'\{\s*"type":\s*"response\.[\w.]+\.delta"')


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


class ReplyStream(ABC):
    """Gathers the events of one response. Events are never changed, so a caller may still use them."""

    def __init__(self) -> None:
        self.ended = False
        self._id: str | None = None
        self._error: str | None = None
        self._incomplete: str | None = None

    def add(self, event: JsonObject) -> None:
        if event.get("type") == "error" or (event.get("error") and "type" not in event):
            self._error, self.ended = error_message(event), True
        else:
            self._add(event)

    def reply(self) -> Reply:
        """The reply so far. Until the stream has ended, its error says that it was cut short."""
        return Reply(
            response_id=self._id,
            output=tuple(self._output()),
            usage=self._usage(),
            error=self._error or (None if self.ended else CUT_SHORT),
            incomplete=self._incomplete,
        )

    @abstractmethod
    def _add(self, event: JsonObject) -> None: ...

    @abstractmethod
    def _output(self) -> list[JsonObject]: ...

    @abstractmethod
    def _usage(self) -> Usage | None: ...


class _ResponsesStream(ReplyStream):
    def __init__(self) -> None:
        super().__init__()
        self._done: list[JsonObject] = []
        self._final: JsonObject = {}

    def _add(self, event: JsonObject) -> None:
        kind, response = event.get("type"), as_object(event.get("response"))
        self._id = as_text(response.get("id")) or self._id
        if kind == "response.output_item.done":
            self._done += as_objects([event.get("item")])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._final, self.ended = response, True
            self._incomplete = _early_stop(response)
            if kind == "response.failed" or response.get("error"):
                self._error = error_message(response)

    def _output(self) -> list[JsonObject]:
        # Codex asks the server to leave the output out of the last event.
        return max(self._done, as_objects(self._final.get("output")), key=len)

    def _usage(self) -> Usage | None:
        reported = as_object(self._final.get("usage"))
        return openai_usage(reported) if reported else None


class _MessagesStream(ReplyStream):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[str, JsonObject] = {}
        self._deltas: dict[str, list[JsonObject]] = {}
        self._done: list[JsonObject] = []
        self._reported: JsonObject = {}

    def _add(self, event: JsonObject) -> None:
        index = str(event.get("index"))
        match event.get("type"):
            case "message_start":
                message = as_object(event.get("message"))
                self._id = as_text(message.get("id")) or None
                self._done = as_objects(message.get("content"))
                self._reported = dict(as_object(message.get("usage")))
            case "content_block_start":
                self._blocks[index], self._deltas[index] = as_object(event.get("content_block")), []
            case "content_block_delta" if index in self._blocks:
                self._deltas[index].append(as_object(event.get("delta")))
            case "content_block_stop" if index in self._blocks:
                self._done.append(finished_block(self._blocks.pop(index), self._deltas.pop(index)))
            case "message_delta":
                self._incomplete = _early_stop(as_object(event.get("delta")))
                counts = as_object(event.get("usage"))
                self._reported |= {name: count for name, count in counts.items() if count is not None}
            case "message_stop":
                self.ended = True

    def _output(self) -> list[JsonObject]:
        return self._done

    def _usage(self) -> Usage | None:
        return anthropic_usage(self._reported) if self._reported else None


class _ChatStream(ReplyStream):
    def __init__(self) -> None:
        super().__init__()
        self._choices: dict[str, JsonObject] = {}
        self._reported: JsonObject = {}

    def _add(self, event: JsonObject) -> None:
        self._id = as_text(event.get("id")) or self._id
        self._reported = as_object(event.get("usage")) or self._reported
        for chunk in as_objects(event.get("choices")):
            empty = {"index": chunk.get("index", 0), "message": {"role": "assistant", "content": None}}
            choice = self._choices.setdefault(str(empty["index"]), empty)
            merge_delta(choice["message"], as_object(chunk.get("delta")))
            if chunk.get("finish_reason"):
                choice["finish_reason"], self.ended = chunk["finish_reason"], True
                self._incomplete = self._incomplete or _early_stop(event)

    def _output(self) -> list[JsonObject]:
        finished = [choice for choice in self._choices.values() if "finish_reason" in choice]
        return [{**choice, "message": without_indexes(choice["message"])} for choice in finished]

    def _usage(self) -> Usage | None:
        return openai_usage(self._reported) if self._reported else None


def reply_stream(api: Api) -> ReplyStream:
    """An empty stream: `add` each parsed event, and ask for the `reply` at any time."""
    if api == "responses":
        return _ResponsesStream()
    return _MessagesStream() if api == "messages" else _ChatStream()


def parse_reply(api: Api, text: str) -> Reply:
    """The reply in a response body, whether JSON or server-sent events. Never raises."""
    if text.lstrip().startswith("{"):
        return whole_reply(api, parsed_object(text) or {"error": "the response is not valid JSON"})
    if not _DATA.search(text):
        return Reply(error=" ".join(text[:200].split()) or None)
    return streamed_reply(api, _server_sent_events(text))


def streamed_reply(api: Api, events: Iterable[JsonObject]) -> Reply:
    stream = reply_stream(api)
    for event in events:
        stream.add(event)
    return stream.reply()


def whole_reply(api: Api, body: JsonObject) -> Reply:
    """The reply in a parsed, unstreamed response."""
    reported = as_object(body.get("usage"))
    count = anthropic_usage if api == "messages" else openai_usage
    key = {"responses": "output", "messages": "content", "chat": "choices"}[api]
    return Reply(
        response_id=as_text(body.get("id")) or None,
        output=tuple(as_objects(body.get(key))),
        usage=count(reported) if reported else None,
        error=error_message(body) if body.get("error") else None,
        incomplete=_early_stop(body),
    )


def error_message(holder: JsonObject) -> str:
    """The message of an error body or event, in any provider's shape."""
    error = holder.get("error")
    details = as_object(error) or holder
    return as_text(error) or as_text(details.get("message")) or as_text(details.get("code")) or "failed"


def is_text_delta(event_text: str) -> bool:
    """Whether a Responses event need not be parsed: deltas are most of a stream, and items repeat them."""
    return _RESPONSES_DELTA.match(event_text) is not None


def _early_stop(body: JsonObject) -> str | None:
    finishes = (choice.get("finish_reason") for choice in as_objects(body.get("choices")))
    early = (reason for reason in (body.get("stop_reason"), *finishes) if reason in _EARLY_STOPS)
    return as_text(as_object(body.get("incomplete_details")).get("reason")) or next(early, None)


def _server_sent_events(text: str) -> Iterator[JsonObject]:
    for block in _EVENT_END.split(text):
        data = "\n".join(_DATA.findall(block))
        if data and not is_text_delta(data):
            yield parsed_object(data)
