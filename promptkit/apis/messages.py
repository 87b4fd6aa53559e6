"""Anthropic's Messages API, also as Vertex AI and Bedrock serve it."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from promptkit.apis.content import parsed_object
from promptkit.apis.entries import message_entries
from promptkit.apis.model_api import Address, ModelApi, Reply, ReplyStream
from promptkit.records.transcript import Entry
from promptkit.records.usage import Usage, anthropic_usage
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text, compact

_CUT_INPUTS = "cut_inputs"
"""A detail of our own: by a block's position, the text of arguments that were streamed but are not JSON."""

_EARLY_STOPS = (
    *("max_tokens", "model_context_window_exceeded", "server_timeout"),
    *("refusal", "schema_enforcement_failed"),
)
_VERTEX = re.compile(r"/anthropic/models/(?P<model>[^/]+):(rawPredict|streamRawPredict)$")
# Bedrock serves other makers' models at the same path. An ARN does not name the maker.
_BEDROCK = re.compile(
    r"/model/(?P<model>arn:.+|[^/]*(anthropic|claude)[^/]*)"
    r"/(?P<action>invoke|invoke-with-response-stream|count-tokens)$"
)


class Messages(ModelApi):
    name = "messages"
    output_key = "content"
    detail_keys = (
        *("model", "usage", "stop_reason", "stop_sequence", "stop_details"),
        *("container", "context_management", "diagnostics", "input_tokens", _CUT_INPUTS),
    )

    def address(self, url: str) -> Address | None:
        if url.endswith("/v1/messages"):
            return Address(api="messages")
        if url.endswith("/v1/messages/count_tokens"):
            return Address(api="messages", purpose="side")
        return _vertex_address(url) or _bedrock_address(unquote(url))

    def entries(self, item: JsonObject) -> Iterator[Entry]:
        return message_entries(item)

    def output_items(self, output: tuple[Json, ...]) -> list[JsonObject]:
        return [{"role": "assistant", "content": list(output)}] if output else []

    def reply_stream(self) -> ReplyStream:
        return _MessagesStream(self)

    def usage(self, reported: JsonObject) -> Usage:
        return anthropic_usage(reported)

    def early_stop(self, response: JsonObject) -> str | None:
        reason = as_text(response.get("stop_reason"))
        return reason if reason in _EARLY_STOPS else None

    def has_ended(self, response: JsonObject) -> bool:
        return response.get("stop_reason", "unsaid") is not None

    def response(self, reply: Reply, request: JsonObject) -> JsonObject:
        usage = reply.usage or Usage()
        calls_tool = any(block.get("type") == "tool_use" for block in reply.output)
        return {
            "id": reply.response_id,
            "type": "message",
            "role": "assistant",
            "model": request.get("model"),
            "content": list(reply.output),
            "stop_reason": "tool_use" if calls_tool else "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.input - usage.cached_input - usage.cache_write,
                "cache_read_input_tokens": usage.cached_input,
                "cache_creation_input_tokens": usage.cache_write,
                "output_tokens": usage.output,
            },
            **{
                key: value
                for key, value in reply.details.items()
                if key != _CUT_INPUTS or request.get("stream")
            },
        }

    def events(self, response: JsonObject, request: JsonObject, *, ends: bool) -> Iterator[JsonObject]:
        stop = {key: value for key, value in response.items() if key.startswith("stop_")}
        begun = {key: value for key, value in response.items() if key not in ("error", _CUT_INPUTS)}
        yield {"type": "message_start", "message": begun | dict.fromkeys(stop) | {"content": []}}
        for index, block in enumerate(response["content"]):
            start, deltas = _split_block(block, as_object(response.get(_CUT_INPUTS)).get(str(index)))
            yield {"type": "content_block_start", "index": index, "content_block": start}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        if ends and response.get("error"):
            yield {"type": "error", "error": response["error"]}
        elif ends:
            yield {"type": "message_delta", "delta": stop, "usage": response["usage"]}
            yield {"type": "message_stop"}


