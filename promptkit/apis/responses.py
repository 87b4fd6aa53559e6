"""OpenAI's Responses API."""

import re
from collections.abc import Iterator

from promptkit.apis.content import ENCRYPTED, text_of
from promptkit.apis.entries import call_entries, message_entries, result_entry
from promptkit.apis.model_api import Address, ModelApi, ReplyStream, error_message
from promptkit.records.transcript import Entry
from promptkit.records.usage import Usage, openai_usage
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

_DELTA = re.compile(r'\{\s*"type":\s*"response\.[\w.]+\.delta"')
_ADDRESSES = {
    "/responses": Address(api="responses"),
    "/responses/compact": Address(api="responses", purpose="compaction"),
    "/responses/input_tokens": Address(api="responses", purpose="side"),
}


class Responses(ModelApi):
    name = "responses"
    output_key = "output"
    detail_keys = (
        *("model", "service_tier", "usage", "prompt_cache_diagnostics"),
        *("incomplete_details", "end_turn", "input_tokens"),
    )

    def address(self, url: str) -> Address | None:
        return next((address for path, address in _ADDRESSES.items() if url.endswith(path)), None)

    def entries(self, item: JsonObject) -> Iterator[Entry]:
        kind, call_id = as_text(item.get("type", "message")), item.get("call_id") or item.get("id")
        if kind == "message":
            yield from message_entries(item)
        elif kind == "reasoning":
            text = text_of(item.get("summary")) or text_of(item.get("content"))
            yield Entry(kind="reasoning", text=text or ENCRYPTED)
        elif kind.endswith("_call"):
            yield from call_entries(item, call_id)
            if results := item.get("output") or item.get("outputs") or item.get("results"):  # hosted tools
                yield result_entry(text_of(results), call_id, item.get("status") == "failed")
        elif kind.endswith("_output"):
            yield result_entry(text_of(item.get("output", item.get("tools"))), call_id)
        elif kind in ("compaction", "compaction_summary"):
            yield Entry(kind="checkpoint", text=ENCRYPTED)
        elif kind == "additional_tools":
            names = (as_text(tool.get("name") or tool.get("type")) for tool in as_objects(item.get("tools")))
            yield Entry(kind="context", label="tools", text=", ".join(names))
        else:
            yield Entry(kind="context", label=kind, text=text_of(item.get("content") or item))

    def output_items(self, output: tuple[Json, ...]) -> list[JsonObject]:
        return as_objects(list(output))

    def reply_stream(self) -> ReplyStream:
        return _Stream(self)

    def usage(self, reported: JsonObject) -> Usage:
        return openai_usage(reported)

    def early_stop(self, response: JsonObject) -> str | None:
        return as_text(as_object(response.get("incomplete_details")).get("reason")) or None

    def has_ended(self, response: JsonObject) -> bool:
        return response.get("status") not in ("queued", "in_progress")


class _Stream(ReplyStream):
    def __init__(self, api: ModelApi) -> None:
        super().__init__(api)
        self._named: JsonObject = {}
        self._done: list[JsonObject] = []
        self._final: JsonObject = {}

    def _add(self, event: JsonObject) -> None:
        kind, response = event.get("type"), as_object(event.get("response"))
        self._named |= {key: response[key] for key in ("id", "model") if response.get(key)}
        if kind == "response.output_item.done":
            self._done += as_objects([event.get("item")])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._final, self.ended = response, True
            if kind == "response.failed":
                self._error = error_message(response)

    def _response(self) -> JsonObject:
        # Codex asks the server to leave the output out of the last event.
        output = max(self._done, as_objects(self._final.get("output")), key=len)
        return self._final | self._named | {"output": output}


def input_items(value: Json) -> list[Json]:
    """An `input` as a list; a string is one user message."""
    if isinstance(value, str):
        return [{"role": "user", "content": value}]
    return value if isinstance(value, list) else []


def is_text_delta(event_text: str) -> bool:
    """Whether an event need not be parsed: deltas are most of a stream, and finished items repeat them."""
    return _DELTA.match(event_text) is not None
