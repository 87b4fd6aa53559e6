"""OpenAI's Responses API."""

import re
from collections.abc import Iterator

from promptkit.apis.content import ENCRYPTED, text_of
from promptkit.apis.entries import call_entries, message_entries, result_entry
from promptkit.apis.model_api import Address, ModelApi, Reply, ReplyStream
from promptkit.records.transcript import Entry
from promptkit.records.usage import Usage, openai_usage
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text
from promptkit.wording.printable import printable_name

_DELTA = re.compile(r'\{\s*"type":\s*"response\.[\w.]+\.delta"')
_CALL_STREAMS = {
    "function_call": ("arguments", "response.function_call_arguments"),
    "custom_tool_call": ("input", "response.custom_tool_call_input"),
    "mcp_call": ("arguments", "response.mcp_call_arguments"),
    "code_interpreter_call": ("code", "response.code_interpreter_call_code"),
}
_ERROR_EVENT = "error_event"
"""A detail of our own: the failure came as an `error` event, on which the SDKs raise."""
_POLL = re.compile(r"/responses/([^/]+)(/cancel)?/?$")
_ECHOED = ("metadata", "previous_response_id")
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
        *("incomplete_details", "end_turn", "input_tokens", _ERROR_EVENT),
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
            yield Entry(kind="context", label="tools", text=printable_name(", ".join(names)))
        else:
            yield Entry(kind="context", label=kind, text=text_of(item.get("content") or item))

    def output_items(self, output: tuple[Json, ...]) -> list[JsonObject]:
        return as_objects(list(output))

    def reply_stream(self) -> ReplyStream:
        return _ResponsesStream(self)

    def usage(self, reported: JsonObject) -> Usage:
        return openai_usage(reported)

    def early_stop(self, response: JsonObject) -> str | None:
        reason = as_text(as_object(response.get("incomplete_details")).get("reason"))
        calls = (item for item in as_objects(response.get("output")) if "call_id" in item)
        statuses = (response.get("status"), *(call.get("status") for call in calls))
        return reason or next((status for status in statuses if status in ("incomplete", "cancelled")), None)

    def has_ended(self, response: JsonObject) -> bool:
        return response.get("status") not in ("queued", "in_progress")

    def response(self, reply: Reply, request: JsonObject) -> JsonObject:
        usage = reply.usage and {
            "input_tokens": reply.usage.input,
            "input_tokens_details": {
                "cached_tokens": reply.usage.cached_input,
                "cache_write_tokens": reply.usage.cache_write,
            },
            "output_tokens": reply.usage.output,
            "output_tokens_details": {"reasoning_tokens": reply.usage.reasoning},
            "total_tokens": reply.usage.input + reply.usage.output,
        }
        return {
            "id": reply.response_id,
            "object": "response",
            "created_at": 0,
            "status": "incomplete" if "incomplete_details" in reply.details else "completed",
            "model": request.get("model"),
            "output": list(reply.output),
            "usage": usage,
            "parallel_tool_calls": request.get("parallel_tool_calls", True),
            "tool_choice": request.get("tool_choice", "auto"),
            "tools": [],
            **{name: request[name] for name in _ECHOED if name in request},
            **({"conversation": {"id": named}} if (named := conversation_of(request)) else {}),
            **reply.details,
        }

    def events(self, response: JsonObject, request: JsonObject, *, ends: bool) -> Iterator[JsonObject]:
        begun: JsonObject = response | {"status": "in_progress", "output": [], "usage": None, "error": None}
        events: list[JsonObject] = [
            {"type": f"response.{state}", "response": begun} for state in ("created", "in_progress")
        ]
        for index, item in enumerate(response["output"]):
            events += ({"output_index": index} | event for event in _item_events(item))
        if ends and response.get(_ERROR_EVENT):
            events.append({"type": "error", "error": response.get("error")})
        if ends:
            final = response | {"status": "failed"} if response.get("error") else response
            events.append({"type": f"response.{final['status']}", "response": final})
        return (event | {"sequence_number": number} for number, event in enumerate(events))


