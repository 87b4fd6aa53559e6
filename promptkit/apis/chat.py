"""OpenAI's Chat Completions API, which many other providers serve too."""

from collections.abc import Iterator

from promptkit.apis.entries import message_entries
from promptkit.apis.model_api import STREAM_DONE, Address, ModelApi, Reply, ReplyStream
from promptkit.records.transcript import Entry
from promptkit.records.usage import Usage, openai_usage
from promptkit.records.values import Json, JsonObject, as_object, as_objects, as_text

_LABELS = ("role", "id", "type", "format")
"""Texts that each chunk of a stream may repeat whole. Any other arrives in pieces."""


class Chat(ModelApi):
    name = "chat"
    output_key = "choices"
    detail_keys = ("model", "service_tier", "usage")

    def address(self, url: str) -> Address | None:
        return Address(api="chat") if url.endswith("/chat/completions") else None

    def entries(self, item: JsonObject) -> Iterator[Entry]:
        return message_entries(item)

    def output_items(self, output: tuple[Json, ...]) -> list[JsonObject]:
        return [as_object(choice.get("message")) for choice in as_objects(list(output))]

    def reply_stream(self) -> ReplyStream:
        return _ChatStream(self)

    def usage(self, reported: JsonObject) -> Usage:
        return openai_usage(reported)

    def early_stop(self, response: JsonObject) -> str | None:
        reasons = (choice.get("finish_reason") for choice in as_objects(response.get("choices")))
        return next((reason for reason in reasons if reason in ("length", "content_filter")), None)

    def has_ended(self, response: JsonObject) -> bool:
        choices = as_objects(response.get("choices"))
        return all(choice.get("finish_reason", "unsaid") is not None for choice in choices)

    def response(self, reply: Reply, request: JsonObject) -> JsonObject:
        usage = reply.usage and {
            "prompt_tokens": reply.usage.input,
            "prompt_tokens_details": {"cached_tokens": reply.usage.cached_input},
            "completion_tokens": reply.usage.output,
            "completion_tokens_details": {"reasoning_tokens": reply.usage.reasoning},
            "total_tokens": reply.usage.input + reply.usage.output,
        }
        return {
            "id": reply.response_id,
            "object": "chat.completion",
            "created": 0,
            "model": request.get("model"),
            "choices": list(reply.output),
            "usage": usage,
            **reply.details,
        }

    def events(self, response: JsonObject, request: JsonObject, *, ends: bool) -> Iterator[JsonObject]:
        chunk = {key: response[key] for key in ("id", "created", "model")}
        chunk["object"] = "chat.completion.chunk"
        asks_for_usage = as_object(request.get("stream_options")).get("include_usage")
        choices = [
            part for number, choice in enumerate(response["choices"]) for part in _split(choice, number)
        ]
        chunks = [chunk | {"choices": [choice]} for choice in choices]
        if (
            chunks and response["usage"] and not asks_for_usage
        ):  # such a client may expect choices in each chunk
            chunks[-1]["usage"] = response["usage"]
        yield from chunks
        if ends and response.get("error"):
            yield {"error": response["error"]}
        elif ends and asks_for_usage:
            yield chunk | {"choices": [], "usage": response["usage"]}


def _split(choice: JsonObject, number: int) -> tuple[JsonObject, JsonObject]:
    """A choice as its message and then its end. The SDK would count the `logprobs` of a first chunk twice."""
    index, delta = choice.get("index", number), dict(as_object(choice.get("message")))
    if calls := as_objects(delta.get("tool_calls")):
        delta["tool_calls"] = [{"index": place} | call for place, call in enumerate(calls)]
    rest = {name: value for name, value in choice.items() if name != "message"}
    end = {"index": index, "delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}
    return {"index": index, "delta": delta, "finish_reason": None}, rest | end


class _ChatStream(ReplyStream):
    def __init__(self, api: ModelApi) -> None:
        super().__init__(api)
        self._fields: JsonObject = {}
        self._choices: dict[str, JsonObject] = {}

    def _add(self, event: JsonObject) -> None:
        if event == STREAM_DONE and self._choices:  # some servers end without giving a reason
            for choice in self._choices.values():
                choice.setdefault("finish_reason", None)
            self.ended = True
        self._fields |= {key: event[key] for key in ("id", *Chat.detail_keys) if event.get(key)}
        for holder in (as_object(event.get("x_groq")), *as_objects(event.get("choices"))):
            if holder.get("usage") and not event.get("usage"):  # where Groq and Moonshot report it
                self._fields["usage"] = holder["usage"]
        for chunk in as_objects(event.get("choices")):
            empty = {"index": chunk.get("index", 0), "message": {"role": "assistant", "content": None}}
            choice = self._choices.setdefault(str(empty["index"]), empty)
            _merge_delta(choice["message"], as_object(chunk.get("delta")))
            for name, tokens in as_object(chunk.get("logprobs")).items():
                if isinstance(tokens, list):
                    choice.setdefault("logprobs", {}).setdefault(name, []).extend(tokens)
            if chunk.get("finish_reason"):
                choice["finish_reason"], self.ended = chunk["finish_reason"], True

    def _response(self) -> JsonObject:
        finished = [choice for choice in self._choices.values() if "finish_reason" in choice]
        choices = [{**choice, "message": _without_indexes(choice["message"])} for choice in finished]
        return self._fields | {"choices": choices}


def _merge_delta(whole: JsonObject, delta: JsonObject) -> None:
    """Add a delta to the message so far."""
    for name, value in delta.items():
        if isinstance(value, dict):
            whole[name] = as_object(whole.get(name))
            _merge_delta(whole[name], value)
        elif isinstance(value, list):
            whole[name] = as_objects(whole.get(name))
            for part in as_objects(value):
                _merge_delta(_slot(whole[name], part), part)
        elif isinstance(value, str) and name not in _LABELS:
            whole[name] = as_text(whole.get(name)) + value
        elif value not in (None, ""):
            whole[name] = value


def _slot(parts: list[JsonObject], delta: JsonObject) -> JsonObject:
    """The part that a delta continues, or a new one. Ollama gives each of several calls the index 0."""
    index, id = delta.get("index"), as_object(delta.get("function")).get("name") and delta.get("id")
    for part in reversed(parts):
        if index is not None and part.get("index") == index and (not id or part.get("id", id) == id):
            return part
    parts.append({})
    return parts[-1]


def _without_indexes(message: JsonObject) -> JsonObject:
    calls = [
        {name: value for name, value in call.items() if name != "index"}
        for call in as_objects(message.get("tool_calls"))
    ]
    return {**message, "tool_calls": calls} if calls else message