def _split_block(block: JsonObject, cut_input: Json) -> tuple[JsonObject, list[JsonObject]]:
    """A block as it starts, and one delta for each of its texts."""
    if as_text(block.get("type")).endswith("tool_use"):
        arguments = as_text(cut_input) or compact(block.get("input", {})).decode()
        return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
    streamed = ("text", "thinking", "signature") if block.get("type") in ("text", "thinking") else ()
    keys = [key for key in streamed if key in block]
    cited = [{"type": "citations_delta", "citation": one} for one in as_objects(block.get("citations"))]
    start: JsonObject = block | dict.fromkeys(keys, "") | ({"citations": []} if cited else {})
    return start, cited + [{"type": f"{key}_delta", key: block[key]} for key in keys]


def _vertex_address(url: str) -> Address | None:
    found = _VERTEX.search(url)
    if not found:
        return None
    if found["model"] == "count-tokens":
        return Address(api="messages", purpose="side", platform="vertex")
    lifted = {"model": unquote(found["model"])}
    return Address(api="messages", platform="vertex", lifted=lifted)


def _bedrock_address(url: str) -> Address | None:
    found = _BEDROCK.search(url)
    if not found:
        return None
    lifted: JsonObject = {"model": found["model"]}
    if found["action"] == "invoke-with-response-stream":
        lifted["stream"] = True
    return Address(
        api="messages",
        purpose="side" if found["action"] == "count-tokens" else "turn",
        platform="bedrock",
        lifted=lifted,
    )


class _MessagesStream(ReplyStream):
    def __init__(self, api: ModelApi) -> None:
        super().__init__(api)
        self._message: JsonObject = {}
        self._reported: JsonObject = {}
        self._open: dict[str, tuple[JsonObject, list[JsonObject]]] = {}
        self._done: list[JsonObject] = []
        self._cut_inputs: dict[str, str] = {}

    def _add(self, event: JsonObject) -> None:
        index = str(event.get("index"))
        match event.get("type"):
            case "message_start":
                self._message = dict(as_object(event.get("message")))
                self._done = as_objects(self._message.get("content"))
                self._reported = _given(self._message.get("usage"))
            case "content_block_start":
                block = as_object(event.get("content_block"))
                self._open[index] = block, []
                if block.get("type") == "fallback":  # another model takes over, and serves the response
                    self._message |= _given({"model": as_object(block.get("to")).get("model")})
            case "content_block_delta" if index in self._open:
                self._open[index][1].append(as_object(event.get("delta")))
            case "content_block_stop" if index in self._open:
                block, deltas = self._open.pop(index)
                if not event.get("incomplete"):
                    finished = _finished_block(block, deltas)
                    arguments = "".join(as_text(delta.get("partial_json")) for delta in deltas)
                    if not finished.get("input") and "".join(arguments.split()) not in ("", "{}"):
                        self._cut_inputs[str(len(self._done))] = arguments
                    self._done.append(finished)
            case "message_delta":
                self._message |= _given(event.get("delta"))
                self._message |= _given({"context_management": event.get("context_management")})
                self._reported |= _given(event.get("usage"))
            case "message_stop":
                self.ended = True

    def _response(self) -> JsonObject:
        cut = {_CUT_INPUTS: dict(self._cut_inputs)} if self._cut_inputs else {}
        return self._message | cut | {"content": self._done, "usage": dict(self._reported) or None}


def _given(fields: Json) -> JsonObject:
    return {name: value for name, value in as_object(fields).items() if value is not None}


def _finished_block(start: JsonObject, deltas: list[JsonObject]) -> JsonObject:
    block = dict(start)
    pieces: dict[str, list[str]] = {}
    for delta in deltas:
        for name, value in delta.items():
            if name == "citation":
                block["citations"] = [*as_objects(block.get("citations")), value]
            elif name != "type" and isinstance(value, str):
                pieces.setdefault(name, []).append(value)
    if arguments := "".join(pieces.pop("partial_json", ())):
        block["input"] = parsed_object(arguments)
    return block | {name: as_text(block.get(name)) + "".join(texts) for name, texts in pieces.items()}