def conversation_of(request: JsonObject) -> str:
    return as_text(as_object(request.get("conversation")).get("id") or request.get("conversation"))


def _item_events(item: JsonObject) -> Iterator[JsonObject]:
    """Each text arrives as one delta."""
    kind, place = as_text(item.get("type")), {"item_id": item.get("id")}
    if kind in _CALL_STREAMS:
        key, name = _CALL_STREAMS[kind]
        yield {"type": "response.output_item.added", "item": item | {key: ""}}
        yield {"type": f"{name}.delta", **place, "delta": item.get(key)}
        yield {"type": f"{name}.done", **place, "name": item.get("name"), key: item.get(key)}
    elif kind == "message":
        yield {"type": "response.output_item.added", "item": item | {"content": []}}
        for index, part in enumerate(as_objects(item.get("content"))):
            yield from _part_events(
                part, "content_part", as_text(part.get("type")), place | {"content_index": index}
            )
    elif kind == "reasoning":
        yield {"type": "response.output_item.added", "item": item | {"summary": []}}
        for index, part in enumerate(as_objects(item.get("content"))):
            at = place | {"content_index": index}
            yield {"type": "response.reasoning_text.delta", **at, "delta": part.get("text")}
            yield {"type": "response.reasoning_text.done", **at, "text": part.get("text")}
        for index, part in enumerate(as_objects(item.get("summary"))):
            yield from _part_events(
                part, "reasoning_summary_part", "reasoning_summary_text", place | {"summary_index": index}
            )
    else:
        yield {"type": "response.output_item.added", "item": item}
    yield {"type": "response.output_item.done", "item": item}


def _part_events(part: JsonObject, part_name: str, text_name: str, place: JsonObject) -> Iterator[JsonObject]:
    key = "refusal" if "refusal" in part else "text"
    no_annotations: JsonObject = {"annotations": []} if part.get("annotations") else {}
    yield {"type": f"response.{part_name}.added", **place, "part": part | {key: ""} | no_annotations}
    yield {"type": f"response.{text_name}.delta", **place, "delta": part.get(key), "logprobs": []}
    for index, annotation in enumerate(as_objects(part.get("annotations"))):
        added = {"annotation_index": index, "annotation": annotation}
        yield {"type": f"response.{text_name}.annotation.added", **place, **added}
    yield {"type": f"response.{text_name}.done", **place, key: part.get(key), "logprobs": []}
    yield {"type": f"response.{part_name}.done", **place, "part": part}


class _ResponsesStream(ReplyStream):
    def __init__(self, api: ModelApi) -> None:
        super().__init__(api)
        self._named: JsonObject = {}
        self._done: list[JsonObject] = []
        self._final: JsonObject = {}

    def add(self, event: JsonObject) -> None:
        if event.get("type") == "error" and event.get("error") and self._named:
            self._named[_ERROR_EVENT] = True
        super().add(event)

    def _add(self, event: JsonObject) -> None:
        kind, response = event.get("type"), as_object(event.get("response"))
        self._named |= {key: response[key] for key in ("id", "model") if response.get(key)}
        if kind == "response.output_item.done":
            self._done += as_objects([event.get("item")])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._final, self.ended = response, True
            if kind == "response.failed":
                self._fail(response)

    def _response(self) -> JsonObject:
        # Codex asks the server to leave the output out of the last event.
        output = max(self._done, as_objects(self._final.get("output")), key=len)
        return self._final | self._named | {"output": output}


def input_items(value: Json) -> list[Json]:
    """An `input` as a list; a string is one user message."""
    if isinstance(value, str):
        return [{"role": "user", "content": value}]
    return value if isinstance(value, list) else []


def polled_response(method: str, path: str) -> str | None:
    """The id of the response that a request fetches or cancels, such as one running in the background."""
    found = _POLL.search(path)
    return found[1] if found and method == ("POST" if found[2] else "GET") else None


def is_text_delta(event_text: str) -> bool:
    """Whether an event need not be parsed: deltas are most of a stream, and finished items repeat them."""
    return _DELTA.match(event_text) is not None
